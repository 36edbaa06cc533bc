//! HTTP and WebSocket as data: heads, bodies and frames. Nothing here knows the policy's verdicts or opens a socket.

pub(crate) mod body;
pub(crate) mod client;
pub(crate) mod compressed;
pub(crate) mod frames;
pub(crate) mod outgoing;
pub(crate) mod parse;

use hyper::header::{HeaderMap, HeaderName};

pub(crate) fn remove_headers(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted: Vec<_> = headers.keys().filter(|name| is_unwanted(name)).cloned().collect();
    for name in unwanted {
        headers.remove(name);
    }
}

/// The version of HTTP on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HttpVersion {
    Http1,
    Http2,
}

impl HttpVersion {
    /// The version that a TLS handshake agreed on.
    pub(crate) fn from_alpn(protocol: Option<&[u8]>) -> Self {
        if protocol == Some(b"h2") { Self::Http2 } else { Self::Http1 }
    }
}

pub(crate) const GRPC_TYPE: &str = "application/grpc";

/// gRPC-Web does not count. It has no streams from the client.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(hyper::header::CONTENT_TYPE).map(|value| value.as_bytes());
    let rest = content_type.and_then(|value| value.strip_prefix(GRPC_TYPE.as_bytes()));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}
