//! Gives control of a run's page or desktop to the user, passes their input on, and takes it back.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_api::account::Protection;
use hb_api::browser::{Command, Input, PopupAnswer};
use hb_api::{Code, Fault, Result};
use hb_browser::ExportedLogin;
use hb_desktop::Action;
use hb_store::accounts::WithoutKeyring;
use hb_store::project::Project;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::approvals::ApprovalQueue;
use crate::changes::Observed;
use crate::info::RunInfo;
use crate::lifecycle::{Ending, Lifecycle};
use crate::login::LoginGuard;
use crate::recording::StatusRecorder;
use crate::steps::Steps;
use crate::supervisor::Control;
use crate::transfers::Upload;

/// How long the proxy gets to confirm that control changes hands.
const PROXY_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a navigation gets to fail. After that it goes on by itself, and shows in the live view.
const NAVIGATION_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a page gets to give its login, or to take an answer.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Takeover {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    approvals: Arc<ApprovalQueue>,
    login: Arc<LoginGuard>,
    status: Arc<StatusRecorder>,
    steps: Arc<Steps>,
    /// Who the proxy knows to be in control. The user's input is dropped until it knows that they are.
    proxy_knows: Observed<Operator>,
    /// Held for the whole of each change of control.
    transition: Arc<Mutex<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Agent,
    User,
}

