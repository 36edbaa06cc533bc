//! The table of the user's answers to the notices that come before a feature's first use.

use std::sync::Arc;

use hb_api::Feature;
use rusqlite::params;

use super::column::now;
use super::database::Database;
use super::error::Result;
use crate::user::{current_user, host_name};

pub struct ConsentTable(pub(super) Arc<Database>);

/// The user's answer to a notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    Given,
    Refused,
}

impl ConsentTable {
    /// Records an answer to the current version of a notice. Earlier answers are kept as history.
    pub fn add(&self, feature: Feature, consent: Consent) -> Result<()> {
        let (name, version) = feature.notice_id();
        self.0.execute(
            "INSERT INTO consents (feature, version, agreed, person, machine, time)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![name, version, consent == Consent::Given, current_user(), host_name(), now()],
        )
    }

    /// The latest answer to the current version of a notice.
    pub fn latest(&self, feature: Feature) -> Result<Option<Consent>> {
        let sql =
            "SELECT agreed FROM consents WHERE feature = ? AND version = ? ORDER BY rowid DESC";
        self.0.first(sql, feature.notice_id(), |row| {
            Ok(if row.get(0)? { Consent::Given } else { Consent::Refused })
        })
    }
}
