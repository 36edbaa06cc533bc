//! Drives Chromium over its DevTools pipe, for `hb`. It is not an interface for other programs.
//!
//! The modules form layers, and each uses only those before it:
//!
//! 1. `cdp` is the protocol. `secret` and `outline` are pure functions on what it returns.
//! 2. `state` models the browser. A `Page` is a handle to one tab, and an [`Attempt`] is one command.
//! 3. `dom` and `snapshot` read a page, `guards` checks it, `acting` notes what is done to it, and `settle` waits for it.
//! 4. One module for each job, such as `input`, `navigation`, `downloads` and `interception`.
//! 5. `events` routes what the browser sends, `execute` routes commands, and [`Browser`] owns it all.
#![doc(hidden)]
#![allow(missing_docs)]

mod acting;
mod attempt;
mod attribution;
mod browser;
mod cdp;
mod clipboard;
mod dom;
mod downloads;
mod elements;
mod events;
mod execute;
mod fetch;
mod guards;
mod input;
mod interception;
mod login;
mod navigation;
mod outline;
mod page;
mod pending;
mod performed;
mod popups;
mod read;
mod screencast;
mod screenshot;
mod script;
mod secret;
mod settle;
mod snapshot;
mod state;
mod sync;
mod tabs;
mod user_input;

pub use crate::attempt::Attempt;
pub use crate::attribution::WriteCauses;
pub use crate::browser::Browser;
pub use crate::downloads::{DownloadFile, Downloads};
pub use crate::elements::{Elements, Trace};
pub use crate::events::ConsoleCapture;
pub use crate::guards::Secrets;
pub use crate::interception::{Interceptor, PausedRequest};
pub use crate::login::{ExportedLogin, Logins};
pub use crate::pending::PendingRequest;
pub use crate::performed::{Attachment, AttachmentKind, Performed};
pub use crate::popups::Popups;
pub use crate::screencast::Screencast;
pub use crate::script::{AdapterCall, AdapterRequests, Returned};
pub use crate::secret::SecretMask;
pub use crate::state::{ActionRecord, Manner, Outline, WriteCause};
pub use crate::tabs::{OpenTabs, TabControl};
pub use crate::user_input::UserInput;

/// The flags that Chromium needs in addition to those of the sandbox's launcher.
pub const FLAGS: [&str; 9] = [
    // This replaces the launcher's flag for a pipe that carries JSON.
    "--remote-debugging-pipe=cbor",
    "--window-size=1280,720",
    // A headless browser has no mouse, so styles under `@media (hover: hover)` would never apply.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    // A page that is restored from this cache does not announce its frames.
    "--disable-back-forward-cache",
    // By default, a headless shell keeps the frames of all sites in one process.
    "--site-per-process",
    "--disable-smooth-scrolling",
    "--hide-scrollbars",
    // By default, a headless shell copies each page's console to stderr, and so into the run's log.
    "--enable-logging",
    "--log-file=/dev/null",
];
