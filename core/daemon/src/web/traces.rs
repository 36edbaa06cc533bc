//! Serves the trace of a run or of a test in Playwright's Trace Viewer.

use std::path::PathBuf;
use std::sync::Mutex;

use hb_api::{Code, Fault, Result, random_hex};
use hb_run::Services;
use hb_store::playwright::TestResults;
use hb_store::{lock, trace_viewers};
use hb_ui::ViewerServer;

use super::protocol::TraceAddress;
use crate::history;

const MAX_SERVERS: usize = 8;

/// The servers of the most recently opened traces, newest first.
#[derive(Default)]
pub(crate) struct TraceServers(Mutex<Vec<ViewerServer>>);

impl TraceServers {
    pub(crate) async fn open(
        &self,
        services: &Services,
        run: &str,
        path: &str,
    ) -> Result<TraceAddress> {
        let record = history::get(&services.records, run)?;
        let trace = services.records.files.locate(run, path)?.ok_or_else(|| {
            Fault::new(Code::Usage, "That trace no longer exists.", "Run it again.")
        })?;
        let viewer = find_viewer(services, &record).map_err(|cause| {
            let trace = trace.display();
            let next = format!("Install it there, or use `npx playwright show-trace {trace}`.");
            Fault::new(Code::Usage, cause, next)
        })?;
        let server = ViewerServer::of_trace(&viewer, trace, &random_hex(32))
            .await
            .map_err(|error| Fault::system("serve the trace", error))?;
        let url = server.url().into();
        let mut servers = lock(&self.0);
        servers.insert(0, server);
        servers.truncate(MAX_SERVERS);
        Ok(TraceAddress { url })
    }
}

/// The Trace Viewer's folder. A test's trace needs the version of Playwright that recorded it.
fn find_viewer(
    services: &Services,
    record: &hb_api::record::RunRecord,
) -> Result<PathBuf, &'static str> {
    let home = &services.home;
    let Some(results) = TestResults::read(&services.records.folder(&record.id)) else {
        return trace_viewers::any(home, record.project.as_deref(), &services.card_page.env())
            .ok_or("The viewer is part of Playwright, which is neither on the PATH nor in the project.");
    };
    let from_image = || trace_viewers::imported(home, &results.playwright.as_ref()?.0);
    let viewer = results.trace_viewer().or_else(from_image);
    viewer.ok_or("The project does not have the version of Playwright that made this trace.")
}
