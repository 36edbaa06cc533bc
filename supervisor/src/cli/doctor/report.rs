//! The results of `doctor`'s checks.

use hb_policy::inert;
use serde::Serialize;

use crate::cli::{print, print_json};
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Something optional is missing.
    Note,
    Fault,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    help: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    ok: bool,
    checks: Vec<Check>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// Each check is printed as soon as it is made.
    Text,
    Json,
}

pub(super) struct Report {
    format: Format,
    checks: Vec<Check>,
}

impl Report {
    pub(super) fn new(format: Format) -> Self {
        Self { format, checks: Vec::new() }
    }

    /// Adds a check's result, with the status `if_failed` for a failure. Returns whether it passed.
    pub(super) fn add(
        &mut self,
        name: &'static str,
        if_failed: Status,
        found: Result<String, Failure>,
    ) -> bool {
        let (status, detail, help) = match found {
            Ok(detail) => (Status::Ok, inert(&detail), None),
            Err(Failure::Supervisor { cause, help, .. }) => (if_failed, cause, Some(help)),
            Err(other) => (if_failed, other.to_string(), None),
        };
        if self.format == Format::Text {
            let word = match status {
                Status::Ok => "ok",
                Status::Note => "note",
                Status::Fault => "FAULT",
            };
            let help = help.iter().map(|help| format!("{:27}help: {help}\n", ""));
            print(&format!("{word:6}{name:21}{detail}\n{}", help.collect::<String>()));
        }
        self.checks.push(Check { name, status, detail, help });
        status == Status::Ok
    }

    /// Returns the status to exit with.
    pub(super) fn finish(self) -> u8 {
        let ok = self.checks.iter().all(|check| check.status != Status::Fault);
        if self.format == Format::Json {
            print_json(&Summary { ok, checks: self.checks });
        }
        u8::from(!ok)
    }
}
