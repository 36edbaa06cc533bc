//! What waits for the person in a run: the proxy's holds, and hb's own questions.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, Unanswered, merge};
use hb_control::{Hold, Kind};
use hb_policy::{Keep, mask_url};
use hb_records::NewHold;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::Run;
use crate::daemon::report;
use crate::home::unrecorded;
use crate::notice::Feature;
use crate::random_hex;

const PRIVATE: &str = "[hidden: it may hold a secret]";

const MAX_QUESTIONS: usize = 5;

/// How long the proxy gets to say which holds still wait.
const LIST_TIMEOUT: Duration = Duration::from_secs(1);

/// The outcomes that are kept until a result tells of them.
const MAX_SETTLED: usize = 50;

pub(super) struct Holds {
    pub(super) waiting: Vec<Waiting>,
    /// How many there have been. It numbers them.
    pub(super) count: u64,
    /// Those that have ended, and that no result has told of.
    pub(super) settled: Vec<Value>,
    pub(super) last_settled: Instant,
    /// What `count` was then. Later ones may follow from that answer.
    pub(super) count_at_settled: u64,
    /// The numbers of those that nobody answered in time.
    pub(super) expired: HashSet<u64>,
    /// The first of each kind, but for beacons, that did not go through.
    pub(super) turned_down: Vec<(Kind, Fault)>,
    /// The ids of all that have been private.
    private: HashSet<String>,
}

pub(super) struct Waiting {
    pub(super) number: u64,
    pub(super) since: Instant,
    /// The step that had the latest turn when it came.
    pub(super) step: u32,
    pub(super) hold: Hold,
    /// For one of hb's own, what it asks and where its answer goes.
    pub(super) own: Option<(Question, oneshot::Sender<bool>)>,
    /// Whether a page had a secret field filled in when it came, or was the person's. The body may hold that under any name.
    is_private: bool,
    /// Whether it repeats such a one. To say so would tell an agent that it has guessed the body.
    repeats_private: bool,
    is_by_hand: bool,
    /// Whether it is known to wait only for the site's reply.
    pub(super) is_answered: bool,
    /// Its preview in Japanese, if it is hb's own words.
    pub(super) japanese: Option<String>,
    /// Absent while it is being taken.
    pub(super) screenshot: Option<Option<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    Notice(Feature),
    Javascript,
    Upload,
    Account,
    Adapter,
    /// The model has met one in a page.
    Instruction,
    Limit,
    Repair,
    /// These four would send something to another site while the run has a login.
    Open,
    Fetch,
    Typing,
    /// The browser has paused it, and its tab is frozen meanwhile.
    Navigation,
}

/// Withdraws a question whose asker has gone.
struct Asked<'a>(&'a Run, String);

impl Default for Holds {
    fn default() -> Self {
        Self {
            waiting: Vec::new(),
            count: 0,
            settled: Vec::new(),
            last_settled: Instant::now(),
            count_at_settled: 0,
            expired: HashSet::new(),
            turned_down: Vec::new(),
            private: HashSet::new(),
        }
    }
}

impl Holds {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|hold| !hold.is_answered)
    }

    pub(super) fn clear(&mut self) {
        self.waiting.clear();
    }
}

impl Waiting {
    pub(super) fn question(&self) -> Option<Question> {
        self.own.as_ref().map(|(question, _)| *question)
    }

    /// The params of the proxy's notification, or the same fields for a question of hb's own, as an agent may see them.
    pub(super) fn params(&self) -> Value {
        let mut hold = self.hold.clone();
        hold.repeat_of = hold.repeat_of.filter(|_| !self.repeats_private);
        if self.question() == Some(Question::Account) {
            // Its name is on the first line, and its sites follow.
            hold.preview = hold.preview.lines().next().unwrap_or_default().into();
            (hold.size, hold.sha256) = (0, String::new());
        }
        let mut params = merge(json!(hold), self.own_fields());
        if let Some(Question::Notice(feature @ (Feature::Desktop | Feature::Test))) =
            self.question()
        {
            params = merge(params, json!({ "feature": feature }));
        }
        match self.is_private && self.hold.size > 0 {
            // A short password can be guessed against the hash.
            true => {
                params.as_object_mut().map(|fields| fields.remove("digest"));
                merge(params, json!({ "preview": PRIVATE, "sha256": "" }))
            }
            false => params,
        }
    }

