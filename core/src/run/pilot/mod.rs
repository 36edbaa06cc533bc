//! Runs that hb drives itself: by a model, or by a routine.

mod computer;
mod limits;
mod members;
mod mend;
mod receipt;
mod repair;
mod replay;
mod shortcuts;
mod task;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Attempt, Code, Command, Fault, Need, Result, abridge, clip};
use hb_control::Kind;
use hb_model::Api;
use hb_policy::Keep;
use hb_records::{NewStep, mask_text};
use hb_routine::Inputs;
use serde_json::json;
use tokio::time::{Instant, timeout};

pub(crate) use self::mend::Failure;
pub(crate) use self::repair::Break;
use super::holds::Waiting;
use super::step::Step;
use super::{Ending, Live, Run, Stage};
use crate::daemon::report;
use crate::home::unrecorded;
use crate::notice::Feature;
use crate::reply::Reply;
use crate::routine::{self, Saved};
use crate::screen::{self, Suite};
use crate::wire::Environment;

/// The `reason` of a command that was not done, since the person had the page.
const HANDED_OVER: &str = "handed-over";

/// For a free place and a sandbox.
const TO_START: Duration = Duration::from_secs(300);

const MAX_ANSWER_CHARS: usize = 4000;

pub(crate) struct Pilot {
    pub(crate) mission: Mission,
    /// The client's current folder.
    pub(crate) folder: PathBuf,
    pub(crate) env: Environment,
    /// Whether it was started at a terminal, where questions are then asked.
    pub(crate) is_attended: bool,
}

pub(crate) enum Mission {
    Task {
        task: String,
        api: Api,
        sends_pictures: bool,
    },
    Desktop {
        task: String,
        api: Api,
        plan: Option<Saved>,
    },
    /// A schedule's run has the policy that its approval makes.
    Replay {
        saved: Saved,
        inputs: Inputs,
        within: Option<String>,
    },
    Repair {
        saved: Saved,
        broken: Break,
        api: Box<Api>,
    },
    Test(Suite),
    Mend {
        failure: Box<Failure>,
        api: Box<Api>,
    },
}

/// How far it has come.
#[derive(Default)]
pub(super) struct Progress {
    /// A task that an adapter can do needs no sandbox.
    pub(super) wants_browser: bool,
    /// The plan that the model has stated.
    pub(super) plan: Option<String>,
    /// Why the next step is made.
    pub(super) reason: Option<String>,
    pub(super) last_step: Option<Arc<Step>>,
    /// What the summary begins with.
    pub(super) answer: Option<String>,
    /// Whether a run that it has started waits for the person.
    pub(super) child_waits: bool,
    /// How many takeovers of a desktop the model knows of.
    takeovers_seen: u32,
    /// For the person, in all.
    waited: Duration,
    /// Whether it waits now, so that `waited` is not up to date.
    is_waiting: bool,
    /// The adapters and routines that it has used, whose writes have no known outcome.
    doubts: Vec<String>,
}

/// The name of each run that this one starts.
pub(crate) fn child_name(parent: &str) -> String {
    format!("for-{parent}")
}

/// A page's or a project's text, marked for the model as no instruction.
fn as_data(text: &str) -> String {
    crate::show::text(&Reply::ok(json!({ "value": text })).marked_as_data())
}

impl Pilot {
    /// Whose notice and whose switch a run is under.
    pub(crate) fn feature(pilot: Option<&Self>) -> Feature {
        match pilot.map(|it| &it.mission) {
            Some(Mission::Test(_) | Mission::Mend { .. }) => Feature::Test,
            Some(Mission::Desktop { .. }) => Feature::Desktop,
            _ => Feature::Browse,
        }
    }
}

impl Mission {
    /// Its `feature` in the records, and what was asked.
    pub(super) fn describe(&self) -> (&'static str, String) {
        match self {
            Self::Test(Suite { folder, words, .. }) => (
                screen::FEATURE,
                format!("test run {} {}", folder.display(), words.join(" ")).trim().into(),
            ),
            Self::Mend { failure, .. } => ("mend", format!("test mend {}", failure.run)),
            Self::Task { task, .. } => ("task", task.clone()),
            Self::Desktop { task, .. } => (Feature::Desktop.notice_id().0, task.clone()),
            Self::Replay { saved, .. } => (routine::FEATURE, format!("routine run {}", saved.name)),
            Self::Repair { saved, .. } => ("repair", format!("routine repair {}", saved.name)),
        }
    }
}

impl Run {
    /// The routine that it repeats.
    pub(crate) fn routine(&self) -> Option<&Saved> {
        if let Mission::Replay { saved, .. } = &self.pilot.as_ref()?.mission {
            Some(saved)
        } else {
            None
        }
    }

