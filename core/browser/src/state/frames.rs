//! The frames of all tabs, each with what hb knows about its present document.

use std::collections::HashMap;

use hb_api::browser::Need;
use hb_api::{Fault, Result};
use url::Url;

use crate::cdp::types::{FrameId, NodeDescription, NodeId, SessionId};
use crate::secret;

pub(crate) const MAX_URL_CHARS: usize = 2000;

/// Bounds each walk through nested frames, since a compromised browser could report a cycle.
pub(crate) const MAX_FRAME_NESTING: usize = 32;

#[derive(Default)]
pub(crate) struct Frames(HashMap<FrameId, Frame>);

/// A new document replaces the whole record.
#[derive(Default)]
pub(crate) struct Frame {
    pub(crate) tab: u32,
    pub(crate) session: SessionId,
    pub(crate) parent: Option<FrameId>,
    pub(crate) url: String,
    /// The sequence number at which its document arrived, which identifies that document.
    pub(crate) document: u64,
    /// The id of hb's isolated JavaScript context, which the page cannot reach.
    pub(crate) context: Option<i64>,
    /// What the latest reading of its accessibility tree found.
    pub(crate) secret_scan: SecretScan,
    /// Every field that has ever looked secret. A page may turn one into plain text to show it.
    pub(crate) secret_fields: HashMap<NodeId, Need>,
    /// Whether `changes.js` remembers the earlier values of fields that an agent has changed.
    pub(crate) has_changed_fields: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SecretScan {
    #[default]
    NotScanned,
    /// The scan of a large page has begun or has failed, so a filled field must be assumed.
    Unfinished,
    NoField,
    EmptyFields,
    FilledField,
}

impl Frames {
    pub(crate) fn get(&mut self, id: &FrameId) -> Result<&mut Frame> {
        self.0.get_mut(id).ok_or_else(|| Fault::browser("the frame no longer exists"))
    }

    pub(crate) fn url(&self, id: &FrameId) -> Option<&str> {
        self.0.get(id).map(|frame| frame.url.as_str())
    }

    pub(crate) fn iter(&mut self) -> impl Iterator<Item = (&FrameId, &mut Frame)> {
        self.0.iter_mut()
    }

    pub(crate) fn ids(&self, is_wanted: impl Fn(&Frame) -> bool) -> Vec<FrameId> {
        self.0.iter().filter(|(_, frame)| is_wanted(frame)).map(|(id, _)| id.clone()).collect()
    }

    pub(crate) fn forget_changed_fields(&mut self) {
        self.0.values_mut().for_each(|frame| frame.has_changed_fields = false);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn insert(&mut self, id: FrameId, frame: Frame) {
        self.0.insert(id, frame);
    }

    pub(super) fn remove(&mut self, id: &FrameId) -> Option<Frame> {
        self.0.remove(id)
    }

    /// The URLs of a frame and of its ancestors, innermost first.
    ///
    /// A frame with no site of its own, such as `about:blank`, belongs to the nearest that has one.
    pub(crate) fn ancestor_urls(&self, id: &FrameId) -> impl Iterator<Item = Url> {
        let frames =
            std::iter::successors(self.0.get(id), |frame| self.0.get(frame.parent.as_ref()?));
        frames.take(MAX_FRAME_NESTING).filter_map(|frame| Url::parse(&frame.url).ok())
    }

    /// The secret that `node` asks for, now or at any earlier check. In an unknown frame, assumes one.
    pub(crate) fn check_secret(
        &mut self,
        frame: &FrameId,
        node: &NodeDescription,
        label: &str,
    ) -> Option<Need> {
        let Ok(frame) = self.get(frame) else { return Some(Need::Other) };
        let id = node.backend_node_id;
        frame.secret_fields.extend(secret::kind_of_field(node, label).map(|kind| (id, kind)));
        frame.secret_fields.get(&id).copied()
    }
}

/// The origin of `url`, or an empty string if it has none.
pub(crate) fn origin_of(url: &str) -> String {
    let origin = Url::parse(url).map(|url| url.origin()).ok().filter(url::Origin::is_tuple);
    origin.map(|origin| origin.ascii_serialization()).unwrap_or_default()
}
