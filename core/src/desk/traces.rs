//! Opens the trace of a run or of a test.

use std::path::Path;

use hb_browser::{Code, Fault, Result};
use hb_ui::Viewer;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::home::unrecorded;
use crate::screen::Results;
use crate::trace::viewers;
use crate::{lock, random_hex};

const MAX_VIEWERS: usize = 8;

impl Daemon {
    pub(super) async fn open_trace(&self, run: &str, path: &str) -> Result<Value> {
        let folder = self.folder_of(run)?;
        let trace = self.records.file(run, path).map_err(unrecorded)?;
        let trace =
            trace.ok_or_else(|| Fault::new(Code::Usage, "That trace is gone.", "Run it again."))?;
        let program = match Results::read(&folder) {
            Some(results) => {
                let brought = || viewers::brought(&self.home, &results.playwright.as_ref()?.0);
                results.trace_viewer().or_else(brought).ok_or(
                    "The project does not have the version of Playwright that made this trace.",
                )
            }
            None => {
                let project = self.find_record(Some(run), None)?.project;
                let found =
                    viewers::any(&self.home, project.as_deref().map(Path::new), &self.page.env());
                found.ok_or("The viewer is a part of Playwright, which is neither on the PATH nor in the project.")
            }
        };
        let program = program.map_err(|why| {
            let next = format!(
                "Install it there, or use `npx playwright show-trace {}`.",
                trace.display()
            );
            Fault::new(Code::Usage, why, next)
        })?;
        let viewer = Viewer::of_trace(&program, trace, &random_hex(32))
            .await
            .map_err(|error| Fault::system("serve the trace", error))?;
        let (reply, mut viewers) = (json!({ "url": viewer.url() }), lock(&self.page.trace_viewers));
        viewers.insert(0, viewer);
        viewers.truncate(MAX_VIEWERS);
        Ok(reply)
    }
}
