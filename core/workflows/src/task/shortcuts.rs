//! The adapters and routines that a model can use instead of the browser. Each gets a run of its own.

use hb_api::adapter::AdapterReply;
use hb_api::adapter::Parameter;
use hb_api::request::AdapterRequest;
use hb_api::request::site::{AdapterCommand, AdapterOptions, RawArguments};
use hb_api::routine::{RoutineEntry, RoutineInput};
use hb_api::workflow::child_name;
use hb_api::{
    Code, Fault, Language, MAX_CHARS, Remarks, Reply, Result, Source, Status, Untrusted, abridge,
    clip,
};
use hb_model::ToolOutcome;
use hb_routine::Inputs;
use hb_run::OUTCOME_UNKNOWN;
use hb_store::adapter::Library;
use hb_store::routines;
use serde::Serialize;
use serde_json::Value;
use tokio::task::block_in_place;

use crate::caller::Caller;
use crate::children::{
    ChildRuns, Launcher, has_unknown_outcome, wait_for_child, while_child_waits,
};
use crate::driver::StepDriver;
use crate::model::{Quotation, fenced, outcome_of};
use crate::recording::{last_page, note_unreplayable};

const MAX_LISTED: usize = 40;
const MAX_LINE_CHARS: usize = 1000;

pub(super) struct Shortcuts<'a> {
    driver: &'a StepDriver<'a>,
    launcher: &'a dyn Launcher,
    caller: &'a Caller,
    pub(super) children: ChildRuns<'a>,
}

/// One line of the list that the model gets.
#[derive(Serialize)]
#[serde(untagged)]
enum Shortcut<'a> {
    Routine {
        routine: &'a str,
        task: &'a Untrusted,
        inputs: &'a [RoutineInput],
    },
    Adapter {
        adapter: &'a str,
        site: Option<String>,
        does: &'a str,
        read_only: bool,
        args: &'a [Parameter],
    },
}

impl<'a> Shortcuts<'a> {
    pub(super) fn new(
        driver: &'a StepDriver<'a>,
        launcher: &'a dyn Launcher,
        caller: &'a Caller,
    ) -> Self {
        Self { driver, launcher, caller, children: ChildRuns::new(driver) }
    }

    /// Lists those that have all of `words`. Without words, it leaves out adapters that are not approved.
    pub(super) fn list(&self, words: &str) -> String {
        let services = &self.driver.run.info.services;
        let routines = routines::list(&services.home, Language::En);
        let routines = routines.iter().filter_map(|entry| match entry {
            RoutineEntry::Readable(info) if !info.is_plan => Some(Shortcut::Routine {
                routine: &info.name,
                task: &info.task,
                inputs: &info.inputs,
            }),
            _ => None,
        });
        let approved = services.records.adapters.approved_hashes().unwrap_or_default();
        let library = self.library();
        let adapters = library
            .working()
            .filter(|(_, adapter)| {
                !words.is_empty() || approved.get(&adapter.name) == Some(&adapter.sha256)
            })
            .map(|(_, adapter)| Shortcut::Adapter {
                adapter: &adapter.name,
                site: adapter.domain(),
                does: &adapter.description,
                read_only: adapter.is_read_only,
                args: &adapter.parameters,
            });
        let words = words.to_lowercase();
        let mut lines: Vec<_> = routines
            .chain(adapters)
            .filter_map(|shortcut| {
                Some(clip(&serde_json::to_string(&shortcut).ok()?, MAX_LINE_CHARS))
            })
            .filter(|line| words.split_whitespace().all(|word| line.to_lowercase().contains(word)))
            .collect();
        let count = lines.len();
        lines.truncate(MAX_LISTED);
        let remarks = Remarks {
            cut: (count > MAX_LISTED)
                .then(|| format!("Only the {MAX_LISTED} first are listed, of {count}.")),
            note: Some(format!(
                "Adapters and routines that fit: {count}. find_shortcuts searches all that there are."
            )),
        };
        Reply::ok(Quotation {
            text: lines.join("\n").into(),
            source: Source::AdapterFiles,
            remarks,
        })
        .to_text()
    }

