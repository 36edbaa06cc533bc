//! Keeps agents away from what only the user may handle: secret fields and CAPTCHAs.

use std::time::Duration;

use futures_util::future::join_all;
use hb_api::browser::Need;
use hb_api::{Code, Fault, Result};
use tokio::time::timeout;

use crate::cdp::types::{FrameId, NodeDescription};
use crate::dom::{Dom, Node};
use crate::page::Page;
use crate::secret::{self, ASK_THE_USER, SecretMask};
use crate::snapshot::Snapshots;
use crate::state::SecretScan;

/// A tab with more frames than this is assumed to show a secret field.
const MAX_CHECKED_FRAMES: usize = 20;
const FRAME_CHECK_TIMEOUT: Duration = Duration::from_millis(150);

/// What the browser knows about password, one-time-code and card fields.
pub struct Secrets<'a>(pub(crate) &'a Page);

impl Secrets<'_> {
    /// The mask for the secret fields that have been filled in so far.
    pub fn mask(&self) -> SecretMask {
        self.0.state.lock().secret_mask.clone()
    }

    /// Whether any page had a secret field filled in when it was last read, or could not be checked.
    pub fn is_any_filled(&self) -> bool {
        let may_be_filled = |scan| matches!(scan, SecretScan::FilledField | SecretScan::Unfinished);
        self.0.state.lock().frames.iter().any(|(_, frame)| may_be_filled(frame.secret_scan))
    }

    /// Whether `tab`, or else the current tab, may be showing a secret field.
    pub async fn may_show_field(&self, tab: Option<u32>) -> bool {
        let frames: Vec<_> = {
            let mut state = self.0.state.lock();
            let tab = tab.unwrap_or(state.tabs.current);
            let frames = state.frames.iter().filter(|(_, frame)| frame.tab == tab);
            frames.map(|(id, frame)| (id.clone(), frame.secret_scan)).collect()
        };
        let checks = frames.iter().map(|(frame, scan)| self.frame_may_show_field(frame, *scan));
        frames.len() > MAX_CHECKED_FRAMES || join_all(checks).await.contains(&true)
    }

    async fn frame_may_show_field(&self, frame: &FrameId, last_scan: SecretScan) -> bool {
        if !matches!(last_scan, SecretScan::NotScanned | SecretScan::NoField) {
            return true;
        }
        let listing = async { Dom(self.0).document(frame).await?.visible_inputs().await };
        let Ok(Ok(inputs)) = timeout(FRAME_CHECK_TIMEOUT, listing).await else {
            return last_scan == SecretScan::NotScanned;
        };
        inputs.into_iter().any(|input| {
            secret::kind_of_field(&NodeDescription::input(input.attributes), &input.label).is_some()
        })
    }

    pub(crate) async fn refuse_field(&self, node: &Node) -> Result<()> {
        self.refuse_described(&node.frame, &node.describe().await?)
    }

    /// Fails if a key would go to a secret field, in whichever frame or shadow root the focus is.
    ///
    /// Otherwise it returns the element that has the focus.
    pub(crate) async fn refuse_focused_field(&self) -> Result<Option<Node>> {
        let mut path = Dom(self.0).path_to(None).await?;
        if let Some((focused, _)) = path.last() {
            Snapshots(self.0).complete_secret_scan(&focused.frame).await?;
        }
        path.iter()
            .try_for_each(|(node, description)| self.refuse_described(&node.frame, description))?;
        Ok(path.pop().map(|(node, _)| node))
    }

    fn refuse_described(&self, frame: &FrameId, node: &NodeDescription) -> Result<()> {
        let kind = self.0.state.lock().frames.check_secret(frame, node, "");
        kind.map(secret_field_refusal).map_or(Ok(()), Err)
    }

    /// Fails if the element with this role and name, in this frame, belongs to a CAPTCHA.
    pub(crate) fn refuse_captcha(&self, frame: &FrameId, label: &str) -> Result<()> {
        let frames = &mut self.0.state.lock().frames;
        let iframe = frames.get(frame).ok().filter(|frame| frame.parent.is_some());
        if secret::is_captcha(iframe.map_or("", |frame| &frame.url), label) {
            let message = "That is a CAPTCHA, which only the user may answer.";
            return Err(Fault::refused("captcha", message, ASK_THE_USER));
        }
        Ok(())
    }
}

fn secret_field_refusal(kind: Need) -> Fault {
    let message = "That is a password, one-time-code or card field. An agent can neither read it nor type there.";
    Fault { code: Code::SecretField, ..Fault::refused(&kind.to_string(), message, ASK_THE_USER) }
}
