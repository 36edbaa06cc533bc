//! Finds DOM nodes, and calls the functions of its scripts on them.
//!
//! The scripts run in an isolated world: they share the page's DOM, but none of its JavaScript objects.

mod functions;
mod lookup;
mod node;

pub(crate) use self::functions::{
    Area, Caret, ChangedField, FetchInit, FetchOutcome, FocusedField, PointerUse, Position, Timers,
};
pub(crate) use self::lookup::Dom;
pub(crate) use self::node::Node;
