//! The TCP resets with which the kernel refuses connections, as a raw socket gets them.

use std::io;
use std::net::Ipv4Addr;

use socket2::{Domain, Protocol, Socket, Type};

use super::{LOAD_BYTE, LOAD_WORD, MESSAGE_BYTES, Sign, field, filter};

// Offsets in an IPv4 header and the TCP header after it.
const SOURCE_ADDRESS: usize = 12;
const SOURCE_PORT: usize = 20;
const SEQUENCE_NUMBER: u32 = 24;
const FLAGS: u32 = 33;

const RESET_AND_ACK: u32 = 0x14;

pub(super) fn subscribe() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(Protocol::TCP))?;
    // The reset of an open connection has its sequence number.
    let checks = [(LOAD_BYTE, FLAGS, RESET_AND_ACK), (LOAD_WORD, SEQUENCE_NUMBER, 0)];
    filter(&socket, &checks, &[SOURCE_ADDRESS]).map(|()| socket)
}

pub(super) fn read(packet: &[u8; MESSAGE_BYTES]) -> (Ipv4Addr, Sign) {
    let port = u16::from_be_bytes(field(packet, SOURCE_PORT));
    (field::<4>(packet, SOURCE_ADDRESS).into(), Sign::Refused(Some(port)))
}
