//! Git repositories of adapters. Each is a clone in `sources/`, and changes only at `hb site update`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use hb_api::{Code, Fault, Message, Remarks, Reply, Result, Status, Untrusted, clip};
use hb_store::adapter::{Library, PRIVATE_SOURCE, source_folders};
use hb_store::disk::display_path;
use hb_store::git;
use hb_store::home::{Home, check_name};
use serde::Serialize;

use super::listing::{SourceList, SourceRow, SourceUpdate, SourceUpdates, UpdateResult};
use crate::commands::Report;
use crate::prompt::{Prompt, Question};

#[derive(Serialize)]
pub(super) struct NewSource {
    name: String,
    count: usize,
}

pub(super) async fn list(home: &Home) -> SourceList {
    let row = async |(name, folder): (String, PathBuf)| SourceRow {
        url: git_in(&folder, &["remote", "get-url", "origin"]).await.ok().map(Untrusted::new),
        commit: head_commit(&folder).await,
        count: Library::of_source(&name, &folder).working().count(),
        folder: display_path(&folder),
        name,
    };
    SourceList { sources: join_all(source_folders(home).into_iter().map(row)).await }
}

/// git runs on this machine, outside any sandbox, so only the user may choose the URL.
pub(super) async fn add(home: &Home, url: &str, name: Option<&str>) -> Result<Report<NewSource>> {
    let name = unused_name(home, url, name)?;
    let card = format!(
        "hb: a source of adapters\n  {}\n  It changes only at `hb site update`, and none of it runs until you approve it.\n",
        clip(&git::without_login(url), 1000)
    );
    let question = Question::new(card, format!("Clone it as {name}?"));
    Prompt::require("Adding a source")?.require_yes(&question).await?;
    let folder = home.sources().join(&name);
    clone(home, url, &folder).await?;
    let library = Library::of_source(&name, &folder);
    let count = library.working().count();
    let message = format!(
        "Added {name}. Adapters: {count}. Broken files: {}. `hb site list` names them.",
        library.broken().count()
    );
    Ok(Report::new(message, NewSource { name, count }))
}

pub(super) async fn remove(home: &Home, name: &str) -> Result<Message> {
    let folder = find(home, name)?;
    let card = format!(
        "hb: this folder will be deleted, with any changes that you have made in it\n  {}\n",
        display_path(&folder)
    );
    Prompt::require("Removing a source")?.require_yes(&Question::new(card, "Delete it?")).await?;
    fs::remove_dir_all(&folder).map_err(|error| Fault::system("delete the source", error))?;
    Ok(Message::new("Removed."))
}

/// Updates one source, or all. A source that fails does not stop the others.
pub(super) async fn update(home: &Home, only: Option<&str>) -> Result<Reply<SourceUpdates>> {
    let sources = match only {
        Some(name) => BTreeMap::from([(name.into(), find(home, name)?)]),
        None => source_folders(home),
    };
    let updates = join_all(sources.iter().map(|(name, folder)| pull(name, folder))).await;
    let has_failed = |update: &&SourceUpdate| matches!(update.result, UpdateResult::Failed { .. });
    let mut remarks = Remarks::default();
    let status = match updates.iter().filter(has_failed).count() {
        0 => {
            remarks.add_note(match sources.is_empty() {
                true => "There is no source. The user can add one with `hb site source add URL`.",
                false => {
                    "An adapter that is new or has changed runs only once the user has approved it."
                }
            });
            Status::Ok
        }
        failures => Status::Error(Fault::new(
            Code::LoadFailed,
            format!("Sources that were not updated: {failures}."),
            "If a source's history was rewritten, the user can remove it and add it again.",
        )),
    };
    Ok(Reply::new(status, SourceUpdates { updates, remarks }))
}

fn unused_name(home: &Home, url: &str, name: Option<&str>) -> Result<String> {
    // git also takes paths and `host:path`, which are not URLs.
    let repository = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let name = name.unwrap_or(repository.rsplit(['/', ':']).next().unwrap_or_default());
    let next = "Choose another with --name.";
    check_name(name, "a source").map_err(|fault| Fault { next: next.into(), ..fault })?;
    if name == PRIVATE_SOURCE || name.starts_with('.') || home.sources().join(name).exists() {
        return Err(Fault::new(Code::Usage, format!("The name \"{name}\" is taken."), next));
    }
    Ok(name.into())
}

fn find(home: &Home, name: &str) -> Result<PathBuf> {
    source_folders(home).remove(name).ok_or_else(|| {
        let message = format!("There is no source \"{}\".", clip(name, 70));
        Fault::new(Code::Usage, message, "List them with `hb site source list`.")
    })
}

/// Clones into a temporary folder and then renames it, so that a failed clone leaves no source.
async fn clone(home: &Home, url: &str, folder: &Path) -> Result<()> {
    let failed = |error| Fault::system("make the source's folder", error);
    fs::create_dir_all(home.sources()).map_err(failed)?;
    let temporary = tempfile::tempdir_in(home.sources()).map_err(failed)?;
    let mut command = git::command(Path::new("."), &["clone", "--quiet", "--", url]);
    git::output(command.arg(temporary.path())).await.map_err(|cause| {
        let next = "Check the URL, and that `git clone` can fetch it with no password prompt.";
        Fault::new(Code::LoadFailed, format!("Cannot clone it: {cause}"), next)
    })?;
    fs::rename(temporary.path(), folder).map_err(failed)
}

async fn pull(name: &str, folder: &Path) -> SourceUpdate {
    let hashes = || -> BTreeMap<String, String> {
        let library = Library::of_source(name, folder);
        library
            .working()
            .map(|(_, adapter)| (adapter.name.clone(), adapter.sha256.clone()))
            .collect()
    };
    let before = hashes();
    let from = head_commit(folder).await;
    let result = match git_in(folder, &["pull", "--quiet", "--ff-only", "--no-rebase"]).await {
        Err(cause) => UpdateResult::Failed { error: cause.into() },
        Ok(_) => {
            let after = hashes();
            let names = |all: &BTreeMap<String, String>, is_wanted: &dyn Fn(&String) -> bool| {
                all.keys().filter(|name| is_wanted(name)).cloned().map(Untrusted::new).collect()
            };
            UpdateResult::Pulled {
                added: names(&after, &|name| !before.contains_key(name)),
                changed: names(&after, &|name| {
                    before.contains_key(name) && before.get(name) != after.get(name)
                }),
                removed: names(&before, &|name| !after.contains_key(name)),
                to: head_commit(folder).await,
            }
        }
    };
    SourceUpdate { name: name.into(), from, result }
}

async fn head_commit(folder: &Path) -> Option<String> {
    git_in(folder, &["rev-parse", "--short=12", "HEAD"]).await.ok()
}

async fn git_in(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    // Without these options, git would use a repository that encloses the folder.
    git::output(git::command(folder, &["--git-dir=.git", "--work-tree=."]).args(arguments)).await
}
