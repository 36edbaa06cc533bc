//! Converts between locators and the elements of the live page.

use std::ptr;

use hb_api::browser::{Locator, Point, Ref};
use hb_api::{Code, Fault, Result, clip};

use super::tree::{Controls, read_outline};
use crate::cdp::types::{FrameId, NodeId};
use crate::dom::Dom;
use crate::outline::{Item, all_items, collapse_whitespace, locator};
use crate::page::Page;
use crate::state::Element;

/// The most controls that are listed for the repair of a routine.
const MAX_CONTROLS: usize = 200;

/// How many levels above the element at a point its control may be.
const MAX_ANCESTORS: usize = 6;

pub(crate) struct Locators<'a>(pub(crate) &'a Page);

/// The control or the text at a point, or with the focus.
pub(crate) struct Hit {
    pub(crate) frame: FrameId,
    /// Its role and name. Empty if it has no item in the outline.
    pub(crate) label: String,
    pub(crate) locator: Option<Locator>,
}

impl Locators<'_> {
    /// The ref of the one element that `locator` names in the page as it is now.
    pub(crate) async fn resolve(&self, locator: &Locator) -> Result<Ref> {
        let items = read_outline(self.0, Controls::All).await?;
        let found = locator::resolve(&items, locator);
        // A locator of routines format 1 may have been made from the accessibility tree alone.
        let mut accessible = Vec::new();
        if found.is_err() {
            accessible = read_outline(self.0, Controls::Accessible).await?;
        }
        let found = found.or_else(|why| locator::resolve(&accessible, locator).map_err(|_| why));
        let state = &mut *self.0.state.lock();
        let found = found.map(|item| state.ref_of(item));
        self.0.tab(state)?.snapshots.outline = items;
        state.takeover.needs_new_snapshot = false;
        let found = found.map_err(|why| Fault::new(Code::WrongTarget, clip(&why, 600), ""))?;
        found.ok_or_else(|| Fault::browser("the page has navigated"))
    }

    /// The locators of the controls in the cached outline, and the number that are left out.
    pub(crate) fn controls(&self) -> (Vec<Locator>, usize) {
        let listing = self.in_outline(|items| {
            let controls: Vec<_> = all_items(items).filter(|item| item.is_control).collect();
            let locate = |control: &&Item| locator::create(items, &|item| ptr::eq(item, *control));
            let listed = controls.iter().take(MAX_CONTROLS).filter_map(locate).collect();
            Some((listed, controls.len().saturating_sub(MAX_CONTROLS)))
        });
        listing.unwrap_or_default()
    }

    /// The page is read again only if the cached outline lacks the element.
    pub(crate) async fn of_element(&self, element: &Element) -> Result<Option<Locator>> {
        let is_element = self.matcher(&element.frame)?;
        let find = || {
            self.in_outline(|items| locator::create(items, &|item| is_element(item, element.node)))
        };
        match find() {
            None => self.refresh_outline().await.map(|()| find()),
            cached => Ok(cached),
        }
    }

    /// What is at `point`, or else has the focus.
    pub(crate) async fn hit_test(&self, point: Option<Point>) -> Result<Hit> {
        let innermost = Dom(self.0).path_to(point).await?.pop();
        let (node, _) = innermost.ok_or_else(|| Fault::browser("nothing is there"))?;
        let frame = node.frame.clone();
        let mut candidates = Vec::new();
        let mut next = node.control().await?;
        while let Some(ancestor) = next.filter(|_| candidates.len() < MAX_ANCESTORS) {
            candidates.push(ancestor.describe().await?.backend_node_id);
            next = ancestor.parent().await?;
        }
        let (mut locator, is_positional) =
            self.of_first_control(&frame, &candidates).await?.unzip();
        if locator.is_none() && point.is_some() {
            locator = self.of_unique_text(&frame, &node.text().await?.unwrap_or_default());
        }
        let last_hop = locator.as_ref().and_then(|hops| hops.last());
        let label = last_hop.map(ToString::to_string).unwrap_or_default();
        Ok(Hit { frame, label, locator: locator.filter(|_| is_positional != Some(true)) })
    }

    /// Also says whether the control is positional, so that its locator cannot replace a point.
    async fn of_first_control(
        &self,
        frame: &FrameId,
        nodes: &[NodeId],
    ) -> Result<Option<(Locator, bool)>> {
        let is_node = self.matcher(frame)?;
        self.refresh_outline().await?;
        Ok(self.in_outline(|items| {
            let is_at = |item: &Item, node| item.is_control && is_node(item, node);
            let control =
                nodes.iter().find_map(|node| all_items(items).find(|item| is_at(item, *node)))?;
            Some((locator::create(items, &|item| ptr::eq(item, control))?, control.is_positional()))
        }))
    }

    fn of_unique_text(&self, frame: &FrameId, text: &str) -> Option<Locator> {
        let text = collapse_whitespace(text);
        let is_text = |item: &Item| *item.source.frame == *frame && item.name == text;
        self.in_outline(|items| {
            let count = all_items(items).filter(|item| is_text(item)).count();
            locator::create(items, &is_text).filter(|_| count == 1 && !text.is_empty())
        })
    }

    /// A test of whether an item comes from a given node in the present document of `frame`.
    fn matcher<'a>(&self, frame: &'a FrameId) -> Result<impl Fn(&Item, NodeId) -> bool + use<'a>> {
        let document = self.0.state.lock().frames.get(frame)?.document;
        Ok(move |Item { source, .. }: &Item, node| {
            (&*source.frame, source.document, source.node) == (frame, document, node)
        })
    }

    fn in_outline<T>(&self, find: impl FnOnce(&[Item]) -> Option<T>) -> Option<T> {
        self.0.with_tab(|tab| find(&tab.snapshots.outline)).ok()?
    }

    async fn refresh_outline(&self) -> Result<()> {
        let items = read_outline(self.0, Controls::All).await?;
        self.0.with_tab(|tab| tab.snapshots.outline = items)
    }
}
