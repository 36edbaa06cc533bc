//! `hb site`: adapters, which turn a web site into a command.

mod approval;
mod args;
mod catalog;
mod listing;
mod sources;
mod template;

use std::process::ExitCode;

use hb_api::request::site::{
    AdapterCommand, AdapterOptions, AdapterQuery, RawArgument, RawArguments,
};
use hb_api::{Code, Reply, Result, Source};
use hb_store::home::Home;

pub(crate) use self::args::SiteCommand;
use self::args::SourceCommand;
use self::catalog::Catalog;
use self::listing::QueryReply;
use super::COMMAND_LINE;
use crate::client;
use crate::output::Format;

pub(crate) async fn run(
    command: SiteCommand,
    options: AdapterOptions,
    format: &Format,
) -> Result<ExitCode> {
    let home = Home::find()?;
    let call = async |command| client::call_adapter(command, options, COMMAND_LINE.into()).await;
    Ok(match command {
        SiteCommand::Query(asked) => format.print(query(&home, asked).await),
        SiteCommand::Run { account, at, words } => {
            let mut words = words.into_iter();
            let name = words.next().unwrap_or_default();
            let mut flags = words.as_slice().iter().take_while(|word| *word != "--");
            if flags.any(|word| word == "--help") {
                return Ok(format.print(query(&home, AdapterQuery::Info { name }).await));
            }
            let args = RawArguments::Words(words.map(RawArgument::Text).collect());
            format.print(call(AdapterCommand::Run { name, args, account, at }).await?)
        }
        SiteCommand::Wait => format.print(call(AdapterCommand::Wait {}).await?),
        SiteCommand::New { name, domain } => {
            format.print_ok(template::write(&home, &name, &domain)?)
        }
        SiteCommand::Approve { name } => format.print_ok(approval::approve(&home, &name).await?),
        SiteCommand::Grant { name, kind, target } => {
            format.print_ok(approval::grant(&home, &name, &kind, &target).await?)
        }
        SiteCommand::Revoke { name, kind, target } => {
            format.print_ok(approval::revoke(&home, name, kind.zip(target)).await?)
        }
        SiteCommand::Source(SourceCommand::List) => format.print_ok(sources::list(&home).await),
        SiteCommand::Source(SourceCommand::Add { url, name }) => {
            format.print_ok(sources::add(&home, url.trim(), name.as_deref()).await?)
        }
        SiteCommand::Source(SourceCommand::Remove { name }) => {
            format.print_ok(sources::remove(&home, &name).await?)
        }
    })
}

/// Answers a question about the adapters, without the daemon.
pub(crate) async fn query(home: &Home, query: AdapterQuery) -> Reply<QueryReply> {
    let answering = async {
        Ok(Reply::ok(match query {
            AdapterQuery::List {} => QueryReply::All(Catalog::read(home)?.list()),
            AdapterQuery::Search { words } => {
                QueryReply::Found(Catalog::read(home)?.search(&words.join(" "))?)
            }
            AdapterQuery::Info { name } => {
                QueryReply::Info(Catalog::read(home)?.info(&name)?.into())
            }
            AdapterQuery::Recommend {} => {
                QueryReply::Recommended(Catalog::read(home)?.recommend()?)
            }
            AdapterQuery::Update { source } => {
                return Ok(sources::update(home, source.as_deref())
                    .await?
                    .map(QueryReply::Updated));
            }
        }))
    };
    answering.await.unwrap_or_else(|fault: hb_api::Fault| match fault.code {
        // The message may quote an adapter's file.
        Code::Adapter => Reply::from(fault).quoting(Source::AdapterFiles),
        _ => fault.into(),
    })
}
