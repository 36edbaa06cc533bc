//! Serves HTTP/1.1 on one client connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use hb_policy::Authority;
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;

use super::turn::{Turn, Watched};
use super::{Io, PATIENCE};
use crate::body::{Body, Guarded, whole};
use crate::exchange::{exchange, refuse};
use crate::gateway::Gateway;
use crate::parse::Via;
use crate::refusal::{Code, Format, Refusal};

const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_HEADERS: usize = 256;

/// How long a closing connection goes on reading, so that a client that still sends gets the reply.
const LINGER: Duration = Duration::from_secs(5);

/// A connection whose CONNECT was accepted.
pub(super) struct Connect {
    pub(super) site: Authority,
    pub(super) io: Io,
    pub(super) early: Bytes,
}

/// Answers requests until the connection ends or turns into a tunnel.
pub(super) async fn serve(gateway: &Arc<Gateway>, io: Io, via: Via) -> Option<Connect> {
    let turn = Arc::new(Turn::default());
    let connected = OnceLock::new();
    let (via, connected_to, turn) = (&via, &connected, &turn);
    let service = service_fn(|request: Request<Incoming>| {
        let answering = turn.begin();
        Box::pin(async move {
            let response = if request.method() == Method::CONNECT && matches!(via, Via::Proxy) {
                connect(gateway, &request, connected_to)
            } else {
                exchange(gateway, via, turn, request).await
            };
            Ok::<_, Infallible>(response.map(|body| Guarded::new(body, answering)))
        })
    });
    let mut connection = Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_header_size(MAX_HEAD_BYTES)
        .max_headers(MAX_HEADERS)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(Watched::new(io, turn.clone())), service);
    let ended = poll_fn(|cx| connection.poll_without_shutdown(cx)).await;
    let parts = connection.into_parts();
    let (mut io, owes_reply) = parts.io.into_inner().into_parts();
    let last_words = match (ended, connected.get()) {
        (Ok(()), Some(site)) => {
            return Some(Connect { site: site.clone(), io, early: parts.read_buf });
        }
        (Ok(()), None) => Vec::new(),
        (Err(error), _) if error.is_parse() => {
            let response =
                refuse(gateway, gateway.audit.begin(), &unreadable(&error), Format::Json);
            if owes_reply || error.is_parse_version_h2() { encode(&response) } else { Vec::new() }
        }
        // With no orderly close, a reply that was cut short does not look whole.
        (Err(_), _) => return None,
    };
    let closing = async {
        io.write_all(&last_words).await?;
        io.shutdown().await?;
        tokio::io::copy(&mut io, &mut tokio::io::sink()).await
    };
    let _ = tokio::time::timeout(LINGER, closing).await;
    None
}

/// Accepts any well-formed CONNECT. Refusals come at the request inside, where a browser shows them.
fn connect(
    gateway: &Gateway,
    request: &Request<Incoming>,
    site: &OnceLock<Authority>,
) -> Response<Body> {
    match Authority::parse(&request.uri().to_string(), None) {
        Ok(named) => {
            site.get_or_init(|| named);
            Response::new(whole(Bytes::new()))
        }
        Err(denial) => {
            let mut record = gateway.audit.begin();
            record.method = Some(Method::CONNECT.to_string());
            refuse(gateway, record, &denial.into(), Format::Json).map(whole)
        }
    }
}

fn unreadable(error: &hyper::Error) -> Refusal {
    if error.is_parse_too_large() {
        let kib = MAX_HEAD_BYTES >> 10;
        let cause = format!(
            "The request has over {MAX_HEADERS} headers, {kib} KiB of them, or a URL over 64 KiB."
        );
        return Refusal::new(Code::HeadTooLarge, cause, "Send fewer or shorter ones.");
    }
    Refusal::malformed(
        format!("What the client sent is not a valid HTTP/1.1 request: {error}."),
        "Only HTTP and HTTPS pass this proxy. Check the request line and the headers.",
    )
}

/// The last reply on a connection, as bytes.
fn encode(response: &Response<Bytes>) -> Vec<u8> {
    let mut bytes = format!("HTTP/1.1 {}\r\n", response.status()).into_bytes();
    for (name, value) in response.headers() {
        bytes.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
    }
    let length = response.body().len();
    bytes.extend(format!("content-length: {length}\r\nconnection: close\r\n\r\n").bytes());
    bytes.extend(response.body());
    bytes
}
