//! Where the model is, and the key for it.

use hb_browser::{Code, Fault, Result, clip};
use url::{Host, Url};

pub const KEY: &str = hb_api::model::API_KEY_VARIABLE;
const BASE: &str = "ANTHROPIC_BASE_URL";
const USUAL: &str = "https://api.anthropic.com";

/// It has no `Debug`, so that no log can hold the key.
pub struct Endpoint {
    pub(crate) url: Url,
    pub(crate) key: String,
    /// The proxy to go through, and the hosts that it is not for.
    pub(crate) proxy: Option<(String, String)>,
}

impl Endpoint {
    /// Reads the variables that `var` gives.
    pub fn from_env(var: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // A file of variables often leaves quotes or a line end on a value.
        let var = |name: &str| {
            Some(var(name)?.trim().trim_matches(['"', '\'']).to_owned()).filter(|it| !it.is_empty())
        };
        let key = var(KEY).ok_or_else(|| {
            let next = format!("Set {KEY}. Or let an agent of yours drive the browser with `hb mcp --browser`, which needs no key.");
            Fault::new(Code::Model, format!("{KEY} is not set, so nothing was started."), next)
        })?;
        if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Fault::new(
                Code::Model,
                format!("{KEY} has a space or an odd character in it."),
                "Copy it again.",
            ));
        }
        let wrong = |why: &str| {
            Fault::new(
                Code::Model,
                format!("{BASE} {why}."),
                format!("Write it like {USUAL}, or unset it."),
            )
        };
        let mut url =
            Url::parse(&var(BASE).unwrap_or(USUAL.into())).map_err(|_| wrong("is no URL"))?;
        if !(url.scheme() == "https" || url.scheme() == "http" && is_local(&url)) {
            return Err(wrong("must be https, unless it is on this machine"));
        } else if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(wrong("can have no login and no query"));
        }
        let path =
            format!("{}/v1/messages", url.path().trim_end_matches('/').trim_end_matches("/v1"));
        url.set_path(&path);
        let either = |name: &str| var(name).or_else(|| var(&name.to_uppercase()));
        let proxy = either("https_proxy").filter(|_| !is_local(&url));
        Ok(Self {
            url,
            key,
            proxy: proxy.map(|proxy| (proxy, either("no_proxy").unwrap_or_default())),
        })
    }

    /// Its host, with the port unless that is the usual one.
    pub fn site(&self) -> String {
        clip(self.url.authority(), 300)
    }

    /// Whether an entry names it. One with no port is for the usual one, but `localhost` is for all of this machine.
    pub fn is_among(&self, entries: &[String]) -> bool {
        entries.iter().map(|entry| entry.trim()).any(|entry| {
            let url = if entry.contains("://") {
                entry.into()
            } else {
                format!("{}://{entry}", self.url.scheme())
            };
            entry == "localhost" && is_local(&self.url)
                || Url::parse(&url).is_ok_and(|it| it.origin() == self.url.origin())
        })
    }
}

fn is_local(url: &Url) -> bool {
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

    fn at(base: &str) -> Result<Endpoint> {
        Endpoint::from_env(|name| {
            Some(
                if name == KEY {
                    "\"k\"\r\n"
                } else if name == BASE {
                    base
                } else {
                    ""
                }
                .into(),
            )
        })
    }

    #[test]
    fn endpoint_is_read_as_people_write_it_and_matched_whole() {
        for base in ["", "https://API.anthropic.com/", "https://api.anthropic.com:443/v1/"] {
            let endpoint = at(base).unwrap();
            assert_eq!(
                (endpoint.url.as_str(), &*endpoint.key),
                ("https://api.anthropic.com/v1/messages", "k")
            );
        }
        assert!(
            ["api.anthropic.com", "http://a.test", "https://me:pw@a.test"]
                .iter()
                .all(|it| at(it).is_err())
        );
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
            assert_eq!(at(base).unwrap().is_among(&entries), is_listed, "{base}");
        }
    }
}
