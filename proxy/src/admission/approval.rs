//! Gets the user's approval, from a remembered answer or by holding the request. Anything else is a refusal.

use std::sync::Arc;
use std::time::SystemTime;

use hb_audit::Consent;
use hb_control::{Kind, Scope};
use hb_policy::git::{GitBody, GitRequest};
use hb_policy::{Cleared, Question, Reason, Request};
use hyper::HeaderMap;

use super::policy_watch::{Judgement, PolicyWatch, Traffic};
use super::receipt::Receipt;
use super::withholding;
use crate::hold::{
    Answer, Attributed, BodyKind, Circumstances, ExpectedRequest, HeldRequest, Opened, Reuse,
    Spool, Topic, request_digest,
};
use crate::http::body::Body;
use crate::http::is_grpc;
use crate::refusal::{Code, Refusal};
use crate::tenant::Settings;

/// The longest path and query that may be opened after a login, because the user must be able to read all of it.
const MAX_URL_BYTES_AFTER_LOGIN: usize = 10_000;

/// The body of a candidate.
pub(super) enum Payload {
    /// Still with the client.
    Unread(Body),
    /// Read to its end. It can no longer change, so what is shown to the user is what is sent.
    Buffered(Spool),
    /// Relayed as it arrives, like the bytes of a tunnel. It cannot be shown, so it cannot be approved.
    Relayed,
}

/// Asks about one candidate under one version of the settings.
pub(super) struct Asker<'a> {
    pub(super) watch: &'a Arc<PolicyWatch>,
    pub(super) receipt: &'a mut Receipt,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a mut Payload,
    pub(super) attributed: &'a mut Option<Attributed>,
    pub(super) lfs_step: &'a mut Option<Box<ExpectedRequest>>,
    pub(super) settings: &'a Settings,
}

