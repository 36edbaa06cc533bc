//! Takes from the user's own git configuration what git in the sandbox needs: their name, Git LFS,
//! and a few preferences. Nothing else comes along, so no credential helper, alias or header does.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

use super::command::find_git;
use super::config::{self, Setting};
use crate::shared_folder::roots::Roots;

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
    "core.autocrlf", "core.eol", "init.defaultbranch", "merge.conflictstyle", "pull.ff", "pull.rebase", "push.default",
    "rebase.autostash",
];

/// A FIFO among a repository's files would block git forever.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Those settings, in the syntax of git's configuration.
pub(crate) async fn user_settings(roots: &Roots) -> Vec<u8> {
    let Some(program) = find_git(&roots.paths()) else { return Vec::new() };
    let mut git = Command::new(program);
    // When root starts hb, the repository is another user's. Listing its settings runs none of them.
    git.args([
        "-c",
        "safe.directory=*",
        "--no-pager",
        "config",
        "--list",
        "--null",
        "--show-scope",
    ])
    .stdin(Stdio::null())
    .kill_on_drop(true);
    // The folder decides which `includeIf` applies. The repository's own settings are left out below.
    git.current_dir(roots.work().map_or("/".as_ref(), |work| work.path.as_path()));
    let listed = timeout(TIMEOUT, git.output())
        .await
        .ok()
        .and_then(Result::ok)
        .map(|done| done.stdout)
        .unwrap_or_default();
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let (pairs, _) = fields.as_chunks();
    let own = pairs.iter().filter(|[scope, _]| matches!(*scope, b"system" | b"global"));
    config::write(&own.filter_map(|[_, entry]| wanted_setting(entry)).collect::<Vec<_>>())
}

/// `entry` is a key, and its value after a line break.
fn wanted_setting(entry: &[u8]) -> Option<Setting> {
    let mut halves = entry.splitn(2, |byte| *byte == b'\n');
    let key = str::from_utf8(halves.next()?).ok().filter(|key| KEYS.contains(key))?;
    let (section, name) = key.rsplit_once('.')?;
    let (outer, subsection) = section.split_once('.').unzip();
    Some(Setting {
        section: outer.unwrap_or(section).into(),
        subsection: subsection.map(Vec::from),
        name: name.into(),
        value: halves.next().map(Vec::from),
    })
}
