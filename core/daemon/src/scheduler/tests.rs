//! The scheduler on real records, with times that the test chooses and runs that do nothing.

use hb_api::record::{RunKind, RunState};
use hb_store::home::Home;
use hb_store::records::NewRun;
use hb_store::settings::Settings;
use jiff::SignedDuration;
use tempfile::TempDir;

use super::occurrence::RoutineState;
use super::*;

const ROUTINE: &str = r#"{
    "format": 1, "task": "open https://shop.test/", "from_run": "r", "sites": ["shop.test"],
    "unread_sites": [], "ending": [], "steps": [{ "action": { "do": "back" } }]
}"#;

/// Records each run that it is asked to start, and leaves it open until the test ends it.
struct FakeRunner {
    services: Arc<Services>,
    started: Mutex<Vec<String>>,
    cancelled: Mutex<Vec<String>>,
    /// Runs in the middle of the next start, whose result it decides.
    during_start: Mutex<Option<StartHook>>,
}

type StartHook = Box<dyn FnOnce() -> Result<()> + Send>;

impl RoutineRunner for FakeRunner {
    fn state_of(&self, _: &str) -> RoutineState {
        match self.services.records.runs.without_end().unwrap().is_empty() {
            true => RoutineState::NotRunning,
            false => RoutineState::Running,
        }
    }

    fn start_routine(&self, checked: CheckedTerms) -> Result<String> {
        lock(&self.during_start).take().map_or(Ok(()), |hook| hook())?;
        let id = format!("run-{}", lock(&self.started).len() + 1);
        let name = &checked.terms.routine;
        self.services.records.runs.begin(&NewRun {
            id: &id,
            name,
            kind: RunKind::Routine,
            asked: "",
            asked_by: "",
            project: None,
            routine: Some(name),
        })?;
        lock(&self.started).push(id.clone());
        Ok(id)
    }

    fn cancel(&self, run: &str) {
        lock(&self.cancelled).push(run.into());
    }
}

/// The routine "tea", with a daily schedule that was approved at hour 0.
struct Fixture {
    scheduler: Arc<Scheduler>,
    runner: Arc<FakeRunner>,
    _home: TempDir,
}

fn hour(hours: i64) -> Timestamp {
    "2027-01-04T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(hours)
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path()).unwrap();
        let records = home.records().unwrap();
        let services = Arc::new(Services::new(home, records, &Settings::default(), None));
        let runner = Arc::new(FakeRunner {
            services: services.clone(),
            started: Mutex::default(),
            cancelled: Mutex::default(),
            during_start: Mutex::default(),
        });
        let scheduler = Arc::new(Scheduler::new(services, runner.clone()));
        let fixture = Self { scheduler, runner, _home: folder };
        let terms = fixture.save_new_version();
        fixture.scheduler.approve(terms, hour(0)).unwrap();
        fixture
    }

    fn save_new_version(&self) -> Terms {
        let routine = serde_json::from_str(ROUTINE).unwrap();
        let SavedRoutine { name, version, sha256, .. } =
            SavedRoutine::add(&self.runner.services.home, "tea", &routine).unwrap();
        let timing = Timing::every("24h").unwrap();
        Terms { routine: name, version, sha256, project: None, timing, inputs: Default::default() }
    }

    /// Ticks, and returns how many runs have started in all.
    fn runs_after_tick(&self, now: Timestamp) -> usize {
        self.scheduler.tick(now);
        lock(&self.runner.started).len()
    }

    fn end_last_run(&self, state: RunState) {
        let run = lock(&self.runner.started).last().cloned().unwrap();
        self.runner.services.records.runs.end(&run, state, "The summary.").unwrap();
    }

    /// The schedule as it is stored. Unlike `Scheduler::list`, reading it changes nothing.
    fn stored(&self) -> ScheduleRecord {
        self.scheduler.table().get("tea").unwrap().unwrap()
    }

    fn listed_pause(&self) -> Option<String> {
        self.scheduler
            .list(Language::En)
            .unwrap()
            .pop()
            .unwrap()
            .paused
            .map(|reason| reason.into_data())
    }
}

#[test]
fn occurrence_starts_one_run_when_it_is_due_and_not_before() {
    let fixture = Fixture::new();
    assert_eq!(fixture.runs_after_tick(hour(24) - SignedDuration::from_millis(1)), 0);
    assert_eq!(fixture.runs_after_tick(hour(24)), 1);
    fixture.end_last_run(RunState::Done);
    assert_eq!(fixture.runs_after_tick(hour(24)), 1);
    let ScheduleRecord { due, last_run, skipped, .. } = fixture.stored();
    assert_eq!((due, last_run.as_deref(), skipped), (hour(48), Some("run-1"), None));
    assert_eq!(fixture.runs_after_tick(hour(48)), 2);
}

