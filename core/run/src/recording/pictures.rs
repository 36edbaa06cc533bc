//! Takes a picture after each step and for each hold. No command waits for one.

use std::sync::Arc;
use std::time::Duration;

use hb_desktop::Desktop;
use hb_store::records::Sensitivity;
use hb_store::sha256;

use crate::approvals::{ApprovalQueue, PendingHold, Screenshot};
use crate::changes::Observed;
use crate::info::RunInfo;
use crate::lifecycle::Lifecycle;
use crate::log;
use crate::login::LoginGuard;

const CAPTURE_TIMEOUT: Duration = Duration::from_millis(1500);

/// A run keeps no more pictures once it has this many bytes of them.
const MAX_BYTES: usize = 512 << 20;

pub struct Pictures {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    approvals: Arc<ApprovalQueue>,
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
}

impl Pictures {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        approvals: &Arc<ApprovalQueue>,
        login: &Arc<LoginGuard>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            login: login.clone(),
            state: Observed::new(PictureState::default(), &info.changes),
        })
    }

    /// The path of the latest picture, below the run's folder.
    pub fn latest(&self) -> Option<String> {
        self.state.get().latest.clone()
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
            match self.holds_of_next_tab() {
                Some((tab, holds)) => self.take_for_holds(tab, holds).await,
                None => self.take_for_steps().await,
            }
        }
    }

    fn has_work(&self) -> bool {
        !self.state.get().waiting_steps.is_empty()
            || self.approvals.state().pending().iter().any(wants_screenshot)
    }

    /// The ids of the holds that can share the next picture, and their tab if that is known.
    fn holds_of_next_tab(&self) -> Option<(Option<u32>, Vec<String>)> {
        let state = self.approvals.state();
        let wanting = || state.pending().iter().filter(|held| wants_screenshot(held));
        let first = wanting().next()?;
        let browser = self.lifecycle.current_browser();
        let requests = browser.map(|browser| browser.unanswered_requests(None)).unwrap_or_default();
        let tab_of = |held: &PendingHold| {
            requests.iter().find(|request| held.may_hold(request)).map(|request| request.tab)
        };
        let tab = tab_of(first);
        let in_tab = wanting().filter(|held| tab_of(held) == tab);
        Some((tab, in_tab.map(|held| held.hold.id.clone()).collect()))
    }

    async fn take_for_holds(&self, tab: Option<u32>, holds: Vec<String>) {
        let path = self.take(tab).await;
        if let Some(path) = &path {
            let table = &self.info.records().holds;
            for hold in &holds {
                log::if_unrecorded(table.set_screenshot(&self.info.id, hold, path));
            }
        }
        self.approvals.set_screenshot(holds, path);
    }

    async fn take_for_steps(&self) {
        let steps = self.state.get().waiting_steps.clone();
        if let Some(path) = self.take(None).await {
            let table = &self.info.records().steps;
            for step in &steps {
                log::if_unrecorded(table.set_screenshot(&self.info.id, *step, &path));
            }
        }
        self.state.update(|state| _ = state.waiting_steps.drain(..steps.len()));
    }

    /// Takes a picture of `tab`, or else of the current one or the desktop, and returns its path.
    async fn take(&self, tab: Option<u32>) -> Option<String> {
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
        let path = self.save(&jpeg.filter(|_| may_record())?)?;
        let sensitivity = match may_show_secret || self.login.hosts().is_some() {
            true => Sensitivity::MayShowLogin,
            false => Sensitivity::Ordinary,
        };
        let files = &self.info.records().files;
        log::if_unrecorded(files.set_sensitivity(&self.info.id, &path, sensitivity));
        Some(path)
    }

    /// A picture that is the same as the latest is not saved again.
    fn save(&self, jpeg: &[u8]) -> Option<String> {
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
