//! Finds DOM nodes, and calls the functions of `page.js` on them.
//!
//! The script runs in an isolated world: it shares the page's DOM, but none of its JavaScript objects.

mod functions;
mod lookup;
mod node;

pub(crate) use self::functions::{
    Area, Caret, ChangedField, FetchInit, FetchOutcome, FocusedField, PointerUse, Timers,
};
pub(crate) use self::lookup::Dom;
pub(crate) use self::node::Node;
