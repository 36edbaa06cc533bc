//! `hb-refusals`, inside a sandbox: prints the run's latest refusals.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::ExitCode;

use hb_proxy::REFUSALS_URL;

pub(super) fn main(proxy_port: u16) -> ExitCode {
    match fetch(proxy_port) {
        Ok(text) => {
            super::print(&text);
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "hb-refusals: {error}");
            ExitCode::FAILURE
        }
    }
}

#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own loopback")]
fn fetch(proxy_port: u16) -> io::Result<String> {
    let mut proxy = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy_port))?;
    proxy.write_all(format!("GET {REFUSALS_URL} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    proxy.read_to_string(&mut reply)?;
    match reply.split_once("\r\n\r\n") {
        Some((head, text)) if head.split(' ').nth(1) == Some("200") => Ok(text.into()),
        _ => Err(io::Error::other("this run does not show its refusals")),
    }
}
