//! Finds the run that a browser command is for, or starts it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, clip, typed_url};
use hb_records::State;
use serde_json::json;

use super::Daemon;
use crate::lock;
use crate::project::{self, Project};
use crate::reply::Reply;
use crate::run::{Ending, Run};
use crate::settings::Settings;
use crate::wire::Browse;

const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

/// Those that are queued or wait for consent count too.
const MAX_OPEN_RUNS: usize = 256;

impl Daemon {
    pub(super) fn open_runs(&self) -> Vec<Arc<Run>> {
        let mut runs = lock(&self.runs);
        runs.retain(|run| !run.is_over());
        runs.clone()
    }

    pub(super) async fn browse(self: &Arc<Self>, mut browse: Browse) -> Result<Reply> {
        check_name(&browse.run)?;
        let timeout = browse.timeout.map(check_timeout).transpose()?;
        if let Command::Open { url, .. } = &mut browse.command {
            *url = typed_url(url, None)?.into();
        }
        let policy = project::find(browse.folder.as_ref());
        let run = match self.find_or_start(&browse, policy.as_deref())? {
            Some(run) => run,
            None if browse.command == (Command::Close {}) => {
                return Ok(Reply::ok(json!({ "message": "No such run is open." })));
            }
            None => return Err(self.no_run(&browse.run, policy.as_deref())),
        };
        if browse.command == (Command::Close {}) {
            run.end(Ending::Closed).await;
            return self.status(&self.find_record(Some(&run.id), None)?).map(Reply::ok);
        }
        Ok(run.step(browse.command, timeout, browse.folder.as_ref()).await)
    }

    /// A name stands for one run in each project, so that no command runs under another's policy.
    fn find_or_start(
        self: &Arc<Self>,
        browse: &Browse,
        policy: Option<&Path>,
    ) -> Result<Option<Arc<Run>>> {
        let mut runs = lock(&self.runs);
        runs.retain(|run| !run.is_over());
        let is_it = |run: &&Arc<Run>| {
            (run.name == browse.run || run.id == browse.run)
                && run.project.as_ref().map(|it| &*it.file) == policy
                && !run.is_ending()
        };
        let (None, Command::Open { url, .. }) = (runs.iter().find(is_it), &browse.command) else {
            return Ok(runs.iter().find(is_it).cloned());
        };
        if self.leaving.is_cancelled() || runs.len() >= MAX_OPEN_RUNS {
            let message = "The daemon is stopping, or has too many runs.";
            return Err(Fault::new(Code::NotReady, message, "See `hb op runs`, and try again."));
        }
        let project = policy.map(|file| Project::read_trusted(file, &self.records)).transpose()?;
        let run = Run::start(self, browse, url, project, Settings::load(&self.home)?)?;
        runs.push(run.clone());
        Ok(Some(run))
    }

    fn no_run(&self, name: &str, policy: Option<&Path>) -> Fault {
        let project = policy.and_then(Path::parent).map(Path::to_string_lossy);
        let mut earlier = self.records.runs(Some(name), 100).unwrap_or_default().into_iter();
        let last = earlier.find(|run| run.project.as_deref() == project.as_deref());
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

fn check_name(name: &str) -> Result<()> {
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '-' | '_' | '.');
    if (1..=64).contains(&name.chars().count()) && name.chars().all(is_plain) {
        return Ok(());
    }
    let next = "Use 1 to 64 letters, digits, dots, dashes and underscores.";
    Err(Fault::new(Code::Usage, format!("\"{}\" is no name for a run.", clip(name, 70)), next))
}

fn check_timeout(seconds: f64) -> Result<Duration> {
    match (0.0..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
        true => Ok(Duration::from_secs_f64(seconds)),
        false => Err(Fault::new(
            Code::Usage,
            format!("{seconds} is out of range for a timeout."),
            "Give seconds, not milliseconds, from 0 to 3600.",
        )),
    }
}