#[test]
fn occurrence_is_skipped_while_the_routine_runs_and_is_not_made_up_for() {
    let fixture = Fixture::new();
    assert_eq!(fixture.runs_after_tick(hour(24)), 1);
    assert_eq!(fixture.runs_after_tick(hour(48)), 1);
    assert!(fixture.stored().skipped.unwrap().ends_with("the routine was still running."));
    fixture.end_last_run(RunState::Done);
    assert_eq!(fixture.runs_after_tick(hour(49)), 1);
    assert_eq!(fixture.runs_after_tick(hour(72)), 2);
}

#[test]
fn many_missed_occurrences_start_at_most_one_run() {
    let fixture = Fixture::new();
    assert_eq!(fixture.runs_after_tick(hour(24 * 5 + 2)), 0);
    assert!(fixture.stored().skipped.unwrap().ends_with("hb was not running."));
    assert_eq!(fixture.stored().due, hour(24 * 6));
    let half_an_hour_late = hour(24 * 9) + SignedDuration::from_mins(30);
    assert_eq!(fixture.runs_after_tick(half_an_hour_late), 1);
    fixture.end_last_run(RunState::Done);
    assert_eq!(fixture.runs_after_tick(half_an_hour_late), 1);
}

#[test]
fn only_an_active_schedule_fires_and_keeps_the_daemon_up() {
    let fixture = Fixture::new();
    assert!(fixture.scheduler.tick(hour(1)));
    fixture.scheduler.pause(" tea ").unwrap();
    assert!(!fixture.scheduler.tick(hour(2)));
    assert_eq!(fixture.runs_after_tick(hour(24)), 0);
    fixture.scheduler.remove("tea").unwrap();
    assert_eq!(fixture.scheduler.pause("tea").unwrap_err().code, Code::Usage);
}

#[test]
fn change_to_the_routine_pauses_the_schedule_until_it_is_approved_again() {
    let fixture = Fixture::new();
    let old_terms = fixture.stored().terms.unwrap();
    let new_terms = fixture.save_new_version();
    assert_eq!(fixture.runs_after_tick(hour(24)), 0);
    assert!(fixture.stored().paused.unwrap().contains("voids the approval"));
    assert_eq!(fixture.scheduler.approve(old_terms, hour(25)).unwrap_err().code, Code::Routine);
    fixture.scheduler.approve(new_terms, hour(25)).unwrap();
    assert_eq!(fixture.runs_after_tick(hour(49)), 1);
}

#[test]
fn listing_pauses_a_void_schedule_before_it_is_due() {
    let fixture = Fixture::new();
    fixture.save_new_version();
    assert!(fixture.listed_pause().unwrap().contains("voids the approval"));
    assert!(fixture.stored().paused.is_some());
}

#[test]
fn run_with_an_unknown_outcome_pauses_the_schedule() {
    let fixture = Fixture::new();
    assert_eq!(fixture.runs_after_tick(hour(24)), 1);
    fixture.end_last_run(RunState::Unknown);
    assert_eq!(fixture.runs_after_tick(hour(48)), 1);
    assert_eq!(
        fixture.stored().paused.unwrap(),
        "The outcome of its run run-1 is unknown. The summary."
    );
}

#[test]
fn failure_to_start_a_run_pauses_the_schedule() {
    let fixture = Fixture::new();
    let refuse = || Err(Fault::new(Code::ToolOff, "The browser is off.", ""));
    *lock(&fixture.runner.during_start) = Some(Box::new(refuse));
    assert_eq!(fixture.runs_after_tick(hour(24)), 0);
    assert_eq!(fixture.stored().paused.unwrap(), "The browser is off.");
}

#[test]
fn suspension_shows_at_once_and_is_recorded_before_anything_fires() {
    let fixture = Fixture::new();
    fixture.scheduler.suspend();
    assert_eq!(fixture.listed_pause().as_deref(), Some(ALL_STOPPED));
    assert_eq!(fixture.stored().paused, None);
    assert_eq!(fixture.runs_after_tick(hour(24)), 0);
    assert_eq!(fixture.stored().paused.as_deref(), Some(ALL_STOPPED));
    assert_eq!(fixture.scheduler.count_stopped().unwrap(), 1);
}

#[test]
fn earlier_suspension_does_not_pause_a_later_approval() {
    let fixture = Fixture::new();
    fixture.scheduler.suspend();
    fixture.scheduler.approve(fixture.stored().terms.unwrap(), hour(1)).unwrap();
    assert_eq!(fixture.runs_after_tick(hour(25)), 1);
}

#[test]
fn run_that_starts_during_a_stop_of_all_runs_is_cancelled() {
    let fixture = Fixture::new();
    let scheduler = fixture.scheduler.clone();
    *lock(&fixture.runner.during_start) = Some(Box::new(move || {
        scheduler.suspend();
        Ok(())
    }));
    assert_eq!(fixture.runs_after_tick(hour(24)), 1);
    assert_eq!(*lock(&fixture.runner.cancelled), ["run-1"]);
}
