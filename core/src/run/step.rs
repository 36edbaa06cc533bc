//! One command in a run. It races the holds: one that keeps it back is its result, and stops its clock.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hb_browser::{Attempt, Code, Command, Fault, Result};
use hb_records::NewStep;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::holds::{Question, Waiting};
use super::{Ending, Live, Run, Stage, without_query};
use crate::daemon::report;
use crate::home::unrecorded;
use crate::lock;
use crate::reply::Reply;

const FOR_AN_ELEMENT: Duration = Duration::from_secs(5);
const FOR_A_COMMAND: Duration = Duration::from_secs(30);

/// What a command gets beyond its timeout, so that it can say what it was waiting for.
const TO_EXPLAIN: Duration = Duration::from_secs(2);

/// The results that are kept until the agent is told, and the holds that one result lists.
const MAX_LISTED: usize = 10;

/// A command that returned `held`, and goes on.
pub(super) struct Unfinished {
    step: Arc<Step>,
    result: Option<Reply>,
    _job: AbortOnDropHandle<()>,
}

struct Step {
    number: u32,
    command: Command,
    /// How many holds there had been before it.
    holds_before: u64,
    patience: Duration,
    time: Duration,
    attempt: OnceLock<Attempt>,
}

/// A hold that keeps a step back.
struct Block {
    number: u64,
    params: Value,
    /// Whether the step is carried on after the answer. If not, it has had no effect.
    goes_on: bool,
    is_frozen: bool,
}

/// Counts a command as under way.
struct Busy<'a>(&'a Run);

type Job = AbortOnDropHandle<Result<Value>>;

impl Run {
    pub(crate) async fn step(
        self: &Arc<Self>,
        command: Command,
        timeout: Option<Duration>,
        from: &Path,
    ) -> Reply {
        let _busy = Busy::new(self);
        let is_wait = matches!(command, Command::Wait { .. });
        let _turn = if is_wait { None } else { Some(self.turn.lock().await) };
        if let Some((step, block)) = self.repeated(&command) {
            return self.tell(&step, self.held(block).await).await;
        }
        let step = match self.begin(command, timeout) {
            Ok(step) => step,
            Err(fault) => return fault.into(),
        };
        let mut job =
            AbortOnDropHandle::new(tokio::spawn(self.clone().work_on(step.clone(), from.into())));
        let outcome = tokio::select! {
            biased;
            block = self.await_block(&step) => Err(block),
            result = &mut job => Ok(finished(result)),
            () = self.await_time(&step) => self.last_block(&step).ok_or(()).map_or_else(|()| Ok(Err(self.timed_out(&step))), Err),
        };
        let reply = match outcome {
            Ok(result) => self.end_step(&step, self.unless_ended(result).await.into()),
            Err(block) => {
                let goes_on = block.goes_on;
                let reply = self.end_step(&step, self.held(block).await);
                if goes_on {
                    self.carry_on(step.clone(), job);
                }
                reply
            }
        };
        if reply.text("code") == "timeout" && matches!(self.live.borrow().stage, Stage::Queued) {
            self.change(|live| live.ending = Some(Ending::Idle));
        }
        self.tell(&step, reply).await
    }

    fn begin(&self, command: Command, timeout: Option<Duration>) -> Result<Arc<Step>> {
        let (number, holds_before) = self.change(|live| {
            live.steps += 1;
            (live.steps, live.holds.count)
        });
        let target = match &command {
            Command::Open { url, .. } | Command::Fetch { url, .. } => Some(without_query(url)),
            _ => command.target().zip(self.browser_now()).and_then(|(name, it)| it.label(name)),
        };
        let (action, before) = (name_of(&command), lock(&self.pictures).path.clone());
        let new = NewStep {
            step: number,
            action: &action,
            target: target.as_deref(),
            before: before.as_deref(),
        };
        self.records().begin_step(&self.id, &new).map_err(unrecorded)?;
        let waits = matches!(command, Command::Wait { .. } | Command::Downloads {});
        let patience = timeout.unwrap_or(if waits { FOR_A_COMMAND } else { FOR_AN_ELEMENT });
        let time = match &command {
            Command::Wait { .. } => patience.max(Duration::from_millis(200)),
            Command::Downloads {} => patience + TO_EXPLAIN,
            _ => timeout.map_or(FOR_A_COMMAND, |timeout| timeout + TO_EXPLAIN),
        };
        Ok(Arc::new(Step {
            number,
            command,
            holds_before,
            patience,
            time,
            attempt: OnceLock::new(),
        }))
    }

    async fn work_on(self: Arc<Self>, step: Arc<Step>, from: PathBuf) -> Result<Value> {
        self.check_tool(&step.command)?;
        let browser = self.browser().await?;
        let attempt = step.attempt.get_or_init(|| browser.attempt(step.patience));
        self.change(|_| ());
        if step.command == (Command::Wait { text: None, gone: None, url: None }) {
            self.until(|live| {
                let is_answered = live.holds.is_empty() || !live.holds.settled.is_empty();
                (is_answered && live.unfinished.iter().all(|it| it.result.is_some())).then_some(())
            })
            .await;
        }
        let command = self.permit(&browser, step.command.clone(), &from).await?;
        self.save_bulk(step.number, browser.perform(&command, attempt).await?)
    }

