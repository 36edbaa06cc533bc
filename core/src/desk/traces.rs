//! Opens the trace of a test.

use hb_browser::{Code, Fault, Result};
use hb_ui::Viewer;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::home::unrecorded;
use crate::screen::Results;
use crate::{lock, random_hex};

const MAX_VIEWERS: usize = 8;

impl Daemon {
    pub(super) async fn open_trace(&self, run: &str, path: &str) -> Result<Value> {
        let (Some(results), Some(trace)) = (
            Results::read(&self.folder_of(run)?),
            self.records.file(run, path).map_err(unrecorded)?,
        ) else {
            return Err(Fault::new(Code::Usage, "That trace is gone.", "Run the tests again."));
        };
        let program = results.trace_viewer().ok_or_else(|| {
            let next = format!(
                "Install it there, or use `npx playwright show-trace {}`.",
                trace.display()
            );
            Fault::new(
                Code::Usage,
                "The project does not have the version of Playwright that made this trace.",
                next,
            )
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
