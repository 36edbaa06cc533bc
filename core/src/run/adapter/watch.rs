//! The holds of an adapter's run: those that a grant answers, and those that keep the adapter back.

use std::collections::HashSet;
use std::time::Duration;

use hb_browser::{Attempt, Browser, Code, Fault, Pending, Result};
use hb_control::{Detail, Hold, Kind, Scope};
use hb_policy::Target;
use hb_records::Grant;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Job;
use crate::home::unrecorded;
use crate::run::holds::{Question, Waiting, unanswered};
use crate::run::{Live, Run};
use crate::site::grants;

/// The name in the audit log's receipts.
const APPROVER: &str = "a grant to the adapter";

/// How long a hold is left alone, so that the browser can tell whose it is.
const TO_TELL: Duration = Duration::from_millis(100);

/// A page that is not ready after this may be waiting for a script that is held.
const TO_PARSE: Duration = Duration::from_secs(1);

/// An adapter that has nothing under way for so long may be waiting for a request of the page's.
const TO_STALL: Duration = Duration::from_secs(5);

const GLANCE: Duration = Duration::from_millis(50);

/// What the watcher remembers from one look to the next.
struct Watch {
    /// The holds that need no second look for a grant.
    judged: HashSet<u64>,
    answered: HashSet<u64>,
    /// When the adapter last had a request under way.
    last_busy: Instant,
    /// How many holds there had been when it stalled. That counts only once, or a page that keeps on
    /// writing would stop the clock for good.
    stalled_at: Option<u64>,
}

impl Watch {
    /// The hold that the adapter is waiting for.
    fn keeping(&mut self, live: &Live, pending: &[Pending], is_unready: bool) -> Option<u64> {
        let is_open = |it: &&Waiting| {
            let lacks_grant =
                self.judged.contains(&it.number) && !self.answered.contains(&it.number);
            it.own.is_none() && it.since.elapsed() >= TO_TELL && lacks_grant
        };
        let open: Vec<_> = live.holds.waiting.iter().filter(is_open).collect();
        let is_busy = pending.iter().any(|it| it.is_adapters && it.method.is_some());
        if is_busy || live.adapter.began_after.is_none() {
            self.last_busy = Instant::now();
        }
        let Some(before) = live.adapter.began_after else {
            let is_needed = |hold: &Hold| pending.iter().any(|it| it.matters && is_of(it, hold));
            let mut late = open.iter().filter(|it| is_unready && it.since.elapsed() >= TO_PARSE);
            return late.find(|it| is_needed(&it.hold)).map(|it| it.number);
        };
        if let Some(own) = open.iter().find(|it| is_own(it, before, pending)) {
            return Some(own.number);
        }
        let suspects = || open.iter().filter(|it| it.number > before && !it.is_beacon());
        if self.last_busy.elapsed() >= TO_STALL && suspects().next().is_some() {
            self.stalled_at.get_or_insert(live.holds.count);
        }
        // What a page sends again and again is the least likely to be awaited.
        let repeats = |hold: &Hold| open.iter().filter(|it| it.hold.url == hold.url).count();
        let stalling = suspects().filter(|it| Some(it.number) <= self.stalled_at);
        stalling.min_by_key(|it| repeats(&it.hold)).map(|it| it.number)
    }
}

impl Run {
    /// Goes on for as long as the adapter does, unless it fails.
    pub(super) async fn watch_holds(
        &self,
        job: &Job,
        browser: &Browser,
        attempt: &Attempt,
    ) -> Fault {
        let (judged, answered, stalled_at) = Default::default();
        let mut watch = Watch { judged, answered, last_busy: Instant::now(), stalled_at };
        let mut changes = self.live.subscribe();
        loop {
            changes.mark_unchanged();
            if let Err(fault) = self.answer_granted(job, &mut watch).await {
                return fault;
            }
            if self.live.borrow().has_waited_in_vain() {
                return unanswered();
            }
            let pending = browser.pending(attempt, !job.adapter.is_read_only);
            let kept_by = watch.keeping(&self.live.borrow(), &pending, browser.is_unready());
            if kept_by != self.live.borrow().adapter.kept_by {
                self.change(|live| {
                    (live.adapter.kept_by, live.adapter.has_been_kept) = (kept_by, true)
                });
            }
            let _ = timeout(GLANCE, changes.changed()).await;
        }
    }

    /// Whether a write or a message that the adapter has set off still waits.
    pub(super) fn has_own_write(
        &self,
        job: &Job,
        live: &Live,
        browser: &Browser,
        attempt: &Attempt,
    ) -> bool {
        let pending = browser.pending(attempt, !job.adapter.is_read_only);
        let before = live.adapter.began_after.unwrap_or(u64::MAX);
        live.holds
            .waiting
            .iter()
            .any(|it| it.hold.kind != Kind::FirstVisit && is_own(it, before, &pending))
    }

    /// Waits until the page has loaded, and all that it still waits for is held. That may never be.
    pub(super) async fn await_only_held(&self, browser: &Browser, attempt: &Attempt) {
        loop {
            sleep(GLANCE).await;
            let (mut pending, live) = (browser.pending(attempt, false), self.live.borrow());
            pending.retain(|it| it.matters && it.method.is_some());
            let is_held = |request: &Pending| {
                let mut holds = live.holds.waiting.iter();
                holds.any(|it| it.since.elapsed() >= TO_TELL && is_of(request, &it.hold))
            };
            if browser.has_loaded() && !pending.is_empty() && pending.iter().all(is_held) {
                return;
            }
        }
    }

