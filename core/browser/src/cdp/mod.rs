//! The Chrome DevTools Protocol (CDP) over a pipe, with types for the messages that hb uses.
//!
//! The browser runs in the sandbox, so nothing that it sends is trusted.

mod connection;
pub(crate) mod events;
mod lenient;
pub(crate) mod methods;
pub(crate) mod types;

pub(crate) use self::connection::{Connection, Session, replace_lone_surrogates};
pub(crate) use self::lenient::from_value;
