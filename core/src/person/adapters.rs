//! Approving an adapter, granting it something, and choosing its sources.

use hb_browser::{Fault, Result, clip};
use hb_prompt::Terminal;
use hb_records::Grant;
use serde_json::{Value, json};

use super::{confirm, need_terminal};
use crate::accounts::Accounts;
use crate::client;
use crate::home::{Home, unrecorded};
use crate::project::shown;
use crate::reply::Reply;
use crate::site::{Adapter, Entry, Library, grants, review, sources};
use crate::wire::{Decision, Request};

pub(crate) async fn approve(home: &Home, name: &str) -> Result<Reply> {
    let library = Library::read(home);
    let message = match need_approval(home, library.find(name)?).await? {
        true => "Approved, until its content changes.",
        false => "This content has been approved already.",
    };
    Ok(Reply::ok(json!({ "message": message })))
}

pub(crate) async fn grant(home: &Home, name: &str, kind: &str, target: &str) -> Result<Reply> {
    let library = Library::read(home);
    let (entry, adapter) = library.find(name)?;
    let grant = grants::typed(adapter, kind, target)?;
    let what = match (&*grant.kind, &grant.target) {
        (Grant::HOST, host) => format!("read {host}. A read can carry data out, in its URL."),
        (Grant::ACCOUNT, account) => {
            let sites = Vec::from_iter(Accounts::new(home, Vec::new()).read(account)?.sites);
            format!(
                "use the account \"{account}\", which logs it in to: {}",
                clip(&sites.join(", "), 2000)
            )
        }
        (method, place) => {
            format!(
                "send {method} to {place}, with any query and body but no GraphQL mutation and no other method, and read that host."
            )
        }
    };
    let terminal = need_terminal("Granting")?;
    need_approval(home, (entry, adapter)).await?;
    let card = format!("hb: until its content changes, {} would unasked\n  {what}\n", adapter.name);
    agree(&terminal, &card, "Grant this?").await?;
    let (name, sha256) = (adapter.name.clone(), adapter.sha256.clone());
    client::ask(&Request::Adapter(Decision::Grant { name, sha256, grant })).await?.checked()?;
    Ok(Reply::ok(json!({ "message": "Granted. `hb site revoke` takes it back." })))
}

/// git runs on this machine, outside any sandbox, so no agent chooses where it goes.
pub(crate) async fn add_source(home: &Home, url: &str, name: Option<&str>) -> Result<Reply> {
    let (name, terminal) = (sources::new_name(home, url, name)?, need_terminal("Adding a source")?);
    let card = format!(
        "hb: a source of adapters\n  {}\n  It changes only at `hb site update`, and none of it runs until you approve it.\n",
        clip(&crate::git::without_login(url), 1000)
    );
    agree(&terminal, &card, &format!("Clone it as {name}?")).await?;
    sources::add(home, url, &name).await
}

pub(crate) async fn remove_source(home: &Home, name: &str) -> Result<Reply> {
    let (folder, terminal) = (sources::folder(home, name)?, need_terminal("Removing a source")?);
    let card =
        format!("hb: this goes, with any changes that you have made in it\n  {}\n", shown(&folder));
    agree(&terminal, &card, "Delete it?").await?;
    std::fs::remove_dir_all(&folder).map_err(|error| Fault::system("delete the source", error))?;
    Ok(Reply::ok(json!({ "message": "Removed." })))
}

/// Shows a review, and gives the answer.
pub(super) async fn ask_approval(review: &Value, terminal: &Terminal) -> Result<bool> {
    let text = |key: &str| review.get(key).and_then(Value::as_str);
    let [name, source, file] =
        ["name", "source", "file"].map(|key| clip(text(key).unwrap_or_default(), 4096));
    let (state, shown) = match text("changes") {
        Some(changes) => {
            ("has changed since you approved it, and a yes ends any grants that it had", changes)
        }
        None => ("is new", text("code").unwrap_or_default()),
    };
    let quoted = terminal.quote(&shown.replace('\t', "    "));
    let reach = match review.get("read_only").is_some_and(|it| it == true) {
        true => "It is read-only: its writes and its other hosts wait for you.",
        false if review.get("was_read_only").is_some_and(|it| it == true) => {
            "It is NO LONGER read-only: it can write wherever the policy allows."
        }
        false => "It is not read-only: it can write wherever the policy allows.",
    };
    // The code scrolls away, so the facts stand at the cursor.
    let card = format!(
        "hb: the adapter {name} {state}\n{quoted}  From {source}: {file}\n  It runs on {}. {reach}\n",
        clip(text("domain").unwrap_or("a blank page"), 300)
    );
    confirm(
        terminal,
        &card,
        &format!("All {} rows behind the bar count. Approve {name}?", quoted.lines().count()),
    )
    .await
}

/// Has the person approve this content, and says whether that was needed.
async fn need_approval(home: &Home, (entry, adapter): (&Entry, &Adapter)) -> Result<bool> {
    let before = home.records()?.approved_adapter(&adapter.name).map_err(unrecorded)?;
    if before.as_ref() == Some(&adapter.text) {
        return Ok(false);
    }
    let terminal = need_terminal("Approving an adapter")?;
    if !ask_approval(&review::of(entry, adapter, before.as_deref()), &terminal).await? {
        return Err(declined());
    }
    // What counts is what was shown, whatever the file holds by now.
    let (name, content) = (adapter.name.clone(), adapter.text.clone());
    client::ask(&Request::Adapter(Decision::Approve { name, content }))
        .await?
        .checked()
        .map(|_| true)
}

pub(super) async fn agree(terminal: &Terminal, card: &str, question: &str) -> Result<()> {
    confirm(terminal, card, question).await?.then_some(()).ok_or_else(declined)
}

fn declined() -> Fault {
    Fault::refused(
        "denied",
        "You said no, so nothing has changed.",
        "Run this again to change your answer.",
    )
}