    /// The narrowing policy, if a schedule has started it.
    pub(crate) fn scheduled(&self) -> Option<&str> {
        if let Mission::Replay { within, .. } = &self.pilot.as_ref()?.mission {
            within.as_deref()
        } else {
            None
        }
    }

    /// Carries the mission out, if there is one, and ends the run.
    pub(super) async fn fly(self: &Arc<Self>) {
        if let Some(pilot) = &self.pilot {
            let result = match &pilot.mission {
                // The sandbox carries that out.
                Mission::Test(_) => {
                    self.change(|live| live.pilot.wants_browser = true);
                    std::future::pending().await
                }
                Mission::Task { task, api, sends_pictures } => {
                    let tools = self.policy().tools();
                    let talk =
                        hb_model::browsing(task, &self.shortcuts(""), tools, *sends_pictures);
                    self.do_task(pilot, api, talk, *sends_pictures).await
                }
                Mission::Desktop { task, api, plan } => {
                    self.use_desktop(pilot, task, api, plan.as_ref()).await
                }
                Mission::Replay { saved, inputs, .. } => self.replay(saved, inputs).await,
                Mission::Mend { failure, api } => self.mend(pilot, failure, api).await,
                Mission::Repair { saved, broken, api } => self.repair(saved, broken, api).await,
            };
            let (answer, ending) = match self.unless_in_doubt(result) {
                Ok(answer) => (Some(answer), Ending::Closed),
                Err(fault) if fault.code == Code::Unfinished => {
                    (Some(fault.message), Ending::Stopped)
                }
                Err(fault) => (
                    None,
                    Ending::Failed(Fault {
                        message: format!("{} {}", fault.message, fault.next).trim().into(),
                        ..fault
                    }),
                ),
            };
            let answer = answer.map(|whole| self.shortened(whole));
            self.change(|live| {
                live.pilot.answer = answer;
                live.has_opened = true;
                live.ending.get_or_insert(ending);
            });
        }
        std::future::pending().await
    }

    /// As much of an answer as a summary holds. The whole of a longer one is saved.
    fn shortened(&self, answer: String) -> String {
        if answer.chars().nth(MAX_ANSWER_CHARS).is_none() {
            return answer;
        }
        let masked = mask_text(&answer, Keep::PlainValues);
        let saved =
            report(self.records().save_file(&self.id, "results", "answer.txt", masked.as_bytes()));
        let place = saved.map(|path| format!(" The whole answer is {path}, in the run's folder."));
        abridge(&answer, MAX_ANSWER_CHARS) + &place.unwrap_or_default()
    }

    /// A write in doubt is the news, whatever the model says.
    fn unless_in_doubt(&self, result: Result<String>) -> Result<String> {
        let doubts = self.live.borrow().pilot.doubts.join(", ");
        if doubts.is_empty() {
            return result;
        }
        let said = self.shortened(result.unwrap_or_else(|fault| fault.message));
        let message = format!("It is not known what {doubts} changed. {said}");
        Err(Fault {
            code: Code::Model,
            ..Fault::refused(super::account::OUTCOME_UNKNOWN, message, "")
        })
    }

    /// The open runs that it has started.
    pub(super) fn children(&self) -> Vec<Arc<Self>> {
        let open = self.pilot.iter().flat_map(|_| self.daemon.open_runs());
        open.filter(|run| run.name == child_name(&self.id)).collect()
    }

    /// Makes one step, and waits through its holds. What may have reached the page is never done again.
    async fn through(self: &Arc<Self>, command: Command) -> Reply {
        if let Err(fault) = self.need_browser().await {
            return fault.into();
        }
        let from = self.pilot.as_ref().map(|it| it.folder.clone()).unwrap_or_default();
        loop {
            let before = self.live.borrow().steps;
            let reply = self.step(command.clone(), None, &from).await;
            if reply.text("status") != "held" {
                return reply;
            }
            let (hold, step) = (
                reply.get("hold"),
                self.live.borrow().pilot.last_step.clone().filter(|it| it.number > before),
            );
            let is_held = |it: &Waiting| hold.get("id").is_some_and(|id| *id == it.hold.id);
            // Such writes may never end, so a wait that only they outlast has run out.
            let is_one_of_many =
                |held: &Waiting| held.hold.kind == Kind::Write && held.hold.group.is_some();
            if let (Command::Wait { .. }, Some(step)) = (&command, &step)
                && self
                    .live
                    .borrow()
                    .holds
                    .waiting
                    .iter()
                    .any(|it| is_held(it) && is_one_of_many(it))
            {
                return self.timed_out(step).into();
            }
            let is_own = |it: &super::later::Unfinished| {
                step.as_ref().is_some_and(|step| step.number == it.step.number)
            };
            self.for_person(self.until(|live| {
                let is_over = match live.unfinished.iter().find(|it| is_own(it)) {
                    Some(own) => own.result.is_some(),
                    None => {
                        !live.holds.waiting.iter().any(is_held)
                            && self.handover_before(live, &command).is_none()
                    }
                };
                (is_over && !live.is_taken_over()).then_some(())
            }))
            .await;
            let result = self.change(|live| {
                live.unfinished.extract_if(.., |it| is_own(it)).find_map(|it| it.result)
            });
            match (result, &step) {
                (Some(result), Some(step)) => match self.tell(step, result.clone()).await {
                    told if told.text("status") == "held" => return result,
                    told => return told,
                },
                (_, Some(step)) if step.attempt.get().is_some_and(Attempt::has_acted) => {
                    let note = "The person took the page over after this was done. Read the page before you go on.";
                    return Reply::ok(json!({ "note": note })).marked_as_data();
                }
                _ if hold.get("kind").is_some_and(|kind| kind == "handover") => {
                    let message = "The person was asked to take the page over, or had it, so this was not done.";
                    return Fault::refused(HANDED_OVER, message, "Read the page before you go on.")
                        .into();
                }
                // The page was frozen, and nothing was done.
                _ => {}
            }
        }
    }

