//! The loopback addresses that stand for other machines.

use std::cell::{Cell, RefCell};
use std::net::Ipv4Addr;
use std::rc::Rc;

/// The address of every name that has none of its own. It is not 127.0.0.1, so that the workload
/// can still listen on ports 80 and 443 there.
pub(super) const WILDCARD_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);

/// Plain TCP does not say which host it is meant for, so each listed name gets an address in this /16.
pub(super) const OWN_ADDRESSES: Ipv4Addr = Ipv4Addr::new(127, 80, 0, 0);

#[derive(Default)]
pub(super) struct Names {
    /// In the order of their addresses. A name keeps its address, since a program may have cached it.
    with_address: RefCell<Vec<String>>,
    latest_lookup: RefCell<Option<Rc<Lookup>>>,
}

pub(super) struct Lookup {
    pub(super) name: String,
    /// The port that the program asked for, where that is known.
    pub(super) port: Cell<Option<u16>>,
}

impl Lookup {
    fn new(name: &str) -> Rc<Self> {
        Rc::new(Self { name: name.into(), port: Cell::default() })
    }
}

impl Names {
    pub(super) fn give_address(&self, name: &str) -> Ipv4Addr {
        if self.own_address(name).is_none() {
            self.with_address.borrow_mut().push(name.into());
        }
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn look_up(&self, name: &str) -> Ipv4Addr {
        self.latest_lookup.replace(Some(Lookup::new(name)));
        self.own_address(name).unwrap_or(WILDCARD_ADDRESS)
    }

    pub(super) fn has_had_lookup(&self) -> bool {
        self.latest_lookup.borrow().is_some()
    }

    /// The lookup that a connection to `address` follows. For the shared address that is a guess,
    /// which is good enough for a notice: a program connects just after its lookup.
    pub(super) fn lookup_of(&self, address: Ipv4Addr) -> Option<Rc<Lookup>> {
        let latest = self.latest_lookup.borrow().clone();
        if address == WILDCARD_ADDRESS {
            return latest;
        }
        let index = address.to_bits().checked_sub(OWN_ADDRESSES.to_bits() + 1)?;
        let names = self.with_address.borrow();
        let name = names.get(index as usize)?;
        Some(latest.filter(|latest| latest.name == *name).unwrap_or_else(|| Lookup::new(name)))
    }

    fn own_address(&self, name: &str) -> Option<Ipv4Addr> {
        let index = self.with_address.borrow().iter().position(|known| known == name)?;
        Some(Ipv4Addr::from_bits(
            OWN_ADDRESSES.to_bits() + u32::from(u16::try_from(index + 1).ok()?),
        ))
    }
}