    /// What the params have beside the proxy's fields.
    pub(super) fn own_fields(&self) -> Value {
        match self.own.is_some() && self.hold.kind == Kind::FirstVisit {
            true => json!({ "kind": self.kind(), "with_login": true }),
            false => json!({ "kind": self.kind() }),
        }
    }

    pub(super) fn is_beacon(&self) -> bool {
        self.hold.kind == Kind::Write && self.hold.beacon
    }

    pub(super) fn brief(&self) -> Value {
        let Hold { id, method, url, .. } = &self.hold;
        json!({ "id": id, "kind": self.kind(), "method": method, "url": hb_browser::clip(url, 200) })
    }

    /// Whether this may be what keeps `request` back.
    pub(super) fn keeps(&self, request: &Unanswered) -> bool {
        let host = |site: &str| {
            site.rsplit_once(':')
                .filter(|it| !it.1.ends_with(']'))
                .map_or(site, |it| it.0)
                .to_owned()
        };
        match (&self.hold.site, self.hold.kind) {
            _ if self.question().is_some_and(|question| question != Question::Navigation) => false,
            (Some(site), Kind::FirstVisit) => {
                format!(".{}", request.host).ends_with(&format!(".{}", host(site)))
            }
            _ => {
                let site = self.hold.url.split('/').nth(2).unwrap_or_default();
                self.hold.method == request.method && host(site) == request.host
            }
        }
    }

    pub(super) fn kind(&self) -> Value {
        match self.question() {
            Some(Question::Notice(_)) => "notice".into(),
            Some(Question::Javascript) => "javascript".into(),
            Some(Question::Upload) => "upload".into(),
            Some(Question::Account) => "account".into(),
            Some(Question::Adapter) => "adapter".into(),
            Some(Question::Instruction) => "instruction".into(),
            Some(Question::Limit) => "limit".into(),
            Some(Question::Repair) => "repair".into(),
            Some(Question::Open | Question::Fetch | Question::Typing | Question::Navigation)
            | None => json!(self.hold.kind),
        }
    }
}

impl Run {
    /// Each hold's params, with the path of its screenshot.
    pub(crate) fn waiting(&self) -> Vec<Value> {
        let browser = self.browser_now();
        let describe = |waiting: &Waiting| {
            let params = merge(waiting.params(), self.about_adapter(waiting));
            let mut params = merge(params, json!({ "screenshot": waiting.screenshot }));
            // An agent must not hide its own words from the person by naming them like a secret field.
            let is_agents = matches!(
                waiting.question(),
                Some(Question::Open | Question::Fetch | Question::Typing)
            );
            if let Some(browser) = browser.as_ref().filter(|_| !is_agents) {
                browser.mask_urls(&mut params);
            }
            params
        };
        let live = self.live.borrow();
        // This list is open to agents.
        let is_open = !live.is_taken_over() && self.shows_holds(&live);
        let holds = live.holds.unanswered().filter(|it| is_open || it.own.is_some());
        holds.map(describe).chain(self.asked_handover(&live)).collect()
    }

    /// Answers one of hb's own questions, and says whether it was there. A proxy's hold is not one.
    pub(crate) fn answer(&self, id: &str, allow: bool) -> bool {
        self.answer_first(
            |it| it.hold.id == id && !matches!(it.question(), Some(Question::Notice(_))),
            allow,
        ) || self.decline_handover(id)
    }

    pub(crate) fn answer_notice(&self, feature: Feature, agreed: bool) {
        self.answer_first(|it| it.question() == Some(Question::Notice(feature)), agreed);
    }

