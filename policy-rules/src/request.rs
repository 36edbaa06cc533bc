//! A request as the policy sees it, and what counts as a write.

use url::form_urlencoded;

use crate::host::Authority;
use crate::inert::quoted;
use crate::target::Target;
use crate::verdict::{Denial, Reason};

/// Headers by which web frameworks let a request claim another method.
const OVERRIDE_HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// A well-formed request whose `Host` header agrees with its target.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    overrides: Vec<String>,
    has_body: bool,
    target: Target,
}

impl Request {
    /// Takes what the policy needs from a request's head.
    ///
    /// A `Content-Length` above zero or a `Transfer-Encoding` means a body, whatever `has_body` says.
    pub fn new<'a>(
        method: &str,
        target: Target,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        has_body: bool,
    ) -> Result<Self, Denial> {
        if !is_token(method) {
            return Err(Denial::new(
                Reason::Malformed,
                format!("{} is not an HTTP method.", quoted(method)),
                "Use one such as GET or POST.",
            ));
        }
        let mut request = Self { method: method.into(), overrides: Vec::new(), has_body, target };
        let mut hosts = Vec::new();
        for (name, value) in headers {
            if name.eq_ignore_ascii_case("host") {
                hosts.push(value);
            } else if name.eq_ignore_ascii_case("content-length") {
                request.has_body |= value.trim_ascii().iter().any(|digit| *digit != b'0');
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                request.has_body = true;
            } else if OVERRIDE_HEADERS.iter().any(|known| is_header(name, known)) {
                request.overrides.extend(methods_in(&String::from_utf8_lossy(value)));
            }
        }
        request.overrides.extend(overrides_in_query(request.target.query()));
        request.overrides.sort_unstable();
        request.overrides.dedup();
        check_host(&hosts, &request.target)?;
        Ok(request)
    }

    /// The method on the request line.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Where it goes.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether it may change something on the site.
    pub fn is_write(&self) -> bool {
        self.has_body || !self.methods().all(is_read)
    }

    /// The methods that it claims by a header or a `_method` parameter, in upper case.
    pub fn overrides(&self) -> &[String] {
        &self.overrides
    }

    /// Every method that the origin might take it for.
    pub(crate) fn methods(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.method).chain(&self.overrides).map(String::as_str)
    }
}

/// Methods are case-sensitive, so `get` is an unknown method, and unknown methods write.
fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

fn is_token(text: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(legal)
}

/// CGI and its heirs turn each punctuation mark in a header's name into an underscore.
fn is_header(name: &str, known: &str) -> bool {
    let fold =
        |byte: u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' };
    name.len() == known.len() && name.bytes().map(fold).eq(known.bytes())
}

fn methods_in(value: &str) -> Vec<String> {
    value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_uppercase).collect()
}

fn overrides_in_query(query: &str) -> Vec<String> {
    // Some servers also split at `;`. PHP reads `.method` as `_method`, and `_method[]` as a list.
    let is_override = |key: &str| {
        let key = key.trim().split(['[', '\0']).next().unwrap_or("");
        key.strip_prefix(['_', '.']).is_some_and(|rest| rest.eq_ignore_ascii_case("method"))
    };
    query
        .split(';')
        .flat_map(|part| form_urlencoded::parse(part.as_bytes()))
        .filter(|(key, _)| is_override(key))
        .flat_map(|(_, value)| methods_in(&value))
        .collect()
}

fn check_host(hosts: &[&[u8]], target: &Target) -> Result<(), Denial> {
    let host = match hosts {
        [] => return Ok(()),
        [host] => String::from_utf8_lossy(host.trim_ascii()),
        _ => {
            let cause = "The request has more than one Host header.";
            return Err(Denial::new(Reason::Malformed, cause, "Send exactly one."));
        }
    };
    let named = Authority::parse(&host, Some(target.scheme().default_port()))?;
    if named == *target.authority() {
        return Ok(());
    }
    Err(Denial::new(
        Reason::HostMismatch,
        format!("The request goes to {}, but its Host header says {named}.", target.authority()),
        "Make the Host header name the same host and port as the URL.",
    ))
}
