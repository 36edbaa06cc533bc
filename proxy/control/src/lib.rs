//! The messages of hb's control socket, and a small client.
//!
//! ```no_run
//! use hb_control::{Client, Event};
//!
//! # async fn deny_everything() -> Result<(), hb_control::Error> {
//! let mut client = Client::connect("hb.sock").await?;
//! while let Some(event) = client.next_event().await? {
//!     if let Event::Hold(hold) = event {
//!         client.answer(&hold.id, false, None).await?;
//!     }
//! }
//! # Ok(()) }
//! ```

mod attribution;
mod client;
mod kind;
mod message;

pub use attribution::{Action, Attribution, Cause, FieldChange, Unattributed, Verb, Withheld};
pub use client::{Client, Error};
pub use kind::Kind;
pub use message::{Detail, Encoding, Event, Hold, Outcome, Remembered, Scope, VERSION};
