//! What waits for a person: writes, WebSocket messages and first visits.

mod answers;
mod held;
mod kept;
mod login;
mod registry;
mod spool;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hb_control::{Kind, Outcome, Scope};
use hb_policy::{Request, inert};
use hyper::header::HeaderMap;
use tokio::sync::{Semaphore, SemaphorePermit};

use self::answers::Answer;
pub(crate) use self::answers::{Answers, Approver, Subject};
use self::held::Held;
pub(crate) use self::held::with_body_read;
pub(crate) use self::login::LoginGuard;
pub(crate) use self::registry::{AnswerError, Holds, overloaded};
use self::registry::{Case, Kin, Opened, Ticket};
pub(crate) use self::spool::Spool;
use crate::audit::{Asked, Record};
use crate::body::{Body, empty};
use crate::refusal::{Code, Refusal};
use crate::settings::Settings;
use crate::standing::{Standing, Step};

/// The beacons that may wait on one connection. Chromium opens 256 streams at most, and more
/// beacons would leave none for the page itself.
pub(crate) const BEACONS_PER_CONNECTION: usize = 200;

/// The longest path and query that may leave a login, since the person must read all of it.
const MAX_WHOLE_URL: usize = 10_000;

/// A person's yes to one write. Dropping it settles the hold with `outcome`.
#[must_use]
pub(crate) struct Approval {
    holds: Arc<Holds>,
    subject: Subject,
    ticket: Option<Arc<Ticket>>,
    pub(crate) outcome: Outcome,
}

/// A request's body, before or after it was taken in.
pub(crate) enum Payload {
    Unread(Body),
    Whole(Spool),
}

/// A request that needs an answer.
pub(crate) struct Plea<'a> {
    pub(crate) standing: &'a Standing,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) settings: &'a Settings,
    /// Whether an earlier yes counts, and this one may be remembered. An earlier no always counts.
    pub(crate) may_recall: bool,
}

impl Payload {
    pub(crate) fn into_body(self) -> Body {
        match self {
            Self::Unread(body) => body,
            Self::Whole(spool) => spool.into_body(),
        }
    }
}

/// Notes at the end of a wait whether the policy now refuses. A WebSocket may hear that first, and drop the wait.
struct Waiter<'a> {
    ticket: &'a Ticket,
    standing: &'a Standing,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let step = self.standing.step(&self.standing.gateway.settings());
        let is_refused = step.is_err_and(|refusal| matches!(refusal.code, Code::Policy(_)));
        self.ticket.overruled.store(is_refused, Ordering::Relaxed);
    }
}

