//! The steps of a run, and the holds that they caused. Their texts are masked here, as they are stored.

use hb_policy::{Keep, mask_url};
use rusqlite::params;
use serde_json::Value;

use crate::{Records, Result, mask_arguments, mask_text, now};

/// A step, before anything is done for it.
pub struct NewStep<'a> {
    /// Its number in the run, from 1.
    pub step: u32,
    /// The command.
    pub action: &'a str,
    /// The element or the URL.
    pub target: Option<&'a str>,
    /// The path of the latest picture.
    pub before: Option<&'a str>,
    /// Why it is made.
    pub reason: Option<&'a str>,
}

/// Something that waits for the person. Its body is not recorded.
#[allow(missing_docs)]
pub struct NewHold<'a> {
    pub id: &'a str,
    pub step: u32,
    pub kind: &'a str,
    pub method: &'a str,
    pub url: &'a str,
    /// Never that of a body, against which a guessed password could be checked.
    pub sha256: &'a str,
}

impl Records {
    /// Records that a step begins.
    pub fn begin_step(&self, run: &str, new: &NewStep<'_>) -> Result<()> {
        let [target, reason] =
            [new.target, new.reason].map(|text| text.map(|text| mask_text(text, Keep::Names)));
        self.execute(
            "INSERT INTO steps (run, step, action, target, arguments, before, reason, started)
             VALUES (?, ?, ?, ?, '{}', ?, ?, ?)",
            params![run, new.step, new.action, target, new.before, reason, now()],
        )
    }

    /// Records how a step went, and the arguments that may be kept.
    pub fn end_step(
        &self,
        (run, step): (&str, u32),
        status: &str,
        error: Option<&str>,
        arguments: &Value,
    ) -> Result<()> {
        self.execute(
            "UPDATE steps SET status = ?, error = ?, arguments = ? WHERE run = ? AND step = ?",
            params![status, error, mask_arguments(arguments.clone()).to_string(), run, step],
        )
    }

    /// Notes how a routine would repeat a step.
    pub fn set_replay(&self, run: &str, step: u32, replay: &Value) -> Result<()> {
        self.execute(
            "UPDATE steps SET replay = ? WHERE run = ? AND step = ?",
            params![replay.to_string(), run, step],
        )
    }

    /// Names what a step has turned out to act on.
    pub fn set_target(&self, run: &str, step: u32, target: &str) -> Result<()> {
        self.execute(
            "UPDATE steps SET target = ? WHERE run = ? AND step = ?",
            params![mask_text(target, Keep::Names), run, step],
        )
    }

    /// The plan that a run's model has stated, and the steps after this one.
    pub fn progress(&self, run: &str, after: u32) -> Result<(Option<Value>, Vec<Value>)> {
        let plan =
            self.rows("SELECT plan ->> 'said' AS said FROM runs WHERE run = ?", [run])?.pop();
        let sql = "SELECT step, action, target, reason FROM steps WHERE run = ? AND step > ? ORDER BY step";
        Ok((plan.and_then(|it| it.get("said").cloned()), self.rows(sql, params![run, after])?))
    }

    /// Gives a step the path of the picture that followed it.
    pub fn set_after(&self, run: &str, step: u32, path: &str) -> Result<()> {
        self.execute(
            "UPDATE steps SET after = ? WHERE run = ? AND step = ?",
            params![path, run, step],
        )
    }

    /// Records a hold.
    pub fn add_hold(&self, run: &str, new: &NewHold<'_>) -> Result<()> {
        self.execute(
            "INSERT INTO holds (run, id, step, kind, method, url, sha256) VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![run, new.id, new.step, new.kind, new.method, mask_url(new.url, Keep::Names), new.sha256],
        )
    }

    /// Gives a hold the path of its screenshot.
    pub fn set_screenshot(&self, run: &str, hold: &str, path: &str) -> Result<()> {
        self.execute("UPDATE holds SET screenshot = ? WHERE run = ? AND id = ?", [path, run, hold])
    }

    /// Records how a hold ended.
    pub fn settle_hold(&self, run: &str, hold: &str, outcome: &str) -> Result<()> {
        self.execute("UPDATE holds SET outcome = ? WHERE run = ? AND id = ?", [outcome, run, hold])
    }

    /// Gives `outcome` to each hold of a run that has none.
    pub fn settle_other_holds(&self, run: &str, outcome: &str) -> Result<()> {
        self.execute(
            "UPDATE holds SET outcome = ? WHERE run = ? AND outcome IS NULL",
            [outcome, run],
        )
    }
}
