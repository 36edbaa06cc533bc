//! What the fuzz targets need from inside. It is built only with the `fuzzing` feature.

use std::net::SocketAddr;
use std::sync::Arc;

use hyper::HeaderMap;
use tokio::io::DuplexStream;

use crate::audit::read::Reader;
use crate::audit::suggest::Draft;
use crate::audit::verify::Verifier;
use crate::hold::Approver;
use crate::{Proxy, client, control};

/// Gives the far end of a connection to an address.
pub type Network = Box<dyn Fn(SocketAddr) -> DuplexStream + Send + Sync>;

/// Has `proxy` dial `network` and never a socket.
pub fn isolate(proxy: &Proxy, network: Network) {
    let _ = proxy.gateway.upstream.dialer.in_memory.set(network);
}

/// Serves a client that speaks HTTP/2 with no TLS.
pub fn serve_http2(proxy: &Proxy, io: DuplexStream) {
    proxy.gateway.clients.spawn(client::serve_bare_http2(Arc::clone(&proxy.gateway), io));
}

/// Serves a client of the control protocol.
pub fn serve_control(proxy: &Proxy, io: DuplexStream) {
    tokio::spawn(control::session::serve(proxy.gateway.clone(), io, Approver::default()));
}

/// The preview of a body, and whether it is partial.
pub fn preview(headers: &HeaderMap, body: &[u8]) -> (String, bool) {
    let _ = crate::preview::decoded(headers, body);
    crate::preview::preview(headers, body)
}

/// The number of links in `log`, if its chain is intact.
pub fn verify(log: &[u8]) -> Option<u64> {
    let mut verifier = Verifier::default();
    verifier.file("log", log).ok()?.is_none().then_some(verifier.lines)
}

/// The policy that is drafted from `log`.
pub fn suggest(mut log: &[u8]) -> String {
    let (mut reader, mut draft) = (Reader::default(), Draft::default());
    while let Ok(Some(entry)) = reader.next(&mut log) {
        draft.add(&entry);
    }
    reader.end_line().into_iter().chain(reader.unsettled(None)).for_each(|entry| draft.add(&entry));
    draft.policy()
}
