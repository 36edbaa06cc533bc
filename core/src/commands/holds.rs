//! `hb op holds` and `hb op consent`: the user answers holds at a terminal.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use hb_api::daemon::{HoldList, RunHold};
use hb_api::workflow::child_name;
use hb_api::{Fault, Feature, Message, Reply, Result};
use hb_control::Client;
use hb_prompt::{Until, attend};
use hb_store::disk::SocketPath;
use hb_store::home::Home;
use hb_store::supervisors::CONTROL_SOCKET;
use serde::Serialize;
use tokio::time::sleep;

use super::{Report, ui};
use crate::client;
use crate::output::Format;
use crate::prompt::{self, HoldPrompt, Prompt};

/// The pause between two looks at the holds. It also lets a run raise the hold that follows from an answer.
const POLL_INTERVAL: Duration = Duration::from_millis(300);

const NOTHING_WAITS: &str = "Nothing is waiting.";

#[derive(Serialize)]
pub(crate) struct Consent {
    agreed: bool,
}

/// Asks about each pending hold. Without a terminal, or as JSON, it only lists them.
pub(crate) async fn run(format: &Format) -> Result<ExitCode> {
    let Some(user) = Prompt::open().filter(|_| format.is_text()) else {
        let holds = pending().await?;
        let message = match holds.is_empty() {
            true => NOTHING_WAITS,
            false => "These wait for the user, who answers by running this command at a terminal.",
        };
        return Ok(format.print_ok(HoldList { holds, message: Some(message.into()) }));
    };
    answer_all(&user).await?;
    Ok(format.print_ok(Message::new(NOTHING_WAITS)))
}

/// Asks about each hold as it comes, until the process is interrupted.
pub(crate) async fn follow() -> Result<Message> {
    let user = Prompt::require("Answering")?;
    user.say("Waiting for questions. Ctrl-C ends this.\n").await?;
    loop {
        answer_all(&user).await?;
        sleep(POLL_INTERVAL).await;
    }
}

pub(crate) async fn consent(feature: Feature) -> Result<Report<Consent>> {
    if ask_consent(feature, &Prompt::require("Agreeing to a notice")?).await? {
        return Ok(Report::new("Agreed.", Consent { agreed: true }));
    }
    let message = "You did not agree, so no new run of this feature starts.";
    Err(Fault::refused("denied", message, "Run this again to change your answer."))
}

/// Asks about the first hold of this run or of a run that it has started. An answer from elsewhere ends the prompt.
pub(super) async fn ask_about_run(run: &str, user: &Prompt) -> Result<()> {
    let belongs = |hold: &RunHold| hold.listed.hold.run == run || hold.name == child_name(run);
    let Some(hold) = pending().await?.into_iter().find(belongs) else {
        return Ok(());
    };
    let prompt = HoldPrompt::of(&hold.listed.hold, &Home::find()?, user.terminal());
    // The proxy's prompt notices such an answer by itself, and moves on to its other holds.
    let watches = !matches!(prompt, HoldPrompt::Proxy);
    let settled_elsewhere = async {
        until_settled(&hold).await?;
        sleep(POLL_INTERVAL).await;
        user.say("\nThat has been answered elsewhere.\n").await
    };
    tokio::select! {
        result = ask(&hold, prompt, user) => result,
        result = settled_elsewhere, if watches => result,
    }
}

async fn answer_all(user: &Prompt) -> Result<()> {
    while let Some(hold) = pending().await?.first() {
        ask(hold, HoldPrompt::of(&hold.listed.hold, &Home::find()?, user.terminal()), user).await?;
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn pending() -> Result<Vec<RunHold>> {
    Ok(client::pending_holds().await?.holds)
}

async fn until_settled(hold: &RunHold) -> Result<()> {
    while pending().await?.iter().any(|other| other.listed.hold.id == hold.listed.hold.id) {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn ask(hold: &RunHold, prompt: HoldPrompt, user: &Prompt) -> Result<()> {
    let id = &hold.listed.hold.id;
    user.say(&HoldPrompt::heading(&hold.listed, &hold.name)).await?;
    match prompt {
        HoldPrompt::Proxy => attend_proxy(Path::new(&hold.folder), user).await,
        HoldPrompt::Notice(feature) => ask_consent(feature, user).await.map(drop),
        HoldPrompt::Handover(question) if user.confirm(&question).await? => {
            user.say(&Reply::ok(ui::open().await?).to_text()).await?;
            until_settled(hold).await
        }
        HoldPrompt::Handover(_) => client::answer(id, false).await.map(drop),
        HoldPrompt::Approval(question) => {
            let allow = user.confirm(&question).await?;
            let echo = match client::answer(id, allow).await?.into_result() {
                Ok(_) if allow => "Approved.".into(),
                Ok(_) => "Denied.".into(),
                Err(fault) => fault.message,
            };
            user.say(&format!("{echo}\n")).await
        }
    }
}

async fn ask_consent(feature: Feature, user: &Prompt) -> Result<bool> {
    let agreed = user.confirm(&prompt::notice(feature)).await?;
    client::record_consent(feature, agreed).await?;
    Ok(agreed)
}

/// Answers go straight to the run's proxy, so that its audit log names the process that gave them.
async fn attend_proxy(run_folder: &Path, user: &Prompt) -> Result<()> {
    let socket = run_folder.join(CONTROL_SOCKET);
    let attending = async {
        let proxy = Client::connect(&SocketPath::to(&socket)?).await?;
        attend(proxy, user.terminal(), Until::Done).await
    };
    match attending.await {
        Err(error) if socket.exists() => Err(Fault::system("reach that run", error)),
        // Without a socket, the run has ended.
        _ => Ok(()),
    }
}
