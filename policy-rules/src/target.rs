//! Parses where a request goes: its scheme, host, port and path. What cannot be parsed is a denial.

use std::fmt;

use url::{Position, Url};

use crate::host::{Authority, Host, split_port};
use crate::inert::quoted;
use crate::scheme::Scheme;
use crate::verdict::{Denial, Reason};

/// A request's destination. It displays as a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    scheme: Scheme,
    authority: Authority,
    path_and_query: String,
}

impl Scheme {
    /// Reads a scheme's name, and refuses all but these two.
    pub fn parse(text: &str) -> Result<Self, Denial> {
        Self::from_name(text).ok_or_else(|| {
            Denial::new(
                Reason::Scheme,
                format!("The scheme {} is not allowed.", quoted(text)),
                "Use a URL that starts with https:// or http://.",
            )
        })
    }
}

impl Host {
    /// Parses a host as a browser does, so `0x7f.1` is 127.0.0.1. IPv6 needs brackets.
    pub fn parse(text: &str) -> Result<Self, Denial> {
        Self::read(text).map_err(|cause| malformed(text, cause))
    }
}

impl Authority {
    /// Reads `host:port`. The port may be left out only if there is a `default_port`.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, Denial> {
        let (host, port) = split_port(text).map_err(|cause| malformed(text, cause))?;
        let port = port.or(default_port).ok_or_else(|| malformed(text, "the port is missing"))?;
        Ok(Self { host: Host::parse(host)?, port })
    }
}

impl Target {
    /// A target as it came over the wire. The path and query stay as they are, byte for byte.
    pub fn new(scheme: Scheme, authority: Authority, path_and_query: &str) -> Result<Self, Denial> {
        let legal = |character: char| !character.is_control() && !matches!(character, ' ' | '#');
        if path_and_query == "*"
            || path_and_query.starts_with('/') && path_and_query.chars().all(legal)
        {
            return Ok(Self { scheme, authority, path_and_query: path_and_query.to_owned() });
        }
        Err(Denial::new(
            Reason::Malformed,
            "The path does not start with a slash, or has a space or control character.",
            "Percent-encode such characters.",
        ))
    }

    /// Reads a URL as a browser does, but refuses credentials and control characters in the host.
    pub fn parse(url: &str) -> Result<Self, Denial> {
        let typed = typed_authority(url);
        if typed.contains('@') {
            return Err(malformed(typed, "a user name or password is not allowed before the host"));
        }
        if typed.contains(char::is_control) {
            return Err(malformed(typed, "it has a control character"));
        }
        let url = Url::parse(url).map_err(|error| {
            Denial::new(
                Reason::Malformed,
                format!("The URL cannot be read: {error}."),
                "Write it in full, like https://example.com/path.",
            )
        })?;
        let scheme = Scheme::parse(url.scheme())?;
        let authority = &url[Position::BeforeUsername..Position::AfterPort];
        let authority = Authority::parse(authority, Some(scheme.default_port()))?;
        Self::new(scheme, authority, &url[Position::BeforePath..Position::AfterQuery])
    }

    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The host and port.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The host.
    pub fn host(&self) -> &Host {
        &self.authority.host
    }

    /// The path, and the query if there is one.
    pub fn path_and_query(&self) -> &str {
        &self.path_and_query
    }

    /// The value of the `Host` header for this target.
    pub fn host_header(&self) -> String {
        if self.authority.port == self.scheme.default_port() {
            self.host().to_string()
        } else {
            self.authority.to_string()
        }
    }

    pub(crate) fn path(&self) -> &str {
        self.path_and_query.split('?').next().unwrap_or_default()
    }

    pub(crate) fn query(&self) -> &str {
        self.path_and_query.split_once('?').map_or("", |(_, query)| query)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path_and_query == "*" { "/" } else { "" };
        write!(f, "{}://{}{slash}{}", self.scheme.name(), self.host_header(), self.path_and_query)
    }
}

/// Whether `url` is the empty page, the one URL that is allowed with no site.
pub(crate) fn is_about_blank(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.scheme() == "about" && url.path() == "blank")
}

/// The authority as it was typed, before the URL parser drops line breaks and empty credentials.
fn typed_authority(url: &str) -> &str {
    let Some((scheme, rest)) = url.trim_matches(|c: char| c <= ' ').split_once(':') else {
        return "";
    };
    // Browsers let `http:` do without its slashes. `mailto:` and its like have no authority.
    if Scheme::parse(scheme).is_err() && !rest.starts_with("//") {
        return "";
    }
    rest.trim_start_matches(['/', '\\']).split(['/', '\\', '?', '#']).next().unwrap_or("")
}

fn malformed(text: &str, cause: &str) -> Denial {
    // The text before an `@` may be a password, and this message is logged.
    let shown = text.rsplit_once('@').map_or_else(|| text.into(), |(_, host)| format!("…@{host}"));
    Denial::new(
        Reason::Malformed,
        format!("{} does not name a site: {cause}.", quoted(&shown)),
        "Write it like example.com:443, and put credentials in an Authorization header.",
    )
}
