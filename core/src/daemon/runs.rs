//! Finds the run that a browser command is for, or starts it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, typed_url};
use hb_records::State;
use serde_json::json;

use super::Daemon;
use crate::home::check_name;
use crate::lock;
use crate::project::{self, Project};
use crate::reply::Reply;
use crate::run::{Ending, Mission, Order, Pilot, Run};
use crate::settings::Settings;
use crate::wire::Browse;

const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

/// Those that are queued or wait for consent count too.
const MAX_OPEN_RUNS: usize = 256;

impl Daemon {
    pub(crate) fn open_runs(&self) -> Vec<Arc<Run>> {
        let mut runs = lock(&self.runs);
        runs.retain(|run| !run.is_over());
        runs.clone()
    }

    pub(super) async fn browse(self: &Arc<Self>, mut browse: Browse) -> Result<Reply> {
        check_name(&browse.run, "a run")?;
        let timeout = browse.timeout.map(check_timeout).transpose()?;
        if let Command::Open { url, .. } = &mut browse.command {
            *url = typed_url(url, None)?.into();
        }
        let policy = project::governing(browse.folder.as_ref(), &self.records)?;
        let run = match self.find_or_start(&browse, policy.as_deref())? {
            Some(run) => run,
            None if browse.command == (Command::Close {}) => {
                return Ok(Reply::ok(json!({ "message": "No such run is open." })));
            }
            None => return Err(self.no_run(&browse.run, policy.as_deref())),
        };
        if browse.command == (Command::Close {}) {
            if let Some(held) = run.held_by_person() {
                return Ok(held);
            }
            run.end(Ending::Closed).await;
            return self.status(&self.find_record(Some(&run.id), None)?).map(Reply::ok);
        }
        Ok(run.step(browse.command, timeout, browse.folder.as_ref()).await)
    }

    /// A name stands for one run in each project, so that no command runs under another's policy.
    pub(crate) fn find_or_start(
        self: &Arc<Self>,
        browse: &Browse,
        policy: Option<&Path>,
    ) -> Result<Option<Arc<Run>>> {
        let mut runs = lock(&self.runs);
        runs.retain(|run| !run.is_over());
        let is_it = |run: &&Arc<Run>| {
            (run.name == browse.run || run.id == browse.run)
                && run.project.as_ref().map(|it| &*it.file) == policy
                && run.takes_commands()
                && !run.is_ending()
        };
        let (None, Command::Open { url, .. }) = (runs.iter().find(is_it), &browse.command) else {
            return Ok(runs.iter().find(is_it).cloned());
        };
        let (name, through, env) = (&browse.run, &browse.through, browse.env.clone());
        self.start(&mut runs, Order { name, url, through, env, job: None, pilot: None }, policy)
            .map(Some)
    }

    pub(super) fn start(
        self: &Arc<Self>,
        runs: &mut Vec<Arc<Run>>,
        order: Order<'_>,
        policy: Option<&Path>,
    ) -> Result<Arc<Run>> {
        runs.retain(|run| !run.is_over());
        if self.leaving.is_cancelled() || runs.len() >= MAX_OPEN_RUNS {
            let message = "The daemon is stopping, or has too many runs.";
            return Err(Fault::new(Code::NotReady, message, "See `hb op runs`, and try again."));
        }
        let settings = Settings::load(&self.home)?;
        let read = |file| match order.pilot.as_ref().map(|it| &it.mission) {
            Some(Mission::Test(_)) => {
                Project::read_for_tests(file, &self.records, &settings.ci.policies)
            }
            _ => Project::read_trusted(file, &self.records),
        };
        let project = policy.map(read).transpose()?;
        let feature = Pilot::feature(order.pilot.as_ref());
        if !settings.is_on(feature) {
            let next = "The person can turn it on again, in the settings of `hb ui`.";
            return Err(Fault::new(
                Code::ToolOff,
                format!("The person has turned {} off.", feature.noun()),
                next,
            ));
        }
        let run = Run::start(self, order, project, settings)?;
        runs.push(run.clone());
        self.changed.send_replace(());
        Ok(run)
    }

    fn no_run(&self, name: &str, policy: Option<&Path>) -> Fault {
        let project = policy.and_then(Path::parent).map(Path::to_string_lossy);
        let mut earlier = self.records.runs(Some(name), 100).unwrap_or_default().into_iter();
        let last = earlier
            .find(|run| run.project.as_deref() == project.as_deref() && run.feature == "browse");
        let message = format!("No run \"{name}\" is open in this project.");
        let (last, next) = match last {
            Some(run) if run.state == State::Unknown => (
                format!(" The outcome of the last one is unknown. {}", run.summary),
                "Start a new run with `open`, and check on the site before you repeat any write.",
            ),
            Some(run) => {
                (format!(" The last one has ended. {}", run.summary), "Start one with `open`.")
            }
            None => (String::new(), "Start one with `open`."),
        };
        Fault::new(Code::NoRun, message + &last, next)
    }
}

pub(super) fn check_timeout(seconds: f64) -> Result<Duration> {
    match (0.0..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
        true => Ok(Duration::from_secs_f64(seconds)),
        false => Err(Fault::new(
            Code::Usage,
            format!("{seconds} is out of range for a timeout."),
            "Give seconds, not milliseconds, from 0 to 3600.",
        )),
    }
}
