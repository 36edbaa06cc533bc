//! What `doctor` has found.

use hb_policy::inert;
use serde::Serialize;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Something that can be done without is missing.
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

/// For a person, each check is printed as it is made.
pub(super) struct Report {
    as_json: bool,
    checks: Vec<Check>,
}

impl Report {
    pub(super) fn new(as_json: bool) -> Self {
        Self { as_json, checks: Vec::new() }
    }

    /// Adds what was found, with the status `if_failed` for a failure, and says whether it is well.
    pub(super) fn add(
        &mut self,
        name: &'static str,
        if_failed: Status,
        found: Result<String, Failure>,
    ) -> bool {
        let (status, detail, help) = match found {
            Ok(detail) => (Status::Ok, inert(&detail), None),
            Err(Failure::Run { cause, next, .. }) => (if_failed, cause, Some(next)),
            Err(other) => (if_failed, other.to_string(), None),
        };
        if !self.as_json {
            let word = match status {
                Status::Ok => "ok",
                Status::Note => "note",
                Status::Fault => "FAULT",
            };
            let help = help.iter().map(|help| format!("{:27}help: {help}\n", ""));
            crate::cli::print(&format!("{word:6}{name:21}{detail}\n{}", help.collect::<String>()));
        }
        self.checks.push(Check { name, status, detail, help });
        status == Status::Ok
    }

    /// Gives the status to exit with.
    pub(super) fn finish(self) -> u8 {
        let is_well = self.checks.iter().all(|check| check.status != Status::Fault);
        if self.as_json {
            crate::cli::print(&format!(
                "{}\n",
                serde_json::json!({ "ok": is_well, "checks": self.checks })
            ));
        }
        u8::from(!is_well)
    }
}
