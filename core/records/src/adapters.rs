//! Site adapters: what the person has approved and granted, and the results that wait to be fetched.

use std::collections::BTreeMap;
use std::path::Path;

pub use hb_api::request::site::Grant;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::{Records, Result, now, sha256, written};

impl Records {
    /// Records that `person` approves this content. Any other content loses its approval, and its grants.
    pub fn approve_adapter(&self, name: &str, content: &str, person: &str) -> Result<()> {
        let (mut database, hash) = (self.database(), sha256(content.as_bytes()));
        let change = database.transaction()?;
        change.execute("DELETE FROM adapters WHERE name = ? AND sha256 != ?", [name, &hash])?;
        let sql = "INSERT OR IGNORE INTO adapters VALUES (?, ?, ?, ?, ?)";
        change.execute(sql, [name, &hash, content, person, &now()])?;
        Ok(change.commit()?)
    }

    /// The content that was last approved under `name`.
    pub fn approved_adapter(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT content FROM adapters WHERE name = ?";
        Ok(self.database().query_row(sql, [name], |row| row.get(0)).optional()?)
    }

    /// The hash that is approved for each name.
    pub fn approved_adapters(&self) -> Result<BTreeMap<String, String>> {
        let database = self.database();
        let mut statement = database.prepare("SELECT name, sha256 FROM adapters")?;
        let pairs = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(pairs.collect::<rusqlite::Result<_>>()?)
    }

    /// Adds a grant, if this content is the approved one, and says whether it is. An adapter has one account.
    pub fn grant(&self, (name, hash): (&str, &str), grant: &Grant, person: &str) -> Result<bool> {
        let mut database = self.database();
        let change = database.transaction()?;
        if grant.kind == Grant::ACCOUNT {
            change.execute(
                "DELETE FROM grants WHERE adapter = ? AND kind = ?",
                [name, &grant.kind],
            )?;
        }
        let sql = "INSERT OR REPLACE INTO grants
            SELECT name, ?, ?, ?, ? FROM adapters WHERE name = ? AND sha256 = ?";
        if change.execute(sql, [&grant.kind, &grant.target, person, &now(), name, hash])? == 0 {
            return Ok(false);
        }
        // The grant may be what an earlier run failed for.
        let sql = "DELETE FROM untold WHERE run IN (SELECT run FROM runs JOIN steps USING (run)
            WHERE state = 'failed' AND action = 'adapter' AND target = ?)";
        change.execute(sql, [name])?;
        Ok(change.commit().map(|()| true)?)
    }

    /// The grants of this content, oldest first.
    pub fn grants(&self, (name, hash): (&str, &str)) -> Result<Vec<Grant>> {
        let sql = "SELECT kind, target FROM grants JOIN adapters ON adapter = name
            WHERE name = ? AND sha256 = ? ORDER BY grants.rowid";
        let rows = self.rows(sql, [name, hash])?;
        Ok(serde_json::from_value(rows.into()).map_err(std::io::Error::from)?)
    }

    /// Takes back one grant, or with none the approval and all grants. Says whether there was any.
    pub fn revoke(&self, name: &str, grant: Option<&Grant>) -> Result<bool> {
        let database = self.database();
        let count = match grant {
            Some(Grant { kind, target }) => database.execute(
                "DELETE FROM grants WHERE adapter = ? AND kind = ? AND target = ?",
                [name, kind, target],
            ),
            None => database.execute("DELETE FROM adapters WHERE name = ?", [name]),
        };
        Ok(count? > 0)
    }

    /// Takes an account from every adapter.
    pub fn revoke_account(&self, account: &str) -> Result<()> {
        self.execute("DELETE FROM grants WHERE kind = ? AND target = ?", [Grant::ACCOUNT, account])
    }

    /// Notes that the result of `run` is owed to whoever repeats `call`.
    pub fn owe_result(&self, run: &str, call: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO untold VALUES (?, ?)", [run, call])
    }

    /// Notes that it no longer is.
    pub fn settle_result(&self, run: &str) -> Result<()> {
        self.execute("DELETE FROM untold WHERE run = ?", [run])
    }

    /// Each run whose result is owed for a call that begins so, and that call, if it is open or has ended after `since`.
    pub fn owed_results(&self, start: &str, since: Timestamp) -> Result<Vec<(String, String)>> {
        let database = self.database();
        let mut statement = database.prepare(
            "SELECT run, call FROM untold JOIN runs USING (run)
            WHERE instr(call, ?) = 1 AND (ended IS NULL OR ended > ?) ORDER BY started",
        )?;
        let owed =
            statement.query_map([start, &written(since)], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(owed.collect::<rusqlite::Result<_>>()?)
    }

    /// The run of `feature` with this id, or else the latest with this name in the project.
    pub fn awaited_run(
        &self,
        feature: &str,
        called: &str,
        project: Option<&Path>,
    ) -> Result<Option<String>> {
        let sql =
            "SELECT run FROM runs WHERE feature = ?1 AND (run = ?2 OR name = ?2 AND project IS ?3)
            ORDER BY started DESC, rowid DESC";
        let params = params![feature, called, project.map(Path::to_string_lossy)];
        Ok(self.database().query_row(sql, params, |row| row.get(0)).optional()?)
    }

    /// Each site that runs were told to open, with their number, the most used first.
    pub fn opened_sites(&self) -> Result<Vec<(String, u32)>> {
        let database = self.database();
        let mut statement = database.prepare(
            "SELECT value, count(*) FROM runs, json_each(plan, '$.sites') GROUP BY 1 ORDER BY 2 DESC, 1",
        )?;
        let pairs = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(pairs.collect::<rusqlite::Result<_>>()?)
    }
}
