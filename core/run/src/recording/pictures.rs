//! Takes a picture after each step and for each hold. No command waits for one.

use std::sync::Arc;
use std::time::Duration;

use hb_browser::ActionRecord;
use hb_control::Cause;
use hb_desktop::Desktop;
use hb_store::records::Sensitivity;
use hb_store::sha256;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::outline::outlined;
use crate::approvals::{ApprovalQueue, PendingHold, Screenshot};
use crate::attribution::Attributor;
use crate::changes::Observed;
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::log;
use crate::login::LoginGuard;

const CAPTURE_TIMEOUT: Duration = Duration::from_millis(1500);

/// A picture keeps several of Chromium's processes busy, so the step's reply goes out first.
const REPLY_HEAD_START: Duration = Duration::from_millis(5);

/// A run keeps no more pictures once it has this many bytes of them.
const MAX_BYTES: usize = 512 << 20;

pub struct Pictures {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    approvals: Arc<ApprovalQueue>,
    attributor: Arc<Attributor>,
    login: Arc<LoginGuard>,
    state: Observed<PictureState>,
}

#[derive(Clone, Default)]
struct PictureState {
    /// The steps whose picture is not recorded yet.
    waiting_steps: Vec<u32>,
    /// The path of the latest picture, below the run's folder.
    latest: Option<String>,
    latest_sha256: String,
    total_bytes: usize,
    /// The picture after the latest step, and the number of takeovers until then.
    after_step: Option<(Picture, u32)>,
    /// The latest step, and the screen just before it.
    before_step: Option<(u32, Picture)>,
}

#[derive(Clone)]
struct Picture {
    jpeg: Arc<[u8]>,
    sensitivity: Sensitivity,
}

