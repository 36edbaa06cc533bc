//! Who is at the other end of a connection. All users of a machine share its loopback.

use std::net::{IpAddr, SocketAddr};

#[derive(Clone, Copy)]
pub(crate) struct Visitor {
    /// Whether it is this user, or root, who can be anyone.
    pub(crate) is_own: bool,
}

impl Visitor {
    /// Takes the visitor's end first.
    pub(crate) fn at(ends: [SocketAddr; 2]) -> Self {
        let owner = [("/proc/net/tcp", false), ("/proc/net/tcp6", true)].into_iter().find_map(
            |(path, is_six)| {
                owner(&std::fs::read_to_string(path).ok()?, &ends.map(|end| spelt(end, is_six)))
            },
        );
        Self {
            is_own: owner.is_some_and(|uid| uid == 0 || uid == rustix::process::geteuid().as_raw()),
        }
    }
}

fn owner(table: &str, [near, far]: &[String; 2]) -> Option<u32> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        // A socket that its owner has closed has no inode, and reads as root's.
        [_, local, remote, _, _, _, _, uid, _, inode, ..]
            if local == near && remote == far && *inode != "0" =>
        {
            uid.parse().ok()
        }
        _ => None,
    })
}

/// As the kernel's tables have it: each four bytes as a number of this machine, in hex.
fn spelt(end: SocketAddr, is_six: bool) -> String {
    let bytes = match end.ip() {
        IpAddr::V4(address) if is_six => address.to_ipv6_mapped().octets().to_vec(),
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", words.collect::<String>(), end.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closed_socket_is_nobodys() {
        let row = |uid, inode| format!("0: A:1 B:2 01 0:0 0:0 0 {uid} 0 {inode} 1");
        let ends = ["A:1".into(), "B:2".into()];
        assert_eq!([owner(&row(7, 9), &ends), owner(&row(0, 0), &ends)], [Some(7), None]);
    }
}
