//! `hb site approve`, `grant` and `revoke`.

use hb_api::request::AdapterDecision;
use hb_api::request::site::Grant;
use hb_api::{Message, Result, clip};
use hb_store::accounts::Accounts;
use hb_store::adapter::{Adapter, Library, LibraryEntry, grants, review};
use hb_store::home::Home;

use crate::client;
use crate::prompt::{self, Prompt, Question};

pub(super) async fn approve(home: &Home, name: &str) -> Result<Message> {
    let library = Library::read(home);
    let (entry, adapter) = library.find(name)?;
    Ok(Message::new(match ensure_approved(home, entry, adapter).await? {
        Approval::New => "Approved, until its content changes.",
        Approval::Existing => "This content has been approved already.",
    }))
}

pub(super) async fn grant(home: &Home, name: &str, kind: &str, target: &str) -> Result<Message> {
    let library = Library::read(home);
    let (entry, adapter) = library.find(name)?;
    let grant = grants::parse(adapter, kind, target)?;
    let permission = match (&*grant.kind, &grant.target) {
        (Grant::HOST, host) => format!("read {host}. A read can carry data out, in its URL."),
        (Grant::ACCOUNT, account) => {
            let sites = Vec::from_iter(Accounts::new(home, Vec::new()).read(account)?.sites);
            let sites = clip(&sites.join(", "), 2000);
            format!("use the account \"{account}\", which logs it in to: {sites}")
        }
        (method, place) => format!(
            "send {method} to {place}, with any query and body but no GraphQL mutation and no other method, and read that host."
        ),
    };
    let user = Prompt::require("Granting")?;
    ensure_approved(home, entry, adapter).await?;
    let name = adapter.name.clone();
    let card =
        format!("hb: until its content changes, {name} would without asking\n  {permission}\n");
    user.require_yes(&Question::new(card, "Grant this?")).await?;
    let sha256 = adapter.sha256.clone();
    client::decide_on_adapter(AdapterDecision::Grant { name, sha256, grant }).await?;
    Ok(Message::new("Granted. `hb site revoke` takes it back."))
}

/// Revoking only takes permissions away, so it needs no terminal. It also works once the adapter's file is gone.
pub(super) async fn revoke(
    home: &Home,
    name: String,
    kind_and_target: Option<(String, String)>,
) -> Result<Message> {
    let library = Library::read(home);
    let adapter = library.find(&name).ok().map(|(_, adapter)| adapter);
    let grant = kind_and_target.map(|(kind, target)| {
        let normalized = adapter.and_then(|adapter| grants::parse(adapter, &kind, &target).ok());
        normalized.unwrap_or(Grant { kind, target })
    });
    let name = adapter.map_or(name, |adapter| adapter.name.clone());
    client::decide_on_adapter(AdapterDecision::Revoke { name, grant }).await?;
    Ok(Message::new("Revoked. The user is asked again from the next run."))
}

enum Approval {
    Existing,
    New,
}

/// Asks the user to approve the adapter's content, unless they have already.
async fn ensure_approved(home: &Home, entry: &LibraryEntry, adapter: &Adapter) -> Result<Approval> {
    let approved = home.records()?.adapters.approved_source(&adapter.name)?;
    if approved.as_ref() == Some(&adapter.text) {
        return Ok(Approval::Existing);
    }
    let user = Prompt::require("Approving an adapter")?;
    let review = review(entry, adapter, approved.as_deref());
    user.require_yes(&prompt::adapter_review(&review, user.terminal())).await?;
    // This approves the content that was shown, because the file may have changed since.
    let decision =
        AdapterDecision::Approve { name: adapter.name.clone(), content: adapter.text.clone() };
    client::decide_on_adapter(decision).await?;
    Ok(Approval::New)
}
