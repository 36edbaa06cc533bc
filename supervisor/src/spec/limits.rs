//! A sandbox's resource limits, and who enforces each.

use std::time::Duration;

use hb_guest::limits::GuestLimits;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) memory_bytes: Limit<u64>,
    pub(crate) cpus: Limit<f64>,
    /// Processes and threads, without the guest.
    pub(crate) pids: Limit<u64>,
    /// The size of each writable folder that is kept in memory.
    pub(crate) scratch_bytes: u64,
    pub(crate) time: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit<T> {
    Unlimited,
    /// hb's default, which is enforced as well as the machine allows.
    Default(T),
    /// The user's value. The sandbox does not start unless the kernel enforces it.
    Requested(T),
}

/// Which limits the kernel enforces for one sandbox.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Enforcement {
    pub(crate) memory: bool,
    pub(crate) cpus: bool,
    pub(crate) pids: bool,
    /// Whether the guest can have `RLIMIT_NPROC` enforce the process limit.
    pub(crate) can_use_rlimit: bool,
}

impl<T> Limit<T> {
    pub(crate) fn value(self) -> Option<T> {
        match self {
            Self::Unlimited => None,
            Self::Default(value) | Self::Requested(value) => Some(value),
        }
    }

    pub(crate) fn is_requested(&self) -> bool {
        matches!(self, Self::Requested(_))
    }
}

impl Limits {
    /// The CPU limit, unless the machine has no more CPUs than that anyway.
    pub(crate) fn cpus_below(&self, available: f64) -> Option<f64> {
        self.cpus.value().filter(|cpus| *cpus < available)
    }

    /// The limits that are left to the guest.
    ///
    /// The guest only polls, which is too weak for a limit that the user requested. The error is the
    /// flag of the first such limit that the kernel does not enforce.
    pub(crate) fn for_guest(&self, kernel: Enforcement) -> Result<GuestLimits, &'static str> {
        for (flag, is_requested, is_enforced) in [
            ("--memory", self.memory_bytes.is_requested(), kernel.memory),
            ("--cpus", self.cpus.is_requested(), kernel.cpus),
            ("--pids", self.pids.is_requested(), kernel.pids || kernel.can_use_rlimit),
        ] {
            if is_requested && !is_enforced {
                return Err(flag);
            }
        }
        Ok(GuestLimits {
            memory: self.memory_bytes.value().filter(|_| !kernel.memory),
            pids: self.pids.value().filter(|_| !kernel.pids),
            can_use_rlimit: kernel.can_use_rlimit,
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::spec) const DEFAULTS: Limits = Limits {
        memory_bytes: Limit::Default(1 << 30),
        cpus: Limit::Default(4.0),
        pids: Limit::Default(100),
        scratch_bytes: 1 << 20,
        time: None,
    };

    #[test]
    fn default_that_no_cgroup_enforces_is_left_to_the_guest() {
        let guest = DEFAULTS.for_guest(Enforcement { pids: true, ..Enforcement::default() });
        assert_eq!(guest.map(|guest| (guest.memory, guest.pids)), Ok((Some(1 << 30), None)));
    }

    #[test]
    fn requested_limit_needs_the_kernel() {
        let limits = Limits { pids: Limit::Requested(20), ..DEFAULTS };
        assert_eq!(limits.for_guest(Enforcement::default()).unwrap_err(), "--pids");
        let with_rlimit = Enforcement { can_use_rlimit: true, ..Enforcement::default() };
        assert_eq!(limits.for_guest(with_rlimit).unwrap().pids, Some(20));
    }
}
