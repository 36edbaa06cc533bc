//! Carries out a model's calls in a browser.

use std::collections::HashMap;
use std::time::Duration;

use hb_api::browser::{Answer, Command, JournalPage, Output, Ref, Since, TabInfo, View, scheme};
use hb_api::step::StepReply;
use hb_api::{Code, Fault, Message, Reply, Result, Status};
use hb_browser::Browser;
use hb_model::{
    BrowseTool, BrowserAction, BrowserCall, BrowserState, DEFAULT_SCALE, ResultBlock, ResultForm,
    Screenshots, TabState, ToolCall, ToolOutcome, Toolset,
};
use tokio::time::{sleep, timeout};

use super::shortcuts::Shortcuts;
use super::turns::TaskTools;
use crate::driver::StepDriver;
use crate::model::{RunBudget, outcome_of};

/// How long hb waits for facts about a page that it can do without.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct BrowserTools<'a> {
    driver: &'a StepDriver<'a>,
    pub(super) shortcuts: Shortcuts<'a>,
    screenshots: Screenshots,
    /// That of the last screenshot, in whose pixels the model gives coordinates.
    scale: f64,
    /// The last sequence number that the model has seen, for each tab and journal.
    read_up_to: HashMap<(u32, Journal), u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Journal {
    Console,
    Errors,
    Network,
}

impl TaskTools for BrowserTools<'_> {
    async fn call(&mut self, call: &ToolCall, budget: &mut RunBudget<'_>) -> Result<ToolOutcome> {
        if call.toolset != Some(Toolset::Browser) {
            return match BrowseTool::parse(call) {
                Ok(tool) => self.use_tool(tool, budget).await,
                Err(invalid) => Ok(invalid.into()),
            };
        }
        let call = match BrowserCall::parse(call, self.scale) {
            Ok(call) => call,
            Err(invalid) => return Ok(invalid.into()),
        };
        // The time limit cuts only waiting short. An action on the page is left to finish.
        match call.action {
            BrowserAction::Sleep(_) | BrowserAction::HoldKey(_) => {
                budget.within_time(self.use_browser(call)).await
            }
            _ => Ok(self.use_browser(call).await),
        }
    }
}

impl<'a> BrowserTools<'a> {
    pub(super) fn new(
        driver: &'a StepDriver<'a>,
        shortcuts: Shortcuts<'a>,
        screenshots: Screenshots,
    ) -> Self {
        Self { driver, shortcuts, screenshots, scale: DEFAULT_SCALE, read_up_to: HashMap::new() }
    }

    async fn use_tool(
        &mut self,
        tool: BrowseTool,
        budget: &mut RunBudget<'_>,
    ) -> Result<ToolOutcome> {
        match tool {
            BrowseTool::FindShortcuts { words } => {
                Ok(ToolOutcome::text(&self.shortcuts.list(&words)))
            }
            BrowseTool::RunAdapter { name, args, account } => {
                budget.within_time(self.shortcuts.run_adapter(&name, args, account)).await
            }
            BrowseTool::RunRoutine { name, inputs } => {
                budget.within_time(self.shortcuts.run_routine(&name, inputs)).await
            }
            BrowseTool::OpenWithAccount { url, account } => {
                Ok(step_outcome(self.open(&url, Some(account)).await))
            }
            BrowseTool::AnswerDialog { accept, text } => {
                let answer = if accept { Answer::Accept } else { Answer::Dismiss };
                Ok(step_outcome(self.driver.perform(Command::Dialog { answer, text }).await))
            }
        }
    }

    async fn use_browser(
        &mut self,
        BrowserCall { tab, action, result_form }: BrowserCall,
    ) -> ToolOutcome {
        let browser = match self.driver.browser().await {
            Ok(browser) => browser,
            Err(fault) => return step_outcome(fault.into()),
        };
        let before = browser.tabs().open();
        let tab = tab.unwrap_or(before.current);
        if tab != before.current {
            let switched = self.driver.perform(Command::Tab { tab }).await;
            if switched.status != Status::Ok {
                return step_outcome(switched);
            }
        }
        let outcome = match self.act(&browser, action, tab).await {
            ToolOutcome::Done(_) if result_form != ResultForm::ContentAndState => {
                ToolOutcome::Done(Vec::new())
            }
            outcome => outcome,
        };
        let ToolOutcome::Done(mut content) = outcome else { return outcome };
        let is_new = |tab: &TabState| {
            let was_open = before.all.iter().any(|number| number.to_string() == tab.tab_id);
            !was_open && (tab.active || result_form != ResultForm::StateOfNewTab)
        };
        content
            .push(ResultBlock::BrowserState(BrowserState::new(self.tabs(&browser).await, is_new)));
        ToolOutcome::Done(content)
    }

