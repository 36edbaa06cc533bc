//! Questions to the user at a terminal. No other input can answer one.

mod adapter;
mod hold;
mod policy;
mod schedule;

use std::io::{self, IsTerminal};

use hb_api::{Fault, Feature, Result};
use hb_prompt::Terminal;

pub(crate) use self::hold::HoldPrompt;

/// The user's terminal.
pub(crate) struct Prompt(Terminal);

/// Something to confirm: what the user is shown, and the yes-or-no question below it.
pub(crate) struct Question {
    pub(crate) card: String,
    pub(crate) question: String,
}

impl Prompt {
    /// Returns `None` unless stdin is a terminal, so that a piped answer does not count.
    pub(crate) fn open() -> Option<Self> {
        io::stdin().is_terminal().then(Terminal::open)?.map(Self)
    }

    /// Like [`Self::open`], with an error that says that `action` needs a terminal.
    pub(crate) fn require(action: &str) -> Result<Self> {
        Self::open().ok_or_else(|| {
            let message = format!("{action} is for the user, and needs a terminal.");
            let next = "Ask the user to run this command at a terminal of their own.";
            Fault::refused("no-approver", message, next)
        })
    }

    pub(crate) fn terminal(&self) -> &Terminal {
        &self.0
    }

    pub(crate) async fn say(&self, text: &str) -> Result<()> {
        self.0.write(text).await.map_err(terminal_error)
    }

    pub(crate) async fn confirm(&self, Question { card, question }: &Question) -> Result<bool> {
        self.0.confirm(card, question).await.map_err(terminal_error)
    }

    /// Like [`Self::confirm`], with an error if the answer is no.
    pub(crate) async fn require_yes(&self, question: &Question) -> Result<()> {
        self.confirm(question).await?.then_some(()).ok_or_else(|| {
            let next = "Run this again to change your answer.";
            Fault::refused("denied", "You said no, so nothing has changed.", next)
        })
    }
}

impl Question {
    pub(crate) fn new(card: impl Into<String>, question: impl Into<String>) -> Self {
        Self { card: card.into(), question: question.into() }
    }
}

pub(crate) use self::adapter::adapter_review;
pub(crate) use self::policy::{policy_change, policy_deletion};
pub(crate) use self::schedule::schedule_proposal;

/// The notice before a feature's first use.
pub(crate) fn notice(feature: Feature) -> Question {
    let verb = feature.verb();
    let version = feature.notice_id().1;
    Question::new(
        format!("hb: before an agent may {verb} (notice {version})\n\n{}\n", feature.notice()),
        format!("Let agents {verb} in this way?"),
    )
}

pub(crate) async fn confirm_pull_request() -> Result<bool> {
    let card = "If the tests pass with the model's patch, the new branch goes to `origin` before you have read it.\n\
        Your commits that are not pushed yet go with it, and so do your changes to the files that it edits.\n";
    let question = Question::new(card, "Push it, and open a draft pull request?");
    Prompt::require("A pull request")?.confirm(&question).await
}

fn terminal_error(error: io::Error) -> Fault {
    Fault::system("use the terminal", error)
}
