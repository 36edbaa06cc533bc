//! `hb op holds`.

use std::path::Path;
use std::time::Duration;

use hb_browser::{Fault, Result, clip};
use hb_control::Client;
use hb_prompt::{Terminal, Until, attend};
use serde_json::{Value, json};

use super::adapters::ask_approval;
use super::{ask_consent, confirm, need_terminal, terminal};
use crate::accounts::Accounts;
use crate::client;
use crate::home::{Home, SocketPath};
use crate::notice::Feature;
use crate::reply::Reply;
use crate::wire::Request;
use hb_api::workflow::child_name;
use hb_store::supervisors::CONTROL_SOCKET;

/// How long a run gets to bring the hold that follows from an answer, before nothing is said to be left.
const GLANCE: Duration = Duration::from_millis(300);

pub(crate) async fn holds(follow: bool, is_json: bool) -> Result<Reply> {
    let terminal = match follow {
        true if !is_json => Some(need_terminal("Answering")?),
        _ => terminal().filter(|_| !is_json),
    };
    let Some(terminal) = terminal else {
        let holds = waiting().await?;
        let message = match holds.len() {
            0 => "Nothing is waiting.",
            _ => "These wait for the person, who answers by running this command at a terminal.",
        };
        let reply = Reply::ok(json!({ "holds": holds, "message": message }));
        return Ok(if holds.is_empty() { reply } else { reply.marked_as_data() });
    };
    if follow {
        say(&terminal, "Waiting for questions. Ctrl-C ends this.\n").await?;
    }
    loop {
        match waiting().await?.first() {
            Some(hold) => ask(hold, &terminal).await?,
            None if follow => {}
            None => return Ok(Reply::ok(json!({ "message": "Nothing is waiting." }))),
        }
        tokio::time::sleep(GLANCE).await;
    }
}

