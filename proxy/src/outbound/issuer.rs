//! Fetches the certificate that an origin has left out of its chain. That request is judged and logged like any other.

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use tokio::time::timeout;

use super::Outbound;
use super::forward::IfDeclined;
use super::trust::Protocols;
use crate::admission::{Clearance, HttpRequest};
use crate::http::body::Body;

const MAX_FILE_BYTES: usize = 64 << 10;

impl Outbound {
    /// One `GET` of `url`, for the origin of `needed_by`. An error is a sentence that says why it failed.
    pub(super) async fn fetch_issuer(
        &self,
        needed_by: &Clearance<HttpRequest>,
        url: &str,
    ) -> Result<Bytes, String> {
        let fetch = async {
            let cleared =
                async { HttpRequest::authorize_issuer_fetch(needed_by, url).await?.record().await };
            let mut clearance = cleared.await.map_err(|refusal| refusal.cause)?;
            let sent = async {
                let connection = self.dialer.connect_http(&clearance, Protocols::Http1).await?;
                self.send(connection, &mut clearance, Body::default(), IfDeclined::Fail).await
            };
            let reply = match sent.await {
                Ok(reply) => reply,
                Err(failure) => {
                    let refusal = failure.refusal(clearance.permit().site(), None);
                    return Err(clearance.fail(refusal).cause);
                }
            };
            let site = clearance.permit().site().clone();
            if reply.status() != StatusCode::OK {
                return Err(format!("{site} replied with {}.", reply.status().as_u16()));
            }
            let file = Limited::new(reply.into_body(), MAX_FILE_BYTES).collect().await;
            file.map(|file| file.to_bytes())
                .map_err(|_| format!("The file from {site} is cut off, or over 64 KiB."))
        };
        let limit = needed_by.settings().limits.connect_time;
        timeout(limit, fetch)
            .await
            .unwrap_or_else(|_| Err("Its server did not reply in time.".into()))
    }
}
