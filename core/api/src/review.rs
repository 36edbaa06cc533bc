//! What the user is shown of an adapter before they approve it.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::text::Untrusted;

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct AdapterReview {
    pub name: String,
    /// The repository that the adapter comes from, or `private`.
    pub source: String,
    pub file: String,
    pub domain: Option<String>,
    pub read_only: bool,
    /// Whether the version that was approved earlier was read-only.
    pub was_read_only: Option<bool>,
    pub sha256: String,
    pub code: Untrusted,
    /// A unified diff against the version that was approved earlier.
    pub changes: Option<Untrusted>,
}
