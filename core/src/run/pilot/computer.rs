//! A task on a desktop: carries out a member of the computer toolset, and words its result for the model.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_browser::{Fault, Result};
use hb_desktop::{Action, Desktop, Done};
use hb_model::{Api, Call, Outcome};
use hb_routine::{Inputs, Language};
use serde_json::{Value, json};

use super::members::told;
use super::{HANDED_OVER, Pilot, as_data};
use crate::daemon::report;
use crate::lock;
use crate::reply::Reply;
use crate::routine::Saved;
use crate::run::Run;

impl Run {
    pub(super) async fn use_desktop(
        self: &Arc<Self>,
        pilot: &Pilot,
        task: &str,
        api: &Api,
        plan: Option<&Saved>,
    ) -> Result<String> {
        self.need_sandbox().await?;
        let apps: Vec<_> = self.desktop().await?.apps().iter().map(Value::to_string).collect();
        let mut facts = format!("The apps:\n{}", apps.join("\n"));
        if let Some(saved) = plan {
            let steps = saved.routine.in_words(Language::En, &Inputs::new()).join("\n");
            facts += &format!("\nThe steps of an earlier run of this task:\n{steps}");
        }
        self.do_task(pilot, api, hb_model::operating(task, &as_data(&facts)), true).await
    }

    /// A step that cannot be recorded is not made, and ends the run.
    pub(super) async fn use_computer(
        self: &Arc<Self>,
        desktop: &Desktop,
        call: &Call,
    ) -> Result<Outcome> {
        let action = match Action::of(&call.name, &call.input) {
            Ok(action) => action,
            Err(fault) => return Ok(told(fault.into())),
        };
        self.await_answers().await;
        let (app, before) = (desktop.receiver(&action).await, lock(&self.pictures).path.clone());
        let step = self.record_step(&call.name, app.as_deref(), before.as_deref())?;
        let done = self.unless_handed_over(desktop, &action).await;
        let (status, code, mut arguments) = match &done {
            Ok(_) => ("ok", None, action.arguments()),
            Err(fault) => ("error", Some(json!(fault.code)), action.arguments()),
        };
        // Text that was refused may be a password.
        arguments.retain(|key, _| done.is_ok() || key != "text");
        report(self.records().end_step(
            (&self.id, step),
            status,
            code.as_ref().and_then(Value::as_str),
            &json!(arguments),
        ));
        if let Some(app) = app.filter(|_| done.is_ok()) {
            self.plan_app(app);
        }
        self.picture_step(step);
        self.await_answers().await;
        let settled = self.change(|live| std::mem::take(&mut live.holds.settled));
        let news = if settled.is_empty() { json!({}) } else { json!({ "settled": settled }) };
        let (first, note) = match done {
            Err(fault) => return Ok(told(Reply::from(fault).with(news).marked_as_data())),
            Ok(Done::Said(text)) => (Outcome::text(&text), None),
            Ok(Done::Picture { jpeg, windows }) => (
                Outcome::picture(&BASE64_STANDARD.encode(jpeg)),
                Some(Outcome::text(&as_data(&format!(
                    "The windows, foremost first:\n{}",
                    windows.join("\n")
                )))),
            ),
        };
        let news = (!settled.is_empty()).then(|| told(Reply::ok(news).marked_as_data()));
        let blocks = |part| if let Outcome::Done(blocks) = part { blocks } else { Vec::new() };
        Ok(Outcome::Done([first].into_iter().chain(note).chain(news).flat_map(blocks).collect()))
    }

    /// An action that was chosen before the person had the desktop is meant for a screen that has gone.
    async fn unless_handed_over(&self, desktop: &Desktop, action: &Action) -> Result<Done> {
        let turns = self.live.borrow().takeovers;
        if self.change(|live| std::mem::replace(&mut live.pilot.takeovers_seen, turns)) == turns {
            tokio::select! {
                biased;
                () = self.until(|live| (live.takeovers != turns || live.is_taken_over()).then_some(())) => {}
                done = desktop.perform(action) => return done,
            }
        }
        self.change(|live| live.pilot.takeovers_seen = live.takeovers);
        let message = "The person has had the desktop, so this was not done, or only in part.";
        Err(Fault::refused(HANDED_OVER, message, "Take a screenshot before you go on."))
    }
}
