//! The loopback addresses that stand for other machines.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::time::Instant;

use tokio::sync::Notify;

/// The address of every name that has none of its own. It is not 127.0.0.1, so that the workload
/// can still listen on ports 80 and 443 there.
pub(super) const WILDCARD_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);

/// Plain TCP does not say which host it is meant for, so each listed name gets an address in this /16.
pub(super) const OWN_ADDRESSES: Ipv4Addr = Ipv4Addr::new(127, 80, 0, 0);

#[derive(Default)]
pub(super) struct Names {
    /// In the order of their addresses. A name keeps its address, since a program may have cached it.
    with_address: RefCell<Vec<String>>,
    latest_lookup: RefCell<Option<Lookup>>,
    pub(super) looked_up: Notify,
}

#[derive(Clone)]
pub(super) struct Lookup {
    pub(super) name: String,
    pub(super) time: Instant,
    /// Whether a connection has reached the guest since.
    pub(super) has_connected: bool,
    /// The value of [`failed_connections`] at that time.
    pub(super) failed_before: Option<u64>,
}

impl Names {
    pub(super) fn give_address(&self, name: &str) -> Ipv4Addr {
        if self.own_address(name).is_none() {
            self.with_address.borrow_mut().push(name.into());
        }
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn look_up(&self, name: &str) -> Ipv4Addr {
        let lookup = Lookup {
            name: name.into(),
            time: Instant::now(),
            has_connected: false,
            failed_before: failed_connections(),
        };
        self.latest_lookup.replace(Some(lookup));
        self.looked_up.notify_one();
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn note_connection(&self) {
        self.latest_lookup.borrow_mut().iter_mut().for_each(|lookup| lookup.has_connected = true);
    }

    pub(super) fn latest_lookup(&self) -> Option<Lookup> {
        self.latest_lookup.borrow().clone()
    }

    /// The name that a connection to `address` is meant for. For the shared address that is a guess,
    /// which is good enough for a notice: a program connects just after its lookup.
    pub(super) fn name_at(&self, address: Ipv4Addr) -> Option<String> {
        if address == WILDCARD_ADDRESS {
            return self.latest_lookup().map(|lookup| lookup.name);
        }
        let index = address.to_bits().checked_sub(OWN_ADDRESSES.to_bits() + 1)?;
        self.with_address.borrow().get(index as usize).cloned()
    }

    fn own_address(&self, name: &str) -> Option<Ipv4Addr> {
        let index = self.with_address.borrow().iter().position(|known| known == name)?;
        Some(Ipv4Addr::from_bits(
            OWN_ADDRESSES.to_bits() + u32::from(u16::try_from(index + 1).ok()?),
        ))
    }
}

/// How many TCP connections the kernel has failed to open in this sandbox.
pub(super) fn failed_connections() -> Option<u64> {
    let counters = std::fs::read_to_string("/proc/net/snmp").ok()?;
    let mut rows =
        counters.lines().filter(|row| row.starts_with("Tcp:")).map(str::split_whitespace);
    let (_, count) = rows.next()?.zip(rows.next()?).find(|(name, _)| *name == "AttemptFails")?;
    count.parse().ok()
}
