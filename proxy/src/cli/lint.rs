//! `hb-proxy lint`.

use std::process::ExitCode;
use std::time::SystemTime;

use hb_policy::Finding;
use serde_json::json;

use super::{PolicyFile, location, print};
use crate::error::Error;
use crate::options::read_policy;

#[derive(clap::Args)]
pub(super) struct Lint {
    #[command(flatten)]
    file: PolicyFile,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Lint {
    pub(super) fn run(self) -> Result<ExitCode, Error> {
        let path = self.file.path();
        let policy = read_policy(path)?;
        let findings = policy.lint(SystemTime::now());
        let tests = policy.test_count();
        if self.json {
            let row = |found: &Finding| json!({ "kind": found.kind, "line": found.line, "message": found.message, "help": found.help });
            print(
                json!({ "findings": findings.iter().map(row).collect::<Vec<_>>(), "tests": tests }),
            )?;
        } else {
            for Finding { kind, line, message, help, .. } in &findings {
                print(format!("{}: {kind}: {message}\n  help: {help}", location(path, *line)))?;
            }
            let passed =
                tests - findings.iter().filter(|found| found.kind == "test-failed").count();
            print(format!("Findings: {}. Tests passed: {passed} of {tests}.", findings.len()))?;
        }
        Ok(ExitCode::from(u8::from(!findings.is_empty())))
    }
}
