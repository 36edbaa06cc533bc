//! The adapters and routines that a model can use in place of the browser. Each gets a run of its own.

use std::sync::Arc;

use hb_browser::{Code, Fault, MAX_CHARS, Result, abridge, clip, listed_of};
use hb_routine::{Inputs, Language};
use serde_json::{Value, json};

use super::{Pilot, child_name};
use crate::daemon::report;
use crate::op::Flight;
use crate::reply::Reply;
use crate::routine::making::Note;
use crate::run::account::OUTCOME_UNKNOWN;
use crate::run::{Live, Run, Stage};
use crate::site::{Call, Library, Options};
use crate::wire::{Launch, SiteCall};
use crate::{routine, show};

const MAX_LISTED: usize = 40;

impl Run {
    /// Those that have all of these words. With none, only the adapters that are approved.
    pub(super) fn shortcuts(&self, words: &str) -> String {
        let (home, words) = (&self.daemon.home, words.to_lowercase());
        let approved = self.records().approved_adapters().unwrap_or_default();
        let library = tokio::task::block_in_place(|| Library::read(home));
        let adapters = library
            .working()
            .map(|(_, it)| it)
            .filter(|it| !words.is_empty() || approved.get(&it.name) == Some(&it.sha256));
        let adapters = adapters.map(|it| {
            json!({ "adapter": it.name, "site": it.domain(), "does": it.description, "read_only": it.is_read_only, "args": it.parameters })
        });
        let routines = routine::list(home, Language::En)
            .into_iter()
            .filter(|it| it.get("is_plan").is_some_and(|it| it == false));
        let routines = routines.map(|it| json!({ "routine": it.get("name"), "task": it.get("task"), "inputs": it.get("inputs") }));
        let mut lines: Vec<_> =
            routines.chain(adapters).map(|it| clip(&it.to_string(), 1000)).collect();
        lines
            .retain(|line| words.split_whitespace().all(|word| line.to_lowercase().contains(word)));
        let note = format!(
            "Adapters and routines that fit: {}. find_shortcuts searches all that there are.",
            lines.len()
        );
        let cut = listed_of("first", MAX_LISTED, lines.len());
        lines.truncate(MAX_LISTED);
        let listing = Reply::ok(json!({ "value": lines.join("\n"), "note": note }));
        show::text(&listing.with(cut).marked_as_files())
    }

    pub(super) async fn use_adapter(
        self: &Arc<Self>,
        pilot: &Pilot,
        name: String,
        args: Value,
        account: Option<String>,
    ) -> Reply {
        let ask = |call, run| {
            let options = Options { run, timeout: None };
            let (folder, through, env) =
                (pilot.folder.clone().into(), format!("the run {}", self.id), pilot.env.clone());
            self.daemon.site(SiteCall { call, options, folder, through, env })
        };
        let using = async {
            let args = serde_json::from_value(if args.is_null() { json!({}) } else { args });
            let args =
                args.map_err(|error| Fault::new(Code::Usage, error.to_string(), "Mend the call."))?;
            let mut reply =
                ask(Call::Run { name: name.clone(), args, account }, child_name(&self.id)).await?;
            while reply.text("status") == "held" {
                self.change(|live| live.pilot.child_waits = true);
                reply = self.for_person(ask(Call::Wait {}, reply.text("run").into())).await?;
            }
            Ok(reply)
        };
        let may_write =
            Library::read(&self.daemon.home).find(&name).is_ok_and(|(_, it)| !it.is_read_only);
        self.as_step("adapter", &name, may_write, using).await
    }

    pub(super) async fn use_routine(
        self: &Arc<Self>,
        pilot: &Pilot,
        name: String,
        inputs: Inputs,
    ) -> Reply {
        let using = async {
            let flight = Flight::RoutineRun { name: name.clone(), inputs, at: None, detach: true };
            let (folder, through, env) =
                (pilot.folder.clone().into(), format!("the run {}", self.id), pilot.env.clone());
            let child = self.daemon.launch(
                Launch { workflow: flight, folder, through, env, is_attended: false },
                Some(&child_name(&self.id)),
            )?;
            self.await_child(&child).await;
            let page = std::fs::read_to_string(child.folder().join("results/page.txt"))
                .unwrap_or("[The routine's last page could not be read.]".into());
            let ended = self.daemon.flight_reply(&child.id)?;
            let outcome = if ended.text("status") == "ok" {
                Reply::ok(json!({ "value": abridge(&page, MAX_CHARS) }))
            } else {
                let reason = (ended.text("state") == "unknown").then(|| OUTCOME_UNKNOWN.into());
                Reply::from(
                    ended.checked().map(|_| Value::Null).map_err(|fault| Fault { reason, ..fault }),
                )
            };
            Ok(outcome.marked_as_data())
        };
        self.as_step("routine", &name, true, using).await
    }

    /// The time that it waits for the person does not count.
    pub(super) async fn await_child(&self, child: &Self) {
        let is_over = |live: &Live| matches!(live.stage, Stage::Over(_));
        let waits = |live: &Live| {
            !is_over(live)
                && (live.holds.waiting.iter().any(|it| !it.is_beacon()) || live.handover.is_some())
        };
        while child.until(|live| (is_over(live) || waits(live)).then(|| waits(live))).await {
            self.change(|live| live.pilot.child_waits = true);
            self.for_person(child.until(|live| (!waits(live)).then_some(()))).await;
            self.change(|live| live.pilot.child_waits = false);
        }
    }

    pub(super) async fn as_step(
        &self,
        action: &str,
        name: &str,
        may_write: bool,
        work: impl Future<Output = Result<Reply>>,
    ) -> Reply {
        let target = clip(name, 100);
        let step = match self.record_step(action, Some(&target), None) {
            Ok(step) => step,
            Err(fault) => return fault.into(),
        };
        let called = format!("the {action} {}", clip(name.trim(), 100));
        let was_in_doubt = self.live.borrow().pilot.doubts.contains(&called);
        let reply = match was_in_doubt {
            true => Fault::refused(
                OUTCOME_UNKNOWN,
                "It is not known what its last run changed, so it is not run again.",
                "Tell the person.",
            )
            .into(),
            false => work.await.unwrap_or_else(Reply::from),
        };
        let is_in_doubt =
            reply.text("reason") == OUTCOME_UNKNOWN || reply.text("state") == "unknown";
        self.change(|live| {
            live.pilot.child_waits = false;
            live.pilot.doubts.extend((!was_in_doubt && is_in_doubt).then_some(called));
        });
        report(self.records().end_step(
            (&self.id, step),
            reply.text("status"),
            reply.get("code").as_str(),
            &json!({}),
        ));
        if may_write && reply.text("code") != "usage" {
            let bar = Note::Bar(format!(
                "used the {action} {target}, which may write, and is not for a routine to call"
            ));
            report(self.records().set_replay(&self.id, step, &json!(bar)));
        }
        reply
    }
}
