//! Finds nodes by ref, by frame, by position and by focus.

use hb_api::browser::{Point, Ref};
use hb_api::{Fault, Result};

use super::functions::Position;
use super::node::{Node, detached};
use crate::cdp::Session;
use crate::cdp::methods::{CreateIsolatedWorld, Evaluate, GetFrameOwner, ResolveNode};
use crate::cdp::types::{FrameId, NodeDescription, NodeId, RemoteObject};
use crate::page::Page;
use crate::state::MAX_FRAME_NESTING;

const PAGE_SCRIPT: &str = concat!(
    "(() => {",
    include_str!("common.js"),
    include_str!("areas.js"),
    include_str!("changes.js"),
    include_str!("editors.js"),
    include_str!("fetch.js"),
    include_str!("fields.js"),
    include_str!("pickers.js"),
    include_str!("pointer.js"),
    include_str!("reading.js"),
    include_str!("scrolling.js"),
    include_str!("search.js"),
    include_str!("storage.js"),
    "})()",
);

pub(crate) struct Dom<'a>(pub(crate) &'a Page);

impl Dom<'_> {
    pub(crate) async fn by_ref(&self, target: Ref) -> Result<Node> {
        let element = self.0.element(target)?;
        let mut node =
            self.by_id(&element.frame, element.node).await.map_err(|_| detached(target))?;
        node.found_by = Some(target);
        Ok(node)
    }

    pub(crate) async fn by_ref_or_document(&self, target: Option<Ref>) -> Result<Node> {
        match target {
            Some(target) => self.by_ref(target).await,
            None => self.main_document().await,
        }
    }

    /// The element of a ref or, for a label or a label's text, the control that it labels.
    pub(crate) async fn control(&self, target: Ref) -> Result<Node> {
        self.by_ref(target).await?.control().await?.ok_or_else(|| detached(target))
    }

    pub(crate) async fn by_id(&self, frame: &FrameId, backend_node_id: NodeId) -> Result<Node> {
        let (session, execution_context_id) = self.isolated_world(frame).await?;
        let found = session.call(ResolveNode { backend_node_id, execution_context_id }).await?;
        Ok(self.wrap(frame, session, found.object))
    }

    pub(crate) async fn document(&self, frame: &FrameId) -> Result<Node> {
        let (session, context) = self.isolated_world(frame).await?;
        let found = session.call(evaluate_in(context, "document")).await?;
        Ok(self.wrap(frame, session, found.result))
    }

    pub(crate) async fn main_document(&self) -> Result<Node> {
        self.document(&self.0.main_frame()?).await
    }

    /// The document inside `node` if that is an `<iframe>`, and otherwise the node itself.
    pub(crate) async fn content_of(&self, node: Node) -> Result<Node> {
        match node.describe().await?.frame_id.filter(|frame| *frame != node.frame) {
            Some(frame) => self.document(&frame).await,
            None => Ok(node),
        }
    }

    /// The `<iframe>` that contains `frame`: its own frame and its id. `None` for a main frame.
    pub(crate) async fn frame_owner(&self, frame: &FrameId) -> Result<Option<(FrameId, NodeId)>> {
        let Some(parent) = self.0.state.lock().frames.get(frame)?.parent.clone() else {
            return Ok(None);
        };
        let session = self.0.cdp.session(&self.0.state.lock().frames.get(&parent)?.session);
        let owner = session.call(GetFrameOwner { frame_id: frame }).await?;
        Ok(Some((parent, owner.backend_node_id)))
    }

    /// The `<iframe>` elements around `frame`, innermost first.
    pub(crate) async fn enclosing_iframes(&self, frame: &FrameId) -> Result<Vec<Node>> {
        let mut iframes = Vec::new();
        let mut frame = frame.clone();
        while iframes.len() < MAX_FRAME_NESTING
            && let Some((parent, owner)) = self.frame_owner(&frame).await?
        {
            iframes.push(self.by_id(&parent, owner).await?);
            frame = parent;
        }
        Ok(iframes)
    }

    /// The element at `point`, or else with the focus, in each frame and shadow root on the way in.
    pub(crate) async fn path_to(
        &self,
        point: Option<Point>,
    ) -> Result<Vec<(Node, NodeDescription)>> {
        let mut point = point.map(|[x, y]| Position { x, y });
        let mut root = self.main_document().await?;
        let mut path = Vec::<(Node, NodeDescription)>::new();
        for _ in 0..MAX_FRAME_NESTING {
            let found = match point {
                Some(point) => root.element_at(point).await?,
                None => root.focused_element().await?,
            };
            let Some(node) = found else { return Ok(path) };
            let description = node.describe().await?;
            // At a point on the host's own box, a shadow root returns the host again.
            if path.last().is_some_and(|(host, known)| {
                host.frame == node.frame && known.backend_node_id == description.backend_node_id
            }) {
                return Ok(path);
            }
            let subframe = description.frame_id.as_ref().filter(|frame| **frame != node.frame);
            let inner = match (description.author_shadow_root(), subframe) {
                (Some(shadow_root), _) => Some(self.by_id(&node.frame, shadow_root).await?),
                (None, Some(subframe)) => {
                    if let Some(outer) = point {
                        point = Some(node.point_into_frame(outer).await?);
                    }
                    Some(self.document(subframe).await?)
                }
                (None, None) => None,
            };
            path.push((node, description));
            let Some(inner) = inner else { return Ok(path) };
            root = inner;
        }
        Err(Fault::browser("the page's frames are nested too deeply"))
    }

    fn wrap(&self, frame: &FrameId, session: Session, object: RemoteObject) -> Node {
        let object_id = object.object_id.unwrap_or_default();
        Node {
            frame: frame.clone(),
            session,
            object_id,
            found_by: None,
            state: self.0.state.clone(),
        }
    }

    /// A frame's session and the id of hb's JavaScript context in it, which is created on first use.
    async fn isolated_world(&self, frame_id: &FrameId) -> Result<(Session, i64)> {
        let (session, document) = {
            let mut state = self.0.state.lock();
            let frame = state.frames.get(frame_id)?;
            let session = self.0.cdp.session(&frame.session);
            match frame.context {
                Some(context) => return Ok((session, context)),
                None => (session, frame.document),
            }
        };
        let world = session.call(CreateIsolatedWorld { frame_id, world_name: "hb" }).await?;
        let context = world.execution_context_id;
        session.send(evaluate_in(context, PAGE_SCRIPT));
        let mut state = self.0.state.lock();
        let frame = state.frames.get(frame_id)?;
        if frame.document != document {
            return Err(Fault::browser("the page has navigated"));
        }
        frame.context = Some(context);
        Ok((session, context))
    }
}

fn evaluate_in(context: i64, expression: &str) -> Evaluate<'_> {
    Evaluate { expression, context_id: Some(context), ..Evaluate::default() }
}
