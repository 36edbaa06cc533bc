//! The pictures in a run's record. They are taken behind a command's back, and never keep it waiting.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::TaskTracker;

use super::Run;
use super::holds::Waiting;
use crate::daemon::report;
use crate::lock;

const PICTURE_TIME: Duration = Duration::from_millis(1500);

/// Past this, a run keeps no more pictures.
const MAX_BYTES: usize = 512 << 20;

#[derive(Default)]
pub(super) struct Latest {
    /// Below the run's folder.
    pub(super) path: Option<String>,
    sha256: String,
    bytes: usize,
    /// The steps that wait for their picture.
    steps: Vec<u32>,
    is_taking: bool,
    tasks: TaskTracker,
}

impl Run {
    pub(super) fn picture_step(self: &Arc<Self>, step: u32) {
        lock(&self.pictures).steps.push(step);
        self.picture_holds();
    }

    /// Has a picture taken for each hold and step that lacks one. Holds of one tab that come together share it.
    pub(super) fn picture_holds(self: &Arc<Self>) {
        let (mut latest, run) = (lock(&self.pictures), self.clone());
        if !std::mem::replace(&mut latest.is_taking, true) {
            latest.tasks.spawn(async move { while run.take_picture().await {} });
        }
    }

    pub(super) async fn await_pictures(&self) {
        let tasks = lock(&self.pictures).tasks.clone();
        tasks.close();
        tasks.wait().await;
    }

    /// A sentence for the summary, if the run has taken more pictures than it keeps.
    pub(super) fn pictures_left_out(&self) -> Option<String> {
        (lock(&self.pictures).bytes > MAX_BYTES)
            .then(|| format!(" Pictures after the first {} MiB were not kept.", MAX_BYTES >> 20))
    }

    /// Says whether one was wanted.
    async fn take_picture(&self) -> bool {
        let browser = self.browser_now();
        let (steps, holds, tab) = {
            let mut latest = lock(&self.pictures);
            let live = self.live.borrow();
            let holds = live.holds.waiting.iter().filter(|it| it.screenshot.is_none());
            let requests = browser.as_ref().map(|it| it.unanswered(None)).unwrap_or_default();
            let tab_of =
                |hold: &Waiting| requests.iter().find(|it| hold.keeps(it)).map(|it| it.tab);
            let tab = holds.clone().next().and_then(tab_of);
            let holds = holds.filter(|it| tab_of(it) == tab);
            let holds: Vec<_> = holds.map(|it| it.hold.id.clone()).collect();
            latest.is_taking = !latest.steps.is_empty() || !holds.is_empty();
            if !latest.is_taking {
                return false;
            }
            (
                if holds.is_empty() { std::mem::take(&mut latest.steps) } else { Vec::new() },
                holds,
                tab,
            )
        };
        // What the person types shows on the page.
        let is_wanted = || !self.is_over() && !self.live.borrow().is_taken_over();
        let taking = async {
            let (bytes, is_login) = match (browser.filter(|_| is_wanted()), self.desktop_now()) {
                (Some(it), _) => {
                    tokio::join!(it.picture(tab, PICTURE_TIME), it.shows_secret_field(tab))
                }
                (None, desktop) => {
                    (self.picture_of_desktop(&*desktop?).await, self.may_have_secret())
                }
            };
            let path = self.keep_picture(&bytes.filter(|_| is_wanted())?)?;
            report(self.records().set_login(&self.id, &path, is_login || self.has_login()));
            Some(path)
        };
        let path = taking.await;
        if let Some(path) = &path {
            for step in steps {
                report(self.records().set_after(&self.id, step, path));
            }
            for hold in &holds {
                report(self.records().set_screenshot(&self.id, hold, path));
            }
        }
        let whole = path.map(|path| self.folder().join(path).to_string_lossy().into_owned());
        self.change(|live| {
            let pictured = live.holds.waiting.iter_mut().filter(|it| holds.contains(&it.hold.id));
            pictured.for_each(|it| it.screenshot = Some(whole.clone()));
        });
        true
    }

    fn keep_picture(&self, bytes: &[u8]) -> Option<String> {
        let (sha256, mut latest) = (hb_records::sha256(bytes), lock(&self.pictures));
        if latest.sha256 != sha256 {
            latest.bytes += bytes.len();
            let name = format!("{sha256:.12}.jpg");
            let saving = || report(self.records().save_file(&self.id, "pictures", &name, bytes));
            (latest.path, latest.sha256) =
                ((latest.bytes <= MAX_BYTES).then(saving).flatten(), sha256);
        }
        latest.path.clone()
    }
}
