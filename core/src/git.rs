//! Runs git on this machine. No repository's own files or settings may make it run anything else.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use hb_browser::clip;
use tokio::process::Command;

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
    command
        .current_dir(folder)
        .args(CAUTIONS.iter().flat_map(|setting| ["-c", setting]))
        .args(words);
    // A git hook that calls hb has these set for its own repository.
    for name in ["DIR", "WORK_TREE", "INDEX_FILE", "OBJECT_DIRECTORY", "COMMON_DIR"] {
        command.env_remove(format!("GIT_{name}"));
    }
    command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_LFS_SKIP_SMUDGE", "1")]);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What git printed, or why it failed. Neither has the login of a URL.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    let done = tokio::time::timeout(TIME, command.output()).await;
    let done = done.map_err(|_| format!("git did not finish in {} seconds.", TIME.as_secs()))?;
    let done = done.map_err(|error| format!("git did not start: {error}. Install it."))?;
    let said = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        let lines = text.lines().filter(|line| !line.starts_with("hint:"));
        clip(
            &lines
                .flat_map(|line| line.split(' '))
                .map(without_login)
                .collect::<Vec<_>>()
                .join(" "),
            500,
        )
    };
    if done.status.success() { Ok(said(&done.stdout)) } else { Err(said(&done.stderr)) }
}

pub(crate) fn without_login(url: &str) -> String {
    let parts =
        url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or(url.into(), |(scheme, rest)| format!("{scheme}://{rest}"))
}
