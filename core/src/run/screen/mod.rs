//! A run of a project's Playwright tests. All that the sandbox says of them is the project's word.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hb_browser::{Code, Fault, Result, clip};
use hb_records::NewStep;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use super::{Ending, Mission, Run, Stage};
use crate::daemon::report;
use crate::home::unrecorded;
use crate::screen::{Outcome, Results, Role, Suite, baselines};
use crate::trace::viewers::Intake;

/// Says what is missing if there is no Node, and else runs its argument.
pub(super) const COMMAND: [&str; 5] = [
    "sh",
    "-c",
    r#"command -v node >/dev/null && exec node -e "$1"
echo '{"event": "problem", "text": "The sandbox has no Node. Install nodejs, or build the browser image with --with nodejs,ffmpeg."}'"#,
    "sh",
    include_str!("guest/start.js"),
];

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_EVENTS: usize = 100_000;

/// Of all files of a run. Those past it are dropped.
const MAX_FILE_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event {
    /// A file of the sandbox's own Trace Viewer. Its bytes follow.
    Viewer {
        name: String,
        size: u64,
    },
    Versions {
        playwright: String,
        browser: String,
        core: PathBuf,
    },
    Begin {
        count: usize,
    },
    Attempt {
        id: String,
        title: String,
        line: u32,
        outcome: Outcome,
        retry: u32,
        error: String,
    },
    /// Of the last attempt. Its bytes follow.
    File {
        name: String,
        size: u64,
        role: Option<Role>,
        baseline: Option<String>,
    },
    Note {
        text: String,
    },
    Problem {
        text: String,
    },
    End {
        status: String,
    },
}

impl Run {
    pub(super) fn suite(&self) -> Option<&Suite> {
        if let Mission::Test(suite) = &self.pilot.as_ref()?.mission { Some(suite) } else { None }
    }

    /// Takes in the results until the sandbox has no more, and ends the run.
    pub(super) async fn serve_tests(
        self: &Arc<Self>,
        suite: &Suite,
        kind: &str,
        mut input: ChildStdin,
        output: ChildStdout,
    ) -> Result<()> {
        let accepted = baselines::accepted(&suite.folder)?;
        let order = json!({
            "words": suite.arguments, "config": suite.config, "patch": suite.patch, "baselines": baselines::FOLDER,
            "accepted": accepted, "reporter": include_str!("guest/reporter.js"),
        });
        let mut results = Kept(self, Results::new(suite, accepted));
        let reading = async {
            // A sandbox that does not take it says why.
            let _ = input.write_all(order.to_string().as_bytes()).await;
            drop(input);
            self.take_events(BufReader::new(output), kind, &mut results.1).await
        };
        let following = async {
            self.follow(self.await_control().await).await?;
            // The last results are still on their way.
            std::future::pending().await
        };
        let status =
            tokio::select! { status = reading => status?, failure = following => return failure };
        let ending = match results.1.verdict(status.as_deref()) {
            _ if status.is_none() && results.1.problems.is_empty() => Ending::Failed(Fault::new(
                Code::Tests,
                format!("Playwright did not finish. {}", last_words(&self.folder())),
                "",
            )),
            Ok(()) => Ending::Closed,
            Err(why) => Ending::Failed(Fault::new(Code::Tests, why, "")),
        };
        drop(results);
        self.change(|live| {
            live.has_opened = true;
            live.ending.get_or_insert(ending);
        });
        std::future::pending().await
    }

