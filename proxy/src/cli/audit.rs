//! `hb-proxy audit`, and its `verify` and `suggest`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hb_audit::{FILE_NAME, Reader, Verifier, files, rotated_files};
use hb_policy::inert;
use jiff::Timestamp;
use serde_json::json;

use super::show::Show;
use super::{StateFolder, location, print};
use crate::audit::suggest::PolicyDraft;
use crate::error::Error;

#[derive(clap::Subcommand)]
pub(super) enum Audit {
    /// Check that no line was edited, removed or reordered. Exits with 1 if one was
    Verify(Verify),
    /// List requests, each write with its outcome
    Show(Show),
    /// Draft a policy from what a log shows
    Suggest(Suggest),
}

/// The logs that a command reads.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Logs {
    /// Logs, each with its rotated files [default: all in the state folder]
    #[arg(value_name = "FILE", conflicts_with_all = ["state", "policy"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    folder: StateFolder,
}

#[derive(clap::Args)]
pub(super) struct Verify {
    #[command(flatten)]
    logs: Logs,
    /// A hash that an earlier check printed. The log must still have that line
    #[arg(long, value_name = "HASH", value_parser = parse_hash)]
    head: Option<String>,
    /// Print one JSON object for each log
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Suggest {
    #[command(flatten)]
    logs: Logs,
    /// Print the draft as the field `policy` of a JSON object
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        match self {
            Self::Verify(verify) => verify.run(),
            Self::Show(show) => show.run(),
            Self::Suggest(suggest) => suggest.run(),
        }
    }
}

impl Logs {
    /// At least one log. Those of runs come oldest first, and that of `serve` last.
    pub(super) fn find(&self) -> Result<Vec<PathBuf>, Error> {
        if !self.files.is_empty() {
            // A shell's `audit.jsonl*` names the rotated files too, which are read with their log anyway.
            let implied: Vec<_> = self.files.iter().flat_map(|log| rotated_files(log)).collect();
            let named = self.files.iter().filter(|log| !implied.contains(log));
            for log in named.clone().filter(|log| files(log).is_empty()) {
                log.metadata().map_err(|error| unreadable(log, &error))?;
            }
            return Ok(named.cloned().collect());
        }
        let folder = self.folder.path()?;
        let runs = std::fs::read_dir(folder.join("runs")).into_iter().flatten().flatten();
        let mut logs: Vec<_> = runs.map(|run| run.path().join(FILE_NAME)).collect();
        logs.sort_by_cached_key(|log| start_order(log));
        logs.push(folder.join(FILE_NAME));
        logs.retain(|log| !files(log).is_empty());
        if logs.is_empty() {
            let cause = format!("there is no audit log in {}", folder.display());
            return Err(Error::usage(
                cause,
                "name a FILE, or give the --state or --policy that hb ran with",
            ));
        }
        Ok(logs)
    }
}

impl Verify {
    fn run(self) -> Result<ExitCode, Error> {
        let logs = self.logs.find()?;
        if self.head.is_some() && logs.len() > 1 {
            return Err(Error::usage("--head is for one log", "name its FILE"));
        }
        let mut intact = true;
        for log in &logs {
            intact &= self.check(log)?;
        }
        Ok(if intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn check(&self, log: &Path) -> Result<bool, Error> {
        let mut verifier = Verifier { wanted: self.head.clone(), ..Verifier::default() };
        let mut broken = None;
        for path in files(log) {
            let check = |file| verifier.check_file(&location(&path, None), BufReader::new(file));
            let found = File::open(&path).and_then(check);
            if let Some(found) = found.map_err(|error| unreadable(&path, &error))? {
                broken = Some((path, Some(found.line), found.cause));
                break;
            }
        }
        let Verifier { head, lines, mut notes, wanted } = verifier;
        if !log.exists() {
            notes
                .push("Its current file is missing, so only the rotated ones were checked.".into());
        }
        let cause = "it lacks the line of --head, so its end was cut off or it was rewritten";
        let broken = broken.or(wanted.map(|_| (log.into(), None, cause.into())));
        let head = head.map(|head| head.hash).filter(|_| broken.is_none());
        if self.json {
            let fault = broken.as_ref().map(|(file, line, cause)| {
                json!({ "file": file.to_string_lossy(), "line": line, "cause": cause })
            });
            print(json!({
                "log": log.to_string_lossy(), "intact": fault.is_none(), "lines": lines,
                "head": head, "notes": notes, "break": fault,
            }))?;
        } else if let Some((file, line, cause)) = &broken {
            let at = location(file, line.and_then(|line| usize::try_from(line).ok()));
            print(format!("{at}: broken: {cause}. The {lines} lines before it are intact."))?;
        } else {
            let head = head.map(|head| format!(", head {head}")).unwrap_or_default();
            print(format!("{}: intact, {lines} lines{head}", location(log, None)))?;
            notes.iter().try_for_each(|note| print(format!("  {note}")))?;
        }
        Ok(broken.is_none())
    }
}

impl Suggest {
    fn run(self) -> Result<ExitCode, Error> {
        let mut draft = PolicyDraft::default();
        for log in self.logs.find()? {
            let mut reader = Reader::new(&log);
            while let Some(line) = reader.next_line().map_err(|error| unreadable(&log, &error))? {
                draft.add(&line);
            }
            warn_of_unreadable_lines(&log, reader.unreadable_lines());
        }
        let policy = draft.to_toml();
        match self.json {
            true => print(json!({ "policy": policy }))?,
            false => print(policy.trim_end())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A run's folder is named by the second in which it started, and a random suffix. Its first line breaks a tie.
fn start_order(log: &Path) -> (Option<String>, Timestamp) {
    let second = log.to_string_lossy().rsplit_once('-').map(|(start, _)| start.to_owned());
    let first_line = Reader::new(log).next_line().ok().flatten();
    (second, first_line.map_or(Timestamp::MAX, |line| line.header.time))
}

pub(super) fn warn_of_unreadable_lines(log: &Path, count: u64) {
    if count > 0 {
        tracing::warn!(
            "{} has lines that cannot be read ({count}): `hb-proxy audit verify` says why",
            location(log, None)
        );
    }
}

pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    let cause = format!("cannot read the audit log {}: {error}", path.display());
    Error::usage(cause, "check the path. For all logs of a state folder, give --state DIR")
}

fn parse_hash(text: &str) -> Result<String, String> {
    let hash = text.trim().to_ascii_lowercase();
    if hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(hash);
    }
    Err(format!("\"{}\" is not 64 hex digits: give all that follows `head`", inert(text)))
}
