//! Tells which special-purpose range, if any, closes an address.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::ranges::{Access, IPV4, IPV6, Range};

/// The address that a packet ends up at: mapped and NAT64 addresses stand for the IPv4 one inside.
pub(crate) fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) => match v6.segments() {
            [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => bits_at(v6, 0).into(),
            _ => address,
        },
        IpAddr::V4(_) => address,
    }
}

/// The same for a whole range.
pub(crate) fn unwrapped_net(net: IpNet) -> IpNet {
    match (net, unwrapped(net.addr())) {
        (IpNet::V6(_), IpAddr::V4(inside)) if net.prefix_len() >= 96 => {
            Ipv4Net::new(inside, net.prefix_len() - 96).map_or(net, IpNet::V4)
        }
        _ => net,
    }
}

/// The range that closes `address`, or `None` if it is globally reachable.
pub(crate) fn closed_range(address: IpAddr) -> Option<&'static Range> {
    let address = unwrapped(address);
    // Opening a tunnel's range must not open a way to a sealed address through it.
    let sealed_inside = tunnelled(address)
        .and_then(|inside| row(inside.into()))
        .filter(|range| range.access == Access::Sealed);
    sealed_inside.or_else(|| row(address)).filter(|range| range.access != Access::Global)
}

/// The range that seals the whole of `net`, if one does.
pub(crate) fn sealing_range(net: IpNet) -> Option<&'static Range> {
    closed_range(net.network())
        .filter(|range| range.access == Access::Sealed && range.net.contains(&net))
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {})", self.net, self.name, self.source)
    }
}

fn row(address: IpAddr) -> Option<&'static Range> {
    let table = if address.is_ipv4() { IPV4 } else { IPV6 };
    // This runs for each request, and `IpNet::contains` works out both ends of a range each time.
    let bits = |address: IpAddr| match address {
        IpAddr::V4(v4) => u128::from(v4.to_bits()) << 96,
        IpAddr::V6(v6) => v6.to_bits(),
    };
    let shared_bits = |row: &Range| (bits(row.net.addr()) ^ bits(address)).leading_zeros();
    let holding = table.iter().filter(|row| shared_bits(row) >= row.net.prefix_len().into());
    holding.max_by_key(|row| row.net.prefix_len())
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
