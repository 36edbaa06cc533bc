//! The systemd user unit that keeps the daemon up, and so the schedules.

use std::path::{Path, PathBuf};

use hb_browser::{Code, Fault, Result};
use serde_json::json;

use crate::home::{Home, replace_file};
use crate::project::shown;
use crate::reply::Reply;

const UNIT: &str = include_str!("hb.service");

pub(super) fn give(installs: bool) -> Result<Reply> {
    let program =
        std::env::current_exe().map_err(|error| Fault::system("find this program", error))?;
    let text = UNIT
        .replace("{program}", &escaped(&program)?.replace('$', "$$"))
        .replace("{home}", &escaped(Home::find()?.path())?);
    let Some(file) = place().filter(|_| installs) else {
        return Ok(Reply::ok(json!({ "message": text.trim_end() })));
    };
    if file.exists() && std::fs::read_to_string(&file).ok().as_ref() != Some(&text) {
        let message = format!("{} is there already, and differs.", shown(&file));
        return Err(Fault::new(
            Code::Usage,
            message,
            "Move it away, or take what you need from `hb op schedule unit`.",
        ));
    }
    std::fs::create_dir_all(file.parent().unwrap_or(&file))
        .map_err(|error| Fault::system("make the units' folder", error))?;
    replace_file(&file, text.as_bytes())?;
    let message = format!(
        "Wrote {}. Turn it on with:\n  systemctl --user enable --now hb.service\nFor the time that you are logged out, add:\n  loginctl enable-linger",
        shown(&file)
    );
    Ok(Reply::ok(json!({ "file": shown(&file), "message": message })))
}

pub(super) fn is_installed() -> bool {
    place().is_some_and(|file| file.exists())
}

fn place() -> Option<PathBuf> {
    Some(directories::BaseDirs::new()?.config_dir().join("systemd/user/hb.service"))
}

/// A path as it stands between a unit's double quotes.
fn escaped(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|it| !it.contains(char::is_control));
    let text = text.ok_or_else(|| {
        Fault::new(
            Code::Usage,
            format!("A unit cannot name {}.", shown(path)),
            "Move it to a plainer path.",
        )
    })?;
    Ok(text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
