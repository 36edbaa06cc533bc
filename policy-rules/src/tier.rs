//! How far a policy trusts a site.

/// How far a site is trusted, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Reads and writes pass.
    Writable,
    /// Reads pass, and writes are held.
    ReadOnly,
    /// Nothing passes.
    Blocked,
}

/// What happens to a site that no entry lists: the `default` of a policy file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unlisted {
    /// The first visit waits for the user's approval.
    #[default]
    Ask,
    /// Reads pass, and writes are held.
    ReadOnly,
    /// Nothing passes.
    Blocked,
}

impl Tier {
    /// The tier's key in a policy file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Writable => "writable",
            Self::ReadOnly => "read_only",
            Self::Blocked => "blocked",
        }
    }
}

impl Unlisted {
    pub(crate) const ALL: [Self; 3] = [Self::Ask, Self::ReadOnly, Self::Blocked];

    /// The value of `default` in a policy file.
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::ReadOnly => "read-only",
            Self::Blocked => "blocked",
        }
    }

    pub(crate) fn tier(self) -> Option<Tier> {
        match self {
            Self::Ask => None,
            Self::ReadOnly => Some(Tier::ReadOnly),
            Self::Blocked => Some(Tier::Blocked),
        }
    }
}
