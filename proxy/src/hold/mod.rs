//! Requests that wait for a person: writes, and first visits.

mod answers;
mod intake;
mod registry;

use std::sync::Arc;

use bytes::Bytes;
use hb_control::{Hold, Kind, Outcome, Scope};
use hb_policy::{Limits, Request, inert};
use hyper::header::{CONTENT_TYPE, HeaderMap};

pub(crate) use self::answers::Answers;
use self::answers::{Answer, Subject};
pub(crate) use self::intake::Intake;
pub(crate) use self::registry::{AnswerError, Holds};
use self::registry::{Held, Opened, Ticket};
use crate::audit::{Asked, Record};
use crate::body::{Body, whole};
use crate::digest::sha256_hex;
use crate::preview::{masked_url, preview};
use crate::refusal::{Code, Refusal};

/// A person's yes to one write. Dropping it settles the hold with `outcome`.
#[must_use]
pub(crate) struct Approval {
    holds: Arc<Holds>,
    subject: Subject,
    ticket: Option<Arc<Ticket>>,
    pub(crate) outcome: Outcome,
}

/// The terms on which a request waits.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) limits: Limits,
    /// Whether an earlier yes counts, and this one may be remembered. An earlier no always counts.
    pub(crate) may_recall: bool,
}

impl Holds {
    /// Waits until the person has agreed to `site`. All requests to it share one question.
    pub(crate) async fn hold_visit(
        self: &Arc<Self>,
        site: String,
        request: &Request,
        headers: &HeaderMap,
        terms: Terms,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let subject = Subject::Visit(site.clone());
        let asked = record.first_visit.insert(Asked::default());
        let answer = match self.recall(&subject, terms.may_recall) {
            Some(answer) => Some(answer),
            None => {
                self.require_approver(&subject, request)?;
                let mut hold = describe(Kind::FirstVisit, request, headers, &[], terms);
                hold.site = Some(site);
                let held = Held::new(request, headers, Bytes::new(), self.room());
                wait(self.open(&subject, hold, held, terms.limits.hold_time)?, asked).await.0
            }
        };
        conclude(answer, &subject, request, asked)
    }

    /// Takes in a write whole and waits for the person. The body returned is the one that was shown.
    pub(crate) async fn hold_write(
        self: &Arc<Self>,
        request: &Request,
        headers: &HeaderMap,
        body: Intake,
        terms: Terms,
        record: &mut Record,
    ) -> Result<(Approval, Body), Refusal> {
        let subject = Subject::write(request);
        let asked = record.write.insert(Asked::default());
        let (answer, ticket, body) = match self.recall(&subject, terms.may_recall) {
            Some(answer) => (Some(answer), None, body.into_body()),
            None => {
                self.require_approver(&subject, request)?;
                let (bytes, room) = self.take_in(body, terms.limits).await?;
                let hold = describe(Kind::Write, request, headers, &bytes, terms);
                (asked.size, asked.sha256) = (Some(hold.size), Some(hold.sha256.clone()));
                let held = Held::new(request, headers, bytes.clone(), room);
                let opened = self.open(&subject, hold, held, terms.limits.hold_time)?;
                let (answer, ticket) = wait(opened, asked).await;
                (answer, ticket, whole(bytes))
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
        let site = request.target().host_header();
        Err(Refusal::new(
            Code::NoApprover,
            format!(
                "The {} needs a person's answer, and nobody is there to ask.",
                what(subject, request)
            ),
            format!(
                "Run hb at a terminal or with --control PATH, or change the policy, as by adding \"{site}\" to {tier}."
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

/// The answer, unless the time ran out, and the ticket if the person was asked.
async fn wait(opened: Opened, asked: &mut Asked) -> (Option<Answer>, Option<Arc<Ticket>>) {
    match opened {
        Opened::Answered(answer) => (Some(answer), None),
        Opened::Waiting(ticket) => {
            asked.hold = Some(ticket.id.clone());
            (ticket.wait().await, Some(ticket))
        }
    }
}

fn describe(kind: Kind, request: &Request, headers: &HeaderMap, body: &[u8], terms: Terms) -> Hold {
    let mut hold = Hold::default();
    hold.kind = kind;
    hold.once_only = !terms.may_recall;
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
