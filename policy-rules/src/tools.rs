//! `[tools]`: the browser's tools that are off unless a policy turns them on.

/// Which of those tools an agent may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tools {
    /// Running JavaScript in a page.
    pub javascript: bool,
    /// Giving files to a page.
    pub upload: bool,
    /// Reading a page's console and errors.
    pub console: bool,
    /// Reading the list of a page's requests.
    pub network: bool,
}

impl Tools {
    pub(crate) const KEYS: [&str; 4] = ["javascript", "upload", "console", "network"];

    /// Each key, with its switch.
    pub(crate) fn switches(&mut self) -> impl Iterator<Item = (&'static str, &mut bool)> {
        let Self { javascript, upload, console, network } = self;
        Self::KEYS.into_iter().zip([javascript, upload, console, network])
    }

    /// Leaves on only what `other` turns on too.
    pub(crate) fn narrow(&mut self, mut other: Self) {
        self.switches().zip(other.switches()).for_each(|((_, own), (_, other))| *own &= *other);
    }
}
