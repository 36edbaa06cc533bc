//! One run: a sandbox with a browser or a desktop, what waits for the person there, and its record.

mod account;
mod adapter;
mod answers;
mod block;
mod desktop;
mod downloads;
mod files;
mod film;
mod handover;
mod holds;
mod later;
mod life;
mod log;
mod login;
mod notes;
mod operate;
mod permission;
mod pictures;
mod pilot;
mod plan;
mod sandbox;
mod screen;
mod step;
mod uploads;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hb_browser::{Browser, Code, Fault, Result};
use hb_policy::{Keep, Policy, mask_url};
use hb_records::{NewRun, Records};
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use self::account::{Report, quotes_pages};
pub(crate) use self::adapter::{Job, recorded_reply};
use self::holds::Holds;
pub(crate) use self::pilot::{Break, Failure, Mission, Pilot, child_name};
pub(crate) use self::sandbox::{CONTROL_SOCKET, supervisor};
use crate::daemon::Daemon;
use crate::home::{person, unrecorded};
use crate::notice::Feature;
use crate::project::Project;
use crate::settings::Settings;
use crate::wire::Environment;
use crate::{random_hex, site};

/// What a run is started for.
pub(crate) struct Order<'a> {
    pub(crate) name: &'a str,
    /// The page to begin with.
    pub(crate) url: &'a str,
    /// The program that asks.
    pub(crate) through: &'a str,
    pub(crate) env: Environment,
    pub(crate) job: Option<Job>,
    pub(crate) pilot: Option<Pilot>,
}

pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) project: Option<Project>,
    /// The adapter that it is for.
    pub(crate) job: Option<Job>,
    pilot: Option<Pilot>,
    /// The site of the page that it began with.
    site: String,
    /// Whether that page's URL had more than the records keep.
    had_query: bool,
    daemon: Arc<Daemon>,
    settings: Settings,
    live: watch::Sender<Live>,
    /// Commands take turns, but for `wait`.
    turn: tokio::sync::Mutex<()>,
    /// So do a takeover and its end, since each has to tell the proxy.
    changing_hands: tokio::sync::Mutex<()>,
    pictures: Mutex<pictures::Latest>,
}

/// All that changes in a run, and that something may be waiting on.
struct Live {
    stage: Stage,
    ending: Option<Ending>,
    /// Whether anyone has stopped it, whatever had ended it before.
    is_cut_short: bool,
    holds: Holds,
    adapter: adapter::Progress,
    pilot: pilot::Progress,
    steps: u32,
    /// The latest step but for `wait`, which takes no turn.
    last_turn: u32,
    /// Whether any `open` has succeeded.
    has_opened: bool,
    /// The commands that returned `held` and go on, or whose result nobody has been told.
    unfinished: Vec<later::Unfinished>,
    /// The commands that a client is waiting for.
    busy: usize,
    last_used: Instant,
    handover: Option<handover::Handover>,
    /// Whether the proxy is known to log only methods and hosts. Until then, the person's input is dropped.
    is_log_private: bool,
    login: login::Login,
    /// How often the person has taken over.
    takeovers: u32,
    /// The actions that have failed in a row.
    failures: u8,
    /// The sites that it has been told to open.
    sites: Vec<String>,
    /// The apps of a desktop that it has used.
    apps: Vec<String>,
    /// The live views that show it now, and whether any ever has.
    watchers: usize,
    was_watched: bool,
    /// Rises with each change.
    revision: u64,
}

#[derive(Clone)]
enum Stage {
    Queued,
    Preparing,
    Up(Arc<Browser>),
    Desktop(Arc<hb_desktop::Desktop>),
    /// Its browsers are the tests' own.
    Testing,
    /// With what a command that was still waiting is told.
    Over(Fault),
}

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    /// The agent has finished.
    Closed,
    /// The same, but it never got a page.
    Unused,
    Stopped,
    Idle,
    Failed(Fault),
}

