//! The loopback addresses that stand for other machines.

use std::cell::RefCell;
use std::net::Ipv4Addr;

use tokio::sync::watch;

/// The address of every name that has none of its own. It is not 127.0.0.1, so that the workload
/// can still listen on ports 80 and 443 there.
pub(super) const WILDCARD_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);

/// Plain TCP does not say which host it is meant for, so each listed name gets an address in this /16.
pub(super) const OWN_ADDRESSES: Ipv4Addr = Ipv4Addr::new(127, 80, 0, 0);

#[derive(Default)]
pub(super) struct Names {
    /// In the order of their addresses. A name keeps its address, since a program may have cached it.
    with_address: RefCell<Vec<String>>,
    latest_lookup: watch::Sender<Option<Lookup>>,
}

struct Lookup {
    name: String,
    /// The port that the program asked for, where that is known.
    port: Option<u16>,
    /// Whether a connection has been made or refused since.
    is_used: bool,
}

impl Names {
    pub(super) fn give_address(&self, name: &str) -> Ipv4Addr {
        if self.own_address(name).is_none() {
            self.with_address.borrow_mut().push(name.into());
        }
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn look_up(&self, name: &str) -> Ipv4Addr {
        let lookup = Lookup { name: name.into(), port: None, is_used: false };
        self.latest_lookup.send_replace(Some(lookup));
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn note_connection(&self) {
        self.change_latest_lookup(|lookup| lookup.is_used = true);
    }

    pub(super) fn note_port(&self, port: u16) {
        self.change_latest_lookup(|lookup| lookup.port = Some(port));
    }

    pub(super) fn latest_port(&self) -> Option<u16> {
        self.latest_lookup.borrow().as_ref()?.port
    }

    /// Returns once a connection has followed the latest lookup, or at once if there was no lookup.
    pub(super) async fn latest_lookup_is_used(&self) {
        let mut latest = self.latest_lookup.subscribe();
        let _ = latest.wait_for(|lookup| lookup.as_ref().is_none_or(|lookup| lookup.is_used)).await;
    }

    fn change_latest_lookup(&self, change: impl FnMut(&mut Lookup)) {
        self.latest_lookup.send_modify(|lookup| lookup.iter_mut().for_each(change));
    }

    /// The name that a connection to `address` is meant for. For the shared address that is a guess,
    /// which is good enough for a notice: a program connects just after its lookup.
    pub(super) fn name_at(&self, address: Ipv4Addr) -> Option<String> {
        if address == WILDCARD_ADDRESS {
            return self.latest_lookup.borrow().as_ref().map(|lookup| lookup.name.clone());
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
