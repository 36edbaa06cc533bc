//! Carries out one MCP client's tool calls, and keeps track of the runs that it has started.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::browser::{Command, Output, Screenshot};
use hb_api::daemon::OpResult;
use hb_api::request::op::{Op, WorkflowCommand};
use hb_api::request::site::AdapterOptions;
use hb_api::{Message, Render, Reply, Result, Source, Status, Text, random_hex};
use hb_store::home::Home;
use hb_store::lock;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::tools::{CallOptions, ToolCall};
use crate::client::{self, Attendance};
use crate::commands::{self, follow, routine, site};
use crate::jq::{self, Filtered};
use crate::output::{Body, Caveats, filter_input};

/// How long a call waits for its workflow. Clients commonly give up after 60 seconds, which would stop the run.
const LONGEST_WAIT: Duration = Duration::from_secs(50);

const STILL_RUNNING: &str =
    "The run goes on. Call op_status until it has ended, and do not start it again.";

pub(super) struct Session {
    /// The name of the run that this client's commands go to, unless they name another.
    run_name: String,
    owned: Mutex<OwnedRuns>,
}

/// The runs that end with the client.
#[derive(Default)]
struct OwnedRuns {
    has_opened_browser: bool,
    /// The ids of its workflows, and of its adapter runs that were held.
    ids: BTreeSet<String>,
    /// The ids of the workflows whose calls have returned without their result.
    outlasting: BTreeSet<String>,
    /// The id of its latest workflow, unless it has used its own browser since.
    latest_workflow: Option<String>,
}

pub(super) enum Ending {
    /// The browser is closed normally, so that approved writes and downloads finish.
    ClientLeft,
    /// The browser is stopped at once.
    Signal,
}

impl Session {
    pub(super) fn new() -> Self {
        let chosen = std::env::var("HB_RUN").ok().filter(|name| !name.is_empty());
        let run_name = chosen.unwrap_or_else(|| format!("mcp-{}", random_hex(6)));
        Self { run_name, owned: Mutex::default() }
    }

