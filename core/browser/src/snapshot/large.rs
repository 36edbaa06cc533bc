//! Reads parts of a frame whose whole accessibility tree would take too much time and memory.

use futures_util::future::{join_all, try_join_all};
use hb_api::{Code, Fault, Remarks, Result};

use super::dom_search::MAX_ELEMENTS;
use super::subtree::{Subtree, fetch_node, fetch_subtree};
use crate::cdp::Session;
use crate::cdp::methods::EnableAccessibility;
use crate::cdp::types::{AxNode, FrameId, NodeId};
use crate::dom::Dom;
use crate::outline::Coverage;
use crate::page::Page;

/// For a table, this gives somewhat more text than fits in one result.
const MAX_NODES: usize = 10_000;

/// How many rows, list items or paragraphs a search reads beyond the start, and how much of each.
const MAX_MATCHES: usize = 50;
const MAX_NODES_OF_MATCH: usize = 200;

/// What to read if a frame is large.
#[derive(Clone, Copy)]
pub(super) enum IfLarge<'a> {
    Fail,
    /// The start of the frame, or of this element.
    ReadStart(Option<NodeId>),
    /// The start of the frame, and the parts whose text has all the words of this normalized query.
    Search(&'a str),
    OnlyFindSecrets,
}

pub(super) struct LargeFrame<'a> {
    pub(super) page: &'a Page,
    pub(super) session: &'a Session,
    pub(super) frame: &'a FrameId,
    /// The inputs of the whole session that could be secret.
    pub(super) inputs: &'a [NodeId],
}

impl LargeFrame<'_> {
    /// The nodes that are wanted, and after them those of all inputs and frames.
    ///
    /// Any node can take its name from a secret field elsewhere, so no field may be left out.
    pub(super) async fn read(&self, wanted: IfLarge<'_>) -> Result<Subtree> {
        self.session.send(EnableAccessibility {});
        let inputs_before = self.nodes_of(self.inputs).await?;
        let frames = self.nodes_of(&self.frame_owners().await).await?;
        let mut part = match wanted {
            IfLarge::ReadStart(root) => self.start(root).await?,
            IfLarge::Search(query) => self.search(query, &frames).await?,
            IfLarge::OnlyFindSecrets | IfLarge::Fail => Subtree::default(),
        };
        // The reading takes many calls, and a field's value may change between them.
        let inputs_after = self.nodes_of(self.inputs).await?;
        let is_listed = |node: &AxNode| part.nodes.iter().any(|own| own.dom_node == node.dom_node);
        let frames: Vec<_> = frames.into_iter().filter(|frame| !is_listed(frame)).collect();
        part.nodes.extend(frames.into_iter().chain(inputs_before).chain(inputs_after));
        Ok(part)
    }

    async fn start(&self, root: Option<NodeId>) -> Result<Subtree> {
        let root = match root {
            Some(root) => root,
            None => Dom(self.page).document(self.frame).await?.describe().await?.backend_node_id,
        };
        fetch_subtree(self.session, self.frame, root, MAX_NODES).await
    }

    /// The start of the frame, with each later match and frame as one more child of its root.
    async fn search(&self, query: &str, frames: &[AxNode]) -> Result<Subtree> {
        let mut part = self.start(None).await?;
        let document = Dom(self.page).document(self.frame).await?;
        let blocks = document.blocks_with(query, MAX_MATCHES).await?;
        let blocks = try_join_all(blocks.iter().map(|block| block.describe())).await?;
        let roots = blocks.iter().map(|block| block.backend_node_id);
        let roots = roots.chain(frames.iter().map(|frame| frame.dom_node));
        let later = roots.filter(|root| part.nodes.iter().all(|node| node.dom_node != *root));
        let fetch = |root| fetch_subtree(self.session, self.frame, root, MAX_NODES_OF_MATCH);
        for found in try_join_all(later.map(fetch)).await? {
            if let Some((root, child)) = part.nodes.first_mut().zip(found.nodes.first()) {
                root.child_ids.push(child.node_id.clone());
            }
            part.nodes.extend(found.nodes);
        }
        Ok(part)
    }

    async fn frame_owners(&self) -> Vec<NodeId> {
        let is_child = |parent: &Option<FrameId>| parent.as_ref() == Some(self.frame);
        let children = self.page.state.lock().frames.ids(|frame| is_child(&frame.parent));
        let dom = Dom(self.page);
        let owners = join_all(children.iter().map(|child| dom.frame_owner(child))).await;
        owners.into_iter().flatten().flatten().map(|(_, owner)| owner).collect()
    }

    async fn nodes_of(&self, elements: &[NodeId]) -> Result<Vec<AxNode>> {
        let calls = elements.iter().map(|element| fetch_node(self.session, *element));
        Ok(try_join_all(calls).await?.into_iter().flatten().collect())
    }
}

pub(super) fn too_large() -> Fault {
    let message = format!("The page has over {MAX_ELEMENTS} elements, and this needs all of it.");
    let next = "Use `find` or `snapshot`, which read a part, and act on a ref from there.";
    Fault::new(Code::TooLarge, message, next)
}

/// Says what a snapshot lacks.
pub(super) fn snapshot_remarks(coverage: Coverage) -> Remarks {
    let mut remarks = Remarks::default();
    if coverage >= Coverage::WithoutDom {
        remarks.add_cut(format!(
            "The page has over {MAX_ELEMENTS} elements, so the snapshot lacks the spans of cells, and the controls that have no role."
        ));
    }
    if coverage == Coverage::Cut {
        remarks.add_cut(
            "It has only the start. Use `find` for the rest, and `snapshot REF` for a part.",
        );
    }
    remarks
}

/// Says where a search has not looked.
pub(super) fn search_remarks(coverage: Coverage) -> Remarks {
    let mut remarks = Remarks::default();
    if coverage == Coverage::Cut {
        remarks.add_cut(format!(
            "The page has over {MAX_ELEMENTS} elements. Beyond its start, only text was searched, for up to {MAX_MATCHES} matches, and no attribute, field's value or shadow root."
        ));
    }
    remarks
}