    pub(super) async fn run_adapter(
        &mut self,
        name: &str,
        args: Value,
        account: Option<String>,
    ) -> ToolOutcome {
        let may_write = self.library().find(name).is_ok_and(|(_, adapter)| !adapter.is_read_only);
        let (driver, launcher, caller) = (self.driver, self.launcher, self.caller);
        let send = |call, run| {
            let request = AdapterRequest {
                call,
                options: AdapterOptions { run, timeout: None },
                folder: caller.folder.clone().into(),
                through: format!("the run {}", driver.run.id()),
                env: caller.env.clone(),
            };
            launcher.call_adapter(driver.run, request)
        };
        let child = async {
            let command = AdapterCommand::Run {
                name: name.into(),
                args: parse_arguments(args)?,
                account,
                at: None,
            };
            let mut reply = send(command, child_name(driver.run.id())).await?;
            while let (Status::Held { .. }, Some(AdapterReply { run: Some(id), .. })) =
                (&reply.status, &reply.body)
            {
                reply =
                    while_child_waits(driver, send(AdapterCommand::Wait {}, id.clone())).await?;
            }
            Ok(reply)
        };
        let (step, mut reply) = match self.children.step("adapter", name, child).await {
            Ok(recorded) => recorded,
            Err(fault) => return outcome_of(&Reply::<()>::from(fault)),
        };
        if may_write {
            self.forbid_replay(step, &reply.status, "adapter", name);
        }
        // The model cannot open a file on this machine.
        if let Some(long) = reply.body.as_mut().and_then(|body| body.long.as_mut()) {
            long.path.clear();
        }
        outcome_of(&reply)
    }

    /// The outcome is the text of the routine's last page.
    pub(super) async fn run_routine(&mut self, name: &str, inputs: Inputs) -> ToolOutcome {
        let (driver, launcher, caller) = (self.driver, self.launcher, self.caller.for_child());
        let child = async {
            let child = launcher.start_routine(driver.run, name, inputs, &caller)?;
            wait_for_child(driver, &child).await;
            launcher.outcome(child.id())
        };
        let (step, reply) = match self.children.step("routine", name, child).await {
            Ok(recorded) => recorded,
            Err(fault) => return outcome_of(&Reply::<()>::from(fault)),
        };
        self.forbid_replay(step, &reply.status, "routine", name);
        let reason = has_unknown_outcome(&reply).then(|| OUTCOME_UNKNOWN.into());
        match reply.into_result() {
            Ok(status) => {
                let page = last_page(driver.run.records(), &status.record.id);
                let page =
                    page.as_deref().unwrap_or("[The routine's last page could not be read.]");
                ToolOutcome::text(&fenced(&abridge(page, MAX_CHARS)))
            }
            Err(fault) => {
                let reason = reason.or(fault.reason.clone());
                outcome_of(&Reply::<()>::from(Fault { reason, ..fault }).quoting(Source::Page))
            }
        }
    }

    /// A routine cannot start other runs, so one that was saved from this task would lack the child's writes.
    fn forbid_replay(&self, step: u32, status: &Status, kind: &str, name: &str) {
        if !matches!(status, Status::Error(Fault { code: Code::Usage, .. })) {
            let name = clip(name, 100);
            let reason = format!(
                "used the {kind} {name}, which may write, and is not for a routine to call"
            );
            note_unreplayable(&self.driver.run.info, step, reason);
        }
    }

    fn library(&self) -> Library {
        block_in_place(|| Library::read(&self.driver.run.info.services.home))
    }
}

fn parse_arguments(args: Value) -> Result<RawArguments> {
    let parsed: Option<_> = serde_json::from_value(args)
        .map_err(|error| Fault::new(Code::Usage, error.to_string(), "Correct the call."))?;
    Ok(parsed.unwrap_or_else(|| RawArguments::Named(Default::default())))
}