impl Run {
    pub(crate) fn start(
        daemon: &Arc<Daemon>,
        Order { name, url, through, env, job, pilot }: Order<'_>,
        project: Option<Project>,
        settings: Settings,
    ) -> Result<Arc<Self>> {
        let id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_hex(6));
        let stored_url = mask_url(url, Keep::Names);
        let (feature, asked) = match (&job, &pilot) {
            (Some(job), _) => (site::FEATURE, format!("site run {}", job.adapter.name)),
            (_, Some(pilot)) => pilot.mission.describe(),
            (None, None) => (Feature::Browse.notice_id().0, format!("open {stored_url}")),
        };
        let new = NewRun {
            run: &id,
            name,
            feature,
            asked: &asked,
            asked_by: &format!("{}, through {through}", person()),
            project: project.as_ref().map(Project::folder),
            routine: match pilot.as_ref().map(|it| &it.mission) {
                Some(
                    Mission::Replay { saved, .. } | Mission::Desktop { plan: Some(saved), .. },
                ) => Some(&saved.name),
                _ => None,
            },
        };
        daemon.records.begin(&new).map_err(unrecorded)?;
        let live = Live {
            stage: Stage::Queued,
            ending: None,
            is_cut_short: false,
            holds: Holds::default(),
            adapter: adapter::Progress::default(),
            pilot: pilot::Progress::default(),
            steps: 0,
            last_turn: 0,
            has_opened: false,
            unfinished: Vec::new(),
            // These have clocks of their own.
            busy: (job.is_some() || pilot.is_some()).into(),
            last_used: Instant::now(),
            handover: None,
            is_log_private: false,
            login: login::Login::default(),
            takeovers: 0,
            failures: 0,
            sites: Vec::new(),
            apps: Vec::new(),
            watchers: 0,
            was_watched: false,
            revision: 0,
        };
        let run = Arc::new(Self {
            id,
            name: name.into(),
            job,
            pilot,
            project,
            site: plan::site_of(url),
            had_query: stored_url != url,
            daemon: daemon.clone(),
            settings,
            live: watch::Sender::new(live),
            turn: tokio::sync::Mutex::default(),
            changing_hands: tokio::sync::Mutex::default(),
            pictures: Mutex::default(),
        });
        if run.pilot.is_some() {
            run.record_plan()
        } else {
            run.plan_for(url)
        }
        tokio::spawn(run.clone().live_out(env));
        Ok(run)
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.records().folder(&self.id)
    }

    pub(crate) fn feature(&self) -> Feature {
        Pilot::feature(self.pilot.as_ref())
    }

    /// Whether an agent drives it, command by command.
    pub(crate) fn takes_commands(&self) -> bool {
        self.job.is_none() && self.pilot.is_none()
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.live.borrow().stage, Stage::Over(_))
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.live.borrow().ending.is_some()
    }

    /// Ends it, and waits until that is recorded. The first ending counts, but a stop cuts a close short.
    pub(crate) async fn end(&self, ending: Ending) {
        self.change(|live| live.is_cut_short |= matches!(ending, Ending::Stopped));
        self.change(|live| match (&live.ending, &ending) {
            (None, _) | (Some(Ending::Closed | Ending::Idle), Ending::Stopped) => {
                live.ending = Some(ending)
            }
            _ => {}
        });
        self.until(|live| matches!(live.stage, Stage::Over(_)).then_some(())).await;
    }

    pub(crate) fn revision(&self) -> u64 {
        self.live.borrow().revision
    }

    fn records(&self) -> &Records {
        &self.daemon.records
    }

    fn policy(&self) -> std::borrow::Cow<'_, Policy> {
        self.project.as_ref().map(|it| std::borrow::Cow::Borrowed(&it.policy)).unwrap_or_default()
    }

    /// Its browser, once that is up.
    pub(crate) async fn browser(&self) -> Result<Arc<Browser>> {
        self.until(|live| match &live.stage {
            Stage::Up(browser) => Some(Ok(browser.clone())),
            Stage::Over(fault) => Some(Err(fault.clone())),
            Stage::Desktop(_) => {
                Some(Err(Fault::new(Code::Usage, "That run has a desktop.", "Reload the page.")))
            }
            Stage::Queued | Stage::Preparing | Stage::Testing => None,
        })
        .await
    }

    fn browser_now(&self) -> Option<Arc<Browser>> {
        if let Stage::Up(browser) = &self.live.borrow().stage {
            Some(browser.clone())
        } else {
            None
        }
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let mut result = T::default();
        self.live.send_modify(|live| {
            live.revision += 1;
            result = change(live);
        });
        self.daemon.changed.send_replace(());
        result
    }

    async fn until<T>(&self, mut found: impl FnMut(&Live) -> Option<T>) -> T {
        let mut live = self.live.subscribe();
        loop {
            if let Some(value) = found(&live.borrow_and_update()) {
                return value;
            }
            let _ = live.changed().await;
        }
    }
}
