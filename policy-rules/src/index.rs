//! Finds the entries that cover a host and port, at a cost that the number of entries does not change.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::address::unwrapped;
use crate::host::{Authority, is_web_port};
use crate::site::Site;

/// How far an entry reaches beyond what it spells out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// For entries that grant: that host alone, on ports 80 and 443 unless it names one.
    Narrow,
    /// For entries that restrict: the names below it too, on every port unless it names one.
    Wide,
}

/// Of two entries that cover a site, the greater is the more specific.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Specificity {
    labels: usize,
    names_port: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SiteIndex<T> {
    names: HashMap<Box<str>, Vec<Slot<T>>>,
    addresses: HashMap<IpAddr, Vec<Slot<T>>>,
}

#[derive(Clone, Debug)]
struct Slot<T> {
    wildcard: bool,
    port: Option<u16>,
    reach: Reach,
    value: T,
}

impl<T> SiteIndex<T> {
    pub(crate) fn insert(&mut self, site: &Site, reach: Reach, value: T) {
        let one = || Vec::with_capacity(1);
        let slots = match (site.host.address(), site.host.name()) {
            (Some(address), _) => self.addresses.entry(unwrapped(address)).or_insert_with(one),
            (None, name) => self.names.entry(name.unwrap_or_default().into()).or_insert_with(one),
        };
        slots.push(Slot { wildcard: site.wildcard, port: site.port, reach, value });
    }

    /// Every entry that covers `site`, in no particular order.
    pub(crate) fn covering<'a>(
        &'a self,
        site: &Authority,
    ) -> impl Iterator<Item = (Specificity, &'a T)> {
        let by_address =
            site.host.address().and_then(|found| self.addresses.get(&unwrapped(found)));
        let by_name = std::iter::successors(site.host.name(), |name| Some(name.split_once('.')?.1))
            .enumerate()
            .filter_map(|(up, name)| {
                Some((self.names.get(name)?, up > 0, name.split('.').count()))
            });
        let port = site.port;
        by_address.map(|slots| (slots, false, 0)).into_iter().chain(by_name).flat_map(
            move |(slots, below, labels)| {
                slots.iter().filter(move |slot| slot.covers(below, port)).map(move |slot| {
                    (Specificity { labels, names_port: slot.port.is_some() }, &slot.value)
                })
            },
        )
    }
}

impl<T> Default for SiteIndex<T> {
    fn default() -> Self {
        Self { names: HashMap::new(), addresses: HashMap::new() }
    }
}

impl<T> Slot<T> {
    fn covers(&self, below: bool, port: u16) -> bool {
        let wide = self.reach == Reach::Wide;
        let name_fits = if below { self.wildcard || wide } else { !self.wildcard };
        name_fits && self.port.map_or(wide || is_web_port(port), |named| named == port)
    }
}
