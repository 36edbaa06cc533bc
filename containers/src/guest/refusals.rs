//! `hb-refusals`, inside a sandbox: prints the run's latest refusals.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::ExitCode;

pub(super) fn main(proxy_port: &str) -> ExitCode {
    match proxy_port.parse().map_err(io::Error::other).and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "hb-refusals: {error}");
            ExitCode::FAILURE
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own loopback")]
fn print(proxy_port: u16) -> io::Result<()> {
    let mut proxy = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy_port))?;
    proxy.write_all(b"GET http://hb.internal/refusals HTTP/1.0\r\n\r\n")?;
    let mut reply = String::new();
    proxy.read_to_string(&mut reply)?;
    match reply.split_once("\r\n\r\n") {
        Some((head, text)) if head.split(' ').nth(1) == Some("200") => {
            io::stdout().write_all(text.as_bytes())
        }
        _ => Err(io::Error::other("this run does not show its refusals")),
    }
}
