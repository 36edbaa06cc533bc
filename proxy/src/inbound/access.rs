//! Who may use a proxy that listens on a port: which addresses, and which logins.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::inert;
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use ipnet::IpNet;

use crate::digest::sha256_hex;
use crate::error::Error;
use crate::refusal::{Code, Refusal};
use crate::tenant::read_credentials;
use crate::usage::{Share, Usage};

/// Failed logins are not rate-limited, so a password must be too long to guess.
const MIN_PASSWORD_BYTES: usize = 16;

const HASH_PREFIXES: [&str; 7] = ["$apr1$", "$2y$", "$2a$", "$2b$", "$5$", "$6$", "{SHA}"];

/// The hashes of `user:password` pairs. The time taken to compare hashes reveals nothing about a password.
#[derive(Debug)]
pub(crate) struct Logins(Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoginError {
    Missing,
    Unknown,
}

/// The addresses that may connect, and how many connections each has.
pub(crate) struct ClientAddresses {
    /// If this is empty, any address may connect.
    ranges: Vec<IpNet>,
    open: HashMap<IpAddr, Usage>,
}

impl Logins {
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let invalid = |place: String, what: &str| {
            let next =
                "write one user:password on each line. `openssl rand -hex 16` makes a password";
            Error::usage(format!("{}{place} {what}", path.display()), next)
        };
        let mut digests = Vec::new();
        for (line, number) in read_credentials(path)?.lines().map(str::trim).zip(1..) {
            match line.split_once(':').map(|(user, password)| (user.trim(), password.trim())) {
                _ if line.is_empty() || line.starts_with('#') => {}
                None => return Err(invalid(format!(":{number}"), "has no colon")),
                Some((_, password))
                    if HASH_PREFIXES.iter().any(|hash| password.starts_with(hash)) =>
                {
                    return Err(invalid(
                        format!(":{number}"),
                        "has a hash as htpasswd makes them, not a password",
                    ));
                }
                Some((_, password)) if password.len() < MIN_PASSWORD_BYTES => {
                    return Err(invalid(
                        format!(":{number}"),
                        "has a password of under 16 characters",
                    ));
                }
                Some((user, password)) => {
                    digests.push(sha256_hex(format!("{user}:{password}").as_bytes()))
                }
            }
        }
        if digests.is_empty() {
            Err(invalid(String::new(), "has no login"))
        } else {
            Ok(Self(digests))
        }
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), LoginError> {
        let given = headers.get(PROXY_AUTHORIZATION).ok_or(LoginError::Missing)?;
        let decode = || {
            let (scheme, token) = given.to_str().ok()?.split_once(' ')?;
            let is_basic = scheme.eq_ignore_ascii_case("basic");
            BASE64_STANDARD.decode(token.trim()).ok().filter(|_| is_basic)
        };
        let is_known = decode().is_some_and(|login| self.0.contains(&sha256_hex(&login)));
        if is_known { Ok(()) } else { Err(LoginError::Unknown) }
    }
}

impl LoginError {
    pub(super) fn refusal(self) -> Refusal {
        let cause = match self {
            Self::Missing => "This proxy serves only clients that log in.",
            Self::Unknown => "A client gave a login that this proxy does not know.",
        };
        let next = "Give a login in the proxy's URL, as in http://USER:PASSWORD@ADDRESS.";
        Refusal::new(Code::ClientLogin, cause, next)
    }
}

impl ClientAddresses {
    pub(crate) fn new(ranges: Vec<IpNet>) -> Self {
        Self { ranges, open: HashMap::new() }
    }

    /// Counts a connection from `address`, which may have up to `limit`.
    pub(crate) fn admit(&mut self, address: IpAddr, limit: usize) -> Result<Share, Refusal> {
        let address = address.to_canonical();
        if !self.ranges.is_empty() && !self.ranges.iter().any(|range| range.contains(&address)) {
            let cause = format!("This proxy does not serve {address}.");
            return Err(Refusal::new(
                Code::ClientAddress,
                cause,
                "Ask its owner to add the address with --clients.",
            ));
        }
        if self.open.len() == self.open.capacity() {
            self.open.retain(|_, usage| usage.total() > 0);
            self.open.reserve(self.open.len());
        }
        let counted = self.open.entry(address).or_default().try_take_one(limit);
        counted.ok_or_else(|| {
            Refusal::too_many_connections(&format!(
                "{address} has the {limit} connections of client_connections"
            ))
        })
    }
}

/// An address, or a range of them.
pub(crate) fn parse_range(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let range = text.parse().or_else(|_| crate::options::parse_address(text).map(IpNet::from));
    let range = range.map_err(|_| {
        format!("\"{}\" is not an address or a range, such as 10.1.0.0/16", inert(text))
    })?;
    if range != range.trunc() {
        return Err(format!("write {} for the range, or {} alone", range.trunc(), range.addr()));
    }
    Ok(range)
}
