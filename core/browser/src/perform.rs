//! Carries out one command, and says what came of it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cdp::{Fields, ROOT};
use crate::command::{Command, Ref, Since};
use crate::fault::{Code, Fault, Result, clip};
use crate::state::{Phase, State};
use crate::{Browser, scheme};

/// One command in progress.
pub struct Attempt {
    /// How long to wait for a target that cannot take the action yet.
    pub(crate) patience: Duration,
    /// The browser's `seq` when it began.
    pub(crate) began: u64,
    /// The same when it first did something to the page. Before that, it can be dropped with no effect.
    acted: watch::Sender<Option<u64>>,
}

/// A document, as the person is told of it when they are asked.
#[derive(Clone, Debug)]
pub struct Place {
    /// Its URL.
    pub url: String,
    /// Tells it from every other document of the run.
    pub document: u64,
}

/// A request that has had no reply.
pub struct Unanswered {
    /// Its method.
    pub method: String,
    /// Its host.
    pub host: String,
    /// Whether the current tab is frozen until the reply comes.
    pub freezes: bool,
    /// Whether it followed the attempt's action.
    pub is_caused: bool,
}

impl Attempt {
    /// Whether the page has felt it.
    pub fn has_acted(&self) -> bool {
        self.acted.borrow().is_some()
    }
}

impl Browser {
    /// Begins a command.
    pub fn attempt(&self, patience: Duration) -> Attempt {
        Attempt { patience, began: self.state().seq, acted: watch::Sender::new(None) }
    }

