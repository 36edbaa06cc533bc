//! The URL of the Messages API and the key for it, read from environment variables.

use url::{Host, Url};

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

const API_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";
const TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";
const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";
const WORKSPACE_VARIABLE: &str = "ANTHROPIC_WORKSPACE_ID";

/// The environment variables that may hold a login for the model. No child process inherits them.
pub const SECRET_VARIABLES: [&str; 3] = [API_KEY_VARIABLE, TOKEN_VARIABLE, HEADERS_VARIABLE];

/// A shorter secret is a placeholder, and masking it would also mask ordinary words.
const MIN_MASKED_BYTES: usize = 8;

const BASE_URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";
const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";

/// This type has no `Debug`, so that the key cannot end up in a log.
pub struct Endpoint {
    pub url: Url,
    pub key: String,
    /// The variable that the key comes from.
    pub key_variable: &'static str,
    /// Further headers. Each replaces any earlier one of its name.
    pub headers: Vec<(String, String)>,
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
        // As in Anthropic's SDKs, the key wins over the token.
        let uses_token = var(API_KEY_VARIABLE).is_none() && var(TOKEN_VARIABLE).is_some();
        let key_variable = if uses_token { TOKEN_VARIABLE } else { API_KEY_VARIABLE };
        let key = checked_key(key_variable, var(key_variable))?;
        let workspace = var(WORKSPACE_VARIABLE)
            .map(|id| checked_key(WORKSPACE_VARIABLE, Some(id)))
            .transpose()?;
        let mut headers = Vec::from_iter(workspace.map(|id| ("anthropic-workspace-id".into(), id)));
        headers.extend(custom_headers(&lookup(HEADERS_VARIABLE).unwrap_or_default())?);
        let url = messages_url(var(BASE_URL_VARIABLE).as_deref().unwrap_or(DEFAULT_BASE_URL))?;
        let in_either_case = |name: &str| var(name).or_else(|| var(&name.to_uppercase()));
        let exceptions = in_either_case("no_proxy").unwrap_or_default();
        let proxy = in_either_case("https_proxy").filter(|_| !is_loopback(&url));
        let proxy = proxy.map(|url| HttpsProxy { url, exceptions });
        Ok(Self { url, key, key_variable, headers, proxy })
    }

    /// `text` without the key. A gateway may quote a request's headers back.
    pub fn mask_key(&self, text: &str) -> String {
        mask(text.into(), &self.key)
    }

    /// The same without the values of the further headers, which may be ordinary words too.
    pub fn mask_all(&self, text: &str) -> String {
        let words = self.headers.iter().flat_map(|(_, value)| value.split(' '));
        words.fold(self.mask_key(text), mask)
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

fn mask(text: String, secret: &str) -> String {
    if secret.len() < MIN_MASKED_BYTES { text } else { text.replace(secret, "[hidden]") }
}

/// One `Name: value` on each line.
fn custom_headers(text: &str) -> Result<Vec<(String, String)>> {
    let text = text.trim();
    let unquoted =
        ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    let header = |line: &str| {
        let (name, value) =
            line.split_once(':').map(|(name, value)| (name.trim(), value.trim()))?;
        let is_name = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        (is_name && !value.contains(char::is_control)).then(|| (name.into(), value.into()))
    };
    let lines = unquoted.unwrap_or(text).lines().filter(|line| !line.trim().is_empty());
    lines.map(header).collect::<Option<_>>().ok_or_else(|| {
        let message = format!("{HEADERS_VARIABLE} has a line that is not a header.");
        Fault::new(Code::Model, message, "Write each as `Name: value`, on a line of its own.")
    })
}

fn checked_key(variable: &str, key: Option<String>) -> Result<String> {
    match key {
        Some(key) if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(key),
        Some(_) => {
            let message = format!("{variable} contains a space or an invalid character.");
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
    fn custom_headers_are_read_as_people_write_them() {
        let expected = [("A".into(), "b: \"c\"".into()), ("X-D".into(), "e".into())];
        for text in ["A: b: \"c\"\nX-D:e", "'A : b: \"c\"\r\n\r\nX-D: e'\r\n"] {
            assert_eq!(custom_headers(text).unwrap(), expected, "{text}");
        }
        assert!(!custom_headers("hunter2").unwrap_err().message.contains("hunter2"));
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
