//! One entry of a page's outline: a control, a container or a run of text.

use std::sync::Arc;

use hb_api::browser::{escape_refs, quoted};
use hb_api::clip;
use hb_policy::inert;

use crate::cdp::types::{FrameId, NodeId};

#[derive(Default)]
pub(crate) struct Item {
    /// Empty for plain text.
    pub(super) role: String,
    pub(crate) name: String,
    /// Its state and value as they are printed, such as ` [checked]`.
    pub(super) details: String,
    pub(crate) source: ItemSource,
    pub(crate) is_control: bool,
    /// Whether only a listener or a cursor shows that it is a control.
    pub(super) is_unmarked: bool,
    pub(super) needs_ref: bool,
    pub(super) children: Vec<Item>,
    /// Whether it is a run of text that the next text node continues.
    pub(super) is_unfinished: bool,
}

/// The DOM node that an item comes from.
#[derive(Clone, Default)]
pub(crate) struct ItemSource {
    pub(crate) frame: Arc<FrameId>,
    pub(crate) document: u64,
    pub(crate) node: NodeId,
}

impl Item {
    /// An item that says why a part of the page is missing.
    pub(super) fn placeholder(why: &str, source: ItemSource) -> Self {
        Self { role: format!("({why})"), source, ..Self::default() }
    }

    pub(super) fn is_text(&self) -> bool {
        self.role.is_empty()
    }

    /// Whether it may matter where on it the pointer is, as on a seek bar or a map.
    pub(crate) fn is_positional(&self) -> bool {
        matches!(&*self.role, "canvas" | "slider" | "video") || self.is_unmarked && !self.is_text()
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub(super) fn is_cell(&self) -> bool {
        matches!(&*self.role, "cell" | "gridcell" | "columnheader" | "rowheader")
    }

    /// Whether it is a table row that fits on one line.
    pub(super) fn is_flat_row(&self) -> bool {
        let is_flat_cell = |cell: &Self| cell.is_cell() && cell.children.iter().all(Self::is_leaf);
        self.role == "row" && self.children.iter().all(is_flat_cell)
    }

    /// Its role and name, as a snapshot shows them.
    pub(super) fn label(&self) -> String {
        match (&*self.role, &*self.name) {
            ("", text) => escape_refs(text),
            (role, "") => role.into(),
            (role, name) => format!("{role} {}", quoted(name)),
        }
    }

    /// The label for messages and records.
    pub(crate) fn short_label(&self) -> String {
        clip(&self.label(), 100)
    }

    /// An element with no role and nothing but a run of text stays that text, so its locator is the same
    /// whether or not it can be clicked. `hidden_text` stands in if the tree has left its content out.
    pub(super) fn show_as_text_if_possible(&mut self, hidden_text: &str) {
        if !self.name.is_empty() {
            return;
        }
        let text = match self.children.as_slice() {
            [] => collapse_whitespace(hidden_text),
            [only] if only.is_text() && !only.needs_ref && self.role == "generic" => {
                only.name.clone()
            }
            _ => return,
        };
        if self.role == "generic" && !text.is_empty() {
            self.role.clear();
        }
        self.name = text;
        self.children.clear();
    }

    /// An accessible name is often computed from the children. This keeps only one of the two.
    pub(super) fn remove_repeated_text(&mut self) {
        if (self.is_cell() || self.role == "row") && !self.is_leaf() {
            self.name.clear();
        } else if !self.name.is_empty() && self.role != "combobox" {
            let name = &self.name;
            let is_named_by_content = self.is_control || self.role == "heading";
            self.children.retain(|child| {
                let repeats =
                    child.name == *name || is_named_by_content && name.contains(&child.name);
                !(child.is_leaf() && !child.needs_ref && repeats)
            });
        }
    }
}

/// The items and all their descendants, in document order.
pub(crate) fn all_items(items: &[Item]) -> impl Iterator<Item = &Item> {
    traverse(items, |_| true)
}

/// The same, without the content of frames.
pub(super) fn items_in_frame(items: &[Item]) -> impl Iterator<Item = &Item> {
    traverse(items, |item| item.role != "iframe")
}

fn traverse(items: &[Item], descends: fn(&Item) -> bool) -> impl Iterator<Item = &Item> {
    let mut stack: Vec<_> = items.iter().rev().collect();
    std::iter::from_fn(move || {
        let item = stack.pop()?;
        if descends(item) {
            stack.extend(item.children.iter().rev());
        }
        Some(item)
    })
}

/// `text` on one line, with control characters escaped.
pub(crate) fn collapse_whitespace(text: &str) -> String {
    inert(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// `text` in the form in which searches compare it: lower case, with single spaces.
pub(crate) fn normalize(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
