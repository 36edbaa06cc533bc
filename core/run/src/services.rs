//! What all runs of one daemon share.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_api::request::Environment;
use hb_policy::Keep;
use hb_store::accounts::Accounts;
use hb_store::home::Home;
use hb_store::lock;
use hb_store::mask::mask_text;
use hb_store::records::Records;
use hb_store::settings::Settings;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::finalize::Finalizer;

/// How long the daemon stays up after the end of a run that has left text in [`Unmasked`].
const UNMASKED_LIFETIME: Duration = Duration::from_secs(60 * 60);

/// A URL has up to 2,000 bytes and a summary about 4,000 characters, so this bounds the memory.
const MAX_UNMASKED_ENTRIES: usize = 4000;

pub struct Services {
    pub home: Home,
    pub records: Records,
    /// Signals each change in any run.
    pub changed: watch::Sender<()>,
    pub card_page: CardPage,
    pub unmasked: Unmasked,
    pub finalizer: Finalizer,
    /// One permit for each sandbox that may be up at once.
    pub(crate) slots: Arc<Semaphore>,
}

impl Services {
    /// `card_page_port` is closed to every sandbox.
    pub fn new(
        home: Home,
        records: Records,
        settings: &Settings,
        card_page_port: Option<u16>,
    ) -> Self {
        Self {
            home,
            records,
            changed: watch::Sender::default(),
            card_page: CardPage {
                port: card_page_port,
                open_tabs: AtomicUsize::new(0),
                env: Mutex::new(std::env::vars_os().collect()),
            },
            unmasked: Unmasked::default(),
            finalizer: Finalizer::default(),
            slots: Arc::new(Semaphore::new(settings.max_runs.get().into())),
        }
    }

    pub fn accounts(&self) -> Accounts {
        Accounts::new(&self.home, self.card_page.env())
    }
}

/// What runs need to know about the card page.
pub struct CardPage {
    port: Option<u16>,
    open_tabs: AtomicUsize,
    env: Mutex<Environment>,
}

/// Counts as a browser tab that shows the card page, until it is dropped.
pub struct OpenTab<'a>(&'a CardPage);

impl CardPage {
    pub(crate) fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn open_tab(&self) -> OpenTab<'_> {
        self.open_tabs.fetch_add(1, Relaxed);
        OpenTab(self)
    }

    /// Whether the user can see questions and take a run over right now.
    pub fn is_open(&self) -> bool {
        self.open_tabs.load(Relaxed) > 0
    }

    /// The environment of the latest `hb ui` command. It leads to the keyring and policy secrets.
    pub fn env(&self) -> Environment {
        lock(&self.env).clone()
    }

    pub fn set_env(&self, env: Environment) {
        *lock(&self.env) = env;
    }
}

impl Drop for OpenTab<'_> {
    fn drop(&mut self) {
        self.0.open_tabs.fetch_sub(1, Relaxed);
    }
}

/// Text that the records store only masked, and that the user may soon want whole.
///
/// It is kept in memory only.
#[derive(Default)]
pub struct Unmasked(Mutex<VecDeque<UnmaskedEntry>>);

struct UnmaskedEntry {
    run: String,
    field: UnmaskedField,
    text: String,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum UnmaskedField {
    UrlOfStep(u32),
    Summary,
}

impl Unmasked {
    /// Keeps the URL of a step, for `routine save`.
    pub fn keep_url(&self, run: &str, step: u32, url: &str) {
        self.keep(run, UnmaskedField::UrlOfStep(step), url);
    }

    /// Keeps a summary that masking changes: a model's answer may be a link with a random id.
    pub(crate) fn run_ended(&self, run: &str, summary: &str) {
        if mask_text(summary, Keep::PlainValues) != summary {
            self.keep(run, UnmaskedField::Summary, summary);
        }
        for entry in lock(&self.0).iter_mut().filter(|entry| entry.run == run) {
            entry.since = Instant::now();
        }
    }

    pub fn url(&self, run: &str, step: u32) -> Option<String> {
        self.find(run, UnmaskedField::UrlOfStep(step))
    }

    pub fn summary(&self, run: &str) -> Option<String> {
        self.find(run, UnmaskedField::Summary)
    }

    /// Whether any entry is recent enough to keep the daemon up.
    pub fn is_fresh(&self) -> bool {
        lock(&self.0).iter().any(|entry| entry.since.elapsed() < UNMASKED_LIFETIME)
    }

    fn keep(&self, run: &str, field: UnmaskedField, text: &str) {
        let entry =
            UnmaskedEntry { run: run.into(), field, text: text.into(), since: Instant::now() };
        let mut entries = lock(&self.0);
        entries.truncate(MAX_UNMASKED_ENTRIES - 1);
        entries.push_front(entry);
    }

    fn find(&self, run: &str, field: UnmaskedField) -> Option<String> {
        let entries = lock(&self.0);
        let found = entries.iter().find(|entry| entry.field == field && entry.run == run);
        found.map(|entry| entry.text.clone())
    }
}
