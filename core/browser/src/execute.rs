//! Runs one command: the checks before it, the part that does it, and the wait for its effects.

use std::time::Duration;

use hb_api::browser::{Command, Motion, Output};
use hb_api::{Code, Fault, Result};

use crate::acting::Acting;
use crate::attempt::Attempt;
use crate::cdp::methods::CloseBrowser;
use crate::downloads::Downloads;
use crate::fetch::FetchRequest;
use crate::guards::Secrets;
use crate::input::{self, Forms, Keyboard};
use crate::navigation::{HistoryStep, Navigator, OpenIn};
use crate::outline::SnapshotForm;
use crate::page::dialog_open;
use crate::performed::Performed;
use crate::read::{Reader, WaitConditions};
use crate::screenshot::Screenshots;
use crate::script::eval;
use crate::settle::{Settle, wait_for_document};
use crate::snapshot::{SearchMode, Snapshots};
use crate::tabs::TabControl;

pub(crate) struct Execution<'a> {
    pub(crate) command: &'a Command,
    pub(crate) attempt: &'a Attempt,
    pub(crate) downloads: &'a Downloads,
}

impl Execution<'_> {
    pub(crate) async fn run(&self) -> Result<Performed> {
        let Self { command, attempt, .. } = *self;
        let page = &attempt.page;
        let element = command.target().map(|target| page.element(target)).transpose()?;
        if let Some(element) = element.filter(|_| command.is_action()) {
            Secrets(page).refuse_captcha(&element.frame, &element.label)?;
        }
        if command.needs_page() {
            page.require_usable_for(command)?;
        }
        // A dialog blocks the page until it is answered, and with it the call that opened it.
        let dialog_opens = page.state.wait_for(|state| {
            state.tabs.is_blocked_by_dialog(page.number(state))
                && (attempt.has_acted() || command.needs_page())
        });
        tokio::select! {
            biased;
            result = Box::pin(self.perform_and_settle()) => result,
            opened = dialog_opens => opened.and_then(|()| self.interrupted_by_dialog()),
        }
    }

    fn interrupted_by_dialog(&self) -> Result<Performed> {
        use Command::*;
        if !self.attempt.has_acted() {
            return Err(dialog_open());
        }
        let mut performed = Performed::default();
        if matches!(
            self.command,
            Type { .. } | Write { .. } | Fill { .. } | Drag { .. } | Fetch { .. } | Eval { .. }
        ) {
            let note = "A dialog cut this short. Its remaining input or its result is lost.";
            performed.remarks.add_note(note);
        }
        Ok(performed)
    }

    async fn perform_and_settle(&self) -> Result<Performed> {
        let page = &self.attempt.page;
        if self.command.needs_page() {
            wait_for_document(page).await;
        }
        let acting = match self.command.is_action() {
            true => Some(Acting::begin(self.attempt, self.command).await),
            false => None,
        };
        let performed = self.perform().await?;
        drop(acting);
        if let Some(since) = self.attempt.acted_at() {
            let element = self.command.target().and_then(|target| page.element(target).ok());
            let frame =
                element.as_ref().map(|element| &element.frame).or(self.attempt.input_frame.get());
            Settle { page, attempt: Some(self.attempt), since }.wait(frame).await?;
        }
        Ok(performed)
    }

    async fn perform(&self) -> Result<Performed> {
        use Command::*;
        let attempt = self.attempt;
        let page = &attempt.page;
        let navigator = Navigator(attempt);
        let mouse = input::Mouse(attempt);
        let keyboard = Keyboard(attempt);
        let forms = Forms(attempt);
        Ok(match self.command {
            Open { url, new_tab, .. } => {
                let tab = if *new_tab { OpenIn::NewTab } else { OpenIn::SameTab };
                navigator.open(url, tab, self.downloads).await?.into()
            }
            Back {} => navigator.traverse(HistoryStep::Back).await?.into(),
            Forward {} => navigator.traverse(HistoryStep::Forward).await?.into(),
            Refresh {} => navigator.reload().await?.into(),
            Dialog { answer, text } => {
                navigator.answer_dialog(*answer, text.as_deref().unwrap_or_default()).await?.into()
            }
            Close {} => page.cdp.browser().call(CloseBrowser {}).await.map(drop)?.into(),
            Tabs {} => Output::Tabs { tabs: TabControl(page).list().await? }.into(),
            Tab { tab } => TabControl(page).switch(*tab)?.into(),
            CloseTab { tab } => TabControl(page).close(*tab).await?.into(),

            Snapshot { offset: Some(offset), .. } => Snapshots(page).continue_at(*offset)?,
            Snapshot { r#ref, interactive, changes, .. } => {
                let form = SnapshotForm { scope: *r#ref, controls_only: *interactive };
                match changes {
                    true => Snapshots(page).take_changes(form).await?,
                    false => Snapshots(page).take(form).await?,
                }
            }
            Find { text } => Snapshots(page).search(text, SearchMode::AllWords).await?,
            Search { query } => Snapshots(page).search(query, SearchMode::Description).await?,
            Get { what, r#ref, name, offset } => {
                let offset = offset.unwrap_or(0);
                Reader(page).property(*what, *r#ref, name.as_deref(), offset).await?.into()
            }
            Frames {} => Reader(page).frames().await?,
            Wait { text, gone, url } => {
                let [has_text, lacks_text, url_contains] = [text, gone, url].map(Option::as_deref);
                Reader(page)
                    .wait(WaitConditions { has_text, lacks_text, url_contains })
                    .await?
                    .into()
            }
            Network { since } => Reader(page).journal(|journal| &journal.network, *since)?.into(),
            Console { since } => Reader(page).journal(|journal| &journal.console, *since)?.into(),
            Errors { since } => Reader(page).journal(|journal| &journal.errors, *since)?.into(),
            Downloads {} => self.downloads.list(attempt.ready_timeout).await,

            Screenshot { r#ref: None, full_page: false, offset: None } => {
                Screenshots(page).viewport().await?
            }
            Screenshot { r#ref, offset, .. } => {
                Screenshots(page).whole(*r#ref, offset.unwrap_or(0), attempt).await?
            }
            Look { region, pixels } => Screenshots(page).for_model(*region, *pixels).await?.into(),

            Click { r#ref: Some(target), at: None, double, right } => {
                mouse.on_element(*target, &Motion::click(*double, *right)).await?.into()
            }
            Click { r#ref: None, at: Some(at), double, right } => {
                let point = Screenshots(page).point_in_view(at.0).await?;
                mouse.at_point(point, &Motion::click(*double, *right)).await?.into()
            }
            Click { .. } => {
                return Err(Fault::new(
                    Code::Usage,
                    "A click takes a ref or a point.",
                    "Give one of the two.",
                ));
            }
            Drag { r#ref, onto } => mouse.drag_element(*r#ref, *onto).await?.into(),
            Hover { r#ref } => mouse.on_element(*r#ref, &Motion::Move).await?.into(),
            Mouse { r#ref: Some(target), motion, .. } => {
                mouse.on_element(*target, motion).await?.into()
            }
            Mouse { at: Some(point), motion, .. } => mouse.at_point(*point, motion).await?.into(),
            Mouse { .. } => {
                return Err(Fault::new(Code::Usage, "The mouse has no target.", "Give one."));
            }
            Scroll { direction, r#ref, pixels } => {
                mouse.scroll(*direction, *r#ref, *pixels).await?.into()
            }

            Press { key, r#ref } => {
                keyboard.press(*r#ref, std::slice::from_ref(key), Duration::ZERO).await?.into()
            }
            Keys { r#ref, keys, seconds } => {
                let duration = Duration::try_from_secs_f64(*seconds).unwrap_or_default();
                keyboard.press(*r#ref, keys, duration).await?.into()
            }
            Write { r#ref, text } => keyboard.write(*r#ref, text).await?.into(),

            Fill { r#ref, text } => forms.fill(*r#ref, text).await?,
            Type { r#ref, text } => forms.append(*r#ref, text).await?.into(),
            Check { r#ref } => forms.set_checked(*r#ref, true).await?.into(),
            Uncheck { r#ref } => forms.set_checked(*r#ref, false).await?.into(),
            Select { r#ref, options } => forms.select(*r#ref, options).await?.into(),
            Upload { r#ref, files } => forms.upload(*r#ref, files).await?.into(),

            Fetch { url, method, headers, body } => {
                let [method, body] = [method, body].map(Option::as_deref);
                FetchRequest { url, method, headers, body }.send(attempt).await?
            }
            Eval { script } => eval(script, attempt).await?,
            // The caller asks the user. The browser has nothing to do.
            Handover { .. } | Ask { .. } => Performed::default(),
        })
    }
}
