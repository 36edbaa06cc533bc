//! Fetches the accessibility trees of a frame and of the frames inside it, and finds their secret fields.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all, try_join_all};
use hb_api::{Code, Fault, Result};
use tokio::time::timeout;
use url::Url;

use super::dom_search::{is_large, text_inputs};
use super::large::{IfLarge, LargeFrame, too_large};
use crate::cdp::Session;
use crate::cdp::methods::{CaptureDomSnapshot, DescribeNode, GetFullAxTree};
use crate::cdp::types::{AxNode, DomSnapshot, FrameId, NodeDescription, NodeId, SessionId};
use crate::outline::{
    Coverage, Item, STYLES, Span, Tree, add_unmarked_controls, cell_spans, describe_fields, outline,
};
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
struct Surroundings<'a> {
    controls: Controls,
    if_large: IfLarge<'a>,
    /// The number of frames around it in the snapshot.
    depth: usize,
    dom: Option<(SessionId, Arc<ProcessDom>)>,
}

/// The DOM of all the frames in one session, including closed shadow roots.
enum ProcessDom {
    Whole {
        snapshot: DomSnapshot,
        spans: Arc<HashMap<NodeId, Span>>,
    },
    /// Of a large one, only the inputs that could be secret are known.
    Large {
        inputs: Vec<NodeId>,
    },
}

/// The outline of the whole page. It fails if that is large.
pub(super) async fn read_outline(page: &Page, controls: Controls) -> Result<Vec<Item>> {
    let tree = fetch_tree(page, page.main_frame()?, controls, IfLarge::Fail).await?;
    Ok(outline(tree, None).unwrap_or_default())
}

pub(super) async fn fetch_tree(
    page: &Page,
    frame: FrameId,
    controls: Controls,
    if_large: IfLarge<'_>,
) -> Result<Tree> {
    fetch_frame(page, frame, Surroundings { controls, if_large, depth: 0, dom: None }).await
}

fn fetch_frame<'a>(
    page: &'a Page,
    frame: FrameId,
    around: Surroundings<'a>,
) -> BoxFuture<'a, Result<Tree>> {
    Box::pin(async move {
        let is_at_depth_limit = around.depth == MAX_FRAME_DEPTH;
        let mut tree = Tree { is_at_depth_limit, ..Tree::default() };
        let session_id = page.state.lock().frames.get(&frame).map(|frame| {
            tree.document = frame.document;
            tree.url = Url::parse(&frame.url).ok();
            frame.session.clone()
        })?;
        let session = page.cdp.session(&session_id);
        let shared = around.dom.filter(|(owner, _)| *owner == session_id).map(|(_, dom)| dom);
        let is_large = match &shared {
            Some(dom) => matches!(**dom, ProcessDom::Large { .. }),
            None => is_large(&session).await?,
        };
        let (mut nodes, dom) = match is_large {
            false => fetch_whole(&session, &frame, shared).await?,
            true => fetch_part(page, &session, &frame, shared, around.if_large, &mut tree).await?,
        };
        let mut known = HashMap::new();
        if let ProcessDom::Whole { snapshot, spans } = &*dom {
            known = describe_fields(&nodes, snapshot);
            tree.spans = spans.clone();
            if around.controls == Controls::All {
                add_unmarked_controls(&mut nodes, snapshot);
            }
        }
        let if_large = match around.if_large {
            IfLarge::ReadStart(_) => IfLarge::ReadStart(None),
            same => same,
        };
        let inside = Surroundings {
            controls: around.controls,
            if_large,
            depth: around.depth + 1,
            dom: Some((session_id, dom)),
        };
        let undescribed = nodes.iter().filter(|node| node.is_frame() || node.is_text_field());
        let described = join_all(undescribed.map(|node| {
            let known = known.remove(&node.dom_node).filter(|_| !node.is_frame());
            let describe = DescribeNode { backend_node_id: node.dom_node };
            let session = &session;
            async move {
                match known {
                    Some(description) => (node, Some(description)),
                    None => (node, session.call(describe).await.ok().map(|reply| reply.node)),
                }
            }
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
        tree.subframes = try_join_all(subframes).await?.into_iter().flatten().collect();
        tree.lacks_slow_frame = tree.subframes.values().any(|inner| inner.lacks_slow_frame);
        tree.subframes.retain(|_, inner| !inner.nodes.is_empty());
        let inner = tree.subframes.values().map(|subframe| subframe.coverage);
        tree.coverage = inner.fold(tree.coverage, Coverage::max);
        tree.frame = frame.into();
        tree.root = nodes.first().map(|node| node.node_id.clone()).unwrap_or_default();
        let keyed = |mut node: AxNode| (std::mem::take(&mut node.node_id), node);
        tree.nodes = nodes.into_iter().map(keyed).collect();
        Ok(tree)
    })
}

async fn fetch_whole(
    session: &Session,
    frame_id: &FrameId,
    shared: Option<Arc<ProcessDom>>,
) -> Result<(Vec<AxNode>, Arc<ProcessDom>)> {
    let dom = async {
        if let Some(shared) = shared {
            return Ok(shared);
        }
        let snapshot = session.call(CaptureDomSnapshot { computed_styles: &STYLES }).await?;
        let spans = cell_spans(&snapshot).into();
        Ok(Arc::new(ProcessDom::Whole { snapshot, spans }))
    };
    let (accessible, dom) =
        tokio::try_join!(biased; session.call(GetFullAxTree { frame_id }), dom)?;
    Ok((accessible.nodes, dom))
}

/// Also sets the coverage of `tree`.
async fn fetch_part(
    page: &Page,
    session: &Session,
    frame: &FrameId,
    shared: Option<Arc<ProcessDom>>,
    wanted: IfLarge<'_>,
    tree: &mut Tree,
) -> Result<(Vec<AxNode>, Arc<ProcessDom>)> {
    if matches!(wanted, IfLarge::Fail) {
        return Err(too_large());
    }
    // The page may have gained a secret field since an earlier scan, and this one may not finish.
    page.state.lock().frames.get(frame)?.secret_scan = SecretScan::Unfinished;
    let inputs = match shared.as_deref() {
        Some(ProcessDom::Large { inputs }) => inputs.clone(),
        _ => text_inputs(page, session).await?,
    };
    let part = LargeFrame { page, session, frame, inputs: &inputs }.read(wanted).await?;
    if page.state.lock().frames.get(frame)?.document != tree.document {
        return Err(Fault::browser("the page has navigated"));
    }
    tree.coverage = if part.is_cut { Coverage::Cut } else { Coverage::WithoutDom };
    Ok((part.nodes, Arc::new(ProcessDom::Large { inputs })))
}

/// `None` if it is not loaded yet, and a tree with no nodes if it is too slow. One that is too large fails the whole
/// reading, which would else pass for complete.
async fn fetch_subframe(
    page: &Page,
    owner: NodeId,
    frame: FrameId,
    around: Surroundings<'_>,
) -> Result<Option<(NodeId, Tree)>> {
    if around.depth > MAX_FRAME_DEPTH || page.state.lock().network.is_navigating(&frame) {
        return Ok(None);
    }
    match timeout(SUBFRAME_TIMEOUT, fetch_frame(page, frame, around)).await {
        Ok(Ok(tree)) => Ok(Some((owner, tree))),
        Ok(Err(fault)) if fault.code == Code::TooLarge => Err(fault),
        Ok(Err(_)) => Ok(None),
        Err(_) => Ok(Some((owner, Tree { lacks_slow_frame: true, ..Tree::default() }))),
    }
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
