//! Turns an accessibility tree into a page's outline, and that into text and locators.
//!
//! Everything here is pure. The `snapshot` module fetches the trees.

mod cache;
mod elements;
mod fields;
mod item;
mod lines;
pub(crate) mod locator;
mod relevance;
mod spans;
mod unmarked;
mod walk;

pub(crate) use self::cache::{SnapshotCache, SnapshotForm};
pub(crate) use self::elements::STYLES;
pub(crate) use self::fields::describe_fields;
pub(crate) use self::item::{Item, all_items, collapse_whitespace, normalize};
pub(crate) use self::lines::{Line, Printer, lines};
pub(crate) use self::relevance::relevance;
pub(crate) use self::spans::{Span, cell_spans};
pub(crate) use self::unmarked::add_unmarked_controls;
pub(crate) use self::walk::{Coverage, Tree, outline};
