//! Carries out one command, and says what came of it.

pub use hb_api::untyped::merge;
use serde_json::{Value, json};

use crate::cdp::ROOT;
use crate::command::{Command, Ref, Since};
use crate::fault::{Code, Fault, Result};
use crate::mouse::Motion;
use crate::state::{OWN_TAB, State};
use crate::text::listed_of;
use crate::{Attempt, Browser, scheme};

/// The downloads that fit in one result.
const MAX_LISTED: usize = 50;

impl Browser {
    /// Carries out `command`. The caller bounds the time, and has settled what the policy allows.
    ///
    /// The files of an upload are paths in the sandbox.
    pub async fn perform(&self, command: &Command, attempt: &Attempt) -> Result<Value> {
        OWN_TAB.scope(attempt.tab.clone(), self.unless_dialog(command, attempt)).await
    }

    async fn unless_dialog(&self, command: &Command, attempt: &Attempt) -> Result<Value> {
        self.require_reading(command)?;
        let element = command.target().map(|name| self.state().element(name)).transpose()?;
        if let Some(element) = element.filter(|_| command.is_action()) {
            self.refuse_captcha(&element)?;
        }
        if command.needs_page() {
            self.check_page(command)?;
        }
        let opens_dialog = self.until(|state| {
            let is_open = state.is_behind_dialog();
            (is_open && (attempt.has_acted() || command.needs_page())).then_some(())
        });
        let is_long = matches!(
            command,
            Command::Type { .. }
                | Command::Write { .. }
                | Command::Fetch { .. }
                | Command::Eval { .. }
        );
        tokio::select! {
            biased;
            result = Box::pin(self.dispatch(command, attempt)) => result,
            // The page stands still until the dialog is answered, and so does the call that opened it.
            opened = opens_dialog => match opened.map(|()| attempt.has_acted())? {
                true if is_long => Ok(json!({ "note": "A dialog cut this short. Its remaining keys or its result are lost." })),
                true => Ok(json!({})),
                false => Err(dialog_open()),
            },
        }
    }

    async fn dispatch(&self, command: &Command, attempt: &Attempt) -> Result<Value> {
        use Command::*;
        if command.needs_page() {
            self.readable().await;
        }
        let result = match command {
            Open { url, new_tab, .. } => self.open(url, *new_tab, attempt).await,
            Back {} => self.travel(false, attempt).await,
            Forward {} => self.travel(true, attempt).await,
            Refresh {} => self.refresh(attempt).await,
            Close {} => self.cdp.call(ROOT, "Browser.close", json!({})).await,
            Snapshot { offset: Some(offset), .. } => self.read_on(*offset),
            Snapshot { r#ref, interactive, changes, .. } => {
                self.snapshot(*r#ref, *interactive, *changes).await
            }
            Find { text } => self.find(text, false).await,
            Get { what, r#ref, name, offset } => {
                self.get(*what, *r#ref, name.as_deref(), offset.unwrap_or(0)).await
            }
            Screenshot { r#ref, full_page, offset } => {
                self.screenshot(*r#ref, *full_page, *offset, attempt).await
            }
            Click { r#ref, double, right } => self.click(*r#ref, *double, *right, attempt).await,
            Hover { r#ref } => self.mouse(Some(*r#ref), None, &Motion::Move, attempt).await,
            Mouse { r#ref, at, motion } => self.mouse(*r#ref, *at, motion, attempt).await,
            Keys { r#ref, keys, seconds } => self.press(keys, *seconds, *r#ref, attempt).await,
            Write { r#ref, text } => self.write(*r#ref, text, attempt).await,
            Look { region, pixels } => self.look(*region, *pixels).await,
            Search { query } => self.find(query, true).await,
            Fill { r#ref, text } => self.fill(*r#ref, text, attempt).await,
            Type { r#ref, text } => self.type_text(*r#ref, text, attempt).await,
            Check { r#ref } => self.set_checked(*r#ref, true, attempt).await,
            Uncheck { r#ref } => self.set_checked(*r#ref, false, attempt).await,
            Select { r#ref, options } => self.select(*r#ref, options, attempt).await,
            Press { key, r#ref } => {
                self.press(std::slice::from_ref(key), 0.0, *r#ref, attempt).await
            }
            Scroll { direction, r#ref, pixels } => {
                self.scroll(*direction, *r#ref, *pixels, attempt).await
            }
            Wait { text, gone, url } => self.wait([text, gone, url].map(Option::as_deref)).await,
            Handover { .. } => Ok(json!({})),
            Tabs {} => self.list_tabs().await,
            Tab { tab } => self.switch_tab(*tab),
            CloseTab { tab } => self.close_tab(*tab).await,
            Frames {} => self.list_frames().await,
            Dialog { answer, text } => self.answer_dialog(*answer, text.as_deref(), attempt).await,
            Downloads {} => {
                self.finish_downloads(attempt.patience).await;
                let state = self.state();
                let all: Vec<_> = state.downloads.iter().filter(|it| !it.is_by_hand).collect();
                let latest = all.get(all.len().saturating_sub(MAX_LISTED)..);
                let listing = json!({ "downloads": latest });
                Ok(merge(listing, listed_of("latest downloads", MAX_LISTED, all.len())))
            }
            Fetch { url, method, headers, body } => {
                self.fetch(url, method.as_deref(), headers, body.as_deref(), attempt).await
            }
            Eval { script } => self.eval(script, attempt).await,
            Upload { r#ref, files } => self.upload(*r#ref, files, attempt).await,
            Network { since } | Console { since } | Errors { since } => {
                self.observe(command, *since)
            }
        }?;
        if let Some(&mark) = attempt.acted.get() {
            let frame = command.target().and_then(|name| self.state().element(name).ok());
            self.settle(mark, frame.map(|element| element.frame)).await?;
        }
        Ok(result)
    }

    /// The role and name of an element.
    pub fn label(&self, name: Ref) -> Option<String> {
        self.state().element(name).ok().map(|element| element.label)
    }

    pub(crate) fn check_page(&self, command: &Command) -> Result<()> {
        let has_crashed = self.state().tab()?.has_crashed;
        let is_behind_dialog = self.state().is_behind_dialog();
        let leaves =
            matches!(command, Command::Back {} | Command::Forward {} | Command::Refresh {});
        match (has_crashed, is_behind_dialog) {
            (_, true) => Err(dialog_open()),
            _ if leaves => Ok(()),
            (true, _) => {
                let message = "The page has crashed, perhaps for want of memory.";
                Err(Fault::new(Code::Browser, message, "Use `refresh`, or open another page."))
            }
            _ => scheme::check(&self.url()?),
        }
    }

    fn observe(&self, command: &Command, since: Option<Since>) -> Result<Value> {
        let state: &mut State = &mut self.state();
        let since = since.map_or(0, |since| since.0.unwrap_or(state.last_action));
        let (now, journal) = (state.seq, &state.tab()?.journal);
        Ok(match command {
            Command::Network { .. } => journal.network.after(since, now),
            Command::Console { .. } => journal.console.after(since, now),
            _ => journal.errors.after(since, now),
        })
    }
}

pub(crate) fn dialog_open() -> Fault {
    let next = "Answer it with `dialog accept` or `dialog dismiss`.";
    Fault::new(Code::DialogOpen, "The page shows a dialog, and waits for its answer.", next)
}
