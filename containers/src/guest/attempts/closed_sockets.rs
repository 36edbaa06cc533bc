//! The kernel's reports of closed sockets (`sock_diag`), which take no capability.
//!
//! A TCP socket that never connected names its port, unless its `connect` was a blocking one, as that
//! of ssh is. Then the port comes from the lookup before it. To sort the addresses of a name that has
//! several, glibc connects a UDP socket to them, with the port that the program asked for. So the
//! guest's DNS server lists an address twice.

use std::io;

use rustix::net::netlink::{SOCK_DIAG, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use socket2::Socket;

use super::{MESSAGE_BYTES, Refused, field, filter};
use crate::guest::names::Names;

/// The groups `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET_UDP_DESTROY`, as a mask.
const TCP_AND_UDP: u32 = 0b11;

// Offsets in a report: a netlink header, an `inet_diag_msg`, the protocol, and for TCP a `tcp_info`.
const PEER_PORT: usize = 22;
const PEER_ADDRESS: usize = 40;
const PROTOCOL: usize = 92;
const BYTES_ACKED: usize = 220;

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
    filter(&socket, PEER_ADDRESS as u32, &[])?;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, TCP_AND_UDP))?;
    Ok(socket)
}

pub(super) fn read(reports: &[[u8; MESSAGE_BYTES]], names: &Names) -> Vec<Refused> {
    let port = |report| Some(u16::from_be_bytes(field(report, PEER_PORT))).filter(|&port| port > 0);
    let (tcp, udp): (Vec<_>, Vec<_>) =
        reports.iter().partition(|report| field(report, PROTOCOL) == [TCP]);
    if let Some(asked_for) = udp.into_iter().filter_map(port).rfind(|&port| port != MUSL_PORT) {
        names.note_port(asked_for);
    }
    // The SYN of a connection that was accepted counts as a byte.
    let refused = tcp.into_iter().filter(|report| field(report, BYTES_ACKED) == [0; 8]);
    refused
        .map(|report| Refused {
            address: field::<4>(report, PEER_ADDRESS).into(),
            port: port(report).or(names.latest_port()),
        })
        .collect()
}
