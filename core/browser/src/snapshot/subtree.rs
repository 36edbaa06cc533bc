//! Fetches the start of an accessibility subtree node by node, however much comes after it.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use hb_api::Result;

use crate::cdp::Session;
use crate::cdp::methods::{GetAxChildren, GetAxNode};
use crate::cdp::types::{AxNode, FrameId, NodeId};

/// How many calls are in flight at once.
const BATCH_SIZE: usize = 256;

/// An unfinished element with fewer nodes is left out, so that no result ends in half a row.
const MIN_UNFINISHED_NODES: usize = 100;

#[derive(Default)]
pub(super) struct Subtree {
    /// In document order. The first is the root, unless that is not in the tree.
    pub(super) nodes: Vec<AxNode>,
    pub(super) is_cut: bool,
}

/// What has been asked for, by key. `None` is a node that has left the page meanwhile.
type Fetched = HashMap<String, Option<AxNode>>;

/// How far the fetched nodes reach, in document order.
#[derive(Default)]
struct Frontier {
    /// The key and the depth of each node before the first that is missing.
    complete: Vec<(String, usize)>,
    /// The next nodes to fetch.
    missing: Vec<Missing>,
}

struct Missing {
    key: String,
    parent: String,
    depth: usize,
}

/// About the first `limit` nodes at and below `root`. The session's `Accessibility` must be enabled.
pub(super) async fn fetch_subtree(
    session: &Session,
    frame: &FrameId,
    root: NodeId,
    limit: usize,
) -> Result<Subtree> {
    let Some(root) = fetch_node(session, root).await? else { return Ok(Subtree::default()) };
    let root_key = root.node_id.clone();
    let mut fetched = Fetched::from([(root_key.clone(), Some(root))]);
    loop {
        let frontier = Frontier::of(&fetched, &root_key);
        if frontier.missing.is_empty()
            || frontier.complete.len() >= limit
            || fetched.len() >= 2 * limit
        {
            return Ok(frontier.into_subtree(fetched));
        }
        fetch_batch(session, frame, frontier.missing, &mut fetched).await;
    }
}

/// The node of a DOM node, if the tree has one.
pub(super) async fn fetch_node(session: &Session, node: NodeId) -> Result<Option<AxNode>> {
    let reply = session.call(GetAxNode { backend_node_id: node, fetch_relatives: false }).await?;
    Ok(reply.nodes.into_iter().find(|found| found.dom_node == node))
}

async fn fetch_batch(
    session: &Session,
    frame_id: &FrameId,
    missing: Vec<Missing>,
    fetched: &mut Fetched,
) {
    let mut parents = HashSet::new();
    // A node's key is the id of its DOM node. Without one, as in CSS content, it is negative.
    let calls = missing.iter().filter_map(|node| match node.key.parse() {
        Ok(backend_node_id @ 1..) => {
            Some(session.call(GetAxNode { backend_node_id, fetch_relatives: false }))
        }
        _ => parents
            .insert(&node.parent)
            .then(|| session.call(GetAxChildren { id: &node.parent, frame_id })),
    });
    for node in join_all(calls).await.into_iter().flatten().flat_map(|reply| reply.nodes) {
        fetched.entry(node.node_id.clone()).or_insert(Some(node));
    }
    for node in missing {
        fetched.entry(node.key).or_insert(None);
    }
}

impl Frontier {
    fn of(fetched: &Fetched, root: &String) -> Self {
        let mut frontier = Self::default();
        let mut seen = HashSet::new();
        let mut path = vec![(root, std::slice::from_ref(root).iter())];
        while frontier.missing.len() < BATCH_SIZE
            && let Some((parent, children)) = path.last_mut()
        {
            let parent = *parent;
            let Some(key) = children.next() else {
                path.pop();
                continue;
            };
            let depth = path.len();
            match fetched.get(key) {
                None => {
                    frontier.missing.push(Missing {
                        key: key.clone(),
                        parent: parent.clone(),
                        depth,
                    });
                }
                Some(Some(node)) if seen.insert(key) => {
                    if frontier.missing.is_empty() {
                        frontier.complete.push((key.clone(), depth));
                    }
                    // The children of text only repeat it, line by line.
                    if !matches!(node.role.text(), "StaticText" | "LineBreak" | "ListMarker") {
                        path.push((key, node.child_ids.iter()));
                    }
                }
                Some(_) => {}
            }
        }
        frontier
    }

    fn into_subtree(mut self, mut fetched: Fetched) -> Subtree {
        if let Some(first_missing) = self.missing.first() {
            let mut depth = first_missing.depth;
            let mut end = self.complete.len();
            let below_root = self.complete.iter().enumerate().skip(1);
            for (index, (_, own_depth)) in below_root.rev().take(MIN_UNFINISHED_NODES) {
                if *own_depth < depth {
                    (depth, end) = (*own_depth, index);
                }
            }
            self.complete.truncate(end);
        }
        let kept: HashSet<_> = self.complete.iter().map(|(key, _)| key).collect();
        let nodes = self.complete.iter().filter_map(|(key, _)| {
            let mut node = fetched.remove(key)??;
            node.child_ids.retain(|child| kept.contains(child));
            Some(node)
        });
        Subtree { nodes: nodes.collect(), is_cut: !self.missing.is_empty() }
    }
}
