//! The workload of `doctor`. It prints what its sandbox lacks, and needs nothing from an image.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::process::ExitCode;

use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::message::DOWNLOADS;

/// The run's policy blocks this site, so the proxy refuses it without a DNS query or a connection.
pub const SITE: &str = "doctor.invalid";

pub(super) fn main() -> ExitCode {
    let Some(proxy) =
        std::env::var("http_proxy").ok().filter(|_| std::env::var_os("HB_CA_SPKI").is_some())
    else {
        eprintln!("this runs only in a sandbox: use `hb-supervisor doctor`");
        return ExitCode::FAILURE;
    };
    if let Err(error) = is_refused(proxy.trim_start_matches("http://"), &format!("http://{SITE}/"))
    {
        eprintln!("the proxy cannot be reached from the sandbox: {error}");
        return ExitCode::FAILURE;
    }
    if is_refused((SITE, 80), "/").is_err() {
        println!("ports 53, 80 and 443");
    }
    if !statvfs(DOWNLOADS).is_ok_and(|folder| folder.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        println!("{DOWNLOADS}");
    }
    ExitCode::SUCCESS
}

#[expect(clippy::disallowed_methods, reason = "this runs in a sandbox, which has only loopback")]
fn is_refused(address: impl ToSocketAddrs, target: &str) -> io::Result<()> {
    let mut tcp = TcpStream::connect(address)?;
    let mut reply = String::new();
    write!(tcp, "GET {target} HTTP/1.1\r\nHost: {SITE}\r\nConnection: close\r\n\r\n")?;
    tcp.read_to_string(&mut reply)?;
    reply.contains("blocked-site").then_some(()).ok_or(io::ErrorKind::InvalidData.into())
}