/// Asks the first question of this run, or of one that it has started, unless that is answered elsewhere meanwhile.
pub(crate) async fn ask_about_run(run: &str, terminal: &Terminal) -> Result<()> {
    let is_its = |hold: &Value| {
        hold.get("run").is_some_and(|it| it == run)
            || hold.get("name").is_some_and(|it| *it == child_name(run))
    };
    let Some(hold) = waiting().await?.into_iter().find(is_its) else { return Ok(()) };
    let answered = async {
        while waiting().await?.iter().any(|it| it.get("id") == hold.get("id")) {
            tokio::time::sleep(GLANCE).await;
        }
        // The proxy's own prompt sees that by itself, and goes on to its other holds.
        if hold.get("with_login").is_none()
            && hold
                .get("kind")
                .and_then(Value::as_str)
                .is_some_and(|it| ["write", "first-visit", "websocket"].contains(&it))
        {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(GLANCE).await;
        say(terminal, "\nThat has been settled elsewhere.\n").await
    };
    tokio::select! {
        result = ask(&hold, terminal) => result,
        result = answered => result,
    }
}

async fn waiting() -> Result<Vec<Value>> {
    let reply = client::ask_if_running(&Request::Waiting).await?.map(Reply::checked).transpose()?;
    Ok(reply.and_then(|reply| reply.get("holds").as_array().cloned()).unwrap_or_default())
}

async fn ask(hold: &Value, terminal: &Terminal) -> Result<()> {
    let text = |key: &str| hold.get(key).and_then(Value::as_str).unwrap_or_default();
    let mut head = format!("\nIn the run \"{}\" ({}):\n", text("name"), text("run"));
    if !text("adapter").is_empty() {
        head += &format!("It runs the adapter {}.\n", text("adapter"));
    }
    if !text("screenshot").is_empty() {
        head += &format!("A picture of its page: {}\n", clip(text("screenshot"), 4096));
    }
    if let Some(command) = hold.pointer("/grant/command").and_then(Value::as_str) {
        head += &format!("To allow this adapter the same for good: {}\n", clip(command, 4096));
    }
    say(terminal, &head).await?;
    let (title, question) = match text("kind") {
        "notice" => return ask_consent(Feature::of(hold), terminal).await.map(drop),
        "adapter" => {
            let allow = ask_approval(hold.get("review").unwrap_or(&Value::Null), terminal).await?;
            return answer(text("id"), allow, terminal).await;
        }
        kind @ ("instruction" | "limit" | "repair") => {
            let (title, question) = match kind {
                "instruction" => (
                    "the model reports an instruction that is not yours",
                    "Let it go on with your task? With n, the run stops.",
                ),
                "limit" => {
                    ("the run has reached a limit", "Raise it for this run? With n, the run stops.")
                }
                _ => ("the model proposes a repair for a routine", "Save it as the next version?"),
            };
            let card = format!("hb: {title}\n{}", terminal.quote(text("preview")));
            return answer(text("id"), confirm(terminal, &card, question).await?, terminal).await;
        }
        "javascript" => ("an agent wants to run a script in", "Run this script"),
        "upload" => ("an agent wants to give files to", "Give these files to the page"),
        "account" => {
            ("an agent wants this account, and its sites, for", "Hand it over for this run,")
        }
        "handover" => return ask_about_handover(hold, terminal).await,
        _ if hold.get("with_login").is_some() => return ask_about_other_site(hold, terminal).await,
        _ => return ask_proxy(Path::new(text("folder")), terminal).await,
    };
    let mut preview = text("preview").to_owned();
    if text("kind") == "account" {
        // The daemon's list is open to agents, and so has only the name.
        let account = Accounts::new(&Home::find()?, Vec::new()).read(&preview);
        preview.extend(account.into_iter().flat_map(|it| it.sites).map(|site| format!("\n{site}")));
    }
    let shown = terminal.quote(&preview);
    let card = format!("hb: {title}\n  {}\n{shown}", clip(text("url"), 300));
    let site = hb_policy::inert(text("url").split('/').nth(2).unwrap_or(text("url")));
    let rows = shown.lines().count();
    let length = if rows > 15 { format!("All {rows} lines above count. ") } else { String::new() };
    let allow = confirm(terminal, &card, &format!("{length}{question} on {site}?")).await?;
    answer(text("id"), allow, terminal).await
}

async fn answer(id: &str, allow: bool, terminal: &Terminal) -> Result<()> {
    let answer = client::ask(&Request::Answer { id: id.into(), allow }).await?;
    let echo = match answer.checked() {
        Ok(_) if allow => "Approved.".into(),
        Ok(_) => "Denied.".into(),
        Err(fault) => fault.message,
    };
    say(terminal, &format!("{echo}\n")).await
}

/// Nothing is cut or masked, since any part may carry what the agent has read.
async fn ask_about_other_site(hold: &Value, terminal: &Terminal) -> Result<()> {
    let text = |key: &str| hold.get(key).and_then(Value::as_str).unwrap_or_default();
    let (deed, request, after) = match text("method") {
        "" => ("type this on", String::new(), ""),
        method => (
            "send this to",
            format!("{method} {}\n", text("url")),
            "A yes also lets this run's pages load from that site.\n",
        ),
    };
    let shown = terminal.quote((request + text("preview")).trim_end());
    let card = format!(
        "hb: this run has a login, and an agent wants to {deed} another site\n{shown}It may carry what the agent has read. {after}"
    );
    let question = format!("Allow it once, for {}?", hb_policy::inert(text("site")));
    let allow = confirm(terminal, &format!("{}\n", card.trim_end()), &question).await?;
    answer(text("id"), allow, terminal).await
}

/// A terminal cannot show the page.
async fn ask_about_handover(hold: &Value, terminal: &Terminal) -> Result<()> {
    let text = |key: &str| hold.get(key).and_then(Value::as_str).unwrap_or_default();
    let card = format!(
        "hb: an agent asks you to take over ({})\n{}",
        text("reason"),
        terminal.quote(text("preview"))
    );
    if confirm(terminal, &card, "Open the card page for that? With n, the agent goes on alone.")
        .await?
    {
        say(terminal, &crate::show::text(&super::ui(true, false).await?)).await?;
        while waiting().await?.iter().any(|it| it.get("id") == hold.get("id")) {
            tokio::time::sleep(GLANCE).await;
        }
        return Ok(());
    }
    client::ask(&Request::Answer { id: text("id").into(), allow: false }).await.map(drop)
}

/// The answer goes straight to the run's proxy, whose log then names the process that gave it.
async fn ask_proxy(folder: &Path, terminal: &Terminal) -> Result<()> {
    let attending = async {
        let client = Client::connect(&SocketPath::to(&folder.join(CONTROL_SOCKET))?).await?;
        attend(client, terminal, Until::Done).await
    };
    match attending.await {
        Err(error) if folder.join(CONTROL_SOCKET).exists() => {
            Err(Fault::system("reach that run", error))
        }
        _ => Ok(()),
    }
}

async fn say(terminal: &Terminal, text: &str) -> Result<()> {
    terminal.write(text).await.map_err(|error| Fault::system("use the terminal", error))
}
