//! Reads the events that `start.js` and `reporter.js` write to the sandbox's stdout.
//!
//! The project's own code can write there too, so every event is untrusted and bounded.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use hb_api::record::{StepStatus, Versions};
use hb_api::test_report::{ImageRole, TestOutcome};
use hb_api::{Code, Fault, Result, clip};
use hb_run::{Run, Stage, StepStart, log};
use hb_store::playwright::{NewAttempt, TestResults};
use hb_store::trace_viewers::ViewerImport;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;
use tokio::task::block_in_place;

const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_EVENTS: usize = 100_000;

/// For all files of a run together. Those that do not fit are dropped.
const MAX_FILE_BYTES: u64 = 2 << 30;

/// One line of JSON. An event with a `size` is followed by that many bytes.
#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum GuestEvent {
    /// A file of the sandbox's own Trace Viewer.
    Viewer {
        name: String,
        size: u64,
    },
    /// The last event before the project's code runs.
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
        outcome: TestOutcome,
        retry: u32,
        error: String,
    },
    /// An attachment of the last attempt.
    File {
        name: String,
        size: u64,
        role: Option<ImageRole>,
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

/// Saves the results when it is dropped, so that a run which is stopped keeps what it has.
pub(super) struct ResultCollector<'a> {
    run: &'a Run,
    output: BufReader<ChildStdout>,
    pub(super) results: TestResults,
    viewer: Option<ViewerImport>,
    file_bytes_left: u64,
}

impl<'a> ResultCollector<'a> {
    pub(super) fn new(run: &'a Run, output: ChildStdout, results: TestResults) -> Self {
        Self {
            run,
            output: BufReader::new(output),
            results,
            viewer: None,
            file_bytes_left: MAX_FILE_BYTES,
        }
    }

    /// Returns Playwright's status for the whole run, or `None` if the output ended before that.
    pub(super) async fn read_to_end(&mut self) -> Result<Option<String>> {
        for _ in 0..MAX_EVENTS {
            let Some(event) = self.next_event().await? else { return Ok(None) };
            match event {
                GuestEvent::Viewer { .. } if self.results.playwright.is_some() => {
                    return Err(unreadable("a test has sent a Trace Viewer"));
                }
                GuestEvent::Viewer { name, size } => {
                    let imported = self.import_viewer_file(&name, size).await;
                    imported.map_err(|error| Fault::system("keep the Trace Viewer", error))?;
                }
                GuestEvent::Versions { playwright, browser, core } => {
                    self.set_versions(playwright, &browser, core)?
                }
                GuestEvent::Begin { count } => self.results.count = count,
                GuestEvent::Attempt { id, title, line, outcome, retry, error } => {
                    let attempt =
                        NewAttempt { id: &id, title: &title, line, outcome, retry, error: &error };
                    let label = self.results.add_attempt(&attempt);
                    self.record_attempt(outcome, &label)?;
                }
                GuestEvent::File { name, size, role, baseline } => {
                    if let Some(path) = self.save_file(&name, size).await? {
                        self.results.add_file(path, role.zip(baseline));
                    }
                }
                GuestEvent::Note { text } => self.results.note(&text),
                GuestEvent::Problem { text } => self.results.problem(&text),
                GuestEvent::End { status } => return Ok(Some(status)),
            }
        }
        let message =
            format!("The tests gave over {MAX_EVENTS} results and files. Run fewer at a time.");
        Err(Fault::new(Code::Tests, message, ""))
    }

    async fn next_event(&mut self) -> Result<Option<GuestEvent>> {
        let mut line = Vec::new();
        let mut bounded = (&mut self.output).take(MAX_LINE_BYTES);
        match bounded.read_until(b'\n', &mut line).await.map_err(unreadable)? {
            0 => Ok(None),
            _ => serde_json::from_slice(&line)
                .map(Some)
                .map_err(|error| unreadable(clip(&error.to_string(), 200))),
        }
    }

    async fn import_viewer_file(&mut self, name: &str, size: u64) -> io::Result<()> {
        let viewer = match &mut self.viewer {
            Some(viewer) => viewer,
            none => none.insert(ViewerImport::new(&self.run.info.services.home)?),
        };
        let file = tokio::fs::File::from_std(viewer.create(name, size)?);
        let is_whole = self.copy_payload(size, file).await? == size;
        is_whole.then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn set_versions(&mut self, playwright: String, browser: &str, core: PathBuf) -> Result<()> {
        if let Some(viewer) = self.viewer.take() {
            viewer.keep(&self.run.info.services.home, &playwright);
        }
        let versions = Versions {
            playwright: Some(clip(&playwright, 40)),
            browser: Some(clip(browser, 40)),
            ..Versions::default()
        };
        self.results.playwright.get_or_insert((playwright, core));
        self.run.sandbox.announce(Stage::Command, versions)
    }

    /// Each attempt of a test is a step of the run.
    fn record_attempt(&self, outcome: TestOutcome, label: &str) -> Result<()> {
        let start = StepStart { action: outcome.word(), target: Some(label), picture_before: None };
        let step = self.run.step_log.begin(&start)?;
        let status =
            if outcome == TestOutcome::Failed { StepStatus::Error } else { StepStatus::Ok };
        self.run.records().steps.end(self.run.id(), step, status, None, Default::default())?;
        self.run.status.set_progress(self.results.summary());
        Ok(())
    }

    /// Returns the file's path in the run's folder, if it was saved whole.
    async fn save_file(&mut self, name: &str, size: u64) -> Result<Option<String>> {
        let Some(bytes_left) = self.file_bytes_left.checked_sub(size) else {
            self.copy_payload(size, tokio::io::sink()).await.map_err(unreadable)?;
            self.results.note("Files past 2 GiB were dropped.");
            return Ok(None);
        };
        self.file_bytes_left = bytes_left;
        let files = &self.run.records().files;
        let (file, part) =
            files.create(self.run.id(), &self.results.latest_attempt_folder(), name)?;
        let copied =
            self.copy_payload(size, tokio::fs::File::from_std(file)).await.map_err(|error| {
                part.free_space_after(&error);
                Fault::system("keep a test's file", error)
            })?;
        // A file that was cut short keeps its `.part` name, and the run's summary lists it.
        Ok((copied == size).then(|| block_in_place(|| files.complete(part))).transpose()?)
    }

    /// Copies the bytes that follow an event, and returns how many there were.
    async fn copy_payload(
        &mut self,
        size: u64,
        mut target: impl AsyncWrite + Unpin,
    ) -> io::Result<u64> {
        let copied = tokio::io::copy(&mut (&mut self.output).take(size), &mut target).await?;
        target.flush().await?;
        Ok(copied)
    }
}

impl Drop for ResultCollector<'_> {
    fn drop(&mut self) {
        log::if_unrecorded(self.results.save(self.run.records(), self.run.id()));
        self.run.status.set_progress(self.results.summary_with_notes());
    }
}

fn unreadable(error: impl Display) -> Fault {
    Fault::system("read the tests' results", error)
}
