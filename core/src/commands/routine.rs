//! `hb op routine`.

use std::path::Path;
use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use hb_api::request::op::WorkflowCommand;
use hb_api::routine::RoutineList;
use hb_api::{Language, Message, Result};
use hb_store::home::Home;
use hb_store::project;
use hb_store::routines::{self, SavedRoutine};

use super::follow;
use crate::client;
use crate::output::Format;

#[derive(Subcommand)]
pub(crate) enum RoutineCommand {
    /// Save a successful run as a routine, or as its next version
    Save {
        /// The run's id or name
        run: String,
        /// The routine's name
        name: String,
    },
    /// List the routines
    List,
    /// Print a routine's steps, or its code
    Show {
        /// Its name
        name: String,
        /// The default is the language of your locale
        #[arg(long = "as", value_name = "en|ja|code")]
        form: Option<Form>,
        /// The default is the latest version
        #[arg(long, value_name = "VERSION")]
        at: Option<u32>,
    },
    /// Replay a routine in a fresh sandbox. Only a desktop's plan calls the model
    Run {
        /// Its name
        name: String,
        /// Use this value instead of the recorded one
        #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = parse_input)]
        inputs: Vec<(String, String)>,
        /// The default is the latest version
        #[arg(long, value_name = "VERSION")]
        at: Option<u32>,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
    },
    /// Have the model propose a repair for the step that last broke. The user decides whether to save it
    Repair {
        /// Its name
        name: String,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
    },
    /// Remove a routine, or one version of it. The highest remaining version is then used
    Remove {
        /// Its name
        name: String,
        /// The default is every version
        #[arg(long, value_name = "VERSION")]
        at: Option<u32>,
    },
    /// Write a routine as a Playwright test, on a new git branch of this project
    Test {
        /// Its name
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Form {
    En,
    Ja,
    Code,
}

pub(crate) async fn run(command: RoutineCommand, format: &Format) -> Result<ExitCode> {
    let home = Home::find()?;
    Ok(match command {
        RoutineCommand::Save { run, name } => {
            format.print(client::save_routine(run, name, locale_language()).await?)
        }
        RoutineCommand::List => format.print_ok(list(&home)),
        RoutineCommand::Show { name, form: Some(Form::Code), at } => {
            let code = SavedRoutine::read(&home, &name, at)?.routine.playwright();
            format.print_ok(Message::new(code.trim_end()))
        }
        RoutineCommand::Show { name, form, at } => {
            let language = match form {
                Some(Form::En) => Language::En,
                Some(Form::Ja) => Language::Ja,
                _ => locale_language(),
            };
            format.print_ok(SavedRoutine::read_any(&home, &name, at)?.info(language))
        }
        RoutineCommand::Run { name, inputs, at, detach } => {
            let inputs = inputs.into_iter().collect();
            follow::run(WorkflowCommand::RoutineRun { name, inputs, at, detach }, format).await?
        }
        RoutineCommand::Repair { name, detach } => {
            follow::run(WorkflowCommand::RoutineRepair { name, detach }, format).await?
        }
        RoutineCommand::Remove { name, at } => {
            format.print_ok(Message::new(match SavedRoutine::remove(&home, &name, at)? {
                Some(latest) => format!("Removed. Version {latest} is now the latest."),
                None => "Removed.".into(),
            }))
        }
        RoutineCommand::Test { name } => {
            let here = client::current_folder()?;
            let policy = project::find(&here);
            let project = policy.as_deref().and_then(Path::parent).unwrap_or(&here);
            format.print_ok(SavedRoutine::read(&home, &name, None)?.commit_as_test(project).await?)
        }
    })
}

pub(crate) fn list(home: &Home) -> RoutineList {
    RoutineList { routines: routines::list(home, locale_language()) }
}

pub(super) fn parse_input(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

pub(super) fn locale_language() -> Language {
    let variables = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter();
    let locale =
        variables.filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty());
    if locale.is_some_and(|locale| locale.starts_with("ja")) { Language::Ja } else { Language::En }
}
