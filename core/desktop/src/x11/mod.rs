//! A small X11 client. The server is in the sandbox and is not trusted, so everything that it sends is bounded.

mod connection;
mod idle;
pub(crate) mod property;

pub(crate) use self::connection::{Connection, InputEvent, Press, ServerIds};