    /// Carries out `command`. The caller bounds the time, and has settled what the policy allows.
    ///
    /// The files of an upload are paths in the sandbox.
    pub async fn perform(&self, command: &Command, attempt: &Attempt) -> Result<Value> {
        if let Some(name) = command.target() {
            let mut state = self.state();
            let frame = state.element(name)?.frame;
            state.current = state.frame(&frame)?.tab;
        }
        let tab = self.state().current;
        if command.needs_page() {
            self.check_page(command)?;
        }
        let opens_dialog = self.until(|state| {
            let is_ours = !matches!(command, Command::Dialog { .. }) || attempt.has_acted();
            let tab = if attempt.has_acted() { state.current } else { tab };
            let is_open = state.tabs.get(&tab).is_some_and(|tab| tab.dialog.is_some());
            (is_open && is_ours && (attempt.has_acted() || command.needs_page())).then_some(())
        });
        tokio::select! {
            biased;
            result = Box::pin(self.dispatch(command, attempt)) => result,
            // The page stands still until the dialog is answered, and so does the call that opened it.
            opened = opens_dialog => match opened.map(|()| attempt.has_acted())? {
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
            Open { url, new_tab } => self.open(url, *new_tab, attempt).await,
            Back {} => self.travel(false, attempt).await,
            Forward {} => self.travel(true, attempt).await,
            Refresh {} => self.refresh(attempt).await,
            Close {} => self.cdp.call(ROOT, "Browser.close", json!({})).await,
            Snapshot { offset: Some(offset), .. } => self.read_on(*offset),
            Snapshot { r#ref, interactive, changes, .. } => {
                self.snapshot(*r#ref, *interactive, *changes).await
            }
            Find { text } => self.find(text).await,
            Get { what, r#ref, name, offset } => {
                self.get(*what, *r#ref, name.as_deref(), offset.unwrap_or(0)).await
            }
            Screenshot { r#ref, full_page } => self.screenshot(*r#ref, *full_page, attempt).await,
            Click { r#ref, double, right } => self.click(*r#ref, *double, *right, attempt).await,
            Hover { r#ref } => self.hover(*r#ref, attempt).await,
            Fill { r#ref, text } => self.fill(*r#ref, text, attempt).await,
            Type { r#ref, text } => self.type_text(*r#ref, text, attempt).await,
            Check { r#ref } => self.set_checked(*r#ref, true, attempt).await,
            Uncheck { r#ref } => self.set_checked(*r#ref, false, attempt).await,
            Select { r#ref, options } => self.select(*r#ref, options, attempt).await,
            Press { key, r#ref } => self.press(key, *r#ref, attempt).await,
            Scroll { direction, r#ref, pixels } => {
                self.scroll(*direction, *r#ref, *pixels, attempt).await
            }
            Wait { text, gone, url } => self.wait([text, gone, url].map(Option::as_deref)).await,
            Tabs {} => self.list_tabs().await,
            Tab { tab } => self.switch_tab(*tab),
            CloseTab { tab } => self.close_tab(*tab).await,
            Frames {} => self.list_frames().await,
            Dialog { answer, text } => self.answer_dialog(*answer, text.as_deref(), attempt).await,
            Downloads {} => {
                self.finish_downloads(attempt.patience).await;
                Ok(json!({ "downloads": self.state().downloads }))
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
        let acted = *attempt.acted.borrow();
        if let Some(mark) = acted {
            let frame = command.target().and_then(|name| self.state().element(name).ok());
            self.settle(mark, frame.map(|element| element.frame)).await?;
        }
        Ok(result)
    }

    /// Marks the moment from which the page may have felt the attempt.
    pub(crate) fn act(&self, attempt: &Attempt) {
        if !attempt.has_acted() {
            let mut state = self.state();
            state.last_action = state.seq;
            attempt.acted.send_replace(Some(state.seq));
        }
    }

    /// Where the current tab stands, and what has happened there that the agent has not been told.
    pub async fn report(&self, attempt: &Attempt) -> Value {
        let main = self.state().tab().map(|tab| tab.main.clone()).unwrap_or_default();
        let info = self.cdp.call(ROOT, "Target.getTargetInfo", json!({ "targetId": main }));
        let info = tokio::time::timeout(Duration::from_secs(1), info).await;
        let info = info.ok().and_then(Result::ok).unwrap_or_default();
        let state = &mut *self.state();
        let is_new = |tab: &crate::state::Tab| tab.opened > attempt.began && tab.main != main;
        let new_tabs: Vec<_> = state.tabs.iter().filter(|it| is_new(it.1)).map(|it| it.0).collect();
        let downloads: Vec<_> =
            state.downloads.iter().filter(|it| it.seq > attempt.began).collect();
        let tab = state.tabs.get(&state.current);
        let fields = [
            ("tab", json!(tab.map(|_| state.current))),
            ("url", json!(state.frames.get(&main).map(|frame| &frame.url))),
            ("title", json!(tab.map(|_| clip(info.text("/targetInfo/title"), 200)))),
            ("loading", json!(tab.is_some_and(|tab| tab.progress.phase != Phase::Idle))),
            ("dialog", json!(tab.and_then(|tab| tab.dialog.as_ref()))),
            ("new_tabs", json!(new_tabs)),
            ("downloads", json!(downloads)),
            ("refusals", json!(std::mem::take(&mut state.traffic.refusals))),
        ];
        let says_nothing = |value: &Value| [json!(null), json!(false), json!([])].contains(value);
        fields.into_iter().filter(|(_, value)| !says_nothing(value)).collect()
    }

    /// The requests that a hold may be keeping.
    pub fn unanswered(&self, attempt: &Attempt) -> Vec<Unanswered> {
        let (state, acted) = (self.state(), *attempt.acted.borrow());
        let main = state.tabs.get(&state.current).map(|tab| &tab.main);
        let flights = state.traffic.flights.values().filter(|flight| !flight.has_reply);
        let describe = |flight: &crate::traffic::Flight| Unanswered {
            method: flight.method.clone(),
            host: flight.host().unwrap_or_default(),
            freezes: flight.is_navigation() && Some(&flight.frame) == main,
            is_caused: acted.is_some_and(|mark| flight.seq > mark),
        };
        flights.map(describe).collect()
    }

    /// The document of an element, or else that of the current tab.
    pub fn place(&self, name: Option<Ref>) -> Result<Place> {
        let state = &mut *self.state();
        let id = match name {
            Some(name) => state.element(name)?.frame,
            None => state.tab()?.main.clone(),
        };
        state.frame(&id).map(|frame| Place { url: frame.url.clone(), document: frame.document })
    }

    /// The role and name of an element.
    pub fn label(&self, name: Ref) -> Option<String> {
        self.state().element(name).ok().map(|element| element.label)
    }

    fn check_page(&self, command: &Command) -> Result<()> {
        let tab = self.state().tab().map(|tab| (tab.has_crashed, tab.dialog.is_some()))?;
        let leaves =
            matches!(command, Command::Back {} | Command::Forward {} | Command::Refresh {});
        match tab {
            (_, true) => Err(dialog_open()),
            _ if leaves => Ok(()),
            (true, _) => {
                let message = "The page has crashed, perhaps for want of memory.";
                Err(Fault::new(Code::Browser, message, "Use `refresh`, or open another page."))
            }
            _ => scheme::check(&self.place(None)?.url),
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

/// The fields of both objects. Those of `more` win.
pub fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}

pub(crate) fn dialog_open() -> Fault {
    let next = "Answer it with `dialog accept` or `dialog dismiss`.";
    Fault::new(Code::DialogOpen, "The page shows a dialog, and waits for its answer.", next)
}
