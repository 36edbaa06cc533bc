//! "Make this a test": a commit on a new branch, made without the working tree or its index.

use std::path::Path;

use hb_browser::{Code, Fault, Result};
use serde_json::{Value, json};

use super::Saved;
use crate::git;

/// Where Playwright's own set-up puts tests. The last is used if there is none.
const FOLDERS: [&str; 2] = ["e2e", "tests"];

pub(crate) async fn write_test(saved: &Saved, project: &Path) -> Result<Value> {
    let Saved { name, version, routine, .. } = saved;
    let folder = FOLDERS.into_iter().find(|it| project.join(it).is_dir()).unwrap_or("tests");
    let (branch, file) = (format!("hb/test-{name}-v{version}"), format!("{folder}/{name}.spec.js"));
    let message = format!("Test the routine {name}, version {version}");
    commit(project, &branch, (&file, &routine.playwright_test(name)), &message).await.map_err(|why| {
        let next = "Run this inside a git repository. If the branch is there already, look at it, or delete it first.";
        Fault::new(Code::Usage, format!("Cannot make the branch {branch}: {why}"), next)
    })?;
    let message = format!(
        "Wrote {file} on the new branch {branch}. Your working tree is as it was. The test holds each URL and each typed value, so read it before you push it."
    );
    Ok(json!({ "branch": branch, "file": file, "message": message }))
}

async fn commit(
    project: &Path,
    branch: &str,
    (file, text): (&str, &str),
    message: &str,
) -> Result<(), String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (index, copy) = (scratch.path().join("index"), scratch.path().join("file"));
    std::fs::write(&copy, text).map_err(|error| error.to_string())?;
    let git = async |words: &[&str]| {
        git::output(git::command(project, words).env("GIT_INDEX_FILE", &index)).await
    };
    let path = git(&["rev-parse", "--show-prefix"]).await? + file;
    let parent = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok();
    git(&["read-tree", parent.as_deref().unwrap_or("--empty")]).await?;
    let blob = git(&["hash-object", "-w", "--no-filters", &copy.to_string_lossy()]).await?;
    git(&["update-index", "--add", "--cacheinfo", "100644", &blob, &path]).await?;
    let tree = git(&["write-tree"]).await?;
    let is_known = git(&["var", "GIT_AUTHOR_IDENT"]).await.is_ok();
    let mut words = if is_known {
        Vec::new()
    } else {
        vec!["-c", "user.name=hb", "-c", "user.email=hb@localhost"]
    };
    words.extend(["commit-tree", "--no-gpg-sign", "-m", message, &tree]);
    words.extend(parent.iter().flat_map(|parent| ["-p", parent]));
    let commit = git(&words).await?;
    // The empty value says that no such branch may exist.
    git(&["update-ref", &format!("refs/heads/{branch}"), &commit, ""]).await.map(drop)
}