impl Takeover {
    pub(crate) fn new(
        info: &Arc<RunInfo>,
        lifecycle: &Arc<Lifecycle>,
        approvals: &Arc<ApprovalQueue>,
        login: &Arc<LoginGuard>,
        status: &Arc<StatusRecorder>,
        steps: &Arc<Steps>,
    ) -> Arc<Self> {
        Arc::new(Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            approvals: approvals.clone(),
            login: login.clone(),
            status: status.clone(),
            steps: steps.clone(),
            proxy_knows: Observed::new(Operator::Agent, &info.changes),
            transition: Arc::default(),
        })
    }

    /// Gives control to the user, and cancels the steps that the agent still has in progress.
    pub async fn take_over(self: &Arc<Self>) -> Result<()> {
        if let Some(refusal) = &self.info.profile.takeover_refusal {
            return Err(refusal.clone());
        }
        let transition = self.transition.clone().lock_owned().await;
        if self.is_taken_over() {
            return Ok(());
        }
        if self.lifecycle.has_started() {
            self.tell_proxy(Operator::User).await?;
        } else {
            tokio::spawn(self.clone().tell_proxy_once_started());
        }
        self.login.note_login(&[]);
        self.approvals.note_takeover()?;
        self.lifecycle.note_work_done();
        self.steps.cancel_deferred();
        self.status.record();
        if let Some(browser) = self.lifecycle.current_browser() {
            // If this fails, nothing is copied out until it has worked.
            let _ = browser.user_input().clear_clipboard().await;
        }
        if let Some(desktop) = self.lifecycle.current_desktop() {
            // The model may have left a key down. `give_back` waits for this, or it could release
            // the keys of the model's next chord.
            tokio::spawn(async move {
                let _ = desktop.reset_input().await;
                drop(transition);
            });
        }
        Ok(())
    }

    pub async fn give_back(&self) -> Result<()> {
        let _transition = self.transition.lock().await;
        if !self.is_taken_over() {
            return Err(not_in_control());
        }
        self.proxy_knows.update(|operator| *operator = Operator::Agent);
        if let Some(browser) = self.lifecycle.current_browser() {
            self.login.note_login_page(&browser);
            browser.interceptor().withdraw_login();
            browser.user_input().hand_back().await.inspect_err(|_| {
                self.proxy_knows.update(|operator| *operator = Operator::User);
            })?;
        }
        if let Some(desktop) = self.lifecycle.current_desktop() {
            desktop.await_apps().await?;
            desktop.reset_input().await?;
        }
        // Writes are recognised by their paths, so the agent must not go on until those are logged.
        if self.lifecycle.has_started() {
            self.tell_proxy(Operator::Agent).await?;
        }
        self.approvals.note_given_back();
        self.status.record();
        Ok(())
    }

    /// Fails unless the user is in control. Each call counts as a sign that they are still there.
    pub fn admit_input(&self) -> Result<()> {
        if !self.is_taken_over() || *self.proxy_knows.get() != Operator::User {
            return Err(not_in_control());
        }
        self.approvals.note_user_input();
        Ok(())
    }

    /// Sends a key or a mouse event to the browser. It is dropped unless the user is in control.
    pub fn send_input(&self, input: &Input) {
        if let (Ok(()), Some(browser)) = (self.admit_input(), self.lifecycle.current_browser()) {
            if matches!(input, Input::Key { .. } | Input::Text { .. }) {
                self.login.note_login_page(&browser);
            }
            browser.user_input().send(input);
        }
    }

    /// Presses a button of the browser's window, such as Back. It is not a step, and is not recorded.
    pub async fn navigate(&self, command: &Command) -> Result<()> {
        use Command::{Back, CloseTab, Dialog, Forward, Open, Refresh, Tab};
        let browser = self.lifecycle.browser().await?;
        let is_settled = || *self.proxy_knows.get() == Operator::User || !self.is_taken_over();
        let _ = timeout(PROXY_TIMEOUT, self.info.changes.until(is_settled)).await;
        self.admit_input()?;
        let loads = matches!(command, Open { .. } | Back {} | Forward {} | Refresh {});
        if !loads && !matches!(command, Tab { .. } | CloseTab { .. } | Dialog { .. }) {
            let message = "The browser's window has no such button.";
            return Err(Fault::new(Code::Usage, message, "Reload the page."));
        }
        browser.user_input().take_over();
        let attempt = browser.attempt(None, command, NAVIGATION_TIMEOUT);
        let result = timeout(NAVIGATION_TIMEOUT, browser.execute(command, &attempt)).await;
        match result {
            // The user is shown the popup for that login.
            Ok(Err(fault)) if fault.code != Code::LoginNeeded => Err(fault),
            _ => Ok(()),
        }
    }

    /// Answers what the browser asks outside the page. Like the user's keys, that is not recorded.
    pub async fn answer_popup(&self, id: u64, answer: PopupAnswer) -> Result<()> {
        self.admit_input()?;
        let browser = self.lifecycle.browser().await?;
        browser.user_input().take_over();
        let popups = browser.popups();
        match answer {
            PopupAnswer::Login { user, password } => {
                self.login.note_login_page(&browser);
                self.login.start_intercepting(&browser).await?;
                // It may wait for the page, and must not go ahead once the agent has that again.
                let is_given_back = || *self.proxy_knows.get() != Operator::User;
                tokio::select! {
                    biased;
                    _ = self.info.changes.until(is_given_back) => Err(not_in_control()),
                    done = in_time(popups.log_in(id, user, password)) => done,
                }
            }
            PopupAnswer::Files { files } => {
                let uploads = Upload::chosen(files)?;
                let paths =
                    Upload::copy_all_into_sandbox(&uploads, &Control::of(&self.info)).await?;
                in_time(popups.choose_files(id, &paths)).await
            }
            PopupAnswer::Picker { value } => in_time(popups.pick(id, &value)).await,
            PopupAnswer::Cancel => in_time(popups.cancel(id)).await,
        }
    }

    /// The text on the sandbox's clipboard.
    pub async fn copied_text(&self) -> Result<String> {
        self.admit_input()?;
        self.lifecycle.browser().await?.user_input().copied_text().await
    }

    /// Saves the browser's cookies and storage as an account. Also returns the databases that are not in it.
    pub async fn save_account(&self, name: &str) -> Result<(Protection, Vec<String>)> {
        self.admit_input()?;
        let browser = self.lifecycle.browser().await?;
        let ExportedLogin { login, unsaved } = in_time(browser.logins().export()).await?;
        // A policy in the user's home folder does not make everything below it a project.
        let is_project =
            |folder: &&Path| !std::env::home_dir().is_some_and(|home| home.starts_with(folder));
        let project = self.info.project.as_ref().map(Project::folder).filter(is_project);
        let services = &self.info.services;
        let fallback = match project {
            Some(folder) if services.home.path().starts_with(folder) => WithoutKeyring::Refuse,
            _ => WithoutKeyring::SaveUnencrypted,
        };
        Ok((services.accounts().store(name, login, fallback).await?, unsaved))
    }

    pub async fn open_app(&self, app: String) -> Result<()> {
        self.admit_input()?;
        self.lifecycle.desktop().await?.perform(&Action::OpenApp { app }).await.map(drop)
    }

    /// Types `text` on the desktop. Typing stops if the user gives control back meanwhile.
    pub async fn type_text(&self, text: &str) -> Result<()> {
        let desktop = self.lifecycle.desktop().await?;
        self.admit_input()?;
        tokio::select! {
            typed = desktop.type_for_user(text) => typed,
            () = self.approvals.until(|state| !state.is_taken_over()) => Err(not_in_control()),
        }
    }

    fn is_taken_over(&self) -> bool {
        self.approvals.state().is_taken_over()
    }

    /// While the user is in control, the audit log keeps only the method and host of each request.
    async fn tell_proxy(&self, operator: Operator) -> Result<()> {
        let telling = async {
            let mut control = Control::of(&self.info).connect().await?;
            // hb does not drive a desktop's browser, so only the proxy can guard its login.
            if self.lifecycle.current_desktop().is_some() {
                control.guard_login().await?;
            }
            control.handover(operator == Operator::User).await
        };
        let why = match timeout(PROXY_TIMEOUT, telling).await {
            Ok(Ok(())) => {
                self.proxy_knows.update(|known| *known = operator);
                return Ok(());
            }
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        let message = format!("The run's proxy did not confirm the change of control: {why}.");
        Err(Fault::new(Code::System, message, "Try again, or stop the run."))
    }

    /// For a run that is taken over while its sandbox starts.
    async fn tell_proxy_once_started(self: Arc<Self>) {
        self.info.changes.until(|| self.lifecycle.has_started()).await;
        let _transition = self.transition.lock().await;
        if self.is_taken_over()
            && let Err(fault) = self.tell_proxy(Operator::User).await
        {
            self.lifecycle.conclude(Ending::Failed(fault));
        }
    }
}

async fn in_time<T>(asking_page: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PAGE_TIMEOUT, asking_page).await.map_err(|_| {
        Fault::new(
            Code::Timeout,
            "The page does not answer.",
            "Answer what waits for you, and try again.",
        )
    })?
}

fn not_in_control() -> Fault {
    Fault::new(Code::NotReady, "You do not have control of this page.", "Take it over first.")
}
