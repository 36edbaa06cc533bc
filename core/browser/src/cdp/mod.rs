//! The Chrome DevTools Protocol (CDP) over a pipe, with types for the messages that hb uses.
//!
//! The browser runs in the sandbox, so nothing that it sends is trusted.

mod cbor;
mod connection;
pub(crate) mod events;
mod lenient;
pub(crate) mod methods;
pub(crate) mod types;

pub(crate) use self::connection::{Connection, Session};
pub(crate) use self::lenient::from_value;