    pub(super) async fn end_runs(&self, ending: Ending) {
        let owned = std::mem::take(&mut *lock(&self.owned));
        let browser = owned.has_opened_browser.then(|| self.run_name.clone());
        match (browser, ending) {
            (Some(run), Ending::ClientLeft) => {
                let _ = client::close_browser(run, None).await;
            }
            (Some(run), Ending::Signal) => stop(run).await,
            (None, _) => {}
        }
        for run in owned.ids {
            stop(run).await;
        }
    }

    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
        through: String,
    ) -> CallToolResult {
        let calling = async {
            let (call, options) = ToolCall::parse(tool, arguments)?;
            let filter = options.jq.as_deref();
            filter.map_or(Ok(()), jq::check)?;
            match call {
                ToolCall::Browser(command) => self.browse(command, &options, through).await,
                ToolCall::Adapter(command) => {
                    let run = self.run_of(&options);
                    let is_own = run == self.run_name;
                    let adapter_options = AdapterOptions { run, timeout: options.timeout };
                    let reply = client::call_adapter(command, adapter_options, through).await?;
                    if let (true, Status::Held { .. }, Some(body)) =
                        (is_own, &reply.status, &reply.body)
                    {
                        lock(&self.owned).ids.extend(body.run.clone());
                    }
                    as_filtered_text(reply, filter).await
                }
                ToolCall::AdapterQuery(query) => {
                    as_filtered_text(site::query(&Home::find()?, query).await, filter).await
                }
                ToolCall::ListRoutines => Ok(as_object(&Reply::ok(routine::list(&Home::find()?)))),
                ToolCall::Op(op) => self.op(op).await,
                ToolCall::Workflow(workflow) => self.run_workflow(workflow, through).await,
            }
        };
        calling.await.unwrap_or_else(|fault| as_text(&Reply::<Message>::from(fault)))
    }

    fn run_of(&self, options: &CallOptions) -> String {
        options.run.as_ref().unwrap_or(&self.run_name).clone()
    }

    async fn browse(
        &self,
        command: Command,
        options: &CallOptions,
        through: String,
    ) -> Result<CallToolResult> {
        let run = self.run_of(options);
        if run == self.run_name {
            let mut owned = lock(&self.owned);
            owned.latest_workflow = None;
            owned.has_opened_browser |= matches!(command, Command::Open { .. });
        }
        if matches!(command, Command::Close {}) {
            return Ok(as_text(&client::close_browser(run, options.timeout).await?));
        }
        let is_screenshot = matches!(command, Command::Screenshot { .. });
        let reply =
            client::browse(command, run, options.timeout, options.why.clone(), through).await?;
        let mut result = as_text(&reply);
        if is_screenshot
            && let Some(Output::Screenshot(Screenshot { path: Some(path), .. })) =
                reply.body.map(|body| body.output)
            && let Ok(png) = tokio::fs::read(path).await
        {
            result.content.push(ContentBlock::image(BASE64_STANDARD.encode(png), "image/png"));
        }
        Ok(result)
    }

    async fn run_workflow(
        &self,
        workflow: WorkflowCommand,
        through: String,
    ) -> Result<CallToolResult> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let is_detached = workflow.is_detached();
        let started = client::start_run(workflow, through, Attendance::Unattended).await?;
        let run = started.clone().into_result()?.record.id;
        {
            let mut owned = lock(&self.owned);
            owned.ids.insert(run.clone());
            owned.latest_workflow = Some(run.clone());
        }
        if is_detached {
            return Ok(as_object(&started));
        }
        // A cancelled call drops this future, and that stops the run.
        let (let_run_go_on, is_left_alone) = oneshot::channel();
        let id = run.clone();
        tokio::spawn(async move {
            if is_left_alone.await.is_err() {
                stop(id).await;
            }
        });
        if let Ok(ended) = timeout_at(deadline, follow::until_ended(&run)).await {
            return Ok(as_object(&ended?));
        }
        lock(&self.owned).outlasting.insert(run.clone());
        let result = self.status_of_own(&run).await?;
        let _ = let_run_go_on.send(());
        Ok(result)
    }

    /// Once a workflow has ended, this is what the call that started it would have returned.
    async fn status_of_own(&self, run: &str) -> Result<CallToolResult> {
        let reply = commands::op(Op::Status { run: Some(run.into()), details: false }).await?;
        match reply.body.as_ref().and_then(|body| body.result.as_ref()) {
            Some(OpResult::Status(status)) if status.record.ended.is_some() => {
                Ok(as_object(&follow::until_ended(run).await?))
            }
            _ => {
                reply.fault().map_or(Ok(()), |fault| Err(fault.clone()))?;
                let mut result = as_object(&reply);
                result.content.push(ContentBlock::text(STILL_RUNNING));
                Ok(result)
            }
        }
    }

    /// Without a run, `status` and `stop` mean this client's own, and never another client's.
    async fn op(&self, op: Op) -> Result<CallToolResult> {
        let (latest, browser) = {
            let owned = lock(&self.owned);
            (owned.latest_workflow.clone(), owned.has_opened_browser.then(|| self.run_name.clone()))
        };
        let op = match op {
            Op::Status { run, .. } => match run.or(latest).or(browser) {
                Some(run) if lock(&self.owned).outlasting.contains(&run) => {
                    return self.status_of_own(&run).await;
                }
                run => Op::Status { run, details: false },
            },
            Op::Stop { run } => {
                Op::Stop { run: run.or(latest).or_else(|| Some(self.run_name.clone())) }
            }
            Op::Runs { .. } => op,
        };
        let reply = commands::op(op).await?;
        reply.fault().map_or_else(|| Ok(as_object(&reply)), |fault| Err(fault.clone()))
    }
}

async fn stop(run: String) {
    let _ = commands::op(Op::Stop { run: Some(run) }).await;
}

fn as_object(reply: &Reply<impl Render + Serialize>) -> CallToolResult {
    let object = serde_json::to_value(reply).unwrap_or_default();
    match reply.status {
        Status::Error(_) => CallToolResult::structured_error(object),
        _ => CallToolResult::structured(object),
    }
}

fn as_text(reply: &Reply<impl Render>) -> CallToolResult {
    let content = vec![ContentBlock::text(reply.to_text())];
    match reply.status {
        Status::Error(_) => CallToolResult::error(content),
        _ => CallToolResult::success(content),
    }
}

async fn as_filtered_text(
    mut reply: Reply<impl Body>,
    filter: Option<&str>,
) -> Result<CallToolResult> {
    let Some(filter) = filter.filter(|_| reply.status == Status::Ok) else {
        return Ok(as_text(&reply));
    };
    let source = reply.source().unwrap_or(Source::Page);
    Ok(match jq::apply_in_child(filter, &filter_input(&mut reply)?).await {
        Ok(filtered) => {
            as_text(&reply.map(|original| FilteredBody { filtered, original }).quoting(source))
        }
        // A filter's error may quote the data.
        Err(fault) => as_text(
            &Reply::new(Status::Error(fault), reply.body.as_ref().map(Caveats)).quoting(source),
        ),
    })
}

/// A filter's output, with the caveats of the reply that it was applied to.
struct FilteredBody<T> {
    filtered: Filtered,
    original: T,
}

impl<T: Body> Render for FilteredBody<T> {
    fn render(&self, text: &mut Text) {
        text.fenced(|fence| fence.open(&self.filtered.output).clone());
        self.filtered.remarks.render(text);
        self.original.render_caveats(text);
    }
}
