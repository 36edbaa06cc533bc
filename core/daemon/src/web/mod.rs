//! The daemon's side of the card page.

mod cards;
pub(crate) mod feed;
mod live_view;
pub(crate) mod projects;
pub(crate) mod protocol;
pub(crate) mod report;
mod server;
pub(crate) mod share;
mod traces;

pub(crate) use self::server::CardServer;
