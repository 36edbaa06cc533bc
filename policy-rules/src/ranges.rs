//! The special-purpose address ranges. The longest prefix that holds an address decides.
//!
//! Rows with an RFC follow IANA's IPv4 and IPv6 special-purpose registries and its address space
//! registries. The others are the metadata services of the named clouds.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use self::Access::{AlwaysClosed, Closed, Global};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Reachable from anywhere.
    Global,
    /// Refused unless the policy opens it for a site.
    Closed,
    /// Refused whatever the policy says.
    AlwaysClosed,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub(crate) net: IpNet,
    pub(crate) access: Access,
    pub(crate) name: &'static str,
    pub(crate) source: &'static str,
    /// The network's address and its mask, as [`leading_bits`] gives them.
    bits: (u128, u128),
}

const METADATA: &str = "cloud metadata";

#[rustfmt::skip]
pub(crate) static IPV4: &[Range] = &[
    v4([0, 0, 0, 0], 8, AlwaysClosed, "unspecified", "RFC 791"),
    v4([10, 0, 0, 0], 8, Closed, "private-use", "RFC 1918"),
    v4([100, 64, 0, 0], 10, Closed, "carrier-grade NAT", "RFC 6598"),
    v4([100, 96, 0, 96], 32, AlwaysClosed, METADATA, "Volcengine"),
    v4([100, 100, 100, 200], 32, AlwaysClosed, METADATA, "Alibaba Cloud"),
    v4([127, 0, 0, 0], 8, Closed, "loopback", "RFC 1122"),
    v4([168, 63, 129, 16], 32, AlwaysClosed, METADATA, "Azure WireServer"),
    v4([169, 254, 0, 0], 16, AlwaysClosed, "link-local", "RFC 3927"),
    v4([169, 254, 169, 254], 32, AlwaysClosed, "link-local cloud metadata", "RFC 3927; most clouds"),
    v4([172, 16, 0, 0], 12, Closed, "private-use", "RFC 1918"),
    v4([192, 0, 0, 0], 24, Closed, "IETF protocol assignments", "RFC 6890"),
    v4([192, 0, 0, 0], 29, Closed, "IPv4 service continuity", "RFC 7335"),
    v4([192, 0, 0, 8], 32, Closed, "dummy address", "RFC 7600"),
    v4([192, 0, 0, 9], 32, Global, "PCP anycast", "RFC 7723"),
    v4([192, 0, 0, 10], 32, Global, "TURN anycast", "RFC 8155"),
    v4([192, 0, 0, 170], 31, Closed, "NAT64 discovery", "RFC 8880"),
    v4([192, 0, 0, 192], 32, AlwaysClosed, METADATA, "Oracle Compute Classic"),
    v4([192, 0, 2, 0], 24, Closed, "documentation", "RFC 5737"),
    v4([192, 31, 196, 0], 24, Global, "AS112", "RFC 7535"),
    v4([192, 52, 193, 0], 24, Global, "AMT", "RFC 7450"),
    v4([192, 88, 99, 0], 24, Closed, "deprecated 6to4 relay anycast", "RFC 7526"),
    v4([192, 88, 99, 2], 32, Closed, "6a44 relay anycast", "RFC 6751"),
    v4([192, 168, 0, 0], 16, Closed, "private-use", "RFC 1918"),
    v4([192, 175, 48, 0], 24, Global, "AS112 direct delegation", "RFC 7534"),
    v4([198, 18, 0, 0], 15, Closed, "benchmarking, also given out by VPNs", "RFC 2544"),
    v4([198, 51, 100, 0], 24, Closed, "documentation", "RFC 5737"),
    v4([203, 0, 113, 0], 24, Closed, "documentation", "RFC 5737"),
    v4([224, 0, 0, 0], 4, AlwaysClosed, "multicast", "RFC 5771"),
    v4([240, 0, 0, 0], 4, Closed, "reserved", "RFC 1112"),
    v4([255, 255, 255, 255], 32, AlwaysClosed, "broadcast", "RFC 919"),
];

