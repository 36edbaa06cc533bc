//! Saved commands: `run --save`, `run --saved` and `hb-supervisor saved`.
//!
//! They are kept in `HB_HOME`, which no sandbox can reach. One in the project could be changed by
//! the workload, and would then choose the next run's mounts.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hb_policy::inert;
use serde::{Deserialize, Serialize};

use super::print;
use crate::failure::Failure;
use crate::named::{self, parse_name};

const FOLDER: &str = "commands";
const VERSION: u32 = 1;

#[derive(clap::Subcommand)]
pub(super) enum SavedCommand {
    /// List the saved commands
    List,
    /// Remove a saved command
    Remove {
        /// The name that --save gave it
        #[arg(value_parser = parse_name)]
        name: String,
    },
}

/// The words that follow `hb-supervisor run`.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    version: u32,
    /// Where it runs. Its relative paths mean nothing elsewhere.
    folder: PathBuf,
    options: Vec<String>,
    command: Vec<String>,
}

impl SavedCommand {
    pub(super) async fn run(self) -> Result<u8, Failure> {
        match self {
            Self::List => {
                let names = named::list(&named::folder(FOLDER)?);
                if names.is_empty() {
                    print("No command is saved. `run --save NAME` saves one.\n");
                }
                for name in names {
                    let line = Saved::load(&name)
                        .map_or("(cannot be read)".into(), |saved| saved.describe());
                    print(&format!("{name}  {line}\n"));
                }
            }
            Self::Remove { name } => {
                std::fs::remove_file(file(&name)?).map_err(|error| unreadable(&name, error))?
            }
        }
        Ok(0)
    }
}

impl Saved {
    /// This process's own arguments, which end in `command`, without the option `flag` and its value.
    pub(super) fn of_arguments(flag: &str, command: &[OsString]) -> Result<Self, Failure> {
        let words =
            std::env::args_os().skip(2).map(OsString::into_string).collect::<Result<Vec<_>, _>>();
        let not_utf8 = || {
            Failure::new(
                "a saved command must be in UTF-8",
                "rename what it names, or run it without saving",
            )
        };
        let mut options = words.map_err(|_| not_utf8())?;
        let command = options.split_off(options.len().saturating_sub(command.len()));
        options.pop_if(|last| last == "--");
        if let Some(at) = options.iter().position(|word| word.split('=').next() == Some(flag)) {
            let words = if options.get(at).is_some_and(|word| word == flag) { 2 } else { 1 };
            options.drain(at..options.len().min(at + words));
        }
        let folder = std::env::current_dir()
            .ok()
            .filter(|folder| folder.to_str().is_some())
            .ok_or_else(not_utf8)?;
        Ok(Self { version: VERSION, folder, options, command })
    }

    pub(super) fn save(&self, name: &str) -> Result<(), Failure> {
        let path = file(name)?;
        let write = || {
            let folder = path.parent().unwrap_or(&path);
            named::create_private(folder)?;
            let draft = tempfile::NamedTempFile::new_in(folder)?;
            serde_json::to_writer_pretty(&draft, self)?;
            draft.as_file().sync_all()?;
            draft.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| {
            Failure::new(
                format!("cannot write {}: {error}", path.display()),
                "free disk space, or set HB_HOME",
            )
        })?;
        tracing::info!("saved. To run it: hb-supervisor run --saved {name}");
        Ok(())
    }

    pub(super) fn load(name: &str) -> Result<Self, Failure> {
        let bytes = std::fs::read(file(name)?).map_err(|error| unreadable(name, error))?;
        let text = hb_policy::decode_text(&bytes)
            .map_err(|error| unreadable(name, io::Error::other(error.to_string())))?;
        let saved: Self =
            serde_json::from_str(&text).map_err(|error| unreadable(name, error.into()))?;
        if saved.version != VERSION {
            return Err(Failure::new(
                format!("the command {name} was saved by a newer hb"),
                "upgrade hb",
            ));
        }
        Ok(saved)
    }

    /// Changes to its folder, and returns its arguments, with the options of `more` after its own.
    /// A command in `more` replaces the saved one.
    pub(super) fn enter(self, more: Self) -> Result<Vec<String>, Failure> {
        let is_real = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
        if !is_real(&self.folder) || std::env::set_current_dir(&self.folder).is_err() {
            let cause = format!(
                "the command was saved in {}, which is gone or has become a link",
                self.folder.display()
            );
            return Err(Failure::new(cause, "save it again in the right folder"));
        }
        let command = if more.command.is_empty() { self.command } else { more.command };
        Ok([self.options, more.options, vec!["--".into()], command].concat())
    }

    fn describe(&self) -> String {
        let options = self.options.iter().map(String::as_str);
        let words = options.chain(["--"]).chain(self.command.iter().map(String::as_str));
        inert(&format!(
            "in {}: {}",
            self.folder.display(),
            shlex::try_join(words).unwrap_or_default()
        ))
    }
}

fn file(name: &str) -> Result<PathBuf, Failure> {
    Ok(named::folder(FOLDER)?.join(name))
}

fn unreadable(name: &str, error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::NotFound => {
            Failure::new(format!("no command is saved as {name}"), "see `hb-supervisor saved list`")
        }
        _ => Failure::new(
            format!("cannot use the saved command {name}: {error}"),
            &format!("save it again with `run --save {name}`"),
        ),
    }
}
