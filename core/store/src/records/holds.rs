//! The table of holds: the requests and questions that waited for the user. Request bodies are never stored.

use std::sync::Arc;

use hb_api::record::{HoldKind, HoldRecord};
use hb_control::Outcome;
use hb_policy::{Keep, mask_url};
use rusqlite::params;

use super::column::{Columns, Text};
use super::database::Database;
use super::error::Result;

pub struct NewHold<'a> {
    pub id: &'a str,
    /// The step that caused the hold.
    pub step: u32,
    pub kind: HoldKind,
    pub method: &'a str,
    pub url: &'a str,
    /// The hash of an adapter's source, or empty. Never pass the hash of a request body: it would let someone
    /// check guesses at a password.
    pub sha256: &'a str,
}

pub struct HoldTable(pub(super) Arc<Database>);

impl HoldTable {
    pub fn add(&self, run: &str, new: &NewHold<'_>) -> Result<()> {
        let url = mask_url(new.url, Keep::Names);
        self.0.execute(
            "INSERT INTO holds (run, id, step, kind, method, url, sha256) VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![run, new.id, new.step, Text(new.kind), new.method, url, new.sha256],
        )
    }

    pub fn set_screenshot(&self, run: &str, hold: &str, path: &str) -> Result<()> {
        self.0
            .execute("UPDATE holds SET screenshot = ? WHERE run = ? AND id = ?", [path, run, hold])
    }

    pub fn set_outcome(&self, run: &str, hold: &str, outcome: Outcome) -> Result<()> {
        let sql = "UPDATE holds SET outcome = ? WHERE run = ? AND id = ?";
        self.0.execute(sql, params![Text(outcome), run, hold])
    }

    /// Gives `outcome` to each hold of the run that has none.
    pub fn set_missing_outcomes(&self, run: &str, outcome: Outcome) -> Result<()> {
        let sql = "UPDATE holds SET outcome = ? WHERE run = ? AND outcome IS NULL";
        self.0.execute(sql, params![Text(outcome), run])
    }

    /// The holds of a run, oldest first.
    pub fn of_run(&self, run: &str) -> Result<Vec<HoldRecord>> {
        let sql = "SELECT id, step, kind, method, url, sha256, screenshot, outcome
            FROM holds WHERE run = ? ORDER BY rowid";
        self.0.all(sql, [run], |row| {
            Ok(HoldRecord {
                id: row.get("id")?,
                step: row.get("step")?,
                kind: row.parsed("kind")?,
                method: row.parsed("method")?,
                url: row.parsed("url")?,
                sha256: row.get("sha256")?,
                screenshot: row.get("screenshot")?,
                outcome: row.optional("outcome")?,
            })
        })
    }
}