    /// Gives Playwright's own word for how it went, if it came that far.
    async fn take_events(
        &self,
        mut output: BufReader<ChildStdout>,
        kind: &str,
        results: &mut Results,
    ) -> Result<Option<String>> {
        let unread =
            |error: &dyn std::fmt::Display| Fault::system("read the tests' results", error);
        let (mut room, mut viewer) = (MAX_FILE_BYTES, None);
        for _ in 0..MAX_EVENTS {
            let mut line = Vec::new();
            if (&mut output)
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .await
                .map_err(|it| unread(&it))?
                == 0
            {
                return Ok(None);
            }
            match serde_json::from_slice(&line).map_err(|it| unread(&clip(&it.to_string(), 200)))? {
                Event::Viewer { .. } if results.playwright.is_some() => {
                    return Err(unread(&"a test has sent a Trace Viewer"));
                }
                Event::Viewer { name, size } => {
                    let keeping = async {
                        let mut intake =
                            viewer.take().map_or_else(|| Intake::new(&self.daemon.home), Ok)?;
                        let file = intake.create(&name, size)?;
                        viewer = Some(intake);
                        match copy_into(file, &mut (&mut output).take(size)).await? == size {
                            true => Ok(()),
                            false => Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof)),
                        }
                    };
                    keeping.await.map_err(|it| Fault::system("keep the Trace Viewer", it))?;
                }
                Event::Versions { playwright, browser, core } => {
                    if let Some(intake) = viewer.take() {
                        intake.keep(&self.daemon.home, &playwright);
                    }
                    results.playwright.get_or_insert((playwright.clone(), core));
                    let own = json!({ "playwright": clip(&playwright, 40), "browser": clip(&browser, 40) });
                    self.record_versions(kind, own)?;
                    self.change(|live| live.stage = Stage::Testing);
                }
                Event::Begin { count } => results.count = count,
                Event::Attempt { id, title, line, outcome, retry, error } => {
                    let said = results.add_attempt(&id, (&title, line), (outcome, retry), &error);
                    self.record_attempt(outcome, &said, results.summary())?;
                }
                Event::File { name, size, role, baseline } => {
                    let mut bytes = (&mut output).take(size);
                    if let Some(left) = room.checked_sub(size) {
                        let (file, draft) = self
                            .records()
                            .create_draft(&self.id, &results.folder_of_last(), &name)
                            .map_err(unrecorded)?;
                        let copied = copy_into(file, &mut bytes).await;
                        let copied = copied.inspect_err(|error| draft.give_up(error));
                        // One that is cut short stays a part, which the run's summary names.
                        if copied.map_err(|error| Fault::system("keep a test's file", error))?
                            == size
                        {
                            let path =
                                tokio::task::block_in_place(|| self.records().keep_draft(draft));
                            results.add_file(path.map_err(unrecorded)?, role.zip(baseline));
                        }
                        room = left;
                    } else {
                        tokio::io::copy(&mut bytes, &mut tokio::io::sink())
                            .await
                            .map_err(|it| unread(&it))?;
                        results.note("Files past 2 GiB were dropped.");
                    }
                }
                Event::Note { text } => results.note(&text),
                Event::Problem { text } => results.problem(&text),
                Event::End { status } => return Ok(Some(status)),
            }
        }
        Err(Fault::new(
            Code::Tests,
            format!("The tests gave over {MAX_EVENTS} results and files. Run fewer at a time."),
            "",
        ))
    }

    fn record_attempt(&self, outcome: Outcome, said: &str, summary: String) -> Result<()> {
        let step = self.live.borrow().steps + 1;
        let new = NewStep {
            step,
            action: outcome.word(),
            target: Some(said),
            before: None,
            reason: None,
        };
        self.records().begin_step(&self.id, &new).map_err(unrecorded)?;
        let status = if outcome == Outcome::Failed { "error" } else { "ok" };
        self.records().end_step((&self.id, step), status, None, &json!({})).map_err(unrecorded)?;
        self.change(|live| {
            (live.steps, live.last_turn, live.pilot.answer) = (step, step, Some(summary))
        });
        Ok(())
    }
}

/// Gives how many bytes the file now has.
async fn copy_into(
    file: std::fs::File,
    bytes: &mut (impl AsyncRead + Unpin),
) -> std::io::Result<u64> {
    let mut file = tokio::fs::File::from_std(file);
    let size = tokio::io::copy(bytes, &mut file).await?;
    file.flush().await.map(|()| size)
}

/// Saves the results however the run ends.
struct Kept<'a>(&'a Run, Results);

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        let Self(run, results) = self;
        report(results.save(run.records(), &run.id));
        run.change(|live| live.pilot.answer = Some(results.summary_with_notes()));
    }
}

/// Playwright says only in the log what is wrong with its arguments or its settings.
fn last_words(folder: &Path) -> String {
    let log = std::fs::read(folder.join(super::sandbox::LOG)).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> =
        log.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("at ")).collect();
    clip(&lines.get(lines.len().saturating_sub(8)..).unwrap_or_default().join(" "), 1000)
        + " See sandbox.log."
}
