//! Host names and addresses in canonical form.

use std::fmt;
use std::net::IpAddr;

/// A host in canonical form: an address, or a name in lower-case ASCII with no trailing dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host(HostKind);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum HostKind {
    Name(Box<str>),
    Address(IpAddr),
}

/// A host with a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Authority {
    pub(crate) host: Host,
    pub(crate) port: u16,
}

impl Host {
    /// The name, unless this is an address.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            HostKind::Name(name) => Some(name),
            HostKind::Address(_) => None,
        }
    }

    /// The address, unless this is a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            HostKind::Name(_) => None,
            HostKind::Address(address) => Some(address),
        }
    }

    /// Whether this is `localhost` or a name below it, which RFC 6761 ties to loopback.
    pub fn is_localhost(&self) -> bool {
        self.name().is_some_and(|name| name == "localhost" || name.ends_with(".localhost"))
    }

    /// The name, then each domain above it. An address has none.
    pub(crate) fn domains(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(self.name(), |name| Some(name.split_once('.')?.1))
    }

    /// The registrable domain according to the Public Suffix List, or else the host itself.
    pub fn registrable(&self) -> String {
        self.name().and_then(psl::domain_str).map_or_else(|| self.to_string(), str::to_owned)
    }

    pub(crate) fn read(text: &str) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Err("the host is missing");
        }
        if text.len() > 1024 {
            return Err("the name is too long");
        }
        let name = match url::Host::parse(text) {
            Ok(url::Host::Ipv4(address)) => return Ok(Self(HostKind::Address(address.into()))),
            Ok(url::Host::Ipv6(address)) => return Ok(Self(HostKind::Address(address.into()))),
            Ok(url::Host::Domain(name)) => name,
            Err(url::ParseError::InvalidIpv4Address) => {
                return Err("it is not a valid IPv4 address");
            }
            Err(url::ParseError::InvalidIpv6Address) => {
                return Err("brackets may hold only an IPv6 address, with no zone");
            }
            Err(_) => return Err(BAD_CHARACTER),
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        if name.split('.').any(str::is_empty) {
            Err("the name has an empty label")
        } else if name.len() > 253 || name.split('.').any(|label| label.len() > 63) {
            Err("the name is too long")
        } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)) {
            Err(BAD_CHARACTER)
        } else {
            Ok(Self(HostKind::Name(name.into())))
        }
    }
}

impl Authority {
    /// A host on a port.
    pub fn new(host: Host, port: u16) -> Self {
        Self { host, port }
    }

    /// The host.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The shortest policy entry that covers this host and port.
    pub(crate) fn as_entry(&self) -> String {
        with_port(self.host.to_string(), self.port)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            HostKind::Name(name) => f.write_str(name),
            HostKind::Address(IpAddr::V4(address)) => address.fmt(f),
            HostKind::Address(IpAddr::V6(address)) => url::Host::<&str>::Ipv6(*address).fmt(f),
        }
    }
}

impl fmt::Display for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

const BAD_CHARACTER: &str = "it has a character that no host name can have";

/// Whether `port` is 80 or 443.
pub fn is_web_port(port: u16) -> bool {
    matches!(port, 80 | 443)
}

/// `host`, followed by `port` unless that is 80 or 443.
pub(crate) fn with_port(host: String, port: u16) -> String {
    if is_web_port(port) { host } else { format!("{host}:{port}") }
}

/// Splits `host` or `host:port`.
pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), &'static str> {
    if text.contains('@') {
        return Err("a user name or password is not allowed before the host");
    }
    match text.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => {
            if host.contains(':') && !host.starts_with('[') {
                return Err("an IPv6 address needs brackets, as in [::1]:8080");
            }
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            match port.parse() {
                Ok(number) if digits && number != 0 => Ok((host, Some(number))),
                _ => Err("the port is not a number from 1 to 65535"),
            }
        }
        _ => Ok((text, None)),
    }
}
