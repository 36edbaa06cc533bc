//! Finds which user is at the other end of a connection. All users of a machine share its loopback.

use std::net::{IpAddr, SocketAddr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    /// The user who runs hb, or root, who could become that user anyway.
    SameUser,
    Other,
}

/// One of the kernel's tables of TCP sockets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    V4,
    V6,
}

impl Peer {
    pub(crate) fn identify(remote: SocketAddr, local: SocketAddr) -> Self {
        let tables = [("/proc/net/tcp", Table::V4), ("/proc/net/tcp6", Table::V6)];
        let uid = tables.into_iter().find_map(|(path, table)| {
            let addresses = [remote, local].map(|address| table_entry(address, table));
            owner(&std::fs::read_to_string(path).ok()?, &addresses)
        });
        match uid {
            Some(uid) if uid == 0 || uid == rustix::process::geteuid().as_raw() => Self::SameUser,
            _ => Self::Other,
        }
    }
}

/// The user id of the socket that is bound to `from` and connected to `to`.
fn owner(table: &str, [from, to]: &[String; 2]) -> Option<u32> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        // A socket that its owner has closed has no inode, and is listed as root's.
        [_, local, remote, _, _, _, _, uid, _, inode, ..]
            if local == from && remote == to && *inode != "0" =>
        {
            uid.parse().ok()
        }
        _ => None,
    })
}

/// Formats an address as the table does: in hex, with each four bytes in native byte order.
fn table_entry(socket: SocketAddr, table: Table) -> String {
    let bytes = match socket.ip() {
        IpAddr::V4(address) if table == Table::V6 => address.to_ipv6_mapped().octets().to_vec(),
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", words.collect::<String>(), socket.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closed_socket_has_no_owner() {
        let row = |uid, inode| format!("0: A:1 B:2 01 0:0 0:0 0 {uid} 0 {inode} 1");
        let addresses = ["A:1".into(), "B:2".into()];
        assert_eq!([owner(&row(7, 9), &addresses), owner(&row(0, 0), &addresses)], [Some(7), None]);
    }
}
