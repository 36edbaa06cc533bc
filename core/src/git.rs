//! Runs git, and GitHub's `gh`, on this machine. No repository's own files or settings may make it run anything else.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hb_browser::clip;
use tokio::process::Command;

use crate::wire::Environment;

const TIME: Duration = Duration::from_secs(120);

const CAUTIONS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.symlinks=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    "protocol.ext.allow=never",
];

pub(crate) fn command(folder: &Path, words: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(CAUTIONS.iter().flat_map(|setting| ["-c", setting])).args(words);
    prepare(&mut command, folder);
    command
}

fn prepare(command: &mut Command, folder: &Path) {
    command.current_dir(folder).env_remove(hb_model::KEY);
    // A git hook that calls hb has these set for its own repository.
    for name in ["DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR"] {
        command.env_remove(format!("GIT_{name}"));
    }
    command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_LFS_SKIP_SMUDGE", "1")]);
    command.stdin(Stdio::null()).kill_on_drop(true);
}

/// What git printed, or why it failed. Neither has the login of a URL.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    bytes(command).await.map(|it| in_short(&it))
}

/// The same, with all that it printed, as it is.
pub(crate) async fn bytes(command: &mut Command) -> Result<Vec<u8>, String> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let done = tokio::time::timeout(TIME, command.output()).await;
    let done = done.map_err(|_| format!("{name} did not finish in {} seconds.", TIME.as_secs()))?;
    let done = done.map_err(|error| format!("{name} did not start: {error}. Install it."))?;
    if done.status.success() { Ok(done.stdout) } else { Err(in_short(&done.stderr)) }
}

/// Commits these files, by their paths below `project`, on a new branch. The working tree and its index are not used.
pub(crate) async fn draft(
    project: &Path,
    branch: &str,
    files: &BTreeMap<String, String>,
    message: &str,
) -> Result<(), String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (index, copy) = (scratch.path().join("index"), scratch.path().join("file"));
    let git =
        async |words: &[&str]| output(command(project, words).env("GIT_INDEX_FILE", &index)).await;
    let prefix = git(&["rev-parse", "--show-prefix"]).await?;
    let parent = git(&["rev-parse", "--verify", "--quiet", "HEAD"]).await.ok();
    git(&["read-tree", parent.as_deref().unwrap_or("--empty")]).await?;
    for (name, text) in files {
        std::fs::write(&copy, text).map_err(|error| error.to_string())?;
        let blob = git(&["hash-object", "-w", "--no-filters", &copy.to_string_lossy()]).await?;
        let is_program = project.join(name).metadata().is_ok_and(|it| it.mode() & 0o100 != 0);
        let mode = if is_program { "100755" } else { "100644" };
        git(&["update-index", "--add", "--cacheinfo", mode, &blob, &format!("{prefix}{name}")])
            .await?;
    }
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

/// Pushes the branch to `origin`, and gives the URL of a draft pull request into the current one.
///
/// `env` is the person's, which has their logins. No word of a model goes in the request, where it could mention people.
pub(crate) async fn pull_request(
    project: &Path,
    branch: &str,
    title: &str,
    env: &Environment,
) -> Result<String, String> {
    let run = async |mut command: Command| {
        prepare(command.env_clear().envs(env.iter().cloned()), project);
        output(&mut command).await
    };
    let program = |name, words: &[&str]| {
        let mut command = Command::new(name);
        command.args(words);
        command
    };
    let pushing = async {
        let base = run(command(project, &["symbolic-ref", "--short", "HEAD"])).await?;
        run(program("gh", &["--version"])).await?;
        let place = format!("refs/heads/{branch}:refs/heads/{branch}");
        run(command(
            project,
            &["push", "--no-follow-tags", "--recurse-submodules=no", "origin", &place],
        ))
        .await
        .map(|_| base)
    };
    let base = pushing
        .await
        .map_err(|why| format!("The push failed, so there is no pull request: {why}"))?;
    let body = "--body=A model wrote this patch, and the tests pass with it. Its reason is in the commit's message.";
    let [head, base, title] = [("head", branch), ("base", &base), ("title", title)]
        .map(|(key, it)| format!("--{key}={it}"));
    let mut opening = program("gh", &["pr", "create", "--draft", &head, &base, &title, body]);
    // Of several, gh would prefer `upstream`, which lacks the branch.
    if run(command(project, &["remote"])).await?.split_whitespace().count() > 1 {
        let origin = run(command(project, &["remote", "get-url", "origin"])).await?;
        let repository = match over_ssh(&origin) {
            // gh resolves the aliases of ~/.ssh/config in a remote, but not in `--repo`.
            Some((alias, path)) => {
                let settings = run(program("ssh", &["-G", "--", alias])).await.unwrap_or_default();
                let host = settings.split(' ').skip_while(|it| *it != "hostname").nth(1);
                format!("ssh://{}/{path}", host.unwrap_or(alias))
            }
            None => origin,
        };
        opening.arg(format!("--repo={repository}"));
    }
    let opened = run(opening).await;
    opened.map_err(|why| format!("It is pushed, but `gh pr create --draft` failed: {why}"))
}

/// The host and the path of a remote that git reaches through ssh.
fn over_ssh(url: &str) -> Option<(&str, &str)> {
    let (place, path) = match url.split_once("://") {
        Some(("ssh", rest)) => rest.split_once('/')?,
        Some(_) => return None,
        None => url.split_once(':')?,
    };
    Some((place.rsplit('@').next()?.split(':').next()?, path))
}

fn in_short(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().filter(|line| !line.starts_with("hint:"));
    let words: Vec<_> = lines.flat_map(|line| line.split(' ')).map(without_login).collect();
    clip(&words.join(" "), 500)
}

pub(crate) fn without_login(url: &str) -> String {
    let parts =
        url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or(url.into(), |(scheme, rest)| format!("{scheme}://{rest}"))
}
