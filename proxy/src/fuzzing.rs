//! The internals that the fuzz targets need. This is built only with the `fuzzing` feature.

use hb_audit::{Approver, Line, Verifier};
use hyper::HeaderMap;
use tokio::io::DuplexStream;

use crate::approvers::session;
use crate::audit::suggest::PolicyDraft;
use crate::inbound::Entrance;
pub use crate::outbound::Network;
use crate::proxy::Proxy;
use crate::redact::TextRedactor;

/// Makes `proxy` dial `network`, and never a real socket.
pub fn isolate(proxy: &Proxy, network: Network) {
    let _ = proxy.server.dialer.in_memory.set(network);
}

/// Serves a client that speaks HTTP/2 without TLS.
pub fn serve_http2(proxy: &Proxy, io: DuplexStream) {
    proxy.server.serve(io, Entrance::PlainHttp2);
}

/// Serves a client of the control protocol.
pub fn serve_control(proxy: &Proxy, io: DuplexStream) {
    tokio::spawn(session::serve(
        proxy.control_target(crate::approvers::Powers::All),
        io,
        Approver::default(),
    ));
}

/// The preview of a body, and whether it is partial.
pub fn preview(headers: &HeaderMap, body: &[u8]) -> (String, bool) {
    let _ = crate::preview::decoded(headers, body);
    let focus = crate::preview::Focus::default();
    let shown = crate::preview::preview(headers, body, &focus, &TextRedactor::default());
    (shown.text, shown.truncated || !shown.empty_fields.is_empty())
}

/// The number of chained lines in `log`, if its chain is intact.
pub fn verify(log: &[u8]) -> Option<u64> {
    let mut verifier = Verifier::default();
    verifier.check_file("log", log).ok()?.is_none().then_some(verifier.lines)
}

/// The policy that is drafted from `log`.
pub fn suggest(log: &[u8]) -> String {
    let mut draft = PolicyDraft::default();
    log.split(|byte| *byte == b'\n').filter_map(Line::parse).for_each(|line| draft.add(&line));
    draft.to_toml()
}
