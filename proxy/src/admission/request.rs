//! Admits an HTTP request, which may be a WebSocket's handshake.

use std::sync::{Arc, Mutex};

use hb_policy::git::GitBody;
use hb_policy::is_judged_header;
use hyper::body::Body as _;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, Version};

use super::Gate;
use super::approval::Payload;
use super::candidate::Candidate;
use super::clearance::{Authorized, Authorizer, Clearance};
use super::guarded_body::BodyGuard;
use super::message::MessageGate;
use super::policy_watch::{Permission, PolicyWatch, Traffic};
use super::receipt::Receipt;
use crate::budget::Reservation;
use crate::hold::{ApprovedBatch, ExpectedRequest};
use crate::http::body::{Body, unless_empty};
use crate::http::outgoing::{Outgoing, Upgrade};
use crate::http::parse::{self, Via};
use crate::io::IdleTimer;
use crate::lock;
use crate::redact::{Redactor, ask_for_plain_reply};
use crate::refusal::{REASON_HEADER, Refusal};
use crate::tenant::Settings;

/// An HTTP request as the origin server is to get it.
pub struct HttpRequest {
    head: Outgoing,
    /// The mutex only makes this type `Sync`.
    body: Mutex<Body>,
    /// Finds the secrets that were added to `head`.
    redactor: Option<Arc<Redactor>>,
    /// For a WebSocket's handshake, its headers without those secrets.
    handshake_headers: Option<HeaderMap>,
    /// Shared by the request's body and the reply's, so that either keeps the other alive.
    idle_timer: Arc<IdleTimer>,
    lfs_batch: Option<Arc<ApprovedBatch>>,
    lfs_step: Option<Box<ExpectedRequest>>,
}

/// What has to be read from a head before its hop-by-hop headers are removed.
struct Framing {
    upgrade: Upgrade,
    expects_continue: bool,
}

impl HttpRequest {
    /// Waits until `request` may be sent. A refusal is logged and reported before it is returned.
    pub(crate) async fn authorize(
        gate: &Arc<Gate>,
        via: &Via,
        request: Request<Body>,
        memory: &Reservation,
    ) -> Result<Authorized<Self>, Refusal> {
        let mut receipt = Receipt::open(gate);
        let (mut head, mut body) = request.into_parts();
        let (watch, framing) =
            match read(gate, via, &mut head, &mut body, memory, &mut receipt).await {
                Ok(read) => read,
                Err(refusal) => return Err(receipt.fail(refusal)),
            };
        receipt.decision.writes = watch.request.is_write();
        if receipt.began_in_takeover {
            gate.tenant.takeover.note_user_request(&watch.request, &head.headers);
        }
        let headers = std::mem::take(&mut head.headers);
        let candidate = Candidate::new(watch, receipt, headers, Payload::Unread(body));
        candidate
            .authorize(|candidate, settings| Self::new(candidate, settings, head, framing))
            .await
    }

    /// The same for a bare `GET` of the certificate at `url`, which the origin of `needed_by` has named.
    pub(crate) async fn authorize_issuer_fetch(
        needed_by: &Clearance<Self>,
        url: &str,
    ) -> Result<Authorized<Self>, Refusal> {
        let gate = &needed_by.watch().gate;
        let request = hb_policy::Request::new("GET", hb_policy::Target::parse(url)?, [], false)?;
        let logged_url = needed_by.settings().redact(&request.target().to_string()).into_owned();
        let watch = PolicyWatch::new(gate, Traffic::IssuerFetch, request, logged_url);
        let receipt = watch.new_receipt();
        let (head, body) = Request::new(Body::default()).into_parts();
        let framing = Framing { upgrade: Upgrade::None, expects_continue: false };
        Candidate::new(watch.into(), receipt, HeaderMap::new(), Payload::Unread(body))
            .authorize(|candidate, settings| Self::new(candidate, settings, head, framing))
            .await
    }

    pub(crate) fn head(&self) -> &Outgoing {
        &self.head
    }

    /// Returns the body the first time, and an empty one after that.
    pub(crate) fn take_body(&self) -> Body {
        std::mem::take(&mut lock(&self.body))
    }

    pub(crate) fn redactor(&self) -> Option<&Arc<Redactor>> {
        self.redactor.as_ref()
    }

    pub(crate) fn idle_timer(&self) -> &IdleTimer {
        &self.idle_timer
    }