    async fn act(&mut self, browser: &Browser, action: BrowserAction, tab: u32) -> ToolOutcome {
        let reply = match action {
            BrowserAction::Command(Command::Look { .. })
                if self.screenshots == Screenshots::Forbidden =>
            {
                let message = "The user's settings do not let you have screenshots.";
                Fault::new(Code::ToolOff, message, "Use read_page.").into()
            }
            BrowserAction::Command(Command::Open { url, new_tab: false, .. }) => {
                self.open(&url, None).await
            }
            BrowserAction::Command(command) | BrowserAction::HoldKey(command) => {
                self.driver.perform(command).await
            }
            BrowserAction::ReadPage { snapshot, depth } => {
                limit_depth(self.driver.perform(snapshot).await, depth)
            }
            BrowserAction::SetField { field, text } => self.set_field(browser, field, text).await,
            BrowserAction::ReadConsole => self.read_console(tab).await,
            BrowserAction::ReadNetwork => self.read_journal(tab, Journal::Network).await,
            BrowserAction::Sleep(duration) => {
                sleep(duration).await;
                return outcome_of(&Reply::ok(Message::new("Waited.")));
            }
        };
        match (&reply.status, reply.body.as_ref().map(|body| &body.output)) {
            (Status::Ok, Some(Output::View(View { jpeg, scale }))) => {
                self.scale = if *scale > 0.0 { *scale } else { self.scale };
                ToolOutcome::Done(vec![ResultBlock::jpeg(jpeg.clone())])
            }
            _ => step_outcome(reply),
        }
    }

    async fn open(&self, url: &str, account: Option<String>) -> StepReply {
        match scheme::typed(url, None) {
            Ok(url) => {
                self.driver
                    .perform(Command::Open { url: url.into(), new_tab: false, account })
                    .await
            }
            Err(fault) => fault.into(),
        }
    }

    /// If the page cannot say what kind of field it is, `fill` is tried, which then reports why.
    async fn set_field(&self, browser: &Browser, field: Ref, text: String) -> StepReply {
        let command = match timeout(QUERY_TIMEOUT, browser.elements().is_select(field)).await {
            Ok(Ok(true)) => Command::Select { r#ref: field, options: vec![text] },
            _ => Command::Fill { r#ref: field, text },
        };
        self.driver.perform(command).await
    }

    /// The toolset has one console, where hb has a journal of messages and another of errors.
    async fn read_console(&mut self, tab: u32) -> StepReply {
        let mut reply = self.read_journal(tab, Journal::Console).await;
        let Some(messages) = journal_page(&mut reply) else { return reply };
        let mut errors_reply = self.read_journal(tab, Journal::Errors).await;
        let Some(errors) = journal_page(&mut errors_reply) else { return errors_reply };
        messages.entries.append(&mut errors.entries);
        messages.entries.sort_by_key(|entry| entry.seq);
        messages.more |= errors.more;
        messages.dropped |= errors.dropped;
        reply
    }

    async fn read_journal(&mut self, tab: u32, journal: Journal) -> StepReply {
        let since = self.read_up_to.get(&(tab, journal)).map(|seq| Since(Some(*seq)));
        let command = match journal {
            Journal::Console => Command::Console { since },
            Journal::Errors => Command::Errors { since },
            Journal::Network => Command::Network { since },
        };
        let mut reply = self.driver.perform(command).await;
        self.read_up_to.extend(journal_page(&mut reply).map(|page| ((tab, journal), page.seq)));
        reply
    }

    async fn tabs(&self, browser: &Browser) -> Vec<TabState> {
        self.driver.wait_for_control().await;
        let listed = timeout(QUERY_TIMEOUT, browser.tabs().list()).await.ok();
        if let Some(Ok(tabs)) = listed.map(|tabs| browser.secrets().mask().apply(tabs?)) {
            let state = |TabInfo { tab, url, title, current, .. }| TabState {
                tab_id: tab.to_string(),
                title: title.into_data(),
                url: url.into_data(),
                active: current,
            };
            return tabs.into_iter().map(state).collect();
        }
        // The API refuses a state that lacks an open tab, so the numbers alone must do.
        let open = browser.tabs().open();
        let state = |tab: &u32| TabState {
            tab_id: tab.to_string(),
            title: String::new(),
            url: String::new(),
            active: *tab == open.current,
        };
        open.all.iter().map(state).collect()
    }
}

fn journal_page(reply: &mut StepReply) -> Option<&mut JournalPage> {
    match &mut reply.body.as_mut()?.output {
        Output::Journal(page) => Some(page),
        _ => None,
    }
}

/// Drops the lines of a snapshot that are nested deeper than `depth`.
fn limit_depth(reply: StepReply, depth: usize) -> StepReply {
    reply.map(|mut body| {
        let Output::Snapshot(page) = &mut body.output else { return body };
        let is_shallow = |line: &&str| (line.len() - line.trim_start().len()) / 2 < depth;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            page.snapshot.as_data().lines().partition(is_shallow);
        if !dropped.is_empty() {
            body.remarks.add_note(format!("Lines below that depth: {}.", dropped.len()));
            page.snapshot = kept.join("\n").into();
        }
        body
    })
}

/// The model can neither open a file on this machine nor ask for the next piece of a page.
fn step_outcome(reply: StepReply) -> ToolOutcome {
    outcome_of(&reply.map(|mut body| {
        body.screenshot = None;
        body.output.take_path();
        if body.output.take_next_offset().is_some() {
            body.remarks.add_note("The page goes on. Use find, or read a part of it by its ref.");
        }
        body
    }))
}
