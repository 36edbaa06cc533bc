//! The systemd user unit that keeps the daemon running, so that schedules fire.

use std::fs;
use std::path::{Path, PathBuf};

use hb_api::{Code, Fault, Result};
use hb_store::disk::{display_path, replace_file};
use hb_store::home::Home;
use serde::Serialize;

use crate::commands::Report;

const TEMPLATE: &str = include_str!("hb.service");

#[derive(Serialize)]
pub(super) struct UnitFile {
    file: String,
}

/// The unit's text, for this program and this home folder.
pub(super) fn unit() -> Result<String> {
    let program =
        std::env::current_exe().map_err(|error| Fault::system("find this program", error))?;
    Ok(TEMPLATE
        .replace("{program}", &escape(&program)?.replace('$', "$$"))
        .replace("{home}", &escape(Home::find()?.path())?))
}

pub(super) fn install() -> Result<Report<UnitFile>> {
    let text = unit()?;
    let path = unit_path().ok_or_else(|| {
        let next = "Set HOME, or save the output of `hb op schedule unit` yourself.";
        Fault::new(Code::Usage, "The folder for systemd's user units is not known.", next)
    })?;
    let file = display_path(&path);
    if path.exists() && fs::read_to_string(&path).ok().as_ref() != Some(&text) {
        let next = "Move it away, or take what you need from `hb op schedule unit`.";
        return Err(Fault::new(
            Code::Usage,
            format!("{file} is there already, and differs."),
            next,
        ));
    }
    fs::create_dir_all(path.parent().unwrap_or(&path))
        .map_err(|error| Fault::system("make the units' folder", error))?;
    replace_file(&path, text.as_bytes())?;
    let message = format!(
        "Wrote {file}. Turn it on with:\n  systemctl --user enable --now hb.service\n\
         To keep it running while you are logged out, add:\n  loginctl enable-linger"
    );
    Ok(Report::new(message, UnitFile { file }))
}

pub(super) fn is_installed() -> bool {
    unit_path().is_some_and(|path| path.exists())
}

fn unit_path() -> Option<PathBuf> {
    Some(directories::BaseDirs::new()?.config_dir().join("systemd/user/hb.service"))
}

/// Escapes a path for use between double quotes in a unit.
fn escape(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
        let message = format!("A unit cannot name {}.", display_path(path));
        Fault::new(Code::Usage, message, "Move it to a UTF-8 path without control characters.")
    })?;
    Ok(text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}