    /// Whether a write of the adapter has left, and has had no reply.
    pub(super) fn is_writing(&self, job: &Job, browser: &Browser, attempt: &Attempt) -> bool {
        let (pending, live) =
            (browser.pending(attempt, !job.adapter.is_read_only), self.live.borrow());
        let is_held =
            |request: &Pending| live.holds.waiting.iter().any(|it| is_of(request, &it.hold));
        live.holds.expired.is_empty()
            && pending.iter().any(|it| it.is_adapters && it.writes && !is_held(it))
    }

    /// The grant that would spare the person this question.
    pub(in crate::run) fn offer(&self, waiting: &Waiting) -> Option<Grant> {
        let job = self.job.as_ref()?;
        match waiting.question() {
            None => grants::offer(&job.adapter, &self.policy(), &waiting.hold),
            Some(Question::Account) => {
                Some(Grant { kind: Grant::ACCOUNT.into(), target: job.account.clone()? })
            }
            Some(_) => None,
        }
    }

    /// What a hold of an adapter's run has beyond its params.
    pub(in crate::run) fn about_adapter(&self, waiting: &Waiting) -> Value {
        let Some(job) = &self.job else { return json!({}) };
        let grant = self.offer(waiting).map(|grant| {
            let command = format!("hb site grant {} {}", job.adapter.name, grants::words(&grant));
            json!({ "kind": grant.kind, "target": grant.target, "command": command })
        });
        let review = job.review.as_ref().filter(|_| waiting.question() == Some(Question::Adapter));
        let fields = [
            ("adapter", json!(job.adapter.name)),
            ("grant", json!(grant)),
            ("review", json!(review)),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Makes the grants that the cards of these holds offer.
    pub(crate) fn grant_offered(&self, ids: &[String]) -> Result<()> {
        let offered: Vec<_> = {
            let live = self.live.borrow();
            live.holds
                .waiting
                .iter()
                .filter(|it| ids.contains(&it.hold.id))
                .filter_map(|it| self.offer(it))
                .collect()
        };
        let Some(job) = self.job.as_ref().filter(|_| !offered.is_empty()) else {
            return Err(Fault::new(
                Code::NoRun,
                "The question was gone before your answer.",
                "See what waits now.",
            ));
        };
        offered.iter().try_for_each(|grant| self.daemon.grant(job.adapter.id(), grant))
    }

    /// Says yes to each hold that the approval or a grant covers.
    async fn answer_granted(&self, job: &Job, watch: &mut Watch) -> Result<()> {
        let Watch { judged, answered, .. } = watch;
        let granted = self.records().grants(job.adapter.id()).map_err(unrecorded)?;
        if granted != self.live.borrow().adapter.grants {
            self.narrow(job).await?;
            judged.clone_from(answered);
        }
        let (own, holds): (_, Vec<_>) = {
            let live = self.live.borrow();
            let fresh =
                live.holds.waiting.iter().filter(|it| it.own.is_none() && judged.insert(it.number));
            (live.adapter.own.clone(), fresh.map(|it| (it.number, it.hold.clone())).collect())
        };
        let covers = |hold: &Hold, detail: &Detail| {
            let request = tokio::task::block_in_place(|| grants::whole_request(hold, detail));
            request.is_some_and(|it| grants::cover(&granted, &own, &self.policy(), hold, &it))
        };
        for (number, hold) in holds {
            if hold.kind != Kind::FirstVisit && !granted.iter().any(|it| it.kind == hold.method) {
                continue;
            }
            // A hold that has gone meanwhile needs no answer.
            let Ok(mut control) = self.control().await else { continue };
            let Ok(whole) = control.detail(&hold.id).await else { continue };
            let scope = (hold.kind == Kind::FirstVisit).then_some(Scope::Run);
            if covers(&hold, &whole)
                && control.answer_as(APPROVER, &hold.id, true, scope).await.is_ok()
            {
                answered.insert(number);
            }
        }
        Ok(())
    }
}

/// Whether the adapter may be waiting for this hold. Of a write, it is enough that the page is not seen to be behind it.
fn is_own(waiting: &Waiting, before: u64, pending: &[Pending]) -> bool {
    let mut requests = pending.iter().filter(|it| is_of(it, &waiting.hold)).peekable();
    match waiting.hold.kind {
        Kind::FirstVisit => requests.any(|it| it.is_adapters && it.matters),
        _ => {
            waiting.number > before
                && (requests.peek().is_none() || requests.any(|it| it.is_adapters))
        }
    }
}

fn is_of(request: &Pending, hold: &Hold) -> bool {
    let Ok(url) =
        Target::parse(&hold.url.replacen("ws", "http", hold.url.starts_with("ws").into()))
    else {
        return false;
    };
    let (host, path) =
        (url.host().to_string(), url.path_and_query().split('?').next().unwrap_or_default());
    match (hold.kind, &request.method) {
        (Kind::FirstVisit, Some(_)) => {
            let domain =
                hold.site.as_deref().and_then(|site| site.split(':').next()).unwrap_or(&host);
            request.host == host || format!(".{}", request.host).ends_with(&format!(".{domain}"))
        }
        (Kind::Write, Some(method)) => {
            *method == hold.method
                && request.host == host
                && (request.path == path || path.contains('['))
        }
        (Kind::WebSocket, None) => request.host == host,
        _ => false,
    }
}
