//! The URL of the Messages API and the key for it, read from environment variables.

use url::{Host, Url};

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

/// The environment variable that holds the model's API key. No child process inherits it.
pub const API_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";

const BASE_URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";
const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";

/// This type has no `Debug`, so that the key cannot end up in a log.
pub struct Endpoint {
    pub url: Url,
    pub key: String,
    pub proxy: Option<HttpsProxy>,
}

pub struct HttpsProxy {
    pub url: String,
    /// The value of `no_proxy`.
    pub exceptions: String,
}

impl Endpoint {
    /// `lookup` returns the value of an environment variable.
    pub fn from_env(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // A `.env` file often leaves quotes or a line ending on a value.
        let var = |name: &str| {
            let value = lookup(name)?.trim().trim_matches(['"', '\'']).to_owned();
            (!value.is_empty()).then_some(value)
        };
        let key = checked_key(var(API_KEY_VARIABLE))?;
        let url = messages_url(var(BASE_URL_VARIABLE).as_deref().unwrap_or(DEFAULT_BASE_URL))?;
        let in_either_case = |name: &str| var(name).or_else(|| var(&name.to_uppercase()));
        let exceptions = in_either_case("no_proxy").unwrap_or_default();
        let proxy = in_either_case("https_proxy").filter(|_| !is_loopback(&url));
        Ok(Self { url, key, proxy: proxy.map(|url| HttpsProxy { url, exceptions }) })
    }

    /// The host, with the port unless that is the scheme's default.
    pub fn site(&self) -> String {
        clip(self.url.authority(), 300)
    }

    /// Whether a list of the settings names this endpoint.
    ///
    /// An entry without a port means the default port, but `localhost` means any loopback address and port.
    pub fn is_listed_in(&self, entries: &[String]) -> bool {
        entries.iter().map(|entry| entry.trim()).any(|entry| {
            let url = match entry.contains("://") {
                true => Url::parse(entry),
                false => Url::parse(&format!("{}://{entry}", self.url.scheme())),
            };
            entry == "localhost" && is_loopback(&self.url)
                || url.is_ok_and(|url| url.origin() == self.url.origin())
        })
    }
}

fn checked_key(key: Option<String>) -> Result<String> {
    match key {
        Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key),
        Some(_) => {
            let message = format!("{API_KEY_VARIABLE} contains a space or an invalid character.");
            Err(Fault::new(Code::Model, message, "Copy it again."))
        }
        None => {
            let message = format!("{API_KEY_VARIABLE} is not set, so nothing was started.");
            let next = format!(
                "Set {API_KEY_VARIABLE}. Or let an agent of yours drive the browser with `hb mcp --browser`, which needs no key."
            );
            Err(Fault::new(Code::Model, message, next))
        }
    }
}

fn messages_url(base: &str) -> Result<Url> {
    let invalid = |problem: &str| {
        let next = format!("Write it like {DEFAULT_BASE_URL}, or unset it.");
        Fault::new(Code::Model, format!("{BASE_URL_VARIABLE} {problem}."), next)
    };
    let mut url = Url::parse(base).map_err(|_| invalid("is not a URL"))?;
    if !(url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url)) {
        return Err(invalid("must be https, unless it is on this machine"));
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(invalid("must not contain credentials or a query"));
    }
    let prefix = url.path().trim_end_matches('/').trim_end_matches("/v1");
    url.set_path(&format!("{prefix}/v1/messages"));
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(base: &str) -> Result<Endpoint> {
        Endpoint::from_env(|name| match name {
            API_KEY_VARIABLE => Some("\"k\"\r\n".into()),
            BASE_URL_VARIABLE => Some(base.into()),
            _ => None,
        })
    }

    #[test]
    fn common_spellings_of_the_base_url_and_the_key_are_accepted() {
        for base in ["", "https://API.anthropic.com/", "https://api.anthropic.com:443/v1/"] {
            let endpoint = endpoint(base).unwrap();
            assert_eq!(endpoint.url.as_str(), "https://api.anthropic.com/v1/messages");
            assert_eq!(endpoint.key, "k");
        }
    }

    #[test]
    fn base_url_without_https_or_with_credentials_is_refused() {
        for base in ["api.anthropic.com", "http://a.test", "https://me:pw@a.test"] {
            assert!(endpoint(base).is_err(), "{base}");
        }
    }

    #[test]
    fn entry_of_the_settings_must_match_the_whole_origin() {
        let entries =
            ["api.anthropic.com".into(), "localhost".into(), "https://a.test:8443/x".into()];
        for (base, is_listed) in [
            ("", true),
            ("http://127.0.0.1:9", true),
            ("https://a.test:8443", true),
            ("https://a.test", false),
            ("https://api.anthropic.com.a.test", false),
            ("https://localhost.a.test", false),
        ] {
            assert_eq!(endpoint(base).unwrap().is_listed_in(&entries), is_listed, "{base}");
        }
    }
}