    /// Puts a question to the person. The future fails unless they say yes in time.
    pub(super) fn ask(
        &self,
        question: Question,
        url: &str,
        preview: &str,
    ) -> Result<impl Future<Output = Result<()>> + use<'_>> {
        let mut hold = Hold::default();
        (hold.url, hold.preview) = (url.into(), preview.into());
        self.ask_with(question, hold)
    }

    /// The same, for a question that has more of a hold's fields.
    pub(super) fn ask_with(
        &self,
        question: Question,
        mut hold: Hold,
    ) -> Result<impl Future<Output = Result<()>> + use<'_>> {
        if self.live.borrow().holds.waiting.iter().filter(|it| it.own.is_some()).count()
            >= MAX_QUESTIONS
        {
            let message = format!("{MAX_QUESTIONS} questions wait for the person already.");
            return Err(Fault::new(
                Code::NotReady,
                message,
                "Use `wait` until they have answered.",
            ));
        }
        let time = self.hold_time();
        hold.id = random_hex(16);
        hold.size = hold.preview.len() as u64;
        hold.sha256 = hb_records::sha256(hold.preview.as_bytes());
        if let Some(job) = self.job.as_ref().filter(|_| question == Question::Adapter) {
            (hold.size, hold.sha256) = (job.adapter.text.len() as u64, job.adapter.sha256.clone());
        }
        hold.expires_at = format!("{:.0}", self.deadline());
        let (asked, (sender, answer)) = (Asked(self, hold.id.clone()), oneshot::channel());
        self.note_hold(hold, Some((question, sender)))?;
        Ok(async move {
            let next = "Do not try another way round it. Tell the person what you meant to do.";
            match timeout(time, answer).await {
                Ok(Ok(true)) => Ok(()),
                Ok(_) => Err(Fault::refused("denied", "The person said no.", next)),
                Err(_) => {
                    self.settle_hold(&asked.1, &json!("expired"));
                    Err(unanswered())
                }
            }
        })
    }

    pub(super) fn add_hold(self: &Arc<Self>, hold: Hold) -> Result<()> {
        if !self.is_allowed_visit(&hold) {
            return self.show_hold(hold);
        }
        let run = self.clone();
        tokio::spawn(async move {
            // If the proxy refuses the answer, the hold has ended. After any other failure it still waits.
            match run.allow_visit(&hold.id).await {
                Ok(()) | Err(hb_control::Error::Refused(_)) => Ok(()),
                Err(_) => run.show_hold(hold),
            }
        });
        Ok(())
    }

    /// Marks the proxy's holds that it no longer lists.
    pub(super) async fn note_answered(&self) {
        let (count, is_empty) = {
            let holds = &self.live.borrow().holds;
            (holds.count, holds.unanswered().all(|waiting| waiting.own.is_some()))
        };
        if is_empty {
            return;
        }
        let listing = timeout(LIST_TIMEOUT, async { self.control().await?.holds().await });
        let Ok(Ok(pending)) = listing.await else { return };
        let pending: HashSet<_> = pending.into_iter().map(|hold| hold.id).collect();
        self.change(|live| {
            // One that has come meanwhile may be missing from the list.
            let known = live.holds.waiting.iter_mut().filter(|waiting| waiting.number <= count);
            for waiting in known.filter(|waiting| waiting.own.is_none()) {
                waiting.is_answered = !pending.contains(&waiting.hold.id);
            }
        });
    }

    fn show_hold(self: &Arc<Self>, hold: Hold) -> Result<()> {
        let may_stop_page = hold.group.is_none();
        self.note_hold(hold, None)?;
        self.picture_holds();
        if let Some(browser) = self.browser_now().filter(|_| may_stop_page) {
            tokio::spawn(async move { browser.probe_page().await });
        }
        Ok(())
    }

    pub(super) fn settle_hold(&self, id: &str, outcome: &Value) {
        self.take_hold(|it| it.hold.id == id, outcome);
    }

    /// Waits a moment for a hold's screenshot.
    pub(super) async fn screenshot_of(&self, number: u64) -> Option<String> {
        let taken = self.until(|live| {
            let hold = live.holds.waiting.iter().find(|it| it.number == number);
            hold.map_or(Some(None), |hold| hold.screenshot.clone())
        });
        timeout(Duration::from_secs(2), taken).await.ok()?
    }

    fn note_hold(
        &self,
        mut hold: Hold,
        own: Option<(Question, oneshot::Sender<bool>)>,
    ) -> Result<()> {
        hold.run.clone_from(&self.id);
        let step = self.live.borrow().last_turn;
        let is_by_hand = self.live.borrow().is_taken_over();
        let has_screen = self.browser_now().is_some() || self.desktop_now().is_some();
        let screenshot = (!has_screen || is_by_hand).then_some(None);
        let repeats_private =
            hold.repeat_of.as_ref().is_some_and(|id| self.live.borrow().holds.private.contains(id));
        let is_private = own.is_none() && (is_by_hand || self.may_have_secret());
        let mut waiting = Waiting {
            number: 0,
            since: Instant::now(),
            step,
            hold,
            own,
            is_private,
            repeats_private,
            is_by_hand,
            is_answered: false,
            japanese: None,
            screenshot,
        };
        let (kind, Hold { id, method, url, sha256, .. }) = (waiting.kind(), &waiting.hold);
        let kind = kind.as_str().unwrap_or_default();
        let is_persons = is_by_hand && !url.is_empty();
        let url = &mask_url(url, if is_persons { Keep::Origin } else { Keep::Names });
        let sha256 = if waiting.question() == Some(Question::Adapter) { sha256 } else { "" };
        self.records()
            .add_hold(&self.id, &NewHold { id, step, kind, method, url, sha256 })
            .map_err(unrecorded)?;
        self.change(|live| {
            live.holds.count += 1;
            waiting.number = live.holds.count;
            live.holds.private.extend(is_private.then(|| waiting.hold.id.clone()));
            live.holds.waiting.push(waiting);
        });
        Ok(())
    }

    /// A desktop's fields cannot be read, so there it holds from the first takeover on.
    pub(super) fn may_have_secret(&self) -> bool {
        self.browser_now().is_some_and(|it| it.has_secret())
            || self.desktop_now().is_some() && self.live.borrow().takeovers > 0
    }

    pub(super) fn answer_first(&self, is_it: impl Fn(&Waiting) -> bool, allow: bool) -> bool {
        let outcome = json!(if allow { "allowed" } else { "denied" });
        let own =
            self.take_hold(|it| it.own.is_some() && is_it(it), &outcome).and_then(|it| it.own);
        own.is_some_and(|(_, answer)| answer.send(allow).is_ok())
    }

    fn take_hold(&self, is_it: impl Fn(&Waiting) -> bool, outcome: &Value) -> Option<Waiting> {
        let taken = self.change(|live| {
            let (is_taken_over, holds) = (live.is_taken_over(), &mut live.holds);
            let taken = holds.waiting.remove(holds.waiting.iter().position(is_it)?);
            holds.expired.extend((outcome == "expired").then_some(taken.number));
            let (kind, word) = (taken.hold.kind, outcome.as_str().unwrap_or_default());
            if ["denied", "expired", "not-sent", "unknown"].contains(&word)
                && !(taken.is_beacon()
                    || taken.is_by_hand
                    || holds.turned_down.iter().any(|it| it.0 == kind))
            {
                let what =
                    format!("{} {}", taken.hold.method, mask_url(&taken.hold.url, Keep::Names));
                holds.turned_down.push((
                    kind,
                    Fault::refused(
                        word,
                        format!("{} was held, and its outcome is: {word}.", what.trim()),
                        "",
                    ),
                ));
            }
            // Its URL may tell of what the person typed.
            if is_taken_over && taken.is_by_hand && outcome != "unknown" {
                return Some(taken);
            }
            if holds.settled.len() == MAX_SETTLED {
                // A flood of beacons must not push out the one outcome that matters.
                let dull = holds
                    .settled
                    .iter()
                    .rposition(|it| it.get("outcome").is_some_and(|it| it != "unknown"));
                holds.settled.remove(dull.unwrap_or(0));
            }
            holds.settled.push(merge(taken.brief(), json!({ "outcome": outcome })));
            (holds.last_settled, holds.count_at_settled) = (Instant::now(), holds.count);
            Some(taken)
        })?;
        report(self.records().settle_hold(
            &self.id,
            &taken.hold.id,
            outcome.as_str().unwrap_or_default(),
        ));
        Some(taken)
    }
}

pub(super) fn unanswered() -> Fault {
    Fault::refused(
        "hold-expired",
        "Nobody answered in time.",
        "Ask again when the person is there.",
    )
}

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.0.settle_hold(&self.1, &json!("withdrawn"));
    }
}
