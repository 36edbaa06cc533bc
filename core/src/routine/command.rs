//! `hb op routine`.

use clap::{Subcommand, ValueEnum};
use hb_browser::Result;
use hb_routine::Language;
use serde_json::json;

use super::{Saved, usual_language, write_test};
use crate::home::Home;
use crate::op::Flight;
use crate::reply::Reply;
use crate::wire::Request;
use crate::{client, follow, project};

#[derive(Subcommand)]
pub(crate) enum RoutineCommand {
    /// Save a run that went well as a routine, or as its next version
    Save {
        /// The run's id or name
        run: String,
        /// The routine's name
        name: String,
    },
    /// List the routines
    List,
    /// Give a routine's steps, or its code
    Show {
        /// Its name
        name: String,
        /// Without this, the language of your locale
        #[arg(long = "as", value_name = "en|ja|code")]
        form: Option<Form>,
        /// Without this, the latest version
        #[arg(long, value_name = "VERSION")]
        at: Option<u32>,
    },
    /// Repeat a routine in a fresh sandbox. Only a desktop's plan calls the model
    Run {
        /// Its name
        name: String,
        /// A value in place of the one that was typed
        #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = read_input)]
        inputs: Vec<(String, String)>,
        /// Without this, the latest version
        #[arg(long, value_name = "VERSION")]
        at: Option<u32>,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
    },
    /// Have the model propose a repair for the step that last broke. The person accepts it or not
    Repair {
        /// Its name
        name: String,
        /// Return at once, and do not wait for the end
        #[arg(long)]
        detach: bool,
    },
    /// Remove a routine, or one version of it, so that the one before counts again
    Remove {
        /// Its name
        name: String,
        /// Without this, every version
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

pub(crate) async fn carry_out(command: RoutineCommand, is_json: bool) -> Result<Reply> {
    let (home, language) = (Home::find()?, usual_language());
    match command {
        RoutineCommand::Save { run, name } => {
            client::ask(&Request::SaveRoutine {
                run,
                name,
                language,
                folder: client::folder()?.into(),
            })
            .await
        }
        RoutineCommand::List => {
            Ok(Reply::ok(json!({ "routines": super::list(&home, language) })).marked_as_data())
        }
        RoutineCommand::Show { name, form, at } => {
            let read = if matches!(form, Some(Form::Code)) { Saved::read } else { Saved::read_any };
            let saved = read(&home, &name, at)?;
            Ok(match form {
                Some(Form::Code) => {
                    Reply::ok(json!({ "message": saved.routine.playwright().trim_end() }))
                }
                Some(Form::En) => Reply::ok(saved.describe(Language::En)).marked_as_data(),
                Some(Form::Ja) => Reply::ok(saved.describe(Language::Ja)).marked_as_data(),
                None => Reply::ok(saved.describe(language)).marked_as_data(),
            })
        }
        RoutineCommand::Run { name, inputs, at, detach } => {
            let inputs = inputs.into_iter().collect();
            follow::at_command_line(Flight::RoutineRun { name, inputs, at, detach }, is_json).await
        }
        RoutineCommand::Repair { name, detach } => {
            follow::at_command_line(Flight::RoutineRepair { name, detach }, is_json).await
        }
        RoutineCommand::Remove { name, at } => {
            let left =
                Saved::remove(&home, &name, at)?.map(|it| format!(" Version {it} counts now."));
            Ok(Reply::ok(json!({ "message": format!("Removed.{}", left.unwrap_or_default()) })))
        }
        RoutineCommand::Test { name } => {
            let here = client::folder()?;
            let policy = project::find(&here);
            let folder = policy.as_deref().and_then(|file| file.parent()).unwrap_or(&here);
            write_test(&Saved::read(&home, &name, None)?, folder).await.map(Reply::ok)
        }
    }
}

pub(crate) fn read_input(typed: &str) -> Result<(String, String), &'static str> {
    typed
        .split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}
