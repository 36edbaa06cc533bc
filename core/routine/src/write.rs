//! A write request that a step sent while it was recorded, and how a later request is matched to it.

use hb_policy::{Keep, MASK, mask_url};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordedWrite {
    pub method: String,
    /// The host and the path.
    pub place: String,
    /// Whether the page sent it of its own accord, so that a replay need not see it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

impl RecordedWrite {
    /// Whether the path has an id, which may differ in the next run.
    pub fn has_id(&self) -> bool {
        self.place.split('/').skip(1).any(is_id)
    }

    /// Whether a part of the path was masked, so that no policy rule can name it.
    pub fn is_masked(&self) -> bool {
        self.place.contains(MASK)
    }

    /// Whether a request has the same method, host and path, apart from ids. Either path may be masked.
    pub fn is_like(&self, method: &str, place: &str) -> bool {
        let [recorded, seen] = [&*self.place, place].map(segments);
        let matches = |(index, (recorded, seen)): (usize, (&String, &String))| {
            recorded == seen || index > 0 && is_id(recorded) && is_id(seen)
        };
        self.method == method
            && recorded.len() == seen.len()
            && recorded.iter().zip(&seen).enumerate().all(matches)
    }
}

/// The host and each segment of the path, masked as they would be stored.
fn segments(place: &str) -> Vec<String> {
    let masked = mask_url(&format!("//{place}"), Keep::Names);
    // What follows a `;` is a session id, which is no part of the segment's name.
    let name = |segment: &str| segment.split(';').next().unwrap_or_default().to_owned();
    masked.trim_start_matches('/').split('/').map(name).collect()
}

/// A segment with a digit counts as an id, unless it is a version such as `v2`.
fn is_id(segment: &str) -> bool {
    let is_version = segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    segment == MASK || segment.contains(|character: char| character.is_ascii_digit()) && !is_version
}
