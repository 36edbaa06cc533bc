//! What a sandbox may use up, and what is said when it does.

use std::time::Duration;

use hb_guest::message::OwnLimits;
use hb_guest::reached::Reached;
use indicatif::BinaryBytes;

use crate::failure::Failure;

const MEMORY: u64 = 4 << 30;
const CPUS: f64 = 4.0;
const PIDS: u64 = 4096;
const TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Limits {
    /// The most memory, as in 512m or 2g, or none [default: 4g, or half of this machine's]
    #[arg(long, value_name = "SIZE", value_parser = or_none(|text| parse_size(text, 16)))]
    memory: Option<Asked<u64>>,
    /// The most CPUs, as in 0.5, or none [default: 4]
    #[arg(long, value_name = "N", value_parser = or_none(parse_cpus))]
    cpus: Option<Asked<f64>>,
    /// The most processes and threads, or none [default: 4096]
    #[arg(long, value_name = "N", value_parser = or_none(parse_pids))]
    pids: Option<Asked<u64>>,
    /// The size of each writable folder, and the most that arrives in --out
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = |text: &str| parse_size(text, 1))]
    pub(crate) scratch: u64,
    /// End the run after this long, with status 124, or none [default: 86400]
    #[arg(long, value_name = "SECONDS", value_parser = or_none(parse_seconds))]
    timeout: Option<Asked<Duration>>,
}

/// A flag's value, which is `None` for no limit.
#[derive(Clone, Copy, Debug)]
struct Asked<T>(Option<T>);

/// The limits that a cgroup keeps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Kept {
    pub(crate) memory: bool,
    pub(crate) cpus: bool,
    pub(crate) pids: bool,
}

impl Limits {
    pub(crate) fn memory(&self) -> Option<u64> {
        let half = || {
            let machine = rustix::system::sysinfo();
            machine.totalram * u64::from(machine.mem_unit) / 2
        };
        self.memory.map_or_else(|| Some(MEMORY.min(half())), |asked| asked.0)
    }

    /// There is none if the machine has no more than that.
    pub(crate) fn cpus(&self, present: f64) -> Option<f64> {
        self.cpus.map_or(Some(CPUS), |asked| asked.0).filter(|cpus| *cpus < present)
    }

    pub(crate) fn asks_for_cpus(&self) -> bool {
        matches!(self.cpus, Some(Asked(Some(_))))
    }

    pub(crate) fn pids(&self) -> Option<u64> {
        self.pids.map_or(Some(PIDS), |asked| asked.0)
    }

    pub(crate) fn time(&self) -> Option<Duration> {
        self.timeout.map_or(Some(TIME), |asked| asked.0)
    }

    /// What is left to the guest. It only looks from time to time, which will not do for a limit that was asked for.
    pub(crate) fn beyond(
        &self,
        kept: Kept,
        has_own_count: bool,
        (why, next): (&str, &str),
    ) -> Result<OwnLimits, Failure> {
        for (flag, is_asked, is_kept) in [
            ("--memory", matches!(self.memory, Some(Asked(Some(_)))), kept.memory),
            ("--cpus", self.asks_for_cpus(), kept.cpus),
            ("--pids", matches!(self.pids, Some(Asked(Some(_)))), kept.pids || has_own_count),
        ] {
            if is_asked && !is_kept {
                return Err(Failure::new(format!("{flag} cannot be enforced: {why}"), next));
            }
        }
        let (memory, pids) =
            (self.memory().filter(|_| !kept.memory), self.pids().filter(|_| !kept.pids));
        Ok(OwnLimits { memory, pids, has_own_count })
    }

    /// Names each limit that was reached. The status stays the workload's.
    pub(crate) fn tell(&self, reached: &Reached, was_killed: bool) {
        let tell = |cause: String, flag: &str| {
            tracing::error!("{}", Failure::new(cause, &format!("raise {flag} if it needs more")));
        };
        if reached.memory {
            let limit = self.memory().map_or("memory ran out".into(), |bytes| {
                format!("the sandbox reached its memory limit of {}", BinaryBytes(bytes))
            });
            let killed = if was_killed { "the program" } else { "a process" };
            tell(format!("{limit}, and {killed} was killed"), "--memory");
        }
        if let Some(pids) = self.pids().filter(|_| reached.pids) {
            tell(
                format!("the sandbox reached its limit of {pids} processes and threads"),
                "--pids",
            );
        }
        if let Some(folder) = &reached.scratch {
            let size = BinaryBytes(self.scratch);
            tell(format!("{folder:.20} reached its scratch limit of {size}"), "--scratch");
        }
    }
}

fn or_none<T>(
    parse: impl Fn(&str) -> Result<T, String> + Clone,
) -> impl Fn(&str) -> Result<Asked<T>, String> + Clone {
    move |text| match text.trim() {
        text if text.eq_ignore_ascii_case("none") => Ok(Asked(None)),
        text => parse(text).map(Some).map(Asked).map_err(|rule| format!("{rule}. Or write none")),
    }
}

fn parse_size(text: &str, least_mib: u64) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    size.filter(|size| (least_mib << 20..=1 << 50).contains(size)).ok_or_else(|| {
        format!("write a size of at least {least_mib}m with its unit, as in 512m or 2g")
    })
}

fn parse_cpus(text: &str) -> Result<f64, String> {
    let cpus = text.parse().ok().filter(|cpus| (0.01..1e6).contains(cpus));
    cpus.ok_or("write a number of at least 0.01, as in 0.5 or 2".into())
}

fn parse_pids(text: &str) -> Result<u64, String> {
    let pids = text.parse().ok().filter(|pids| (1..=4_000_000).contains(pids));
    pids.ok_or("write a whole number from 1 to 4000000".into())
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero())
        .ok_or("write a number of seconds above zero, with no unit".into())
}
