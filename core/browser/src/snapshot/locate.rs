//! Locators on the live page.

use serde_json::{Value, json};

use super::items;
use super::lines::{Printer, each};
use super::locator::{self, Locator};
use super::outline::{Item, tidy};
use crate::Browser;
use crate::command::{Command, Ref};
use crate::fault::{Code, Fault, Result, clip};

/// The controls that a repair can choose from.
const MAX_CHOICES: usize = 200;

impl Browser {
    /// The ref of the one element that `locator` names on the page as it is now.
    pub async fn locate(&self, locator: &Locator) -> Result<Ref> {
        self.check_page(&Command::Frames {})?;
        self.readable().await;
        self.read_items().await?;
        let state = &mut *self.state();
        let items = std::mem::take(&mut state.tab()?.snapshots.items);
        let found = locator::resolve(&items, locator).map(|item| Printer(state).name(item));
        (state.tab()?.snapshots.items, state.is_unread) = (items, false);
        let found = found.map_err(|why| Fault::new(Code::WrongTarget, clip(&why, 600), ""))?;
        found.ok_or_else(|| Fault::browser("the page has navigated"))
    }

    /// The locator of each control that the page had when it was last read, and how many more there were.
    pub fn controls(&self) -> (Value, usize) {
        let mut state = self.state();
        let items = state.tab().map(|tab| &*tab.snapshots.items).unwrap_or_default();
        let mut controls = Vec::new();
        each(items, &mut |item| controls.extend(item.is_control.then_some(item)));
        let unlisted = controls.len().saturating_sub(MAX_CHOICES);
        let named = controls
            .into_iter()
            .take(MAX_CHOICES)
            .filter_map(|it| locator::of(items, &|other| std::ptr::eq(other, it)));
        (json!(named.collect::<Vec<_>>()), unlisted)
    }

    /// The locator of the first of these nodes that has an item, or with `only_controls` is a control.
    pub(crate) async fn locator_of(
        &self,
        frame: &str,
        nodes: &[i64],
        only_controls: bool,
    ) -> Result<Option<Locator>> {
        let document = self.state().frame(frame)?.document;
        let finding = || {
            let mut state = self.state();
            let items = &state.tab().ok()?.snapshots.items;
            let is_at = |item: &Item, node: i64| {
                (&*item.node.0, item.node.1, item.node.2) == (frame, document, node)
            };
            nodes.iter().find_map(|node| {
                locator::of(items, &|it| is_at(it, *node) && (it.is_control || !only_controls))
            })
        };
        if let Some(found) = (!only_controls).then(finding).flatten() {
            return Ok(Some(found));
        }
        self.read_items().await.map(|()| finding())
    }

    /// The locator of a text, if the frame had it just once when it was last read.
    pub(crate) fn locator_of_text(&self, frame: &str, text: &str) -> Option<Locator> {
        let (text, mut state) = (tidy(text), self.state());
        let is_it = |it: &Item| &*it.node.0 == frame && it.name == text && !text.is_empty();
        let (items, mut count) = (&state.tab().ok()?.snapshots.items, 0);
        each(items, &mut |item| count += usize::from(is_it(item)));
        locator::of(items, &is_it).filter(|_| count == 1)
    }

    async fn read_items(&self) -> Result<()> {
        let items = items(self.tree(self.main_frame()?, 0).await?);
        self.state().tab().map(|tab| tab.snapshots.items = items)
    }
}
