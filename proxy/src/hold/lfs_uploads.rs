//! Lets one approval cover a batch of Git LFS uploads.
//!
//! A client first posts the ids of its objects, which is what the user is asked about. The server replies with a URL
//! for each. An upload then passes once, only to that URL, and only with content whose hash is that id.
//!
//! The URL may be on another site, which the user has not seen. So a request there must be one that the server could
//! have made by itself: it has no login but what the server gave, and gets no secret.

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::task::ready;
use std::time::Duration;

use hb_audit::Consent;
use hb_policy::git::{LfsObject, LfsUpload};
use hb_policy::{Request, Target};
use hyper::{HeaderMap, Response, StatusCode};
use serde::Deserialize;
use tokio::time::Instant;

use super::spool::Spool;
use crate::http::body::{Body, Length, poll_frame, wrap};
use crate::lock;

/// How long after the server's reply an upload may begin.
const LIFETIME: Duration = Duration::from_secs(3600);

/// Beyond this many, the oldest are forgotten, and their uploads are asked about.
const MAX_EXPECTED: usize = 4096;

const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_VERIFICATION_BYTES: u64 = 1024;

/// The headers that Git LFS adds to an upload by itself.
#[rustfmt::skip]
const CLIENT_HEADERS: [&str; 7] =
    ["accept", "accept-encoding", "content-length", "content-type", "host", "transfer-encoding", "user-agent"];

/// The requests that belong to approved batches.
#[derive(Default)]
pub(crate) struct LfsUploads(Mutex<VecDeque<ExpectedRequest>>);

/// A batch that the user has approved.
pub(crate) struct ApprovedBatch {
    pub(crate) target: Target,
    pub(crate) body_sha256: String,
    pub(crate) upload: LfsUpload,
    pub(crate) consent: Consent,
}

/// One request that a batch's approval covers.
#[derive(Clone)]
pub(crate) struct ExpectedRequest {
    target: Target,
    /// Those that the server told the client to send.
    headers: HashMap<String, String>,
    step: Step,
    batch: Arc<ApprovedBatch>,
    deadline: Instant,
}

#[derive(Clone)]
enum Step {
    /// The same batch again, now with a login.
    Retry,
    Upload(LfsObject),
    /// The client's report that an upload is complete.
    Verify(LfsObject),
}

#[derive(Deserialize)]
struct BatchReply {
    objects: Vec<ObjectReply>,
}

#[derive(Deserialize)]
struct ObjectReply {
    oid: String,
    actions: Option<Actions>,
}

#[derive(Deserialize)]
struct Actions {
    upload: Option<Action>,
    verify: Option<Action>,
}

#[derive(Deserialize)]
struct Action {
    href: String,
    header: Option<HashMap<String, String>>,
}

impl LfsUploads {
    /// Whether `request` might be covered, once its body is known.
    pub(crate) fn might_cover(&self, request: &Request) -> bool {
        lock(&self.0).iter().any(|expected| expected.fits_head(request))
    }

    /// Uses up the approval that covers `request`. `is_guarded` says whether the policy has a secret or a rule for it.
    pub(crate) fn take_approval(
        &self,
        request: &Request,
        headers: &HeaderMap,
        body: &Spool,
        is_guarded: bool,
    ) -> Option<Box<ExpectedRequest>> {
        let mut all = lock(&self.0);
        let at = all.iter().position(|expected| {
            let is_batchs_site = expected.target.authority() == expected.batch.target.authority();
            expected.fits_head(request)
                && expected.fits_body(body)
                && (is_batchs_site || !is_guarded && expected.has_only_given(headers))
        })?;
        all.remove(at).map(Box::new)
    }

    /// Lets the client repeat an upload, after the server has only asked for a login.
    pub(crate) fn expect_again(&self, request: &ExpectedRequest) {
        // `learn_from` does this for a batch.
        if !matches!(request.step, Step::Retry) {
            lock(&self.0).push_front(request.clone());
        }
    }

