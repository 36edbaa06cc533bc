//! The origin's side of the proxy: sends exactly what was judged, and brings the reply back.

mod dial;
mod failure;
mod pool;
mod trust;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use hb_policy::{Permit, Target};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode, Version};
use tokio::sync::oneshot;

use self::dial::{Connection, Dialer};
pub(crate) use self::failure::Failure;
use self::pool::Pool;
use crate::body::{Body, Guarded, whole};
use crate::error::Error;
use crate::parse::{is_plainly_framed, strip_hop_by_hop};
use crate::refusal::{REASON_HEADER, Refusal};

/// How long an origin may take to begin its reply, once it has the whole request.
const REPLY_PATIENCE: Duration = Duration::from_secs(300);

pub(crate) struct Upstream {
    dialer: Dialer,
    pool: Pool,
}

/// A request's body on its way out. hyper drops it when all is sent, which starts the clock.
type Outgoing = Guarded<oneshot::Sender<()>>;

impl Upstream {
    pub(crate) fn new(extra_ca: Option<&Path>) -> Result<Self, Error> {
        Ok(Self { dialer: Dialer::new(trust::Trust::new(extra_ca)?), pool: Pool::new() })
    }

    /// A new connection, on which nothing has been sent.
    pub(crate) async fn connect(&self, permit: &Permit) -> Result<Connection, Failure> {
        Box::pin(self.dialer.dial(permit)).await
    }

    /// Sends a read, on a kept connection if there is one.
    pub(crate) async fn read(
        &self,
        permit: &Permit,
        head: &Parts,
    ) -> Result<Response<Incoming>, Failure> {
        if let Some(kept) = self.pool.take(permit) {
            match self.write(kept, head.clone(), whole(Bytes::new())).await {
                // The origin may have closed it just now, and a read can safely be sent again.
                Err(Failure::Broken(_)) => {}
                result => return result,
            }
        }
        self.write(self.connect(permit).await?, head.clone(), whole(Bytes::new())).await
    }

    /// Sends a request on `connection`, once.
    pub(crate) async fn write(
        &self,
        mut connection: Connection,
        head: Parts,
        body: Body,
    ) -> Result<Response<Incoming>, Failure> {
        let (sending, sent) = oneshot::channel();
        let request = Request::from_parts(head, Guarded::new(body, sending));
        let patience = async {
            let _ = sent.await;
            tokio::time::sleep(REPLY_PATIENCE).await;
        };
        let mut response = tokio::select! {
            reply = connection.sender.send_request(request) => reply.map_err(Failure::Broken)?,
            () = patience => return Err(Failure::Silent),
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS
            || !is_plainly_framed(response.headers())
        {
            return Err(Failure::NotPlainHttp);
        }
        self.pool.keep(connection);
        *response.version_mut() = Version::HTTP_11;
        let headers = response.headers_mut();
        strip_hop_by_hop(headers);
        headers.remove(REASON_HEADER);
        // It would send the client to QUIC, or to a host that was not judged.
        headers.remove(header::ALT_SVC);
        Ok(response)
    }
}

/// The head to send: the judged target, and framing made anew from the body itself.
pub(crate) fn outgoing(target: &Target, mut head: Parts, body: &Body) -> Result<Parts, Refusal> {
    let unsendable =
        || Refusal::malformed("The URL cannot be sent on.", "Percent-encode its path.");
    head.uri = target.path_and_query().parse().map_err(|_| unsendable())?;
    head.version = Version::HTTP_11;
    head.extensions.clear();
    let declared = head.headers.remove(header::CONTENT_LENGTH).is_some();
    head.headers.remove(header::HOST);
    let mut headers = HeaderMap::with_capacity(head.headers.len() + 2);
    headers.insert(header::HOST, target.host_header().try_into().map_err(|_| unsendable())?);
    headers.extend(head.headers);
    match body.size_hint().exact() {
        Some(0) if !declared && head.method.is_safe() => None,
        Some(length) => headers.insert(header::CONTENT_LENGTH, length.into()),
        None => headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
    };
    head.headers = headers;
    Ok(head)
}
