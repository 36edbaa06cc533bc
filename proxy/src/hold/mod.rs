//! Requests that wait for a person: writes, and first visits.

mod answers;
mod registry;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hb_control::{Hold, Kind, Outcome, Scope};
use hb_policy::{Limits, Request, inert};
use http_body_util::{BodyExt, Either};
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap};

pub(crate) use self::answers::Answers;
use self::answers::{Answer, Subject};
pub(crate) use self::registry::{AnswerError, Holds};
use self::registry::{Held, Room, Ticket};
use crate::audit::{Asked, Record};
use crate::body::{Body, whole};
use crate::digest::sha256_hex;
use crate::preview::{masked_url, preview};
use crate::refusal::{Code, Refusal};

/// How long a client may fall silent in the middle of a body that is being taken in.
const BODY_PATIENCE: Duration = Duration::from_secs(120);

/// A person's yes to one write. Dropping it settles the hold with `outcome`.
#[must_use]
pub(crate) struct Approval {
    holds: Arc<Holds>,
    subject: Subject,
    ticket: Option<Arc<Ticket>>,
    pub(crate) outcome: Outcome,
}

impl Holds {
    /// Waits until the person has agreed to `site`. All requests to it share one question.
    pub(crate) async fn hold_visit(
        self: &Arc<Self>,
        site: String,
        request: &Request,
        headers: &HeaderMap,
        limits: Limits,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let subject = Subject::Visit(site.clone());
        let asked = record.first_visit.insert(Asked::default());
        let answer = match self.answers.recall(&subject) {
            Some(answer) => Some(answer),
            None => {
                self.require_approver(&subject, request)?;
                let mut hold = describe(Kind::FirstVisit, request, headers, &[]);
                hold.site = Some(site);
                let held = Held::new(request, headers, Bytes::new(), self.room());
                let ticket = self.open(&subject, hold, held, limits.hold_time)?;
                asked.hold = Some(ticket.id.clone());
                ticket.wait().await
            }
        };
        conclude(answer, &subject, request, asked)
    }

    /// Takes in a write whole and waits for the person. The body returned is the one that was shown.
    pub(crate) async fn hold_write(
        self: &Arc<Self>,
        request: &Request,
        headers: &HeaderMap,
        body: Incoming,
        limits: Limits,
        record: &mut Record,
    ) -> Result<(Approval, Body), Refusal> {
        let subject = Subject::write(request);
        let asked = record.write.insert(Asked::default());
        let (answer, ticket, body) = match self.answers.recall(&subject) {
            Some(answer) => (Some(answer), None, Either::Left(body)),
            None => {
                self.require_approver(&subject, request)?;
                let mut room = self.room();
                let bytes = take_in(body, limits.hold_body_bytes, &mut room).await?;
                let hold = describe(Kind::Write, request, headers, &bytes);
                (asked.size, asked.sha256) = (Some(hold.size), Some(hold.sha256.clone()));
                let held = Held::new(request, headers, bytes.clone(), room);
                let ticket = self.open(&subject, hold, held, limits.hold_time)?;
                asked.hold = Some(ticket.id.clone());
                (ticket.wait().await, Some(ticket), whole(bytes))
            }
        };
        conclude(answer, &subject, request, asked)?;
        Ok((Approval { holds: self.clone(), subject, ticket, outcome: Outcome::NotSent }, body))
    }

    fn require_approver(&self, subject: &Subject, request: &Request) -> Result<(), Refusal> {
        if self.attended {
            return Ok(());
        }
        let tier = if matches!(subject, Subject::Visit(_)) { "read_only" } else { "writable" };
        Err(Refusal::new(
            Code::NoApprover,
            format!(
                "The {} needs a person's answer, and nobody is there to ask.",
                what(subject, request)
            ),
            format!(
                "Run hb at a terminal or with --control PATH, or list the site under {tier} in the policy."
            ),
        ))
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        if self.outcome == Outcome::Unknown {
            // A client that now tries again must meet the person again.
            self.holds.answers.forget(&self.subject);
        }
        if let Some(ticket) = &self.ticket {
            ticket.settle(self.outcome);
        }
    }
}

async fn take_in(mut body: Incoming, limit: u64, room: &mut Room) -> Result<Bytes, Refusal> {
    let too_large = || {
        Refusal::new(
            Code::BodyTooLarge,
            format!(
                "The body is over the {limit} bytes that can be held, and none of it was sent."
            ),
            "Send less, or ask the policy's owner to raise hold_body_bytes under [limits].",
        )
    };
    let broken = |fault: &dyn std::fmt::Display| {
        let cause = format!("The request's body broke off, and none of it was sent: {fault}.");
        Refusal::malformed(
            cause,
            "Send the request again, with a correct length or correct chunks.",
        )
    };
    if body.size_hint().lower() > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let patiently =
        async |body: &mut Incoming| tokio::time::timeout(BODY_PATIENCE, body.frame()).await;
    while let Some(frame) = patiently(&mut body).await.map_err(|error| broken(&error))? {
        // Trailers are not shown to the person, so they are not sent.
        let Ok(data) = frame.map_err(|error| broken(&error))?.into_data() else { continue };
        if (bytes.len() + data.len()) as u64 > limit {
            return Err(too_large());
        }
        room.grow(data.len() as u64, limit)?;
        bytes.extend_from_slice(&data);
    }
    Ok(bytes.into_boxed_slice().into())
}

fn describe(kind: Kind, request: &Request, headers: &HeaderMap, body: &[u8]) -> Hold {
    let mut hold = Hold::default();
    hold.kind = kind;
    hold.method = request.method().to_owned();
    hold.overrides = request.overrides().iter().map(|method| inert(method)).collect();
    hold.url = masked_url(request.target());
    (hold.preview, hold.preview_truncated) = preview(headers, body);
    hold.size = body.len() as u64;
    hold.sha256 = sha256_hex(body);
    let content_type = headers.get(CONTENT_TYPE);
    hold.content_type = content_type.map(|value| inert(&String::from_utf8_lossy(value.as_bytes())));
    hold
}

/// Notes the answer, or the lack of one, and refuses unless it is a yes.
fn conclude(
    answer: Option<Answer>,
    subject: &Subject,
    request: &Request,
    asked: &mut Asked,
) -> Result<(), Refusal> {
    let Some(Answer { allow, scope }) = answer else {
        return Err(Refusal::new(
            Code::HoldExpired,
            format!(
                "Nobody answered in time about the {}. Nothing was sent.",
                what(subject, request)
            ),
            "Tell the person that an answer is needed, then send it again.",
        ));
    };
    (asked.allow, asked.scope) = (Some(allow), scope);
    if allow {
        return Ok(());
    }
    let next = match scope {
        Some(Scope::Always) => {
            "Do without the site. The person can undo this by listing it in the policy."
        }
        _ => "Do not try again or look for another way. Ask the person what they want instead.",
    };
    let cause = format!("The person denied the {}. Nothing was sent.", what(subject, request));
    Err(Refusal::new(Code::Denied, cause, next))
}

fn what(subject: &Subject, request: &Request) -> String {
    match subject {
        Subject::Visit(site) => format!("first visit to {site}"),
        Subject::Write(_) => format!("{} to {}", request.method(), request.target().host_header()),
    }
}