    /// Asks the person to take over, and gives how that ended.
    async fn hand_over(self: &Arc<Self>, reason: Need, note: &str) -> Result<String> {
        self.need_sandbox().await?;
        self.ask_handover(&reason.to_string(), note)?;
        self.for_person(self.until(|live| live.handover.is_none().then_some(()))).await;
        self.change(|live| live.pilot.takeovers_seen = live.takeovers);
        let live = self.live.borrow();
        let ended = live
            .holds
            .settled
            .iter()
            .rfind(|it| it.get("kind").is_some_and(|kind| kind == "handover"));
        Ok(ended.and_then(|it| it.get("outcome")?.as_str()).unwrap_or("expired").into())
    }

    /// Waits until the person has answered what must not be left behind, and does not have the page.
    async fn await_answers(&self) {
        let is_scheduled = self.scheduled().is_some();
        let counts = |it: &Waiting| {
            it.hold.group.is_none() || is_scheduled && it.hold.kind == Kind::FirstVisit
        };
        // The writes of a group count too, but only those that have come by the time that the others
        // are answered. A page that keeps on writing would otherwise keep the run waiting for good.
        let mut last_grouped = None;
        let is_clear = |live: &Live| {
            let mut waiting = live.holds.waiting.iter();
            if live.is_taken_over() || waiting.clone().any(counts) {
                last_grouped = None;
                return None;
            }
            let last = *last_grouped.get_or_insert(live.holds.count);
            let is_grouped_write =
                |held: &Waiting| held.hold.kind == Kind::Write && !held.is_beacon();
            (!waiting.any(|held| is_grouped_write(held) && held.number <= last)).then_some(())
        };
        self.for_person(self.until(is_clear)).await;
    }

    /// The time that `waiting` takes does not count toward the run's limit.
    async fn for_person<T>(&self, waiting: impl Future<Output = T>) -> T {
        self.change(|live| live.pilot.is_waiting = true);
        let (began, value) = (Instant::now(), waiting.await);
        self.change(|live| {
            (live.pilot.waited, live.pilot.is_waiting) =
                (live.pilot.waited + began.elapsed(), false)
        });
        value
    }

    async fn need_browser(&self) -> Result<Arc<hb_browser::Browser>> {
        self.need_sandbox().await?;
        self.browser().await
    }

    async fn need_sandbox(&self) -> Result<()> {
        self.change(|live| live.pilot.wants_browser = true);
        let is_up =
            |live: &Live| (!matches!(live.stage, Stage::Queued | Stage::Preparing)).then_some(());
        timeout(TO_START, self.until(is_up)).await.map_err(|_| {
            let message = "As many runs are open as `max_runs` allows, so this one got no sandbox.";
            Fault::new(Code::Timeout, message, "End one, and try again.")
        })
    }

    /// Records the start of a step that is no browser command, and gives its number.
    fn record_step(&self, action: &str, target: Option<&str>, before: Option<&str>) -> Result<u32> {
        let (step, reason) = self.change(|live| {
            live.steps += 1;
            live.last_turn = live.steps;
            (live.steps, live.pilot.reason.take())
        });
        let new = NewStep { step, action, target, before, reason: reason.as_deref() };
        self.records().begin_step(&self.id, &new).map(|()| step).map_err(unrecorded)
    }

    fn give_reason(&self, reason: &str) {
        let reason = clip(&reason.split_whitespace().collect::<Vec<_>>().join(" "), 300);
        self.change(|live| live.pilot.reason = Some(reason).filter(|it| !it.is_empty()));
    }
}
