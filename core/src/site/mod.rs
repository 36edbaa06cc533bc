//! `hb site`: adapters, which turn a web site into a command.

mod catalog;
mod command;
pub(crate) mod sources;
mod starter;

use hb_browser::{ExactJson, Fault, Result};
use hb_records::Grant;
use serde_json::json;

use self::catalog::Catalog;
pub(crate) use self::command::{Call, Options, Query, SiteCommand, SourceCommand};
use crate::home::Home;
use crate::reply::Reply;
use crate::wire::{Decision, Request, SiteCall};
use crate::{client, person};
use hb_api::request::site::{Given, Word};
pub(crate) use hb_store::legacy::site::*;

pub(crate) async fn carry_out(command: SiteCommand, options: Options) -> Result<Reply> {
    let (home, through) = (Home::find()?, "the command line".into());
    match command {
        SiteCommand::Query(asked) => query(asked).await,
        SiteCommand::Run { account, words } => {
            let mut words = words.into_iter();
            let name = words.next().unwrap_or_default();
            if words.as_slice().iter().take_while(|it| *it != "--").any(|it| it == "--help") {
                return query(Query::Info { name }).await;
            }
            let args = Given::Words(words.map(Word::Text).collect());
            call(Call::Run { name, args, account }, options, through).await
        }
        SiteCommand::Wait => call(Call::Wait {}, options, through).await,
        SiteCommand::New { name, domain } => starter::write(&home, &name, &domain),
        SiteCommand::Approve { name } => person::approve(&home, &name).await,
        SiteCommand::Grant { name, kind, target } => {
            person::grant(&home, &name, &kind, &target).await
        }
        SiteCommand::Revoke { name, kind, target } => revoke(&home, name, kind.zip(target)).await,
        SiteCommand::Source(SourceCommand::List) => Ok(sources::list(&home).await),
        SiteCommand::Source(SourceCommand::Add { url, name }) => {
            person::add_source(&home, url.trim(), name.as_deref()).await
        }
        SiteCommand::Source(SourceCommand::Remove { name }) => {
            person::remove_source(&home, &name).await
        }
    }
}

pub(crate) async fn query(query: Query) -> Result<Reply> {
    let home = Home::find()?;
    let reply = match query {
        Query::List {} => Catalog::read(&home)?.list(),
        Query::Search { words } => Catalog::read(&home)?.search(&words.join(" ")),
        Query::Info { name } => Catalog::read(&home)?.info(&name),
        Query::Recommend {} => Catalog::read(&home)?.recommend(),
        Query::Update { source } => sources::update(&home, source.as_deref()).await,
    };
    Ok(reply.unwrap_or_else(quoting_files))
}

pub(crate) async fn call(call: Call, options: Options, through: String) -> Result<Reply> {
    let (folder, env) = (client::folder()?.into(), std::env::vars_os().collect());
    client::ask(&Request::Site(Box::new(SiteCall { call, options, folder, through, env }))).await
}

/// A failure whose message may quote an adapter's file.
pub(crate) fn quoting_files(fault: Fault) -> Reply {
    match fault.code {
        hb_browser::Code::Adapter => Reply::from(fault).marked_as_files(),
        _ => fault.into(),
    }
}

/// The reply with all of its `data`, also if that was too long to be in it.
pub(crate) fn whole(reply: &Reply) -> Result<Reply> {
    if reply.get("preview").is_null() {
        return Ok(reply.clone());
    }
    let unread = |error: std::io::Error| Fault::system("read the whole result", error);
    let text = std::fs::read_to_string(reply.text("path")).map_err(unread)?;
    let data =
        ExactJson::parse(&text).ok_or_else(|| unread(std::io::ErrorKind::InvalidData.into()))?;
    Ok(reply.clone().with(json!({ "data": data.into_carrier() })))
}

/// What is still worth saying beside a result that a filter has trimmed.
pub(crate) fn beside_data(reply: &Reply) -> serde_json::Value {
    let mut keys = vec!["untrusted", "cut", "next_offset", "inexact", "inexact_count"];
    keys.extend((!reply.get("cut").is_null()).then_some("path"));
    if !reply.get("adapter").is_null() {
        keys.extend(["refusals", "unlisted_refusals", "withheld"]);
    }
    // The note of a long result only advises a filter.
    keys.extend(reply.get("preview").is_null().then_some("note"));
    keys.retain(|key| !reply.get(key).is_null());
    keys.into_iter().map(|key| (key, reply.get(key).clone())).collect()
}

/// It only narrows, so it needs no terminal. It works for an adapter whose file has gone, too.
async fn revoke(home: &Home, name: String, typed: Option<(String, String)>) -> Result<Reply> {
    let library = Library::read(home);
    let adapter = library.find(&name).ok().map(|(_, adapter)| adapter);
    let grant = typed.map(|(kind, target)| {
        let spelt = adapter.and_then(|adapter| grants::typed(adapter, &kind, &target).ok());
        spelt.unwrap_or(Grant { kind, target })
    });
    let name = adapter.map_or(name, |adapter| adapter.name.clone());
    client::ask(&Request::Adapter(Decision::Revoke { name, grant })).await?.checked()?;
    Ok(Reply::ok(json!({ "message": "Revoked. The person is asked again from the next run." })))
}
