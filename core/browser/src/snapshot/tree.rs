//! Fetches the accessibility tree of a frame and of the frames inside it, with secrets taken out.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::spans::Span;
use crate::Browser;
use crate::cdp::Fields;
use crate::fault::Result;
use crate::secret::HIDDEN;

/// How long a frame inside the page may keep the snapshot back.
const FRAME_TIME: Duration = Duration::from_secs(5);

const MAX_FRAME_DEPTH: usize = 8;

pub(super) struct Tree {
    pub(super) frame: String,
    pub(super) document: u64,
    pub(super) url: String,
    pub(super) root: String,
    pub(super) nodes: HashMap<String, Node>,
    /// The tree inside each frame's element, if it could be read.
    pub(super) frames: HashMap<i64, Tree>,
    /// Whether frames inside it are too deep to be read.
    pub(super) is_deepest: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Node {
    node_id: String,
    pub(super) ignored: bool,
    pub(super) role: Wrapped,
    pub(super) name: Wrapped,
    pub(super) value: Wrapped,
    properties: Vec<Property>,
    pub(super) child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    pub(super) dom: i64,
    #[serde(skip)]
    pub(super) is_secret: bool,
    #[serde(skip)]
    pub(super) span: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wrapped {
    pub(super) value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Wrapped,
}

impl Wrapped {
    pub(super) fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }
}

impl Node {
    pub(super) fn property(&self, name: &str) -> &Value {
        let found = self.properties.iter().find(|property| property.name == name);
        found.map_or(&Value::Null, |property| &property.value.value)
    }

    fn is_row(&self) -> bool {
        matches!(self.role.text(), "row" | "LayoutTableRow")
    }

    pub(super) fn is_frame(&self) -> bool {
        self.role.text().starts_with("Iframe")
    }

    pub(super) fn is_field(&self) -> bool {
        matches!(self.role.text(), "textbox" | "searchbox" | "spinbutton")
            || !self.property("editable").is_null() && self.property("focusable") == true
    }
}

impl Browser {
    pub(super) fn tree(&self, frame: String, depth: usize) -> BoxFuture<'_, Result<Tree>> {
        #[derive(Deserialize)]
        struct Fetched {
            nodes: Vec<Node>,
        }
        Box::pin(async move {
            let (session, document, url) = (self.state().frame(&frame))
                .map(|it| (it.session.clone(), it.document, it.url.clone()))?;
            let params = json!({ "frameId": frame });
            let fetching = self.cdp.ask(&session, "Accessibility.getFullAXTree", params);
            let Fetched { mut nodes } = fetching.await?;
            if nodes.iter().any(Node::is_row) {
                let spans = self.spans(&session).await?;
                nodes.iter_mut().for_each(|node| node.span = spans.get(&node.dom).copied());
            }
            let asked = nodes.iter_mut().filter(|node| node.is_frame() || node.is_field());
            let described = join_all(asked.map(|node| {
                let params = json!({ "backendNodeId": node.dom });
                let call = self.cdp.call(&session, "DOM.describeNode", params);
                async move { (node, call.await) }
            }));
            let (mut secrets, mut inner) = (Vec::new(), Vec::new());
            for (node, about) in described.await {
                if node.is_frame() {
                    let id = about.unwrap_or_default().text("/node/frameId").to_owned();
                    inner.push(self.inner_tree(node.dom, id, depth + 1));
                    continue;
                }
                let about = about.as_ref().map(|about| about.at("/node"));
                if about.map_or(true, |it| self.secret_of(&frame, it, node.name.text()).is_some()) {
                    node.is_secret = true;
                    secrets.push(node.value.text().to_owned());
                    self.note_secret_name(
                        about.unwrap_or(&Value::Null),
                        !node.value.text().is_empty(),
                    );
                }
            }
            let has_secret = Some(secrets.iter().any(|value| !value.is_empty()));
            (self.state().frame(&frame))
                .map(|it| (it.has_secret, it.asks_secret) = (has_secret, !secrets.is_empty()))?;
            // A label or a cell can take its name from a field inside it.
            for secret in secrets.iter().filter(|secret| secret.chars().count() > 3) {
                for node in nodes.iter_mut().filter(|node| node.name.text().contains(secret)) {
                    node.name.value = node.name.text().replace(secret, HIDDEN).into();
                }
            }
            let frames = join_all(inner).await.into_iter().flatten().collect();
            let root = nodes.first().map(|node| node.node_id.clone()).unwrap_or_default();
            let by_id = |mut node: Node| (std::mem::take(&mut node.node_id), node);
            let nodes = nodes.into_iter().map(by_id).collect();
            Ok(Tree {
                frame,
                document,
                url,
                root,
                nodes,
                frames,
                is_deepest: depth == MAX_FRAME_DEPTH,
            })
        })
    }

    async fn inner_tree(&self, owner: i64, frame: String, depth: usize) -> Option<(i64, Tree)> {
        let is_leaving = (self.state().traffic.flights.values())
            .any(|flight| flight.frame == frame && flight.is_navigation());
        if is_leaving || depth > MAX_FRAME_DEPTH {
            return None;
        }
        Some((owner, timeout(FRAME_TIME, self.tree(frame, depth)).await.ok()?.ok()?))
    }
}
