//! The features that need the user's consent, and the notice that is shown before each one's first use.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    Browse,
    Desktop,
    Test,
}

impl Feature {
    /// The name and the notice's version under which consent is recorded. A change in the notice's meaning needs a new version.
    pub fn notice_id(self) -> (&'static str, u32) {
        match self {
            Self::Browse => ("browse", 1),
            Self::Desktop => ("desktop", 1),
            Self::Test => ("test", 1),
        }
    }

    /// Completes "an agent may …".
    pub fn verb(self) -> &'static str {
        if self == Self::Desktop { "use a desktop" } else { self.notice_id().0 }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Browse => "the browser",
            Self::Desktop => "the desktop",
            Self::Test => "Playwright tests",
        }
    }

    pub fn notice_in_japanese(self) -> &'static str {
        match self {
            Self::Browse => include_str!("notice-browse.ja.txt"),
            Self::Desktop => include_str!("notice-desktop.ja.txt"),
            Self::Test => include_str!("notice-test.ja.txt"),
        }
    }

    pub fn notice(self) -> &'static str {
        match self {
            Self::Browse => include_str!("notice-browse.txt"),
            Self::Desktop => include_str!("notice-desktop.txt"),
            Self::Test => include_str!("notice-test.txt"),
        }
    }
}
