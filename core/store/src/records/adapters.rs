//! The tables of approved site adapters and of their grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use hb_api::request::site::Grant;

use super::column::now;
use super::database::Database;
use super::error::Result;
use crate::hash::sha256;
use crate::user::current_user;

/// One exact source text of an adapter. An approval and its grants apply to this, not to the name alone.
#[derive(Clone, Copy)]
pub struct AdapterVersion<'a> {
    pub name: &'a str,
    pub sha256: &'a str,
}

pub struct AdapterTable(pub(super) Arc<Database>);

impl AdapterTable {
    /// Records that the user approves `source`. An earlier, different source loses its approval and its grants.
    pub fn approve(&self, name: &str, source: &str) -> Result<()> {
        let hash = sha256(source.as_bytes());
        let mut connection = self.0.connection();
        let transaction = connection.transaction()?;
        transaction
            .execute("DELETE FROM adapters WHERE name = ? AND sha256 != ?", [name, &hash])?;
        transaction.execute(
            "INSERT OR IGNORE INTO adapters (name, sha256, content, person, time) VALUES (?, ?, ?, ?, ?)",
            [name, &hash, source, &current_user(), &now()],
        )?;
        Ok(transaction.commit()?)
    }

    /// The source that was last approved under `name`.
    pub fn approved_source(&self, name: &str) -> Result<Option<String>> {
        self.0.first("SELECT content FROM adapters WHERE name = ?", [name], |row| row.get(0))
    }

    /// The approved hash of each adapter, by name.
    pub fn approved_hashes(&self) -> Result<BTreeMap<String, String>> {
        let pairs: Vec<(String, String)> =
            self.0.all("SELECT name, sha256 FROM adapters", [], |row| row.try_into())?;
        Ok(pairs.into_iter().collect())
    }

    /// Adds a grant. Returns false, and changes nothing, if `adapter` is not the approved version.
    ///
    /// An adapter has at most one account, so the grant of an account replaces any other.
    pub fn grant(&self, adapter: AdapterVersion<'_>, grant: &Grant) -> Result<bool> {
        let AdapterVersion { name, sha256 } = adapter;
        let mut connection = self.0.connection();
        let transaction = connection.transaction()?;
        if grant.kind == Grant::ACCOUNT {
            let sql = "DELETE FROM grants WHERE adapter = ? AND kind = ?";
            transaction.execute(sql, [name, Grant::ACCOUNT])?;
        }
        let inserted = transaction.execute(
            "INSERT OR REPLACE INTO grants (adapter, kind, target, person, time)
             SELECT name, ?, ?, ?, ? FROM adapters WHERE name = ? AND sha256 = ?",
            [&grant.kind, &grant.target, &current_user(), &now(), name, sha256],
        )?;
        if inserted == 0 {
            return Ok(false);
        }
        // An earlier run may have failed for lack of this grant. A repeated command must then run again, and not
        // be answered with that failure.
        let sql = "DELETE FROM untold WHERE run IN (SELECT run FROM runs JOIN steps USING (run)
            WHERE state = 'failed' AND action = 'adapter' AND target = ?)";
        transaction.execute(sql, [name])?;
        transaction.commit()?;
        Ok(true)
    }

    /// The grants of this version, oldest first.
    pub fn grants(&self, adapter: AdapterVersion<'_>) -> Result<Vec<Grant>> {
        let sql = "SELECT kind, target FROM grants JOIN adapters ON adapter = name
            WHERE name = ? AND sha256 = ? ORDER BY grants.rowid";
        self.0.all(sql, [adapter.name, adapter.sha256], |row| {
            Ok(Grant { kind: row.get("kind")?, target: row.get("target")? })
        })
    }

    /// Removes an adapter's approval and all of its grants. Returns whether it had an approval.
    pub fn revoke_approval(&self, name: &str) -> Result<bool> {
        Ok(self.0.connection().execute("DELETE FROM adapters WHERE name = ?", [name])? > 0)
    }

    /// Removes one grant. Returns whether the adapter had it.
    pub fn revoke_grant(&self, name: &str, grant: &Grant) -> Result<bool> {
        let sql = "DELETE FROM grants WHERE adapter = ? AND kind = ? AND target = ?";
        Ok(self.0.connection().execute(sql, [name, &grant.kind, &grant.target])? > 0)
    }

    /// Removes the grant of `account` from every adapter.
    pub fn revoke_account(&self, account: &str) -> Result<()> {
        self.0
            .execute("DELETE FROM grants WHERE kind = ? AND target = ?", [Grant::ACCOUNT, account])
    }
}