impl Pictures {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        approvals: &Arc<ApprovalQueue>,
        attributor: &Arc<Attributor>,
        login: &Arc<LoginGuard>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            attributor: attributor.clone(),
            login: login.clone(),
            state: Observed::new(PictureState::default(), &info.changes),
        })
    }

    /// The path of the latest picture, below the run's folder.
    pub fn latest(&self) -> Option<String> {
        self.state.get().latest.clone()
    }

    /// Keeps the latest picture, in case the step's target is gone by the time that a question needs it.
    pub(crate) fn note_start_of(&self, step: u32) {
        let takeovers = self.approvals.state().takeovers();
        self.state.update(|state| {
            let is_current =
                |(_, then): &(_, u32)| *then == takeovers && state.waiting_steps.is_empty();
            let current = state.after_step.clone().filter(is_current);
            state.before_step = current.map(|(picture, _)| (step, picture));
        });
    }

    pub fn take_after_step(&self, step: u32) {
        self.state.update(|state| state.waiting_steps.push(step));
    }

    /// Waits until no step and no hold lacks its picture.
    pub(crate) async fn caught_up(&self) {
        self.info.changes.until(|| !self.has_work()).await;
    }

    /// A sentence for the summary, if the run has taken more pictures than it keeps.
    pub(crate) fn overflow_notice(&self) -> Option<String> {
        (self.state.get().total_bytes > MAX_BYTES)
            .then(|| format!(" Pictures after the first {} MiB were not kept.", MAX_BYTES >> 20))
    }

    /// Takes pictures as they are needed, until it is dropped. Holds come first.
    pub(crate) async fn follow(self: Arc<Self>) {
        loop {
            self.info.changes.until(|| self.has_work()).await;
            match self.next_holds() {
                Some((subject, holds)) => self.take_for_holds(subject, holds).await,
                None => self.take_for_steps().await,
            }
        }
    }

    fn has_work(&self) -> bool {
        !self.state.get().waiting_steps.is_empty()
            || self.approvals.state().pending().iter().any(wants_screenshot)
    }

    /// The ids of the holds that can share the next picture.
    fn next_holds(&self) -> Option<(Subject, Vec<String>)> {
        let state = self.approvals.state();
        let wanting = || state.pending().iter().filter(|held| wants_screenshot(held));
        let first = wanting().next()?;
        let browser = self.lifecycle.current_browser();
        let requests = browser.map(|browser| browser.unanswered_requests(None)).unwrap_or_default();
        let subject_of = |held: &PendingHold| match held.hold.cause {
            Some(Cause::Agent) => Subject::Action(held.step),
            _ => {
                let request = requests.iter().find(|request| held.may_hold(request));
                Subject::Tab(request.map(|request| request.tab))
            }
        };
        let subject = subject_of(first);
        let sharing = wanting().filter(|held| subject_of(held) == subject);
        Some((subject, sharing.map(|held| held.hold.id.clone()).collect()))
    }

    async fn take_for_holds(&self, subject: Subject, holds: Vec<String>) {
        let picture = match subject {
            Subject::Tab(tab) => self.capture(tab).await,
            Subject::Action(step) => match self.attributor.action_of(step) {
                Some(action) => self.capture_action(step, &action).await,
                None => self.capture(None).await,
            },
        };
        let path = picture.and_then(|picture| self.save(&picture));
        if let Some(path) = &path {
            let table = &self.info.records().holds;
            for hold in &holds {
                log::if_unrecorded(table.set_screenshot(&self.info.id, hold, path));
            }
        }
        self.approvals.set_screenshot(holds, path);
    }

    async fn take_for_steps(&self) {
        sleep(REPLY_HEAD_START).await;
        let steps = self.state.get().waiting_steps.clone();
        let takeovers = self.approvals.state().takeovers();
        let picture = self.capture(None).await;
        self.state
            .update(|state| state.after_step = picture.clone().map(|picture| (picture, takeovers)));
        if let Some(path) = picture.and_then(|picture| self.save(&picture)) {
            let table = &self.info.records().steps;
            for step in &steps {
                log::if_unrecorded(table.set_screenshot(&self.info.id, *step, &path));
            }
        }
        self.state.update(|state| _ = state.waiting_steps.drain(..steps.len()));
    }

    /// The screen with the action's target outlined. If the target has gone, the screen from before the action.
    async fn capture_action(&self, step: u32, action: &ActionRecord) -> Option<Picture> {
        let Some(outline) = &action.outline else { return self.capture(Some(action.tab)).await };
        let locating = async {
            match self.lifecycle.current_browser() {
                Some(browser) => browser.causes().locate(outline).await,
                None => Some(outline.area),
            }
        };
        let (now, area) = tokio::join!(self.capture(Some(action.tab)), locating);
        let before = self.state.get().before_step.clone();
        let before = before.filter(|(before, _)| *before == step && !outline.has_scrolled);
        let (picture, area) = match (now.clone().zip(area), before) {
            (Some(shown), _) => shown,
            (None, Some((_, before))) => (before, outline.area),
            (None, None) => return now,
        };
        let plain = picture.jpeg.clone();
        let drawn = spawn_blocking(move || outlined(&plain, area)).await.ok().flatten();
        Some(Picture { jpeg: drawn.map_or(picture.jpeg, Arc::from), ..picture })
    }

    /// Takes a picture of `tab`, or else of the current one or the desktop.
    async fn capture(&self, tab: Option<u32>) -> Option<Picture> {
        let may_record = || !self.approvals.state().is_taken_over();
        let (jpeg, may_show_secret) = match self.lifecycle.current_browser() {
            Some(browser) if may_record() => {
                let secrets = browser.secrets();
                tokio::join!(browser.thumbnail(tab, CAPTURE_TIMEOUT), secrets.may_show_field(tab))
            }
            Some(_) => return None,
            None => {
                let desktop = self.lifecycle.current_desktop()?;
                (desktop_picture(&desktop, &self.approvals).await, self.approvals.may_have_secret())
            }
        };
        let jpeg = jpeg.filter(|_| may_record())?.into();
        let sensitivity = match may_show_secret || self.login.hosts().is_some() {
            true => Sensitivity::MayShowLogin,
            false => Sensitivity::Ordinary,
        };
        Some(Picture { jpeg, sensitivity })
    }

    /// Returns its path, below the run's folder.
    fn save(&self, picture: &Picture) -> Option<String> {
        let path = self.write(&picture.jpeg)?;
        let files = &self.info.records().files;
        log::if_unrecorded(files.set_sensitivity(&self.info.id, &path, picture.sensitivity));
        Some(path)
    }

    /// A picture that is the same as the latest is not saved again.
    fn write(&self, jpeg: &[u8]) -> Option<String> {
        let before = self.state.get();
        let hash = sha256(jpeg);
        if before.latest_sha256 == hash {
            return before.latest.clone();
        }
        let total_bytes = before.total_bytes + jpeg.len();
        let name = format!("{hash:.12}.jpg");
        let saving = || self.info.records().files.save(&self.info.id, "pictures", &name, jpeg);
        let path = (total_bytes <= MAX_BYTES).then(saving).and_then(log::if_unrecorded);
        self.state.update(|state| {
            state.latest.clone_from(&path);
            state.latest_sha256 = hash;
            state.total_bytes = total_bytes;
        });
        path
    }
}

/// What the picture for a hold shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    /// The target of this step.
    Action(u32),
    /// This tab, or else the current one or the desktop.
    Tab(Option<u32>),
}

fn wants_screenshot(pending: &PendingHold) -> bool {
    pending.screenshot == Screenshot::Wanted
}

/// A picture of the desktop, unless the user has control before or after it is taken.
pub(super) async fn desktop_picture(
    desktop: &Desktop,
    approvals: &ApprovalQueue,
) -> Option<Vec<u8>> {
    let may_record = || !approvals.state().is_taken_over();
    let jpeg = if may_record() { desktop.capture_jpeg().await.ok() } else { None };
    jpeg.filter(|_| may_record())
}
