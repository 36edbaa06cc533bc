//! Fetches the accessibility trees of a frame and of the frames inside it, and finds their secret fields.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use hb_api::Result;
use tokio::time::timeout;
use url::Url;

use crate::cdp::methods::{CaptureDomSnapshot, DescribeNode, GetFullAxTree};
use crate::cdp::types::{AxNode, DomSnapshot, FrameId, NodeDescription, NodeId, SessionId};
use crate::outline::{Item, STYLES, Span, Tree, add_unmarked_controls, cell_spans, outline};
use crate::page::Page;
use crate::secret::HIDDEN;
use crate::state::{SecretScan, State};

/// How long a frame inside the page may delay the snapshot.
const SUBFRAME_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_FRAME_DEPTH: usize = 8;

/// Which controls a tree has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Controls {
    All,
    /// Only those that the accessibility tree knows.
    Accessible,
}

/// What a frame gets from the frame around it.
#[derive(Clone)]
struct Surroundings {
    controls: Controls,
    /// The number of frames around it in the snapshot.
    depth: usize,
    dom: Option<Arc<ProcessDom>>,
}

/// The DOM of all the frames in one session, including closed shadow roots.
struct ProcessDom {
    session: SessionId,
    snapshot: DomSnapshot,
    spans: Arc<HashMap<NodeId, Span>>,
}

/// The outline of the whole page.
pub(super) async fn read_outline(page: &Page, controls: Controls) -> Result<Vec<Item>> {
    Ok(outline(fetch_tree(page, page.main_frame()?, controls).await?, None).unwrap_or_default())
}

pub(super) async fn fetch_tree(page: &Page, frame: FrameId, controls: Controls) -> Result<Tree> {
    fetch_frame(page, frame, Surroundings { controls, depth: 0, dom: None }).await
}

fn fetch_frame(page: &Page, frame: FrameId, around: Surroundings) -> BoxFuture<'_, Result<Tree>> {
    Box::pin(async move {
        let Surroundings { controls, depth, dom } = around;
        let mut tree = Tree { is_at_depth_limit: depth == MAX_FRAME_DEPTH, ..Tree::default() };
        let session_id = page.state.lock().frames.get(&frame).map(|frame| {
            tree.document = frame.document;
            tree.url = Url::parse(&frame.url).ok();
            frame.session.clone()
        })?;
        let session = page.cdp.session(&session_id);
        let dom = async {
            if let Some(shared) = dom.filter(|dom| dom.session == session_id) {
                return Ok(shared);
            }
            let snapshot = session.call(CaptureDomSnapshot { computed_styles: &STYLES }).await?;
            let spans = cell_spans(&snapshot).into();
            Ok(Arc::new(ProcessDom { session: session_id.clone(), snapshot, spans }))
        };
        let (accessible, dom) =
            tokio::try_join!(biased; session.call(GetFullAxTree { frame_id: &frame }), dom)?;
        let mut nodes = accessible.nodes;
        tree.spans = dom.spans.clone();
        if controls == Controls::All {
            add_unmarked_controls(&mut nodes, &dom.snapshot);
        }
        let inside = Surroundings { controls, depth: depth + 1, dom: Some(dom) };
        let undescribed = nodes.iter().filter(|node| node.is_frame() || node.is_text_field());
        let described = join_all(undescribed.map(|node| {
            let call = session.call(DescribeNode { backend_node_id: node.dom_node });
            async move { (node, call.await.ok().map(|reply| reply.node)) }
        }));
        let mut secret_values = Vec::new();
        let mut subframes = Vec::new();
        for (node, description) in described.await {
            if node.is_frame() {
                let subframe = description.and_then(|found| found.frame_id).unwrap_or_default();
                subframes.push(fetch_subframe(page, node.dom_node, subframe, inside.clone()));
            } else if check_field(&mut page.state.lock(), &frame, node, description) {
                tree.secret_fields.insert(node.node_id.clone());
                secret_values.push(node.value.text().to_owned());
            }
        }
        page.state.lock().frames.get(&frame)?.secret_scan = match &*secret_values {
            [] => SecretScan::NoField,
            values if values.iter().all(String::is_empty) => SecretScan::EmptyFields,
            _ => SecretScan::FilledField,
        };
        // A label or a cell can take its accessible name from the value of a field inside it.
        for secret in secret_values.iter().filter(|secret| secret.chars().count() > 3) {
            for node in nodes.iter_mut().filter(|node| node.name.text().contains(secret)) {
                node.name.value = node.name.text().replace(secret, HIDDEN).into();
            }
        }
        tree.subframes = join_all(subframes).await.into_iter().flatten().collect();
        tree.frame = frame.into();
        tree.root = nodes.first().map(|node| node.node_id.clone()).unwrap_or_default();
        let keyed = |mut node: AxNode| (std::mem::take(&mut node.node_id), node);
        tree.nodes = nodes.into_iter().map(keyed).collect();
        Ok(tree)
    })
}

async fn fetch_subframe(
    page: &Page,
    owner: NodeId,
    frame: FrameId,
    around: Surroundings,
) -> Option<(NodeId, Tree)> {
    if around.depth > MAX_FRAME_DEPTH || page.state.lock().network.is_navigating(&frame) {
        return None;
    }
    Some((owner, timeout(SUBFRAME_TIMEOUT, fetch_frame(page, frame, around)).await.ok()?.ok()?))
}

/// Whether a text field is secret. One that could not be described is assumed to be.
///
/// If the field has a value, or the user may be about to type one, its name is masked from now on.
fn check_field(
    state: &mut State,
    frame: &FrameId,
    node: &AxNode,
    description: Option<NodeDescription>,
) -> bool {
    let Some(description) = description else { return true };
    let is_secret = state.frames.check_secret(frame, &description, node.name.text()).is_some();
    if is_secret && (!node.value.text().is_empty() || state.takeover.is_active) {
        state.secret_mask.add_name(description.attribute("name"));
    }
    is_secret
}
