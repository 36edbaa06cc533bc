//! Runs git and GitHub's `gh` outside any sandbox. A repository's files and settings must not make them run anything else.
//!
//! Errors are sentences for a message, and never contain the credentials of a URL.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hb_api::clip;
use hb_api::model::SECRET_VARIABLES;
use hb_api::request::Environment;
use tokio::process::Command;
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(120);

/// These turn off the ways in which a repository can make git run a program or write outside it.
const SAFE_SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.symlinks=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    "protocol.ext.allow=never",
];

pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(SAFE_SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
    prepare(&mut command, folder);
    command
}

fn prepare(command: &mut Command, folder: &Path) {
    command.current_dir(folder);
    for name in SECRET_VARIABLES {
        command.env_remove(name);
    }
    // If a git hook has called hb, these point to the hook's repository.
    for name in ["DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR"] {
        command.env_remove(format!("GIT_{name}"));
    }
    command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_LFS_SKIP_SMUDGE", "1")]);
    command.stdin(Stdio::null()).kill_on_drop(true);
}

/// Runs `command`, and returns its output as one short line without credentials.
pub async fn output(command: &mut Command) -> Result<String, String> {
    bytes(command).await.map(|stdout| summarize(&stdout))
}

/// Runs `command`, and returns its output unchanged.
pub async fn bytes(command: &mut Command) -> Result<Vec<u8>, String> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let output = tokio::time::timeout(TIMEOUT, command.output())
        .await
        .map_err(|_| format!("{name} did not finish in {} seconds.", TIMEOUT.as_secs()))?
        .map_err(|error| format!("{name} did not start: {error}. Install it."))?;
    if output.status.success() { Ok(output.stdout) } else { Err(summarize(&output.stderr)) }
}

/// Commits `files`, given by their paths below `project`, on a new branch. The working tree and the index are untouched.
pub async fn commit_on_new_branch(
    project: &Path,
    branch: &str,
    files: &BTreeMap<String, String>,
    message: &str,
) -> Result<(), String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let index = scratch.path().join("index");
    let copy = scratch.path().join("file");
    let git = async |arguments: &[&str]| {
        output(command(project, arguments).env("GIT_INDEX_FILE", &index)).await
    };
    let prefix = git(&["rev-parse", "--show-prefix"]).await?;
    let parent = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok();
    git(&["read-tree", parent.as_deref().unwrap_or("--empty")]).await?;
    for (name, text) in files {
        std::fs::write(&copy, text).map_err(|error| error.to_string())?;
        let blob = git(&["hash-object", "-w", "--no-filters", &copy.to_string_lossy()]).await?;
        let is_executable =
            project.join(name).metadata().is_ok_and(|file| file.mode() & 0o100 != 0);
        let mode = if is_executable { "100755" } else { "100644" };
        git(&["update-index", "--add", "--cacheinfo", mode, &blob, &format!("{prefix}{name}")])
            .await?;
    }
    let tree = git(&["write-tree"]).await?;
    let mut arguments = Vec::new();
    if git(&["var", "GIT_AUTHOR_IDENT"]).await.is_err() {
        arguments.extend(["-c", "user.name=hb", "-c", "user.email=hb@localhost"]);
    }
    arguments.extend(["commit-tree", "--no-gpg-sign", "-m", message, &tree]);
    arguments.extend(parent.iter().flat_map(|parent| ["-p", parent]));
    let commit = git(&arguments).await?;
    // The empty old value makes git refuse to overwrite an existing branch.
    git(&["update-ref", &format!("refs/heads/{branch}"), &commit, ""]).await.map(drop)
}

/// Pushes `branch` to `origin`, opens a draft pull request into the current branch, and returns its URL.
///
/// `env` is the user's environment, which has their credentials. The pull request contains no text from a model,
/// since that could mention, and so notify, other people.
pub async fn pull_request(
    project: &Path,
    branch: &str,
    title: &str,
    env: &Environment,
) -> Result<String, String> {
    let run = async |mut command: Command| {
        prepare(command.env_clear().envs(env.iter().cloned()), project);
        output(&mut command).await
    };
    let git = async |arguments: &[&str]| run(command(project, arguments)).await;
    let program = |name, arguments: &[&str]| {
        let mut command = Command::new(name);
        command.args(arguments);
        command
    };
    let push = async {
        let base = git(&["symbolic-ref", "--short", "HEAD"]).await?;
        run(program("gh", &["--version"])).await?;
        let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
        git(&["push", "--no-follow-tags", "--recurse-submodules=no", "origin", &refspec]).await?;
        Ok::<_, String>(base)
    };
    let base = push
        .await
        .map_err(|cause| format!("The push failed, so there is no pull request: {cause}"))?;
    let body = "--body=A model wrote this patch, and the tests pass with it. The commit message has its reasoning.";
    let [head, base, title] = [("head", branch), ("base", &base), ("title", title)]
        .map(|(option, value)| format!("--{option}={value}"));
    let mut create = program("gh", &["pr", "create", "--draft", &head, &base, &title, body]);
    // With several remotes, gh would prefer `upstream`, which lacks the branch.
    if git(&["remote"]).await?.split_whitespace().count() > 1 {
        let origin = git(&["remote", "get-url", "origin"]).await?;
        let repository = match ssh_host_and_path(&origin) {
            // gh resolves the host aliases of ~/.ssh/config in a remote, but not in `--repo`.
            Some((alias, path)) => {
                let settings = run(program("ssh", &["-G", "--", &alias])).await.unwrap_or_default();
                let host = settings.split(' ').skip_while(|word| *word != "hostname").nth(1);
                format!("ssh://{}/{path}", host.unwrap_or(&alias))
            }
            None => origin,
        };
        create.arg(format!("--repo={repository}"));
    }
    let created = run(create).await;
    created.map_err(|cause| {
        format!("The branch is pushed, but `gh pr create --draft` failed: {cause}")
    })
}

/// `None` unless git reaches this remote through ssh.
fn ssh_host_and_path(remote: &str) -> Option<(String, String)> {
    if !remote.contains("://") {
        // This is scp's syntax, `user@host:path`, which is not a URL.
        let (authority, path) = remote.split_once(':')?;
        return Some((authority.rsplit('@').next()?.into(), path.into()));
    }
    let url = Url::parse(remote).ok().filter(|url| url.scheme() == "ssh")?;
    Some((url.host_str()?.into(), url.path().strip_prefix('/')?.into()))
}

fn summarize(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines = text.lines().filter(|line| !line.starts_with("hint:"));
    let words: Vec<_> = lines.flat_map(|line| line.split(' ')).map(without_login).collect();
    clip(&words.join(" "), 500)
}

/// Removes the credentials from a word that holds a URL.
///
/// This does not use a URL parser: git quotes URLs in its messages, and credentials must also go from a malformed one.
pub fn without_login(word: &str) -> String {
    let parts =
        word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or(word.into(), |(scheme, rest)| format!("{scheme}://{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_remote_is_recognised_in_both_syntaxes() {
        for remote in ["git@Work:o/r.git", "ssh://git@Work:22/o/r.git", "ssh://Work/o/r.git"] {
            assert_eq!(ssh_host_and_path(remote), Some(("Work".into(), "o/r.git".into())));
        }
        for remote in ["https://a.test/o/r.git", "/srv/r.git"] {
            assert_eq!(ssh_host_and_path(remote), None);
        }
    }
}
