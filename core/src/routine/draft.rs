//! "Make this a test": a routine as a commit on a new branch.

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
    git::draft(project, &branch, &[(file.clone(), routine.playwright_test(name))].into(), &message).await.map_err(|why| {
        let next = "Run this inside a git repository. If the branch is there already, look at it, or delete it first.";
        Fault::new(Code::Usage, format!("Cannot make the branch {branch}: {why}"), next)
    })?;
    let message = format!(
        "Wrote {file} on the new branch {branch}. Your working tree is as it was. The test holds the routine's URLs and typed values, so read it before you push it."
    );
    Ok(json!({ "branch": branch, "file": file, "message": message }))
}
