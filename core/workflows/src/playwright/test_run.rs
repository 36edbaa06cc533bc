//! The workflow that runs a project's Playwright tests.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use hb_api::record::RunKind;
use hb_api::{Code, Fault, Feature, Result, clip};
use hb_run::{Ending, Profile, Run, SandboxNeeds, Stdio, Workflow, Workload, sandbox_log};
use hb_store::playwright::baselines::{self, BaselineHashes};
use hb_store::playwright::{Patch, TestResults, TestSuite};
use hb_store::project::Project;
use hb_store::records::Records;
use hb_store::settings::Settings;
use serde::Serialize;
use tokio::io::AsyncWriteExt;

use super::events::ResultCollector;
use crate::caller::{Caller, variable};

/// Runs `start.js`, or reports that the sandbox has no Node.
const COMMAND: [&str; 5] = [
    "sh",
    "-c",
    r#"command -v node >/dev/null && exec node -e "$1"
echo '{"event": "problem", "text": "The sandbox has no Node. Install nodejs, or build the browser image with --with nodejs,ffmpeg."}'"#,
    "sh",
    include_str!("guest/start.js"),
];

const QUOTED_LOG_LINES: usize = 8;

pub struct TestRun {
    suite: TestSuite,
    caller: Caller,
}

/// What `start.js` reads from its stdin.
#[derive(Serialize)]
struct GuestOptions<'a> {
    /// For `playwright test`.
    arguments: &'a [String],
    config: Option<&'a str>,
    patch: &'a Patch,
    /// The folder of the baseline images.
    baselines: &'a str,
    accepted: &'a BaselineHashes,
    /// The source of the reporter.
    reporter: &'a str,
}

impl TestRun {
    pub fn new(suite: TestSuite, caller: Caller) -> Self {
        Self { suite, caller }
    }

    async fn run_tests(&self, run: &Run) -> Result<Ending> {
        let Stdio { mut input, output } = run.sandbox.stdio().await;
        let accepted = baselines::accepted(&self.suite.folder)?;
        let options = GuestOptions {
            arguments: &self.suite.arguments,
            config: self.suite.config.as_deref(),
            patch: &self.suite.patch,
            baselines: baselines::FOLDER,
            accepted: &accepted,
            reporter: include_str!("guest/reporter.js"),
        };
        let options = serde_json::to_vec(&options)
            .map_err(|error| Fault::system("start the tests", error))?;
        let mut collector =
            ResultCollector::new(run, output, TestResults::new(&self.suite, accepted));
        // If the sandbox does not read its input, its output says why.
        let _ = input.write_all(&options).await;
        drop(input);
        let status = collector.read_to_end().await?;
        let verdict = match status {
            None if collector.results.problems.is_empty() => Err(format!(
                "Playwright did not finish. {} See sandbox.log.",
                end_of_log(&run.folder())
            )),
            status => collector.results.verdict(status.as_deref()),
        };
        Ok(match verdict {
            Ok(()) => Ending::Closed,
            Err(message) => Ending::Failed(Fault::new(Code::Tests, message, "")),
        })
    }
}

impl Workflow for TestRun {
    fn profile(&self, _: &Records) -> Profile {
        let asked =
            format!("test run {} {}", self.suite.folder.display(), self.suite.words.join(" "));
        Profile::new(Feature::Test, RunKind::Test, asked.trim().into())
    }

    fn sandbox(&self, _: &Run) -> Result<SandboxNeeds> {
        let work_folder = self.suite.folder.clone();
        // Playwright's configuration often depends on `CI`.
        Ok(Workload::Command { argv: &COMMAND, work_folder, passed_variables: &["CI"] }.into())
    }

    fn run(self: Arc<Self>, run: Arc<Run>) -> BoxFuture<'static, Result<Ending>> {
        Box::pin(async move { self.run_tests(&run).await })
    }

    /// In CI nobody can trust a policy at a terminal, so the settings may list its hash.
    fn read_project(&self, file: &Path, records: &Records, settings: &Settings) -> Result<Project> {
        Project::read_for_tests(file, records, &settings.ci.policies)
    }

    fn has_consent_in(&self, settings: &Settings) -> bool {
        settings.ci.test_notice == Some(notice_version())
    }

    fn check_user_can_consent(&self) -> Result<()> {
        let is_in_ci = variable(&self.caller.env, "CI").is_some_and(|value| !value.is_empty());
        if self.caller.is_attended || !is_in_ci {
            return Ok(());
        }
        let message = format!(
            "Nobody has agreed to the notice of Playwright tests. For CI, the user reads it with \
            `hb op consent test`, and puts `test_notice = {}` under [ci] in settings.toml.",
            notice_version()
        );
        Err(Fault::new(Code::Tests, message, ""))
    }
}

fn notice_version() -> u32 {
    let (_, version) = Feature::Test.notice_id();
    version
}

/// Playwright reports wrong arguments and a wrong configuration only on stderr.
fn end_of_log(run_folder: &Path) -> String {
    let log = sandbox_log::read(run_folder);
    let is_message = |line: &&str| !line.is_empty() && !line.starts_with("at ");
    let lines: Vec<_> = log.lines().map(str::trim).filter(is_message).collect();
    let last = lines.get(lines.len().saturating_sub(QUOTED_LOG_LINES)..).unwrap_or_default();
    clip(&last.join(" "), 1000)
}
