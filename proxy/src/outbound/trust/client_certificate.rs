//! Notices that an origin asks for a client certificate. hb has none, and that may be why the origin then hangs up.

use std::cell::Cell;
use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;

tokio::task_local! {
    /// rustls resumes a session only under the same resolver, so a handshake cannot have one of its own.
    static WAS_ASKED: Cell<bool>;
}

#[derive(Debug)]
pub(super) struct NoCertificate;

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let _ = WAS_ASKED.try_with(|was_asked| was_asked.set(true));
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

/// The result of `handshake`, and whether the origin asked.
pub(in crate::outbound) async fn noting_request<T>(
    handshake: impl Future<Output = T>,
) -> (T, bool) {
    WAS_ASKED.scope(Cell::new(false), async { (handshake.await, WAS_ASKED.with(Cell::get)) }).await
}