    /// An agent that repeats a held command must not have it done twice.
    fn repeated(&self, command: &Command) -> Option<(Arc<Step>, Block)> {
        let live = self.live.borrow();
        let same =
            live.unfinished.iter().find(|it| it.result.is_none() && it.step.command == *command);
        let step = same?.step.clone();
        self.block(&step, &live).map(|block| (step, block))
    }

    async fn await_block(&self, step: &Step) -> Block {
        let mut live = self.live.subscribe();
        loop {
            let mut page = self.browser_now().map(|browser| browser.changes());
            let is_held = {
                let live = live.borrow_and_update();
                if let Some(block) = self.block(step, &live) {
                    return block;
                }
                !live.holds.is_empty()
            };
            tokio::select! {
                _ = live.changed() => {}
                Some(_) = async { Some(page.as_mut()?.changed().await) }, if is_held => {}
            }
        }
    }

    fn block(&self, step: &Step, live: &Live) -> Option<Block> {
        let requests = match (&live.stage, step.attempt.get()) {
            (Stage::Up(browser), Some(attempt)) if !live.holds.is_empty() => {
                browser.unanswered(attempt)
            }
            _ => Vec::new(),
        };
        let has_acted = step.attempt.get().is_some_and(Attempt::has_acted);
        let is_wait = matches!(step.command, Command::Wait { .. });
        let freezes = |hold: &Waiting| requests.iter().any(|it| it.freezes && hold.keeps(it));
        let goes_on = |hold: &Waiting| match hold.question() {
            _ if is_wait => (hold.number > step.holds_before
                && step.command == (Command::Wait { text: None, gone: None, url: None }))
            .then_some(false),
            Some(Question::Notice) => Some(step.number == 1),
            Some(_) => (hold.step == step.number).then_some(true),
            None if has_acted => {
                let is_caused = requests.iter().any(|it| it.is_caused && hold.keeps(it));
                (hold.number > step.holds_before || is_caused).then_some(true)
            }
            None => (step.command.needs_page() && freezes(hold)).then_some(false),
        };
        let blocking = live.holds.waiting.iter().filter_map(|hold| Some((hold, goes_on(hold)?)));
        // A beacon may come with the write that matters.
        let (hold, goes_on) =
            blocking.min_by_key(|(hold, _)| (!freezes(hold), hold.hold.group.is_some()))?;
        Some(Block {
            number: hold.number,
            params: hold.params(),
            goes_on,
            is_frozen: freezes(hold),
        })
    }

    /// A `wait` that runs out while the person is deciding is held, and not late.
    fn last_block(&self, step: &Step) -> Option<Block> {
        let live = self.live.borrow();
        let hold = live.holds.waiting.iter().min_by_key(|it| it.hold.group.is_some())?;
        let block =
            Block { number: hold.number, params: hold.params(), goes_on: false, is_frozen: false };
        matches!(step.command, Command::Wait { .. }).then_some(block)
    }

    /// Waits out a step's time, which begins again after an answer.
    async fn await_time(&self, step: &Step) {
        let began = Instant::now();
        sleep(step.time).await;
        let answered = self.live.borrow().holds.last_settled;
        if answered > began {
            sleep_until(answered + step.time).await;
        }
    }

    /// Lets a held step finish. Its clock runs only while nothing keeps it back.
    fn carry_on(self: &Arc<Self>, step: Arc<Step>, mut job: Job) {
        let (run, kept) = (self.clone(), step.clone());
        let finishing = async move {
            let clock = async {
                loop {
                    run.until(|live| run.block(&step, live).is_none().then_some(())).await;
                    if tokio::time::timeout(step.time, run.await_block(&step)).await.is_err() {
                        return Err(run.timed_out(&step));
                    }
                }
            };
            let result =
                tokio::select! { result = &mut job => finished(result), late = clock => late };
            let reply = run.end_step(&step, result.into());
            let listed = |live: &Live| {
                live.unfinished.iter().any(|it| it.step.number == step.number).then_some(())
            };
            run.until(listed).await;
            run.change(|live| {
                let own = live.unfinished.iter_mut().filter(|it| it.step.number == step.number);
                own.for_each(|it| it.result = Some(reply.clone()));
            });
        };
        let _job = AbortOnDropHandle::new(tokio::spawn(finishing));
        self.change(|live| live.unfinished.push(Unfinished { step: kept, result: None, _job }));
    }

    async fn held(&self, block: Block) -> Reply {
        let is_notice = block.params.get("kind").is_some_and(|kind| kind == "notice");
        let message = match (is_notice, block.goes_on) {
            (true, _) => "the person has not yet agreed to the use of the browser.",
            (_, true) => "this waits for the person's answer, and goes on by itself after a yes.",
            (_, false) if block.is_frozen => {
                "the page is frozen until the person answers, so this was not done."
            }
            (_, false) => "the person has not answered yet.",
        };
        let how = if is_notice { "hb op consent browse" } else { "hb op holds" };
        let next = format!(
            "Tell the person to run `{how}` at a terminal. Then use `wait`, and do not repeat the action."
        );
        let screenshot = self.screenshot_of(block.number).await;
        Reply::held(
            json!({ "hold": block.params, "screenshot": screenshot, "message": message, "next": next }),
        )
    }

