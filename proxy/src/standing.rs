//! A request's standing under the policy. It is judged anew for as long as the request lasts.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hb_policy::{Cleared, Permit, Question, Reason, Request, Ruling};
use tokio::sync::watch;

use crate::audit::Record;
use crate::gateway::Gateway;
use crate::hold::Subject;
use crate::lock;
use crate::refusal::{Code, Refusal};
use crate::settings::Settings;

pub(crate) struct Standing {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) request: Request,
    /// Its URL as the log has it.
    logged_url: String,
    /// What the name resolved to. It is empty until the name may be looked up.
    pub(crate) addresses: Vec<IpAddr>,
    /// Whether the person has agreed to the site, now or earlier.
    pub(crate) agreed: bool,
    /// Has seen none of the changes since the request began.
    changes: Changes,
    /// The changes that it has passed since, and whether it would now be held.
    judged: Mutex<Option<(Changes, bool)>>,
}

type Changes = watch::Receiver<Arc<Settings>>;

/// What one reading of the settings says, short of a refusal.
pub(crate) enum Step {
    Ask(Question),
    Resolve(Cleared),
    Go(Cleared, Permit),
}

impl Standing {
    pub(crate) fn new(gateway: &Arc<Gateway>, request: Request, logged_url: String) -> Self {
        let changes = gateway.settings.subscribe();
        Self {
            gateway: gateway.clone(),
            request,
            logged_url,
            addresses: Vec::new(),
            agreed: false,
            changes,
            judged: None.into(),
        }
    }

    /// The standing of the client's messages on the WebSocket that this request opens.
    pub(crate) fn of_messages(&self) -> Self {
        Self {
            gateway: self.gateway.clone(),
            request: self.request.websocket_message(),
            logged_url: self.logged_url.clone(),
            addresses: self.addresses.clone(),
            agreed: self.agreed,
            changes: self.changes.clone(),
            judged: None.into(),
        }
    }

    /// A record of its own, for a message or for the end of a stream.
    pub(crate) fn record(&self) -> Record {
        let mut record = self.gateway.audit.begin();
        record.set_method(&self.gateway.settings().redact(self.request.method()));
        record.set_url(&self.logged_url);
        record.writes = self.request.is_write();
        record.addresses.clone_from(&self.addresses);
        record
    }

    /// Judges the name and the addresses, both under `settings`.
    pub(crate) fn step(&self, settings: &Settings) -> Result<Step, Refusal> {
        let cleared = match settings.policy.judge(&self.request, SystemTime::now()) {
            Ruling::Deny(denial) => return Err(denial.into()),
            Ruling::Proceed(cleared) => cleared,
            Ruling::Ask(question) if self.is_still_agreed(&question) => question.agreed(),
            Ruling::Ask(question) => return Ok(Step::Ask(question)),
        };
        if self.addresses.is_empty() {
            return Ok(Step::Resolve(cleared));
        }
        let permit = self.gateway.permit(settings, &cleared, &self.addresses)?;
        Ok(Step::Go(cleared, permit))
    }

    /// Judges a request that is under way, and can no longer wait for a first visit's answer.
    pub(crate) fn judge(&self, settings: &Settings) -> Result<Cleared, Refusal> {
        match self.step(settings)? {
            Step::Go(cleared, _) => Ok(cleared),
            _ => Err(self.no_longer(Reason::UnlistedSite, "may be read")),
        }
    }

    /// Refuses if a change has taken away what a request under way relies on.
    ///
    /// `unasked` says that it is still being sent, and that no person said yes to it.
    pub(crate) fn confirm(&self, unasked: bool) -> Result<(), Refusal> {
        let is_current = |seen: &Changes| seen.has_changed().is_ok_and(|changed| !changed);
        if is_current(&self.changes) {
            return Ok(());
        }
        let mut judged = lock(&self.judged);
        let must_hold = match &*judged {
            Some((seen, must_hold)) if is_current(seen) => *must_hold,
            _ => {
                let seen = self.gateway.settings.subscribe();
                judged.insert((seen, self.judge(&self.gateway.settings())?.must_hold())).1
            }
        };
        if !(must_hold && unasked) {
            return Ok(());
        }
        Err(self.no_longer(Reason::Rule, "takes this request unasked"))
    }

    /// Waits until [`Self::confirm`] would refuse.
    pub(crate) async fn lost(&self, unasked: bool) -> Refusal {
        self.at_each_change(|| self.confirm(unasked)).await
    }

    /// Waits until there is no point in waiting for the person: the policy refuses, or hb stops.
    pub(crate) async fn wait_ended(&self) -> Refusal {
        tokio::select! {
            refusal = self.at_each_change(|| self.step(&self.gateway.settings()).map(drop)) => refusal,
            () = self.gateway.stopping.cancelled() => Refusal::stopping(),
        }
    }

    async fn at_each_change(&self, check: impl Fn() -> Result<(), Refusal>) -> Refusal {
        let mut changes = self.changes.clone();
        while changes.changed().await.is_ok() {
            if let Err(refusal) = check() {
                return refusal;
            }
        }
        Refusal::stopping()
    }

    /// A yes that was remembered lasts until it is revoked.
    fn is_still_agreed(&self, question: &Question) -> bool {
        let answer =
            || self.gateway.holds.answers.recall(&Subject::visit(question.subject()), true);
        self.agreed && (!question.may_recall() || answer().is_some_and(|answer| answer.allow))
    }

    fn no_longer(&self, reason: Reason, what: &str) -> Refusal {
        let cause = format!(
            "The policy or an answer has changed, and {} no longer {what}.",
            self.request.target().host_header()
        );
        Refusal::new(
            Code::Policy(reason),
            cause,
            "Send the request anew, so that the person can be asked.",
        )
    }
}
