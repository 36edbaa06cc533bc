//! Git repositories of adapters. Each is a clone in `sources/`, and changes only when it is told to.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use hb_browser::{Code, Fault, Result, clip, merge};
use serde_json::{Value, json};

use crate::git;
use crate::home::{Home, check_name};
use crate::project::shown;
use crate::reply::Reply;
use hb_store::adapter::{Library, PRIVATE_SOURCE as PRIVATE, source_folders as folders};

pub(super) async fn list(home: &Home) -> Reply {
    let describe = async |(name, folder): (String, PathBuf)| {
        let url = git(&folder, &["remote", "get-url", "origin"]).await.ok();
        let count = Library::of_source(&name, &folder).working().count();
        json!({ "name": name, "url": url, "commit": commit(&folder).await, "count": count, "folder": shown(&folder) })
    };
    Reply::ok(json!({ "sources": join_all(folders(home).into_iter().map(describe)).await }))
        .marked_as_files()
}

/// The name for a new source, which must be free.
pub(crate) fn new_name(home: &Home, url: &str, name: Option<&str>) -> Result<String> {
    let last = url.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let name = name.unwrap_or(last.rsplit(['/', ':']).next().unwrap_or_default());
    let choose = "Choose another with --name.";
    check_name(name, "a source").map_err(|fault| Fault { next: choose.into(), ..fault })?;
    if name == PRIVATE || name.starts_with('.') || home.sources().join(name).exists() {
        return Err(Fault::new(Code::Usage, format!("The name \"{name}\" is taken."), choose));
    }
    Ok(name.into())
}

/// Clones beside its place and then moves in, so that a clone that fails leaves no source.
pub(crate) async fn add(home: &Home, url: &str, name: &str) -> Result<Reply> {
    let failed = |error| Fault::system("make the source's folder", error);
    fs::create_dir_all(home.sources()).map_err(failed)?;
    let draft = tempfile::tempdir_in(home.sources()).map_err(failed)?;
    let mut cloning = git::command(Path::new("."), &["clone", "--quiet", "--", url]);
    git::output(cloning.arg(draft.path())).await.map_err(|why| {
        let next = "Check the URL, and that `git clone` can fetch it with no password prompt.";
        Fault::new(Code::LoadFailed, format!("Cannot clone it: {why}"), next)
    })?;
    let folder = home.sources().join(name);
    fs::rename(draft.path(), &folder).map_err(failed)?;
    let library = Library::of_source(name, &folder);
    let (count, broken) = (library.working().count(), library.broken().count());
    let message = format!(
        "Added {name}. Adapters: {count}. Broken files: {broken}. `hb site list` names them."
    );
    Ok(Reply::ok(json!({ "name": name, "count": count, "message": message })))
}

pub(crate) fn folder(home: &Home, name: &str) -> Result<PathBuf> {
    folders(home).remove(name).ok_or_else(|| {
        let message = format!("There is no source \"{}\".", clip(name, 70));
        Fault::new(Code::Usage, message, "List them with `hb site source list`.")
    })
}

/// Updates one source, or all. One that fails does not keep the others back.
pub(super) async fn update(home: &Home, only: Option<&str>) -> Result<Reply> {
    let sources = match only {
        Some(name) => BTreeMap::from([(name.into(), folder(home, name)?)]),
        None => folders(home),
    };
    let updates = join_all(sources.iter().map(|(name, folder)| update_one(name, folder))).await;
    let failures = updates.iter().filter(|it| it.get("error").is_some()).count();
    let note = match sources.len() {
        0 => "There is no source. The person can add one with `hb site source add URL`.",
        _ => "An adapter that is new or has changed runs only once the person has approved it.",
    };
    let reply = match failures {
        0 => Reply::ok(json!({ "note": note })),
        _ => {
            let next =
                "If a source's history was rewritten, the person can remove it and add it again.";
            Fault::new(
                Code::LoadFailed,
                format!("Sources that were not updated: {failures}."),
                next,
            )
            .into()
        }
    };
    Ok(reply.with(json!({ "updates": updates })).marked_as_files())
}

async fn update_one(name: &str, folder: &Path) -> Value {
    let hashes = || -> BTreeMap<_, _> {
        let library = Library::of_source(name, folder);
        library.working().map(|(_, it)| (it.name.clone(), it.sha256.clone())).collect()
    };
    let (before, head) = (hashes(), json!({ "name": name, "from": commit(folder).await }));
    if let Err(why) = git(folder, &["pull", "--quiet", "--ff-only", "--no-rebase"]).await {
        return merge(head, json!({ "error": why }));
    }
    let after = hashes();
    let added: Vec<_> = after.keys().filter(|it| !before.contains_key(*it)).collect();
    let removed: Vec<_> = before.keys().filter(|it| !after.contains_key(*it)).collect();
    let differs =
        |name: &&String| before.get(*name).is_some_and(|old| Some(old) != after.get(*name));
    let changed: Vec<_> = after.keys().filter(differs).collect();
    merge(
        head,
        json!({ "to": commit(folder).await, "added": added, "changed": changed, "removed": removed }),
    )
}

async fn commit(folder: &Path) -> Option<String> {
    git(folder, &["rev-parse", "--short=12", "HEAD"]).await.ok()
}

async fn git(folder: &Path, words: &[&str]) -> Result<String, String> {
    // Without these, git would take a repository round the folder for its own.
    git::output(git::command(folder, &["--git-dir=.git", "--work-tree=."]).args(words)).await
}