/// `::ffff:0:0/96` and `64:ff9b::/96` have no row: they are judged as the IPv4 address inside.
#[rustfmt::skip]
pub(crate) static IPV6: &[Range] = &[
    v6([0, 0, 0, 0, 0, 0, 0, 0], 0, Closed, "outside global unicast, 2000::/3", "RFC 4291"),
    v6([0, 0, 0, 0, 0, 0, 0, 0], 96, Closed, "IPv4-compatible", "RFC 4291"),
    v6([0, 0, 0, 0, 0, 0, 0, 0], 128, AlwaysClosed, "unspecified", "RFC 4291"),
    v6([0, 0, 0, 0, 0, 0, 0, 1], 128, Closed, "loopback", "RFC 4291"),
    v6([0x64, 0xff9b, 1, 0, 0, 0, 0, 0], 48, Closed, "local-use NAT64", "RFC 8215"),
    v6([0x100, 0, 0, 0, 0, 0, 0, 0], 64, Closed, "discard-only", "RFC 6666"),
    v6([0x100, 0, 0, 1, 0, 0, 0, 0], 64, Closed, "dummy prefix", "RFC 9780"),
    v6([0x2000, 0, 0, 0, 0, 0, 0, 0], 3, Global, "global unicast", "RFC 4291"),
    v6([0x2001, 0, 0, 0, 0, 0, 0, 0], 23, Closed, "IETF protocol assignments", "RFC 2928"),
    v6([0x2001, 0, 0, 0, 0, 0, 0, 0], 32, Closed, "Teredo", "RFC 4380"),
    v6([0x2001, 1, 0, 0, 0, 0, 0, 1], 128, Global, "PCP anycast", "RFC 7723"),
    v6([0x2001, 1, 0, 0, 0, 0, 0, 2], 128, Global, "TURN anycast", "RFC 8155"),
    v6([0x2001, 1, 0, 0, 0, 0, 0, 3], 128, Global, "DNS-SD SRP anycast", "RFC 9665"),
    v6([0x2001, 2, 0, 0, 0, 0, 0, 0], 48, Closed, "benchmarking", "RFC 5180"),
    v6([0x2001, 3, 0, 0, 0, 0, 0, 0], 32, Global, "AMT", "RFC 7450"),
    v6([0x2001, 4, 0x112, 0, 0, 0, 0, 0], 48, Global, "AS112", "RFC 7535"),
    v6([0x2001, 0x10, 0, 0, 0, 0, 0, 0], 28, Closed, "deprecated ORCHID", "RFC 4843"),
    v6([0x2001, 0x20, 0, 0, 0, 0, 0, 0], 28, Global, "ORCHIDv2", "RFC 7343"),
    v6([0x2001, 0x30, 0, 0, 0, 0, 0, 0], 28, Global, "drone entity tags", "RFC 9374"),
    v6([0x2001, 0xdb8, 0, 0, 0, 0, 0, 0], 32, Closed, "documentation", "RFC 3849"),
    v6([0x2002, 0, 0, 0, 0, 0, 0, 0], 16, Closed, "6to4", "RFC 3056"),
    v6([0x2620, 0x4f, 0x8000, 0, 0, 0, 0, 0], 48, Global, "AS112 direct delegation", "RFC 7534"),
    v6([0x3fff, 0, 0, 0, 0, 0, 0, 0], 20, Closed, "documentation", "RFC 9637"),
    v6([0x5f00, 0, 0, 0, 0, 0, 0, 0], 16, Closed, "segment routing", "RFC 9602"),
    v6([0xfc00, 0, 0, 0, 0, 0, 0, 0], 7, Closed, "unique-local", "RFC 4193"),
    v6([0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42], 128, AlwaysClosed, METADATA, "Scaleway"),
    v6([0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe], 128, AlwaysClosed, METADATA, "Oracle Cloud"),
    v6([0xfd00, 0x100, 0, 0, 0, 0, 0x100, 0x200], 128, AlwaysClosed, METADATA, "Alibaba Cloud"),
    v6([0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23], 128, AlwaysClosed, METADATA, "Amazon EKS Pod Identity"),
    v6([0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254], 128, AlwaysClosed, METADATA, "Amazon EC2"),
    v6([0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1], 128, AlwaysClosed, METADATA, "Akamai Linode"),
    v6([0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254], 128, AlwaysClosed, METADATA, "Google Compute Engine"),
    v6([0xfe80, 0, 0, 0, 0, 0, 0, 0], 10, AlwaysClosed, "link-local", "RFC 4291"),
    v6([0xfec0, 0, 0, 0, 0, 0, 0, 0], 10, Closed, "deprecated site-local", "RFC 3879"),
    v6([0xff00, 0, 0, 0, 0, 0, 0, 0], 8, AlwaysClosed, "multicast", "RFC 4291"),
];

type Text = &'static str;

const fn v4(octets: [u8; 4], prefix: u8, access: Access, name: Text, source: Text) -> Range {
    range(IpAddr::V4(Ipv4Addr::from_octets(octets)), prefix, access, name, source)
}

const fn v6(segments: [u16; 8], prefix: u8, access: Access, name: Text, source: Text) -> Range {
    range(IpAddr::V6(Ipv6Addr::from_segments(segments)), prefix, access, name, source)
}

const fn range(address: IpAddr, prefix: u8, access: Access, name: Text, source: Text) -> Range {
    let bits = (leading_bits(address), mask(prefix));
    Range { net: IpNet::new_assert(address, prefix), access, name, source, bits }
}

/// The row with the longest prefix that holds `address`.
pub(crate) fn row(address: IpAddr) -> Option<&'static Range> {
    let (table, bits) = (if address.is_ipv4() { IPV4 } else { IPV6 }, leading_bits(address));
    let holding = table.iter().filter(|Range { bits: (net, mask), .. }| (net ^ bits) & mask == 0);
    holding.max_by_key(|row| row.net.prefix_len())
}

const fn leading_bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => (v4.to_bits() as u128) << 96,
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

const fn mask(prefix: u8) -> u128 {
    !u128::MAX.unbounded_shr(prefix as u32)
}
