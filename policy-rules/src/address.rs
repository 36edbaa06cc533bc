//! Classifies an IP address by the special-purpose range that contains it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::ranges::{Access, Range, row};

/// The address that a packet really reaches: for an IPv4-mapped or NAT64 address, the IPv4 address
/// inside it.
pub(crate) fn canonical_address(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) => match v6.segments() {
            [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => bits_at(v6, 0).into(),
            _ => address,
        },
        IpAddr::V4(_) => address,
    }
}

/// Like [`canonical_address`], for a whole range.
pub(crate) fn canonical_net(net: IpNet) -> IpNet {
    match (net, canonical_address(net.addr())) {
        (IpNet::V6(_), IpAddr::V4(inside)) if net.prefix_len() >= 96 => {
            Ipv4Net::new(inside, net.prefix_len() - 96).map_or(net, IpNet::V4)
        }
        _ => net,
    }
}

/// The range that closes `address`, or `None` if it is globally reachable.
pub(crate) fn closed_range(address: IpAddr) -> Option<&'static Range> {
    let address = canonical_address(address);
    // A policy may open a tunnel prefix such as 6to4. That must not make an always-closed IPv4
    // address reachable through the tunnel.
    let closed_inside = tunnelled(address)
        .and_then(|inside| row(inside.into()))
        .filter(|range| range.access == Access::AlwaysClosed);
    closed_inside.or_else(|| row(address)).filter(|range| range.access != Access::Global)
}

/// The always-closed range that contains all of `net`, if there is one.
pub(crate) fn always_closed_range(net: IpNet) -> Option<&'static Range> {
    closed_range(net.network())
        .filter(|range| range.access == Access::AlwaysClosed && range.net.contains(&net))
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {})", self.net, self.name, self.source)
    }
}

/// The IPv4 address in an IPv4-compatible, local-use NAT64, 6to4 or Teredo address.
fn tunnelled(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(v6) = address else { return None };
    match v6.segments() {
        // `::` and `::1` are addresses in their own right.
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => None,
        [0, 0, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, ..] => Some(bits_at(v6, 0)),
        [0x2002, ..] => Some(bits_at(v6, 80)),
        [0x2001, 0, ..] => Some(!bits_at(v6, 0)),
        _ => None,
    }
}

fn bits_at(address: Ipv6Addr, shift: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits((address.to_bits() >> shift) as u32)
}