    fn timed_out(&self, step: &Step) -> Fault {
        let (message, next) = match (&self.live.borrow().stage, &step.command) {
            (Stage::Queued, _) => {
                ("As many runs are open as `max_runs` allows", "Close one, and try again.")
            }
            (_, Command::Wait { .. }) => (
                "What you waited for did not come",
                "Take a snapshot to see where the page stands.",
            ),
            _ if step.attempt.get().is_some_and(Attempt::has_acted) => (
                "The action was made, but the page has not finished with it",
                "Do not repeat it blindly. Use `wait`, or take a snapshot.",
            ),
            _ => (
                "The page did not answer, and nothing was done",
                "Use `wait`, or close the tab and open the page again.",
            ),
        };
        Fault::new(
            Code::Timeout,
            format!("{message}. The time ran out after {:.1?}.", step.time),
            next,
        )
    }

    /// A browser that fails because its run is ending is not the news.
    async fn unless_ended(&self, result: Result<Value>) -> Result<Value> {
        if result.as_ref().is_err_and(|fault| fault.code == Code::Browser) {
            sleep(Duration::from_millis(20)).await;
            if self.is_ending() {
                return Err(self
                    .until(|live| {
                        if let Stage::Over(fault) = &live.stage {
                            Some(fault.clone())
                        } else {
                            None
                        }
                    })
                    .await);
            }
        }
        result
    }

    fn end_step(self: &Arc<Self>, step: &Step, reply: Reply) -> Reply {
        let (status, code) = (reply.text("status"), reply.get("code").as_str());
        let mut arguments = json!(step.command);
        if let Some(fields) = arguments.as_object_mut() {
            // Text that was refused may be a password, and a request's own parts may hold a token.
            fields.retain(|key, value| {
                !value.is_null()
                    && !["command", "url", "headers", "body"].contains(&&**key)
                    && (status != "error" || !["text", "key"].contains(&&**key))
            });
        }
        report(self.records().end_step((&self.id, step.number), status, code, &arguments));
        if step.command.is_action()
            || matches!(step.command, Command::Snapshot { .. } | Command::Wait { .. })
        {
            self.picture_step(step.number);
        }
        reply
    }

    /// Adds all that the agent has not been told: where the page stands, answers, and late results.
    async fn tell(&self, step: &Step, mut reply: Reply) -> Reply {
        let shown = reply.get("hold").get("id").cloned();
        let (settled, mut earlier, waiting) = self.change(|live| {
            let done = live.unfinished.extract_if(.., |it| it.result.is_some());
            let earlier: Vec<_> =
                done.filter_map(|it| Some((name_of(&it.step.command), it.result?))).collect();
            let others = live
                .holds
                .waiting
                .iter()
                .filter(|it| shown.as_ref().is_none_or(|id| *id != it.hold.id));
            let waiting: Vec<_> = others.take(MAX_LISTED).map(Waiting::brief).collect();
            (std::mem::take(&mut live.holds.settled), earlier, waiting)
        });
        if matches!(step.command, Command::Wait { .. }) && reply.text("status") == "ok" {
            reply = earlier.pop().map_or(reply, |(_, result)| result);
        }
        earlier.retain(|(_, result)| *result.json() != json!({ "status": "ok" }));
        let earlier = earlier
            .into_iter()
            .map(|(name, it)| it.with(json!({ "command": name })).json().clone());
        for (key, list) in
            [("settled", settled), ("earlier", earlier.collect()), ("waiting", waiting)]
        {
            if !list.is_empty() {
                reply = reply.with(json!({ key: list }));
            }
        }
        if let Some((browser, attempt)) = self.browser_now().zip(step.attempt.get()) {
            reply = reply.or(browser.report(attempt).await);
        }
        if matches!(step.command, Command::Open { .. })
            && self.project.as_ref().is_some_and(|it| it.has_changed())
        {
            let note = "The policy has changed since this run began, and applies from the next run. Use `close` first.";
            reply = reply.with(json!({ "note": note }));
        }
        self.record_state();
        reply.with(json!({ "run": self.id })).marked_as_data()
    }
}

impl<'a> Busy<'a> {
    fn new(run: &'a Run) -> Self {
        run.change(|live| live.busy += 1);
        Self(run)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.change(|live| (live.busy, live.last_used) = (live.busy - 1, Instant::now()));
    }
}

fn name_of(command: &Command) -> String {
    json!(command).get("command").and_then(Value::as_str).unwrap_or_default().into()
}

fn finished(result: Result<Result<Value>, tokio::task::JoinError>) -> Result<Value> {
    result.map_err(|error| Fault::system("carry the command out", error))?
}
