//! Drives Chromium over a pipe, for `hb`. Nothing here is an interface for other programs.
#![doc(hidden)]

mod adapter;
mod aim;
mod attempt;
mod capture;
mod cdp;
mod downloads;
mod events;
mod fault {
    pub use hb_api::{Code, Fault, Result, clip};
}
mod fetch;
mod film;
mod forms;
mod gate;
mod hand;
mod journal;
mod keyboard;
mod login;
mod mouse;
mod navigate;
mod node;
mod perform;
mod pointer;
mod read;
mod returned;
mod script;
mod secret;
mod settle;
mod snapshot;
mod source;
mod state;
mod text;
mod trace;
mod traffic;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hb_api::{browser as command, exact};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

pub use crate::adapter::Pending;
pub use crate::attempt::{Attempt, Unanswered};
use crate::cdp::{Cdp, Fields, ROOT};
pub use crate::command::{Answer, Command, Direction, Need, Property, Ref};
pub use crate::downloads::Arrival;
pub use crate::exact::ExactJson;
pub use crate::fault::{Code, Fault, Result, clip};
pub use crate::gate::PausedRequest;
pub use crate::hand::Input;
pub use crate::keyboard::chord;
pub use crate::mouse::{Button, Motion, Point};
pub use crate::perform::merge;
pub use crate::returned::{Returned, may_be_rounded};
pub use crate::snapshot::{Hop, Locator};
use crate::state::State;
pub use crate::text::{MAX_CHARS, abridge, listed_of};
pub use crate::trace::Trace;
pub use hb_api::account::Login;
use hb_api::browser::scheme;
pub use hb_api::browser::scheme::typed as typed_url;

/// What Chromium must be started with, beyond what the sandbox's launcher gives it.
pub const FLAGS: [&str; 7] = [
    "--window-size=1280,720",
    // A page that comes back from that cache does not announce its frames.
    "--disable-back-forward-cache",
    // A headless shell would keep frames of all sites in one process.
    "--site-per-process",
    "--disable-smooth-scrolling",
    "--hide-scrollbars",
    // A headless shell would copy each page's console to stderr, and so into the run's log.
    "--enable-logging",
    "--log-file=/dev/null",
];

/// A running Chromium.
pub struct Browser {
    cdp: Arc<Cdp>,
    state: Mutex<State>,
    changes: watch::Sender<()>,
    /// The current tab as it was last painted: a JPEG, in Base64.
    screen: watch::Sender<Arc<str>>,
    keeps_console: bool,
}

impl Browser {
    /// Takes over a browser's stdio, and opens a blank tab. Also gives the browser's version.
    pub async fn start(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        keeps_console: bool,
    ) -> Result<(Arc<Self>, String)> {
        let (cdp, changes) = (Cdp::new(input), watch::Sender::new(()));
        let (state, screen) = Default::default();
        let browser = Arc::new(Self { cdp, state, changes, screen, keeps_console });
        let this = browser.clone();
        tokio::spawn(async move {
            let on_event = |session: &str, method: &str, params: &_| {
                this.on_event(&mut this.state(), session, method, params);
                this.changes.send_replace(());
            };
            this.cdp.read(output, on_event).await;
            this.state().has_ended = true;
            this.changes.send_replace(());
        });
        let cdp = &browser.cdp;
        let saving = json!({
            "behavior": "allowAndName", "downloadPath": downloads::FOLDER, "eventsEnabled": true,
        });
        let (.., version, ()) = tokio::try_join!(
            cdp.call(ROOT, "Target.setAutoAttach", events::auto_attach()),
            cdp.call(ROOT, "Browser.setDownloadBehavior", saving),
            cdp.call(ROOT, "Browser.getVersion", json!({})),
            browser.new_tab(),
        )?;
        Ok((browser, clip(version.text("/product"), 100)))
    }

    /// Waits until the browser has gone.
    pub async fn ended(&self) {
        let _ = self.until(|_| None::<()>).await;
    }

    /// Tells of each change in what the browser does.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits until `found` gives something. It fails only if the browser goes.
    async fn until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> Result<T> {
        let mut changes = self.changes();
        loop {
            {
                let mut state = self.state();
                if let Some(value) = found(&mut state) {
                    return Ok(value);
                } else if state.has_ended {
                    return Err(Fault::browser("it has ended"));
                }
            }
            let _ = changes.changed().await;
        }
    }

    /// Waits at most `time` until `holds`, and says whether it did.
    async fn within(&self, time: Duration, mut holds: impl FnMut(&mut State) -> bool) -> bool {
        let waiting = self.until(|state| holds(state).then_some(()));
        matches!(tokio::time::timeout(time, waiting).await, Ok(Ok(())))
    }
}

/// No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
