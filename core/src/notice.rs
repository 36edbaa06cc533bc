//! What the person is told before a feature's first use.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Feature {
    Browse,
}

impl Feature {
    /// Its name, and its notice's version. A change in what the notice says needs a new version.
    pub(crate) fn notice_id(self) -> (&'static str, u32) {
        match self {
            Self::Browse => ("browse", 1),
        }
    }

    pub(crate) fn notice_in_japanese(self) -> &'static str {
        match self {
            Self::Browse => include_str!("notice-browse.ja.txt"),
        }
    }

    pub(crate) fn notice(self) -> &'static str {
        match self {
            Self::Browse => include_str!("notice-browse.txt"),
        }
    }
}