impl Asker<'_> {
    /// Returns `Ok` once the user has approved of reading the site. All requests to one site share a hold.
    pub(super) async fn approve_site(mut self, question: Question) -> Result<(), Refusal> {
        let tenant = self.watch.tenant();
        let request = &self.watch.request;
        let reuse = Reuse::allowed_if(question.may_recall());
        let topic = Topic::first_visit(question.subject(), self.headers, reuse);
        *self.consent(&topic) = Consent::default();
        if let Some(answer) = tenant.answers.covering(&topic) {
            self.apply(&topic, answer)?;
        } else {
            self.require_approver(&topic)?;
            // Left unread during the hold, the body of a write would block its connection.
            if question.must_hold() {
                let body = self.buffer_body().await?;
                self.withhold_before_first_visit(&question, &body).await?;
            }
            self.hold(&topic, None).await?;
        }
        // During a takeover the user is the one who navigates, and the login guard is about the agent.
        if self.receipt.began_in_takeover || !tenant.takeover.leaves_login(request, self.headers) {
            return Ok(());
        }
        if request.target().path_and_query().len() > MAX_URL_BYTES_AFTER_LOGIN {
            let cause = format!(
                "After a login, the user must see all of this URL, and it is over {MAX_URL_BYTES_AFTER_LOGIN} bytes."
            );
            return Err(Refusal::new(Code::HeadTooLarge, cause, "Open a shorter one."));
        }
        self.hold(&Topic::page_after_login(question.subject()), None).await
    }

    /// Refuses a write that could not be held, before its body is buffered.
    pub(super) fn check_capacity(mut self, cleared: &Cleared) -> Result<(), Refusal> {
        let Self { watch, headers, settings, .. } = self;
        let tenant = watch.tenant();
        let reuse = Reuse::allowed_if(cleared.may_recall());
        let topic = Topic::write(&watch.request, headers, reuse, &settings.secrets.redactor);
        self.receipt.expect_write_approval(None);
        self.refuse_if_denied(&topic)?;
        let may_need_no_hold = tenant.attributor.is_present()
            || cleared.may_recall() && tenant.answers.has_approval_for_some_shape(&topic)
            || tenant.answers.has_pattern_for(&watch.request)
            || tenant.lfs_uploads.might_cover(&watch.request);
        if may_need_no_hold {
            return Ok(());
        }
        self.require_approver(&topic)?;
        tenant.holds.check_capacity(&settings.limits)?;
        watch.gate.write_slots.take(topic.is_beacon()).map(drop)
    }

    /// Asks the attributor who caused a write whose body has been inspected, unless the user has denied it anyway.
    pub(super) async fn attribute(mut self, may_recall: bool) -> Result<(), Refusal> {
        let body = self.buffer_body().await?;
        self.receipt.expect_write_approval(Some(body.size()));
        let topic = self.write_topic(may_recall);
        self.refuse_if_denied(&topic)?;
        let _slot = self.watch.gate.write_slots.take(topic.is_beacon())?;
        *self.attributed = Some(tokio::select! {
            attributed = withholding::attribute(self.watch, &body) => attributed,
            refusal = self.watch.until_refused_or_stopping() => return Err(refusal),
        });
        Ok(())
    }

    /// Returns `Ok` once the user has approved of this write, WebSocket message or connection.
    pub(super) async fn approve_write(mut self, cleared: &Cleared) -> Result<(), Refusal> {
        if matches!(self.watch.traffic, Traffic::Tcp) {
            return self.approve_connection(cleared).await;
        }
        let body = self.buffer_body().await?;
        let topic = self.write_topic(cleared.may_recall());
        let request = &self.watch.request;
        self.receipt.expect_write_approval(Some(body.size()));
        let is_guarded =
            cleared.is_by_rule() || !self.settings.secrets.header_names(request).is_empty();
        if let Some(answer) = self.watch.tenant().answers.covering(&topic) {
            self.apply_remembered(&topic, answer, Some(&body))?;
        } else if let Some(step) =
            self.watch.tenant().lfs_uploads.take_approval(request, self.headers, &body, is_guarded)
        {
            *self.consent(&topic) =
                Consent { size: Some(body.size()), digest: None, ..step.consent() };
            *self.lfs_step = Some(step);
        } else {
            spare_question_about_git(request)?;
            self.withhold_unless_wanted(&topic, &body).await?;
            self.require_approver(&topic)?;
            self.hold(&topic, Some(body)).await?;
        }
        self.receipt.set_approved(topic.subject);
        Ok(())
    }

    async fn approve_connection(mut self, cleared: &Cleared) -> Result<(), Refusal> {
        let topic = self.write_topic(cleared.may_recall());
        self.receipt.expect_write_approval(None);
        if let Some(answer) = self.watch.tenant().answers.covering(&topic) {
            return self.apply(&topic, answer);
        }
        self.require_approver(&topic)?;
        self.hold(&topic, None).await
    }

    /// Refuses a write that would only be withheld once its site was approved.
    async fn withhold_before_first_visit(
        &mut self,
        question: &Question,
        body: &Spool,
    ) -> Result<(), Refusal> {
        if self.attributed.is_none() {
            return Ok(());
        }
        let topic = self.write_topic(question.may_recall());
        match self.watch.tenant().answers.covering(&topic) {
            Some(_) => self.refuse_if_denied(&topic),
            None => self.withhold_unless_wanted(&topic, body).await,
        }
    }

    async fn withhold_unless_wanted(&mut self, topic: &Topic, body: &Spool) -> Result<(), Refusal> {
        let is_in_takeover = self.is_in_takeover();
        let Some(attributed) = self.attributed.as_mut() else { return Ok(()) };
        let shape = topic.withheld_as();
        if self.watch.tenant().withheld.is_wanted(shape, attributed) {
            return Ok(());
        }
        let write = withholding::Write { headers: self.headers, body, attributed, is_in_takeover };
        Err(withholding::announce(self.watch, shape, write).await)
    }

    fn refuse_if_denied(&mut self, topic: &Topic) -> Result<(), Refusal> {
        let denial = self.watch.tenant().answers.recall(topic.subjects(), Reuse::DenialsOnly);
        denial.map_or(Ok(()), |denial| self.apply(topic, denial))
    }

    fn is_in_takeover(&self) -> bool {
        self.receipt.began_in_takeover || self.watch.tenant().takeover.is_active()
    }

    pub(super) async fn buffer_body(&mut self) -> Result<Spool, Refusal> {
        let request = &self.watch.request;
        let is_push = GitRequest::of(request) == Some(GitRequest::Push)
            || self.watch.tenant().lfs_uploads.might_cover(request);
        let kind = match (is_push, is_grpc(self.headers)) {
            (true, _) => BodyKind::Push,
            (false, true) => BodyKind::Grpc,
            (false, false) => BodyKind::Ordinary,
        };
        let spool = match self.body {
            Payload::Buffered(spool) => return Ok(spool.clone()),
            Payload::Relayed => return Err(self.watch.approval_now_needed()),
            Payload::Unread(body) => tokio::select! {
                spool = self.watch.tenant().spools.buffer(std::mem::take(body), kind, &self.settings.limits) => spool?,
                refusal = self.watch.until_refused_or_stopping() => return Err(refusal),
            },
        };
        *self.body = Payload::Buffered(spool.clone());
        Ok(spool)
    }

    /// Opens a hold and waits for its answer.
    async fn hold(&mut self, topic: &Topic, body: Option<Spool>) -> Result<(), Refusal> {
        let Self { watch, headers, settings, .. } = *self;
        let holds = &watch.tenant().holds;
        let is_write = body.is_some() || watch.request.is_write();
        let _slot = is_write.then(|| watch.gate.write_slots.take(topic.is_beacon())).transpose()?;
        let turn = match topic.subject.kind() {
            Kind::WebSocket => Some(watch.gate.message_turn.lock().await),
            _ => None,
        };
        let circumstances = Circumstances {
            secret_names: settings.secrets.header_names(&watch.request),
            // A first visit is shared by requests with any cause.
            attributed: self.attributed.as_ref().filter(|_| body.is_some()),
            is_in_takeover: self.is_in_takeover(),
        };
        let held = HeldRequest::new(&watch.request, headers, body.clone());
        let mut request =
            held.describe(topic, &watch.request, circumstances, &settings.secrets.redactor).await;
        holds.add_difference(&mut request, &settings.secrets.redactor).await;
        let digest = request.digest();
        let ticket = match holds.open(request, &settings.limits)? {
            Opened::Remembered(answer) => {
                return self.apply_remembered(topic, answer, body.as_ref());
            }
            Opened::Pending(ticket) => ticket,
        };
        drop(turn);
        let consent = self.consent(topic);
        consent.hold = Some(ticket.id().into());
        consent.digest = digest;
        let answer = tokio::select! {
            biased;
            answer = holds.wait(self.receipt.track_hold(ticket, watch)) => answer,
            refusal = watch.until_refused_or_stopping() => return Err(refusal),
        };
        let Some(answer) = answer else {
            let what = self.describe(topic);
            return Err(Refusal::new(
                Code::HoldExpired,
                format!("Nobody answered in time about the {what}. Nothing was sent."),
                "Tell the user that an answer is needed, then send it again.",
            ));
        };
        self.apply(topic, answer)
    }

    /// A write that a remembered approval covers gets its digest under the key of the hold that was approved.
    fn apply_remembered(
        &mut self,
        topic: &Topic,
        answer: Answer,
        body: Option<&Spool>,
    ) -> Result<(), Refusal> {
        if let Some((key, body)) = answer.digest_key.as_ref().zip(body).filter(|_| answer.allow) {
            let digest = request_digest(key, &self.watch.request, self.headers, body);
            self.consent(topic).digest = Some(digest);
        }
        self.apply(topic, answer)
    }

    /// Puts the answer in the audit line, and refuses unless it is an approval.
    fn apply(&mut self, topic: &Topic, answer: Answer) -> Result<(), Refusal> {
        let consent = self.consent(topic);
        consent.allow = Some(answer.allow);
        consent.scope = answer.scope;
        consent.by = answer.by;
        consent.at = Some(answer.at);
        if answer.allow {
            return Ok(());
        }
        let next = match (answer.scope, topic.refusal_id()) {
            (Some(Scope::Always), Some(id)) => format!(
                "Do without it. The user always refuses such writes, and can undo that with `hb-proxy answers revoke {id}`."
            ),
            (Some(Scope::Always), None) => {
                "Do without the site. The user can undo this with `hb-proxy answers revoke`.".into()
            }
            _ => "Do not try again or look for another way. Ask the user what they want instead."
                .into(),
        };
        let cause = format!("The user denied the {}. Nothing was sent.", self.describe(topic));
        Err(Refusal::new(Code::Denied, cause, next))
    }

    fn require_approver(&self, topic: &Topic) -> Result<(), Refusal> {
        if self.watch.tenant().holds.has_approver() {
            return Ok(());
        }
        let edit = match self.watch.judge(self.settings)? {
            Judgement::NeedsSiteApproval(question) => question.edit_to_allow(),
            Judgement::NeedsAddresses(cleared) | Judgement::Permitted(cleared, _) => {
                cleared.edit_to_allow()
            }
        };
        let what = self.describe(topic);
        Err(Refusal::new(
            Code::NoApprover,
            format!("The {what} needs the user's approval, and nobody is there to ask."),
            format!("Run hb at a terminal or with --control PATH, or change the policy: {edit}."),
        ))
    }

    /// The body of a request must have been inspected.
    fn write_topic(&self, may_recall: bool) -> Topic {
        // If the attributor has failed to reply, this may be anyone's, so it gets an answer of its own.
        let is_unanswered = self.attributed.as_ref().is_some_and(|asked| asked.cause.is_none());
        // Such a request has the shape of plain inference, and a wider approval would cover any tool or URL.
        let is_more_than_inference =
            self.settings.policy.is_more_than_inference(&self.watch.request, SystemTime::now());
        let reuse = Reuse::allowed_if(may_recall && !is_unanswered && !is_more_than_inference);
        let topic = match &self.watch.traffic {
            Traffic::Messages(socket) => Topic::message(socket.clone(), reuse),
            Traffic::Tcp => Topic::connection(self.watch.request.target().authority(), reuse),
            Traffic::Request | Traffic::IssuerFetch | Traffic::Tunnel => {
                let request = &self.watch.request;
                let redactor = &self.settings.secrets.redactor;
                Topic::write(request, self.headers, reuse, redactor)
                    .with_patterns(request, redactor)
            }
        };
        topic.caused_by(self.attributed.as_ref().and_then(|attributed| attributed.cause))
    }

    fn consent(&mut self, topic: &Topic) -> &mut Consent {
        let decision = &mut self.receipt.decision;
        match topic.subject.kind() {
            Kind::FirstVisit => decision.first_visit.get_or_insert_default(),
            _ => decision.write.get_or_insert_default(),
        }
    }

    fn describe(&self, topic: &Topic) -> String {
        let request = &self.watch.request;
        let site = request.target().host_header();
        match topic.subject.kind() {
            Kind::FirstVisit => format!("first visit to {}", topic.subject.id()),
            Kind::WebSocket => format!("WebSocket message to {site}"),
            Kind::Tcp => format!("connection to {site}"),
            _ if matches!(request.git_body(), Some(GitBody::Push(_))) => format!("push to {site}"),
            _ if self.settings.policy.is_more_than_inference(request, SystemTime::now()) => {
                format!(
                    "POST to {site} (more than plain inference, as with a server-side tool or a URL to fetch)"
                )
            }
            _ => format!("{} to {site}", request.method()),
        }
    }
}

/// git sends two requests before a push that nobody could judge. Neither is asked about, and neither is sent.
fn spare_question_about_git(request: &Request) -> Result<(), Refusal> {
    let site = request.target().host_header();
    match request.git_body() {
        Some(GitBody::Probe) => Err(Refusal::new(
            Code::GitProbe,
            "hb has answered git's empty push itself.",
            "Send the push.",
        )),
        Some(GitBody::LfsLockCheck) => Err(Refusal::new(
            Code::Policy(Reason::Rule),
            format!("Git LFS's check for locks on {site} is refused without a question."),
            format!(
                "A push goes on without it, unless Git LFS is set to verify locks, as it is for GitHub. To let it \
                 pass, give --use github, or --use git={site}."
            ),
        )),
        _ => Ok(()),
    }
}