impl Plea<'_> {
    /// Waits until the person has agreed to `site`. All requests to it share one question.
    ///
    /// A `body` is taken in first, since left unread it would block its connection.
    pub(crate) async fn visit(
        &self,
        site: String,
        body: Option<&mut Payload>,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let subject = Subject::visit(site);
        let asked = record.first_visit.insert(Box::default());
        if let Some(answer) = self.holds().recall([&subject], self.may_recall) {
            self.conclude(Some(answer), &subject, asked)?;
        } else {
            self.require_approver(&subject)?;
            if let Some(body) = body {
                self.take_in(body).await?;
            }
            let kin = Kin::Page(held::loading_page(self.headers));
            self.ask(&subject, None, kin, asked).await?;
        }
        let login = &self.standing.gateway.login;
        if record.is_in_handover || !login.leaves_login(self.request(), self.headers) {
            return Ok(());
        }
        if self.request().target().path_and_query().len() > MAX_WHOLE_URL {
            return Err(Refusal::new(
                Code::HeadTooLarge,
                format!(
                    "After a login, the person must see all of this URL, and it is over {MAX_WHOLE_URL} bytes."
                ),
                "Open a shorter one.",
            ));
        }
        let again = Self { may_recall: false, ..*self };
        again.ask(&subject, None, Kin::WithLogin, asked).await.map(drop)
    }

    /// Refuses a write that could not be asked about, before its body is taken in. A beacon gets its place
    /// among those of its connection.
    pub(crate) fn make_room<'s>(
        &self,
        beacons: &'s Semaphore,
        record: &mut Record,
    ) -> Result<Option<SemaphorePermit<'s>>, Refusal> {
        let (url, endpoint) = (Subject::url(self.request()), Subject::endpoint(self.request()));
        let asked = record.write.insert(Box::default());
        if let Some(no) = self.holds().recall([&url, &endpoint], false) {
            self.conclude(Some(no), &url, asked)?;
        }
        if self.may_recall && self.holds().answers.has_yes_below(&url) {
            return Ok(None);
        }
        self.require_approver(&url)?;
        self.holds().require_room(&self.settings.limits)?;
        let crowded = |_| {
            overloaded(&format!("{BEACONS_PER_CONNECTION} beacons already wait on this connection"))
        };
        held::is_beacon(self.headers).then(|| beacons.try_acquire()).transpose().map_err(crowded)
    }

    /// Waits for the person's answer to a write whose `body` the engine has read.
    pub(crate) async fn write(self, body: Spool, record: &mut Record) -> Result<Approval, Refusal> {
        let request = self.request();
        let (url, endpoint) = (Subject::url(request), Subject::endpoint(request));
        let shape = request.shape().map(|shape| Subject::shape(request, &shape));
        // With no shape, nothing says which later writes are like it.
        let plea = Self { may_recall: self.may_recall && shape.is_some(), ..self };
        let subject = shape.unwrap_or_else(|| url.clone());
        let kin = Kin::Writes { endpoint, url, is_beacon: held::is_beacon(self.headers) };
        plea.approve(subject, body, kin, record).await
    }

    /// Waits for the person's answer to one message of `socket`. An earlier answer takes no wait.
    pub(crate) async fn message(
        &self,
        socket: &Subject,
        body: Spool,
        record: &mut Record,
    ) -> Result<Approval, Refusal> {
        record.write = Some(Box::default());
        self.require_approver(socket)?;
        self.approve(socket.clone(), body, Kin::None, record).await
    }

    pub(crate) async fn take_in(&self, payload: &mut Payload) -> Result<Spool, Refusal> {
        let spool = match std::mem::replace(payload, Payload::Unread(empty())) {
            Payload::Whole(spool) => spool,
            Payload::Unread(body) => tokio::select! {
                spool = self.holds().store.take_in(body, &self.settings.limits) => spool?,
                refusal = self.standing.wait_ended() => return Err(refusal),
            },
        };
        *payload = Payload::Whole(spool.clone());
        Ok(spool)
    }

    async fn approve(
        &self,
        subject: Subject,
        body: Spool,
        kin: Kin,
        record: &mut Record,
    ) -> Result<Approval, Refusal> {
        let size = (!record.is_in_handover).then(|| body.size());
        let asked = record.write.insert(Box::new(Asked { size, ..Asked::default() }));
        let ticket = match self.holds().recall(kin.subjects(&subject), self.may_recall) {
            Some(answer) => self.conclude(Some(answer), &subject, asked).map(|()| None)?,
            None => self.ask(&subject, Some(body.clone()), kin, asked).await?,
        };
        // A write that was not asked about itself has the key of the answer that covers it.
        if let Some(key) = asked.digest_key.take() {
            asked.digest = Some(held::digest(&key, self.request(), self.headers, &body));
        }
        Ok(Approval { holds: self.holds().clone(), subject, ticket, outcome: Outcome::NotSent })
    }

    /// Opens a hold, and refuses unless its answer is a yes. There is a ticket if someone was asked.
    async fn ask(
        &self,
        subject: &Subject,
        body: Option<Spool>,
        kin: Kin,
        asked: &mut Asked,
    ) -> Result<Option<Arc<Ticket>>, Refusal> {
        let held = Held::new(self.request(), self.headers, body);
        let mut hold = held.describe(subject.kind, self.request()).await;
        if let Kin::WithLogin = kin {
            // A mask would hide just what is being carried off.
            hold.preview = inert(&self.request().target().to_string());
        }
        for text in [&mut hold.url, &mut hold.preview].into_iter().chain(&mut hold.content_type) {
            *text = self.settings.redact(text);
        }
        asked.digest.clone_from(&hold.digest);
        hold.once_only = !self.may_recall;
        if let Kin::Writes { url, .. } = &kin {
            hold.shape = subject.id.strip_prefix(&format!("{}/", url.id)).map(str::to_owned);
        }
        hold.secrets = self.settings.secret_names(self.request().target());
        hold.site = (subject.kind == Kind::FirstVisit).then(|| match self.may_recall {
            true => subject.id.clone(),
            false => self.request().target().host_header(),
        });
        if let Kin::Page(page) = &kin {
            hold.page = page.clone().filter(|page| !page.is_empty());
        }
        let case = Case { hold, subject: subject.clone(), held, kin };
        let (answer, ticket) = match self.holds().open(case, &self.settings.limits)? {
            Opened::Answered(answer) => (Some(answer), None),
            Opened::Waiting(ticket) => {
                asked.hold = Some(ticket.id.clone());
                let waiter = Waiter { ticket: &ticket, standing: self.standing };
                let answer = tokio::select! {
                    biased;
                    answer = ticket.wait() => answer,
                    refusal = self.standing.wait_ended() => return Err(refusal),
                };
                drop(waiter);
                (answer, Some(ticket))
            }
        };
        self.conclude(answer, subject, asked).map(|()| ticket)
    }

    fn require_approver(&self, subject: &Subject) -> Result<(), Refusal> {
        if self.holds().attended {
            return Ok(());
        }
        let edit = match self.standing.step(self.settings)? {
            Step::Ask(question) => question.edit_to_allow(),
            Step::Resolve(cleared) | Step::Go(cleared, _) => cleared.edit_to_allow(),
        };
        Err(Refusal::new(
            Code::NoApprover,
            format!(
                "The {} needs a person's answer, and nobody is there to ask.",
                self.what(subject)
            ),
            format!("Run hb at a terminal or with --control PATH, or change the policy: {edit}."),
        ))
    }

    /// Notes the answer, or the lack of one, and refuses unless it is a yes.
    fn conclude(
        &self,
        answer: Option<Answer>,
        subject: &Subject,
        asked: &mut Asked,
    ) -> Result<(), Refusal> {
        let Some(Answer { allow, scope, by, at, digest_key }) = answer else {
            return Err(Refusal::new(
                Code::HoldExpired,
                format!(
                    "Nobody answered in time about the {}. Nothing was sent.",
                    self.what(subject)
                ),
                "Tell the person that an answer is needed, then send it again.",
            ));
        };
        (asked.allow, asked.scope, asked.by, asked.at) = (Some(allow), scope, by, Some(at));
        asked.digest_key = digest_key;
        if allow {
            return Ok(());
        }
        let next = match scope {
            Some(Scope::Always) => {
                "Do without the site. The person can undo this with `hb-proxy answers revoke`."
            }
            _ => "Do not try again or look for another way. Ask the person what they want instead.",
        };
        let cause = format!("The person denied the {}. Nothing was sent.", self.what(subject));
        Err(Refusal::new(Code::Denied, cause, next))
    }

    fn what(&self, subject: &Subject) -> String {
        let site = self.request().target().host_header();
        match subject.kind {
            Kind::FirstVisit => format!("first visit to {}", subject.id),
            Kind::WebSocket => format!("WebSocket message to {site}"),
            _ => format!("{} to {site}", self.request().method()),
        }
    }

    fn holds(&self) -> &Arc<Holds> {
        &self.standing.gateway.holds
    }

    fn request(&self) -> &Request {
        &self.standing.request
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        let answers = &self.holds.answers;
        // A client that now tries again must meet the person again.
        if self.outcome == Outcome::Unknown && answers.recall(&self.subject, false).is_none() {
            answers.forget(&self.subject);
        }
        if let Some(ticket) = &self.ticket {
            ticket.settle(self.outcome);
        }
    }
}
