//! Which addresses are closed, as plain lists with exceptions.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

const NEVER: &str = "0.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255/32 100.96.0.96/32
    100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 ::/128 fe80::/10 ff00::/8 fd00:42::42/128
    fd00:c1::a9fe:a9fe/128 fd00:100::100:200/128 fd00:ec2::23/128 fd00:ec2::254/128
    fd00:a9fe:a9fe::1/128 fd20:ce::254/128";
const CLOSED: &str = "10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
const EXCEPTIONS: &str = "192.0.0.9/32 192.0.0.10/32 2001:1::1/128 2001:1::2/127 2001:3::/32
    2001:4:112::/48 2001:20::/27";

pub static LISTS: LazyLock<[Vec<IpNet>; 3]> = LazyLock::new(|| {
    [NEVER, CLOSED, EXCEPTIONS]
        .map(|list| list.split_whitespace().map(|net| net.parse().unwrap()).collect())
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Public,
    Closed,
    Never,
}

/// The IPv4 address that a mapped or NAT64 address stands for, or else the address itself.
pub fn meant(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.to_bits() >> 32 {
        0xffff | 0x0064_ff9b_0000_0000_0000_0000 => Ipv4Addr::from(v6.to_bits() as u32).into(),
        _ => address,
    }
}

pub fn class(address: IpAddr) -> Class {
    let address = meant(address);
    let [never, closed, exceptions] = &*LISTS;
    let within = |list: &[IpNet], address: IpAddr| list.iter().any(|net| net.contains(&address));
    if within(never, address) || carried(address).is_some_and(|inner| within(never, inner.into())) {
        Class::Never
    } else if within(closed, address) && !within(exceptions, address) {
        Class::Closed
    } else {
        Class::Public
    }
}

fn carried(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(v6) = address else { return None };
    let bytes = v6.octets();
    let at = |start: usize| <[u8; 4]>::try_from(&bytes[start..start + 4]).unwrap();
    if bytes.starts_with(&[0x20, 0x02]) {
        Some(at(2).into())
    } else if bytes.starts_with(&[0x20, 0x01, 0, 0]) {
        Some(at(12).map(|byte| !byte).into())
    } else {
        let compatible = bytes.starts_with(&[0; 12]) && v6.to_bits() > 1;
        (compatible || bytes.starts_with(&[0, 0x64, 0xff, 0x9b, 0, 1])).then(|| at(12).into())
    }
}
