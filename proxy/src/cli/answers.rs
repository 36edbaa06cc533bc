//! `hb-proxy answers`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hb_control::{Client, Kind, Remembered, Scope};
use hb_policy::{Policy, Request, Ruling, Target, inert};
use serde_json::json;

use super::{StateFolder, control_error, print};
use crate::error::Error;
use crate::{hold, state};

/// List the answers that are remembered, revoke some, or print them as rules
#[derive(clap::Args)]
pub struct AnswersCommand {
    #[command(subcommand)]
    action: Option<AnswersAction>,
    #[command(flatten)]
    folder: StateFolder,
    /// Ask a running proxy or supervisor, which also has the answers for its run
    #[arg(long, value_name = "PATH", global = true, conflicts_with_all = ["state", "policy"])]
    control: Option<PathBuf>,
    /// Only the answers of this client of a gateway
    #[arg(long, value_name = "NAME", global = true)]
    client: Option<String>,
    /// Print the answers as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum AnswersAction {
    /// List them. This is the default
    List,
    /// Print the lasting answers about writes as rules for a policy
    Rules,
    /// Revoke answers, so that you are asked again
    Revoke {
        /// A site, or an id from the list
        #[arg(value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
        ids: Vec<String>,
        /// Revoke every answer
        #[arg(long)]
        all: bool,
    },
}

enum AnswerSource<'a> {
    /// The folder's own answers, and those of each client.
    Folder(Vec<hold::Answers>, PathBuf),
    Socket(Client, &'a Path),
}

impl AnswersCommand {
    pub(super) async fn run(self) -> Result<ExitCode, Error> {
        let mut source = match &self.control {
            Some(path) => AnswerSource::Socket(
                Client::connect(path).await.map_err(|error| control_error(path, &error))?,
                path,
            ),
            None => {
                let folder = self.folder.path()?;
                let own = hold::Answers::new(&folder, None);
                let mut names = (state::clients(&folder).names()).map_err(|error| {
                    Error::file("read the answers in", &folder, error, "--state")
                })?;
                names.sort();
                let of_clients: Vec<_> =
                    names.iter().map(|name| own.for_client(&folder, name)).collect();
                AnswerSource::Folder([own].into_iter().chain(of_clients).collect(), folder)
            }
        };
        let mut answers = source.list().await?;
        answers.retain(|answer| self.client.is_none() || answer.client == self.client);
        if let Some(AnswersAction::Rules) = self.action {
            if answers.iter().any(|answer| answer.rule.is_some() && answer.client != self.client) {
                let cause =
                    "these answers belong to clients, each of which has a policy of its own";
                return Err(Error::usage(cause, "name one with --client"));
            }
            print_rules(&answers, self.json)?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut key = "answers";
        if let Some(AnswersAction::Revoke { ids, all }) = &self.action {
            let ids =
                ids.iter().map(|typed| find(&answers, typed)).collect::<Result<Vec<_>, _>>()?;
            answers.retain(|answer| *all || ids.contains(&answer.id));
            let mut ids: Vec<_> = answers.iter().map(|answer| &answer.id).collect();
            ids.sort();
            ids.dedup();
            for id in ids {
                source.revoke(id, self.client.as_deref()).await?;
            }
            key = "revoked";
        }
        match answers.as_slice() {
            _ if self.json => print(json!({ key: answers }))?,
            [] => print("No answer is remembered.")?,
            all if key == "revoked" => {
                all.iter().try_for_each(|answer| print(format!("Revoked: {}", row(answer))))?
            }
            all => all.iter().try_for_each(|answer| print(row(answer)))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl AnswerSource<'_> {
    async fn list(&mut self) -> Result<Vec<Remembered>, Error> {
        match self {
            Self::Folder(answers, _) => Ok(answers.iter().flat_map(hold::Answers::list).collect()),
            Self::Socket(client, path) => {
                client.answers().await.map_err(|error| control_error(path, &error))
            }
        }
    }

    /// With no `name`, it is revoked for every client.
    async fn revoke(&mut self, id: &str, name: Option<&str>) -> Result<(), Error> {
        match self {
            Self::Folder(all, folder) => (all.iter())
                .filter(|answers| name.is_none() || answers.client() == name)
                .try_for_each(|answers| answers.revoke(id).map(drop))
                .map_err(|error| Error::file("change the answers in", folder, error, "--state")),
            Self::Socket(client, path) => {
                let revoked = match name {
                    Some(name) => client.revoke_for(name, id).await,
                    None => client.revoke(id).await,
                };
                revoked.map_err(|error| control_error(path, &error))
            }
        }
    }
}

fn print_rules(answers: &[Remembered], as_json: bool) -> Result<(), Error> {
    let rules: Vec<_> = answers.iter().filter_map(|answer| answer.rule.as_deref()).collect();
    match rules.join("\n") {
        toml if as_json => print(json!({ "policy": toml })),
        toml if toml.is_empty() => print("# No lasting answer about writes is remembered."),
        toml => print(toml.trim_end()),
    }
}

/// The id that `typed` means: itself, or the site whose answer covers that host or URL.
fn find(answers: &[Remembered], typed: &str) -> Result<String, Error> {
    let typed = typed.trim();
    let covering = || {
        let url = if typed.contains("://") { typed.into() } else { format!("https://{typed}") };
        let request = Request::new("GET", Target::parse(&url).ok()?, [], false).ok()?;
        match Policy::default().judge(&request, std::time::SystemTime::now()) {
            Ruling::Ask(question) => Some(question.subject()),
            _ => None,
        }
    };
    let is_known = |id: &String| answers.iter().any(|answer| answer.id == *id);
    Some(typed.to_owned()).filter(is_known).or_else(|| covering().filter(is_known)).ok_or_else(|| {
        let next = "`hb-proxy answers` lists them. Give the --state or --policy that hb ran with, or its --control";
        Error::system(format!("no answer is remembered for {typed}"), next)
    })
}

fn row(answer: &Remembered) -> String {
    let word = if answer.allow { "yes" } else { "no" };
    let scope = match answer.scope {
        Some(Scope::Always) => "always",
        Some(Scope::Socket) => "socket",
        _ => "run",
    };
    let id = if answer.kind == Kind::FirstVisit {
        String::new()
    } else {
        format!("  (id {})", answer.id)
    };
    // A pattern is exact, and its end may be all that tells it from another.
    let width = if answer.rule.is_some() { answer.subject.len() } else { 300 };
    let client = answer.client.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let Remembered { time, subject, .. } = answer;
    inert(&format!("{time}  {word:<3}  {scope:<6}  {client}{subject:.width$}{id}"))
}
