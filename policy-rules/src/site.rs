//! A site as a policy writes it: `example.com`, `*.example.com:8443` or a pasted URL.

use std::fmt;

use crate::error::{Diagnostic, PolicyError};
use crate::host::{Authority, Host, is_web_port, split_port};
use crate::inert::quoted;
use crate::scheme::Scheme;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) host: Host,
    /// `*.host`: the names below the host, and not the host.
    pub(crate) wildcard: bool,
    pub(crate) port: Option<u16>,
}

/// The canonical spelling of a site, as in `a.example` for `https://A.example/`.
pub fn canonical_site(typed: &str) -> Result<String, PolicyError> {
    Ok(Site::parse(typed)?.to_string())
}

impl Site {
    pub(crate) fn parse(typed: &str) -> Result<Self, Diagnostic> {
        let text = typed.trim_matches(|c: char| c.is_whitespace() || INVISIBLE.contains(&c));
        let invalid = |why: &str, help: &str| {
            Diagnostic::new(format!("{} is not a site: {why}", quoted(text)), help)
        };
        let text = match text.split_once("://") {
            Some((scheme, rest)) if Scheme::from_name(scheme).is_some() => rest,
            Some(_) => return Err(invalid("only http and https can pass", FORMS)),
            None => text,
        };
        let text = text.strip_suffix('/').unwrap_or(text);
        if let Some((before, after)) = text.split_once(['/', '?', '#']) {
            return Err(
                if Host::read(before).is_ok_and(|host| host.address().is_some())
                    && after.parse::<u8>().is_ok()
                {
                    invalid("it is an address range", "ranges go in the `addresses` of [[private]]")
                } else {
                    let help = format!(
                        "an entry covers a whole site: write {}, and use [[rule]] for a path",
                        quoted(before)
                    );
                    invalid("it has a path", &help)
                },
            );
        }
        if text.contains([',', ';', ' ', '、', '，']) {
            return Err(invalid(
                "it looks like several",
                "give each its own quotes, as in [\"a\", \"b\"], or its own flag",
            ));
        }
        let (host, port) = split_port(text).map_err(|why| invalid(why, FORMS))?;
        let (host, wildcard) = host.strip_prefix("*.").map_or((host, false), |rest| (rest, true));
        if host == "*" {
            return Err(invalid("it would cover every site", "set `default` instead"));
        }
        if host.contains('*') {
            return Err(invalid("`*` can only be the whole first label", FORMS));
        }
        if host.starts_with('.') {
            let help = format!("for the names below it, write {}", quoted(&format!("*{host}")));
            return Err(invalid("it starts with a dot", &help));
        }
        let host = Host::read(host).map_err(|why| invalid(why, FORMS))?;
        if wildcard && host.address().is_some() {
            return Err(invalid("an address has no names below it", FORMS));
        }
        Ok(Self { host, wildcard, port })
    }

    /// Refuses a wildcard that would cover sites that anyone can register, such as `*.co.uk`.
    pub(crate) fn require_one_owner(&self) -> Result<(), Diagnostic> {
        let Some(name) = self.host.name().filter(|_| self.wildcard) else { return Ok(()) };
        // The list has wildcards of its own, so look at a name one label down.
        let below = format!("any-name.{name}");
        let open_to_all = psl::suffix(below.as_bytes())
            .is_some_and(|suffix| suffix.is_known() && suffix.as_bytes().len() >= name.len());
        let above_one = CLOUD_SUFFIXES
            .iter()
            .any(|suffix| suffix.strip_suffix(name).is_some_and(|rest| rest.ends_with('.')));
        if !open_to_all && !above_one {
            return Ok(());
        }
        Err(Diagnostic::new(
            format!("\"{self}\" covers a public suffix, where anyone can register a site"),
            "name your own host in full",
        ))
    }
}

impl From<&Authority> for Site {
    /// The granting entry that covers `site`, with no port if that is 80 or 443.
    fn from(site: &Authority) -> Self {
        Self {
            host: site.host.clone(),
            wildcard: false,
            port: Some(site.port).filter(|port| !is_web_port(*port)),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// Public suffixes that lie below a large cloud's own domain. The list cannot be searched downward.
const CLOUD_SUFFIXES: [&str; 3] =
    ["s3.amazonaws.com", "blob.core.windows.net", "cloudapp.azure.com"];

/// Invisible characters that text copied from a web page often has.
const INVISIBLE: [char; 4] = ['\u{200b}', '\u{200e}', '\u{200f}', '\u{feff}'];

const FORMS: &str = "write it like \"example.com\", \"*.example.com\" or \"localhost:3000\"";
