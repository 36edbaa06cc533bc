//! `hb-proxy audit`, and its `verify` and `suggest`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use hb_policy::inert;
use serde_json::json;

use super::show::Show;
use super::{StateFolder, place, print};
use crate::audit::files;
use crate::audit::read::{Entry, Reader};
use crate::audit::suggest::Draft;
use crate::audit::verify::Verifier;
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
            // A shell's `audit.jsonl*` names the rotated files too, which each log brings along.
            let implied: Vec<_> = self.files.iter().flat_map(|log| files::rotated(log)).collect();
            let named =
                self.files.iter().filter(|log| implied.iter().all(|(_, file)| file != *log));
            return Ok(named.cloned().collect());
        }
        let folder = self.folder.path()?;
        let runs = std::fs::read_dir(folder.join("runs")).into_iter().flatten().flatten();
        let mut logs: Vec<_> = runs.map(|run| run.path().join(files::NAME)).collect();
        logs.sort();
        logs.push(folder.join(files::NAME));
        logs.retain(|log| files::all(log).iter().any(|file| file.exists()));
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
        for path in files::all(log) {
            let found = verifier.file(&place(&path, None), open(&path)?);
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
        let cause = "it lacks the line of --head, so its end was cut off or it was written anew";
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
            let at = place(file, line.and_then(|line| usize::try_from(line).ok()));
            print(format!("{at}: broken: {cause}. The {lines} lines before it are intact."))?;
        } else {
            let head = head.map(|head| format!(", head {head}")).unwrap_or_default();
            print(format!("{}: intact, {lines} lines{head}", place(log, None)))?;
            notes.iter().try_for_each(|note| print(format!("  {note}")))?;
        }
        Ok(broken.is_none())
    }
}

impl Suggest {
    fn run(self) -> Result<ExitCode, Error> {
        let mut draft = Draft::default();
        for log in self.logs.find()? {
            read_whole(&log, |entry| {
                draft.add(&entry);
                Ok(())
            })?;
        }
        let policy = draft.policy();
        match self.json {
            true => print(json!({ "policy": policy }))?,
            false => print(policy.trim_end())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Hands each entry of `log` to `take`. Writes with no outcome come last, as `unknown`.
pub(super) fn read_whole(
    log: &Path,
    mut take: impl FnMut(Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut reader = Reader::default();
    for path in files::all(log) {
        read_on(&mut reader, &mut open(&path)?, &path, &mut take)?;
        reader.end_line().map_or(Ok(()), &mut take)?;
    }
    reader.unsettled(None).into_iter().try_for_each(take)?;
    if reader.unreadable > 0 {
        let (log, lines) = (place(log, None), reader.unreadable);
        tracing::warn!(
            "{log} has lines that cannot be read ({lines}): `hb-proxy audit verify` says why"
        );
    }
    Ok(())
}

/// Hands each entry up to the present end of `file` to `take`.
pub(super) fn read_on(
    reader: &mut Reader,
    file: &mut BufReader<File>,
    path: &Path,
    take: &mut impl FnMut(Entry) -> Result<(), Error>,
) -> Result<(), Error> {
    while let Some(entry) = reader.next(file).map_err(|error| unreadable(path, &error))? {
        // A log has one writer at a time, so a line of a new run ends the one before.
        reader.unsettled(Some(entry.text("run"))).into_iter().try_for_each(&mut *take)?;
        take(entry)?;
    }
    Ok(())
}

pub(super) fn open(path: &Path) -> Result<BufReader<File>, Error> {
    File::open(path).map(BufReader::new).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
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
