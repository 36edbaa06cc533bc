//! Checks an origin's reply, and makes its head valid for a client of either version of HTTP.

use hyper::header::{self, HeaderMap};
use hyper::{Response, StatusCode, Version};

use super::failure::Failure;
use crate::http::outgoing::Upgrade;
use crate::http::parse::{is_plainly_framed, strip_hop_by_hop, upgrades_to_websocket};
use crate::refusal::REASON_HEADER;

pub(super) fn prepare<B>(response: &mut Response<B>, upgrade: Upgrade) -> Result<(), Failure> {
    *response.version_mut() = Version::HTTP_11;
    let status = response.status();
    let headers = response.headers_mut();
    let as_asked = upgrade == Upgrade::WebSocket
        && upgrades_to_websocket(headers)
        && !headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS);
    if status == StatusCode::SWITCHING_PROTOCOLS && !as_asked || !is_plainly_framed(headers) {
        return Err(Failure::NotPlainHttp);
    }
    strip_hop_by_hop(headers);
    headers.remove(REASON_HEADER);
    // It would send the client to QUIC, or to a host that was not judged.
    headers.remove(header::ALT_SVC);
    // HTTP/1.1 lets a length be repeated, or appear where there is no body. HTTP/2 does not.
    match stated_length(headers).filter(|_| status != StatusCode::NO_CONTENT) {
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
        None => headers.remove(header::CONTENT_LENGTH),
    };
    Ok(())
}

/// Whether a browser will show a reply that ends only with its connection. It does not need TLS to announce that
/// end. Any other reply might be saved, and then must not pass for whole if it was cut.
pub(super) fn is_undelimited_part_of_page(request: &HeaderMap, reply: &HeaderMap) -> bool {
    if reply.contains_key(header::CONTENT_LENGTH) || reply.contains_key(header::TRANSFER_ENCODING) {
        return false;
    }
    let is_html = reply
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    match request.get("sec-fetch-dest").map(|destination| destination.as_bytes()) {
        Some(b"document" | b"frame" | b"iframe") => {
            is_html && !reply.contains_key(header::CONTENT_DISPOSITION)
        }
        Some(b"font" | b"image" | b"script" | b"style") => true,
        _ => false,
    }
}

fn stated_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.split(',').next()?.trim().parse().ok()
}
