//! The URL schemes that a tab may show: `http`, `https` and the blank page.

use hb_policy::{Scheme, Target};
use url::Url;

use crate::escape::clip;
use crate::fault::{Code, Fault, Result};

/// Checks the scheme of a URL that the browser has reported.
pub fn check(url: &str) -> Result<()> {
    let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
    if url.is_empty() || scheme == "about" && rest.split(['?', '#']).next() == Some("blank") {
        return Ok(());
    }
    Scheme::parse(scheme).map(drop).map_err(refusal)
}

/// Parses and checks a URL that an agent or a user has typed.
///
/// Without a `base`, a bare host gets `https://`, and a loopback host gets `http://`.
pub fn typed(text: &str, base: Option<&str>) -> Result<Url> {
    let text = text.trim();
    let (host, port) = text.split_once(':').unwrap_or((text, "0"));
    let is_bare = host.contains('/') || port.starts_with(|first: char| first.is_ascii_digit());
    let is_site = host.contains('.') || host.starts_with("localhost");
    let whole = match base {
        None if is_bare && is_site && !text.starts_with(['/', '.']) => {
            let is_local = host.starts_with("localhost") || host.starts_with("127.");
            format!("{}://{text}", if is_local { "http" } else { "https" })
        }
        _ => text.into(),
    };
    let base = base.and_then(|base| Url::parse(base).ok());
    let url = Url::options().base_url(base.as_ref()).parse(&whole).map_err(|error| {
        let message = format!("\"{}\" is not a URL: {error}.", clip(text, 100));
        Fault::new(Code::Usage, message, "Write it in full, like https://example.com/path.")
    })?;
    check(url.as_str())?;
    if url.scheme() != "about" {
        Target::parse(url.as_str()).map_err(refusal)?;
    }
    Ok(url)
}

fn refusal(denial: hb_policy::Denial) -> Fault {
    Fault::refused(denial.reason.code(), denial.cause, denial.next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_is_read_as_people_type_it() {
        for (text, url) in [
            (" Example.com/a?b=c:d ", "https://example.com/a?b=c:d"),
            ("example.com:8443", "https://example.com:8443/"),
            ("localhost:3000/x", "http://localhost:3000/x"),
            ("127.0.0.1:80", "http://127.0.0.1/"),
            ("HTTP://example.com", "http://example.com/"),
            ("about:blank", "about:blank"),
        ] {
            assert_eq!(typed(text, None).unwrap().as_str(), url);
        }
        assert_eq!(typed("b.json", Some("http://a.test/a")).unwrap().path(), "/b.json");
    }

    #[test]
    fn other_schemes_are_refused_however_they_are_spelt() {
        for text in [
            "file:///etc/passwd",
            "\tFI\nLE:/etc/passwd",
            "javascript:1.5",
            "data:text/html,x",
            "blob:https://a.test/1",
            "view-source:https://a.test/",
            "chrome://version",
            "about:version",
            "about:blankx",
            "ws://a.test/",
        ] {
            for base in [None, Some("https://a.test/")] {
                let fault = typed(text, base).unwrap_err();
                assert_eq!(fault.reason.as_deref(), Some("scheme"), "{text}");
            }
        }
        assert_eq!(typed("/etc/passwd", None).unwrap_err().code, Code::Usage);
    }
}
