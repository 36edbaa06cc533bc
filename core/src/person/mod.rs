//! What only the person can do, at a terminal.

mod adapters;
mod holds;
mod schedules;
mod trust;
mod ui;

use hb_browser::{Fault, Result};
use hb_prompt::Terminal;
use serde_json::json;

pub(crate) use self::adapters::{add_source, approve, grant, remove_source};
pub(crate) use self::holds::{ask_about_run, holds};
pub(crate) use self::schedules::approve_schedule;
pub(crate) use self::trust::trust;
pub(crate) use self::ui::ui;
use crate::client;
use crate::notice::Feature;
use crate::reply::Reply;
use crate::wire::Request;

pub(crate) async fn consent(feature: Feature) -> Result<Reply> {
    let terminal = need_terminal("Agreeing to a notice")?;
    match ask_consent(feature, &terminal).await? {
        true => Ok(Reply::ok(json!({ "agreed": true, "message": "Agreed." }))),
        false => Err(Fault::refused(
            "denied",
            "You did not agree, so no new run of it starts.",
            "Run this again to change your answer.",
        )),
    }
}

async fn ask_consent(feature: Feature, terminal: &Terminal) -> Result<bool> {
    let (name, version) = (feature.verb(), feature.notice_id().1);
    let card =
        format!("hb: before an agent may {name} (notice {version})\n\n{}\n", feature.notice());
    let agreed = confirm(terminal, &card, &format!("Let agents {name} in this way?")).await?;
    client::ask(&Request::Consent { feature, agreed }).await?.checked()?;
    Ok(agreed)
}

/// The terminal, if that is what stdin is. An answer that is piped in does not count.
pub(crate) fn terminal() -> Option<Terminal> {
    std::io::IsTerminal::is_terminal(&std::io::stdin()).then(Terminal::open)?
}

pub(crate) async fn wants_pull_request() -> Result<bool> {
    let card = "If the tests pass with its patch, the new branch goes to `origin` before you have read it.\n\
        Your commits that are not pushed yet go with it, and your changes to the files that it edits.\n";
    confirm(&need_terminal("A pull request")?, card, "Push it, and open a draft pull request?")
        .await
}

fn need_terminal(what: &str) -> Result<Terminal> {
    terminal().ok_or_else(|| {
        let next = "Ask the person to run this command at a terminal of their own.";
        Fault::refused(
            "no-approver",
            format!("{what} is for the person, and needs a terminal."),
            next,
        )
    })
}

async fn confirm(terminal: &Terminal, card: &str, question: &str) -> Result<bool> {
    terminal.confirm(card, question).await.map_err(|error| Fault::system("use the terminal", error))
}
