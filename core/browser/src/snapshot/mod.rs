//! Reads a page through its accessibility tree: as text, by searching it, and by locator.

mod dom_search;
mod large;
mod locate;
mod subtree;
mod text;
mod tree;

pub(crate) use self::locate::Locators;
pub(crate) use self::text::{SearchMode, Snapshots};
