//! The kinds of thing that the user is asked about.

use serde::{Deserialize, Serialize};

/// What a hold asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// May this write be sent?
    #[default]
    Write,
    /// May this site be read?
    FirstVisit,
    /// May this WebSocket message be sent?
    #[serde(rename = "websocket")]
    WebSocket,
    /// May this plain TCP connection be opened?
    Tcp,
    /// A kind from a newer proxy.
    #[serde(other)]
    Other,
}
