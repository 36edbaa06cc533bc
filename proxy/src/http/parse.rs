//! Reads a request's head once, into one target that all its names agree on.

use hb_policy::{Authority, Host, Reason, Request, Scheme, Target};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Version};

use crate::refusal::{Code, Refusal};

/// How a request reached the proxy.
#[derive(Clone, Debug)]
pub(crate) enum Via {
    /// On a connection to the proxy itself, where each request carries its whole URL.
    Proxy,
    /// On a connection that the client believes goes to the origin server.
    Tunnel(Tunnel),
}

#[derive(Clone, Debug)]
pub(crate) struct Tunnel {
    pub(crate) scheme: Scheme,
    /// The host of the CONNECT. A connection that came straight to a port has none.
    pub(crate) host: Option<Host>,
    pub(crate) port: u16,
    /// The name in the TLS handshake.
    pub(crate) sni: Option<Host>,
}

/// Where the request goes.
pub(crate) fn target(via: &Via, head: &Parts) -> Result<Target, Refusal> {
    let path = head.uri.path_and_query().map_or("", |path| path.as_str());
    // A URL may leave its path out.
    let path = if path.starts_with(['/', '*']) { path.to_owned() } else { format!("/{path}") };
    let absolute = match (head.uri.scheme_str(), head.uri.authority()) {
        (Some(scheme), Some(authority)) => {
            let scheme = Scheme::parse(scheme)?;
            Some((scheme, Authority::parse(authority.as_str(), Some(scheme.default_port()))?))
        }
        (None, None) if head.method != Method::CONNECT => None,
        _ => return Err(not_a_url()),
    };
    let (scheme, authority) = match (via, absolute) {
        (Via::Proxy, None) => return Err(not_a_url()),
        (Via::Proxy, Some(absolute)) => absolute,
        (Via::Tunnel(tunnel), Some((scheme, _))) if scheme != tunnel.scheme => {
            return Err(mismatch("The URL's scheme is not that of the connection.".into()));
        }
        (Via::Tunnel(tunnel), absolute) => (
            tunnel.scheme,
            tunnel.agreed_site(absolute.map(|(_, authority)| authority), &head.headers)?,
        ),
    };
    Ok(Target::new(scheme, authority, &path)?)
}

/// Strips `head` down to what would be forwarded, and returns the policy's view of exactly that.
pub(crate) fn request(
    target: Target,
    head: &mut Parts,
    has_body: bool,
) -> Result<Request, Refusal> {
    if head.method == Method::CONNECT {
        return Err(not_a_url());
    }
    if head.version == Version::HTTP_11 && !head.headers.contains_key(header::HOST) {
        return Err(no_host());
    }
    if !is_plainly_framed(&head.headers) {
        return Err(Refusal::malformed(
            "The request has a Transfer-Encoding other than chunked.",
            "Compress a body with Content-Encoding instead.",
        ));
    }
    let trailers = tokens(&head.headers, &header::TE).any(|te| te.eq_ignore_ascii_case("trailers"));
    strip_hop_by_hop(&mut head.headers);
    // hyper answers this when the body is first read. It is passed on only if that is still to come.
    head.headers.remove(header::EXPECT);
    if trailers {
        head.headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    let fields = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    Ok(Request::new(head.method.as_str(), target, fields, has_body)?)
}

/// Whether this is the handshake of a WebSocket. Any other upgrade is dropped with its header.
pub(crate) fn opens_websocket(head: &Parts) -> bool {
    head.method == Method::GET
        && head.version == Version::HTTP_11
        && upgrades_to_websocket(&head.headers)
        && head.headers.contains_key(header::SEC_WEBSOCKET_KEY)
        && head.headers.get_all(header::SEC_WEBSOCKET_VERSION).iter().all(|version| version == "13")
}

pub(crate) fn upgrades_to_websocket(headers: &HeaderMap) -> bool {
    tokens(headers, &header::UPGRADE).any(|to| to.eq_ignore_ascii_case("websocket"))
}

/// Makes the fields of an HTTP/2 request valid in either version of HTTP, or refuses them.
pub(crate) fn http2_fields(head: &mut Parts, max_bytes: usize) -> Result<(), Refusal> {
    let headers = &mut head.headers;
    let sizes =
        headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    if head.uri.path_and_query().map_or(0, |path| path.as_str().len()) + sizes.sum::<usize>()
        > max_bytes
    {
        return Err(Refusal::head_too_large(max_bytes, ""));
    }
    // HTTP/1.1 drops such white space, so the two sides could read different values.
    if let Some((name, _)) =
        headers.iter().find(|(_, value)| value.as_bytes().trim_ascii() != value.as_bytes())
    {
        let cause = format!(
            "The value of {:.60} starts or ends with white space, which HTTP/2 forbids.",
            name.as_str()
        );
        return Err(Refusal::malformed(cause, "Trim it."));
    }
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(b"; ".as_slice()))
    {
        headers.insert(header::COOKIE, joined);
    }
    Ok(())
}

/// Whether hyper undoes all of the transfer coding. It lets `gzip, chunked` through half decoded.
pub(crate) fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::TRANSFER_ENCODING).iter();
    codings.next().is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

/// Removes the headers that apply to one connection only.
pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    const ALWAYS: [&str; 9] = [
        "connection",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    let mut unwanted: Vec<_> =
        headers.keys().filter(|name| ALWAYS.contains(&name.as_str())).cloned().collect();
    if unwanted.is_empty() {
        return;
    }
    let named = tokens(headers, &header::CONNECTION).filter_map(|name| name.parse().ok());
    unwanted.extend(named.filter(|name: &HeaderName| name != header::HOST));
    if headers.contains_key(header::TRANSFER_ENCODING) {
        unwanted.push(header::CONTENT_LENGTH);
    }
    for name in unwanted {
        headers.remove(name);
    }
}

impl Tunnel {
    /// The one site that the tunnel, its TLS handshake and the request all name.
    fn agreed_site(
        &self,
        in_url: Option<Authority>,
        headers: &HeaderMap,
    ) -> Result<Authority, Refusal> {
        let named = match (in_url, &self.host, headers.get(header::HOST)) {
            (Some(named), ..) => named,
            (None, Some(host), _) => Authority::new(host.clone(), self.port),
            (None, None, Some(host)) => {
                let host = String::from_utf8_lossy(host.as_bytes());
                Authority::parse(&host, Some(self.scheme.default_port()))?
            }
            (None, None, None) => return Err(no_host()),
        };
        if named.port() != self.port || self.host.as_ref().is_some_and(|host| host != named.host())
        {
            return Err(mismatch(format!(
                "The request names {named}, but its connection goes elsewhere."
            )));
        }
        match &self.sni {
            Some(sni) if sni != named.host() => Err(mismatch(format!(
                "The request goes to {named}, but its TLS handshake named {sni}."
            ))),
            _ => Ok(named),
        }
    }
}

fn tokens<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

fn mismatch(cause: String) -> Refusal {
    let next = "Open a separate connection for each scheme, host and port.";
    Refusal::new(Code::Policy(Reason::HostMismatch), cause, next)
}

fn no_host() -> Refusal {
    Refusal::malformed("The request has no Host header.", "Send one that names the site.")
}

fn not_a_url() -> Refusal {
    Refusal::malformed(
        "The request does not name a URL in a way that fits its connection.",
        "Use this address as a proxy, as in: curl --proxy http://ADDRESS https://example.com/",
    )
}
