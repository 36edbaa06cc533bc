//! The kernel's reports of closed sockets (`sock_diag`), which take no capability.
//!
//! A TCP socket that never connected names its port, unless its `connect` was a blocking one, as that
//! of ssh is. Then the port comes from the lookup before it. To sort the addresses of a name that has
//! several, glibc connects a UDP socket to them, with the port that the program asked for. So the
//! guest's DNS server lists an address twice.

use std::io;
use std::net::Ipv4Addr;

use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use socket2::Socket;

use super::{MESSAGE_BYTES, Sign, field, filter};

/// The groups `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET_UDP_DESTROY`, and those for IPv6, as a mask.
const TCP_AND_UDP: u32 = 0b1111;

// Offsets in a report: a netlink header, an `inet_diag_msg`, the protocol, and for TCP a `tcp_info`.
const FAMILY: usize = 16;
const PEER_PORT: usize = 22;
const PEER_ADDRESS: usize = 40;
/// Java reaches IPv4 addresses through IPv6 sockets.
const MAPPED_PEER_ADDRESS: usize = 52;
const PROTOCOL: usize = 92;
const BYTES_ACKED: usize = 220;

const IPV4: u8 = 2;
const TCP: u8 = 6;

/// musl sorts addresses with this port, whatever the program asked for.
const MUSL_PORT: u16 = u16::MAX;

pub(super) fn subscribe() -> io::Result<Socket> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        flags,
        Some(SOCK_DIAG),
    )?;
    let socket = Socket::from(socket);
    filter(&socket, &[], &[PEER_ADDRESS, MAPPED_PEER_ADDRESS])?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, TCP_AND_UDP))?;
    Ok(socket)
}

pub(super) fn read(report: &[u8; MESSAGE_BYTES]) -> Option<(Ipv4Addr, Sign)> {
    let offset = if field(report, FAMILY) == [IPV4] { PEER_ADDRESS } else { MAPPED_PEER_ADDRESS };
    let port = Some(u16::from_be_bytes(field(report, PEER_PORT))).filter(|&port| port > 0);
    let sign = match field(report, PROTOCOL) {
        // The SYN of a connection that was accepted counts as a byte.
        [TCP] => (field(report, BYTES_ACKED) == [0; 8]).then_some(Sign::Refused(port)),
        _ => port.filter(|&port| port != MUSL_PORT).map(Sign::AskedFor),
    };
    Some((field::<4>(report, offset).into(), sign?))
}