    /// Passes the reply to `batch` on, and learns its URLs before the client has the last of it.
    pub(crate) fn learn_from(
        self: &Arc<Self>,
        batch: Arc<ApprovedBatch>,
        reply: Response<Body>,
    ) -> Response<Body> {
        if reply.status() == StatusCode::UNAUTHORIZED {
            self.expect(batch.target.clone(), HashMap::new(), Step::Retry, &batch);
        }
        if !reply.status().is_success() {
            return reply;
        }
        let uploads = self.clone();
        let mut json = Some(Vec::new());
        reply.map(|body| {
            wrap(body, Length::Same, move |body, cx| {
                let next = ready!(poll_frame(body, cx));
                let data = next.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
                if let Some((so_far, data)) = json.as_mut().zip(data) {
                    so_far.extend_from_slice(data);
                    let may_be_whole = data.trim_ascii_end().ends_with(b"}");
                    if may_be_whole && let Ok(reply) = serde_json::from_slice(so_far) {
                        uploads.expect_all(reply, &batch);
                        json = None;
                    }
                }
                json.take_if(|so_far| so_far.len() > MAX_REPLY_BYTES);
                next.into()
            })
        })
    }

    fn expect_all(&self, reply: BatchReply, batch: &Arc<ApprovedBatch>) {
        for ObjectReply { oid, actions } in reply.objects {
            let approved = batch.upload.objects.iter().find(|object| object.oid == oid);
            let Some((object, Actions { upload, verify })) = approved.zip(actions) else {
                continue;
            };
            let steps =
                [(upload, Step::Upload(object.clone())), (verify, Step::Verify(object.clone()))];
            for (action, step) in steps {
                if let Some(Action { href, header }) = action
                    && let Ok(target) = Target::parse(&href)
                    && is_storage_for(&target, &oid, batch)
                {
                    self.expect(target, header.unwrap_or_default(), step, batch);
                }
            }
        }
    }

    fn expect(
        &self,
        target: Target,
        headers: HashMap<String, String>,
        step: Step,
        batch: &Arc<ApprovedBatch>,
    ) {
        let mut all = lock(&self.0);
        all.truncate(MAX_EXPECTED - 1);
        all.push_front(ExpectedRequest {
            target,
            headers,
            step,
            batch: batch.clone(),
            deadline: Instant::now() + LIFETIME,
        });
    }
}

impl ExpectedRequest {
    pub(crate) fn consent(&self) -> Consent {
        self.batch.consent.clone()
    }

    fn fits_head(&self, request: &Request) -> bool {
        let method = if matches!(self.step, Step::Upload(_)) { "PUT" } else { "POST" };
        request.method() == method
            && *request.target() == self.target
            && !request.has_claims()
            && Instant::now() < self.deadline
    }

    fn has_only_given(&self, headers: &HeaderMap) -> bool {
        headers.iter().all(|(name, value)| {
            let is_given =
                |(given, text): (&String, &String)| name == given.as_str() && value == text;
            CLIENT_HEADERS.contains(&name.as_str()) || self.headers.iter().any(is_given)
        })
    }

    fn fits_body(&self, body: &Spool) -> bool {
        match &self.step {
            Step::Retry => body.sha256() == self.batch.body_sha256,
            Step::Upload(object) => body.sha256() == object.oid && body.size() == object.size,
            Step::Verify(object) => {
                let reported = serde_json::from_reader(body.reader().take(MAX_VERIFICATION_BYTES));
                body.size() <= MAX_VERIFICATION_BYTES
                    && reported.is_ok_and(|reported: LfsObject| reported == *object)
            }
        }
    }
}

/// The user has seen only the batch's own site. On another, the path must be named after the object, as in a storage
/// bucket, which may split the id into folders.
fn is_storage_for(target: &Target, oid: &str, batch: &ApprovedBatch) -> bool {
    let path = target.path_and_query().split('?').next().unwrap_or_default();
    target.authority() == batch.target.authority() || path.replace('/', "").contains(oid)
}