    fn new(
        candidate: &mut Candidate,
        settings: &Settings,
        mut head: Parts,
        framing: Framing,
    ) -> Result<Self, Refusal> {
        let request = &candidate.watch.request;
        let target = request.target();
        let lfs_batch = approved_lfs_batch(candidate);
        head.headers = std::mem::take(&mut candidate.headers);
        let body = match std::mem::replace(&mut candidate.body, Payload::Relayed) {
            Payload::Unread(body) => {
                if framing.expects_continue {
                    head.headers.insert(header::EXPECT, HeaderValue::from_static("100-continue"));
                }
                body
            }
            Payload::Buffered(spool) => {
                head.headers.remove(header::TRAILER);
                spool.into_body()
            }
            Payload::Relayed => Body::default(),
        };
        let handshake_headers =
            (framing.upgrade == Upgrade::WebSocket).then(|| head.headers.clone());
        candidate.receipt.decision.secrets = settings.secrets.header_names(request);
        let redactor = settings.secrets.inject(request, &mut head.headers);
        if redactor.is_some() || lfs_batch.is_some() {
            ask_for_plain_reply(&mut head.headers);
        }
        let head = Outgoing::new(target, head, body.size_hint().exact(), framing.upgrade)?;
        let idle_timer = IdleTimer::new();
        let body = BodyGuard::wrap(body, || BodyGuard {
            watch: candidate.watch.clone(),
            permission: candidate.authorizer().permission(),
            idle_timer: idle_timer.clone(),
            idle_time: settings.limits.idle_time,
            // The policy never saw the trailers, so they must not change how the request is read.
            is_forbidden_trailer: |name| is_judged_header(name.as_str()),
        });
        Ok(Self {
            head,
            body: body.into(),
            redactor,
            handshake_headers,
            idle_timer,
            lfs_batch,
            lfs_step: candidate.lfs_step.take(),
        })
    }
}

impl Clearance<HttpRequest> {
    /// Wraps the reply's body, so that it is cut when it stalls or the policy turns against the request.
    pub(crate) fn guard_reply(&self, mut reply: Response<Body>) -> Response<Body> {
        if let Some(step) = &self.content().lfs_step
            && reply.status() == hyper::StatusCode::UNAUTHORIZED
        {
            self.watch().tenant().lfs_uploads.expect_again(step);
        }
        if let Some(batch) = self.content().lfs_batch.clone() {
            reply = self.watch().tenant().lfs_uploads.learn_from(batch, reply);
        }
        let guard = || BodyGuard {
            watch: self.watch().clone(),
            permission: Permission::Any,
            idle_timer: self.content().idle_timer.clone(),
            idle_time: self.settings().limits.idle_time,
            is_forbidden_trailer: |name| name == REASON_HEADER,
        };
        reply.map(|body| BodyGuard::wrap(body, guard))
    }

    /// If this is a WebSocket's handshake, the gate that the client's messages must pass. It clears none of them.
    pub(crate) fn message_gate(&self) -> Option<MessageGate> {
        let headers = self.content().handshake_headers.clone()?;
        Some(MessageGate::new(self.watch(), headers))
    }
}

fn approved_lfs_batch(candidate: &Candidate) -> Option<Arc<ApprovedBatch>> {
    let request = &candidate.watch.request;
    let (Some(GitBody::LfsUpload(upload)), Payload::Buffered(body)) =
        (request.git_body(), &candidate.body)
    else {
        return None;
    };
    let consent = candidate.receipt.decision.write.as_deref();
    Some(Arc::new(ApprovedBatch {
        target: request.target().clone(),
        body_sha256: body.sha256().into(),
        upload: upload.clone(),
        consent: consent.filter(|_| candidate.authorizer() == Authorizer::User)?.clone(),
    }))
}

/// Parses the head into what the policy judges, and strips it down to what would be forwarded.
async fn read(
    gate: &Arc<Gate>,
    via: &Via,
    head: &mut Parts,
    body: &mut Body,
    memory: &Reservation,
    receipt: &mut Receipt,
) -> Result<(Arc<PolicyWatch>, Framing), Refusal> {
    let settings = gate.tenant.settings.current();
    receipt.set_method(&settings.redact(head.method.as_str()));
    let target = parse::target(via, head)?;
    let logged_url = receipt.set_url(&settings.redact(&target.to_string())).to_owned();
    memory.check()?;
    if head.version == Version::HTTP_2 {
        parse::http2_fields(head, settings.limits.header_bytes)?;
        // Some clients end even a GET with an empty frame. That is no body, and must not make it a write.
        if head.method.is_safe() && !body.is_end_stream() && body.size_hint().lower() == 0 {
            let first_data = unless_empty(std::mem::take(body));
            let first_data = tokio::time::timeout(settings.limits.header_time, first_data).await;
            *body = first_data.ok().and_then(Result::ok).ok_or_else(unended)?;
        }
    }
    let has_body = !body.is_end_stream();
    let opens_websocket = !has_body && parse::opens_websocket(head);
    let framing = Framing {
        upgrade: if opens_websocket { Upgrade::WebSocket } else { Upgrade::None },
        expects_continue: has_body
            && head.version == Version::HTTP_11
            && head.headers.contains_key(header::EXPECT),
    };
    let request = parse::request(target, head, has_body)?;
    Ok((PolicyWatch::new(gate, Traffic::Request, request, logged_url).into(), framing))
}

fn unended() -> Refusal {
    Refusal::malformed(
        "The request neither ended nor sent a body.",
        "End the stream with the headers of a request that has no body.",
    )
}
