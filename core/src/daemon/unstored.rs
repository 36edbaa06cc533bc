//! What the records have only in masked form, and the person may soon want whole. It is in memory alone.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hb_policy::Keep;
use hb_records::mask_text;

use crate::lock;

/// The daemon stays up for so long after a run that has left something here.
const STAY_UP: Duration = Duration::from_secs(60 * 60);

/// A URL has up to 2,000 bytes and a summary about 4,000 characters, so this bounds the memory.
const MAX_ENTRIES: usize = 4000;

#[derive(Default)]
pub(crate) struct Unstored(Mutex<VecDeque<Entry>>);

struct Entry {
    run: String,
    what: What,
    text: String,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum What {
    UrlOfStep(u32),
    Summary,
}

impl Unstored {
    /// Keeps the URL of a step for `routine save`.
    pub(crate) fn keep_url(&self, run: &str, step: u32, url: &str) {
        self.keep(run, What::UrlOfStep(step), url);
    }

    /// Keeps a summary that the records have masked: a model's answer may be a link with a random id.
    pub(crate) fn note_end(&self, run: &str, summary: &str) {
        if mask_text(summary, Keep::PlainValues) != summary {
            self.keep(run, What::Summary, summary);
        }
        for entry in lock(&self.0).iter_mut().filter(|entry| entry.run == run) {
            entry.since = Instant::now();
        }
    }

    pub(crate) fn url(&self, run: &str, step: u32) -> Option<String> {
        self.find(run, What::UrlOfStep(step))
    }

    pub(crate) fn summary(&self, run: &str) -> Option<String> {
        self.find(run, What::Summary)
    }

    /// Whether the daemon should stay up for it.
    pub(crate) fn is_fresh(&self) -> bool {
        lock(&self.0).iter().any(|entry| entry.since.elapsed() < STAY_UP)
    }

    fn keep(&self, run: &str, what: What, text: &str) {
        let mut entries = lock(&self.0);
        entries.truncate(MAX_ENTRIES - 1);
        let (run, text) = (run.into(), text.into());
        entries.push_front(Entry { run, what, text, since: Instant::now() });
    }

    fn find(&self, run: &str, what: What) -> Option<String> {
        let entries = lock(&self.0);
        let found = entries.iter().find(|entry| entry.what == what && entry.run == run);
        found.map(|entry| entry.text.clone())
    }
}
