//! Reading single things from a page, taking pictures of it, and waiting for it.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::aim::when_ready;
use crate::cdp::{Fields, ROOT};
use crate::command::{Property, Ref};
use crate::fault::{Code, Fault, Result};
use crate::perform::{dialog_open, merge};
use crate::text::piece;
use crate::{Attempt, Browser};

/// The area of one picture. Chromium needs 4 bytes for each pixel, several times over.
const MAX_PIXELS: f64 = 8192.0 * 8192.0;

/// Chromium encodes no picture with a much longer side.
const MAX_SIDE: f64 = 60_000.0;

const HIDES_MORE: &str = "A part that scrolls by itself hides more than the picture shows. Use `scroll` there, or take a snapshot.";

impl Browser {
    pub(crate) async fn get(
        &self,
        what: Property,
        name: Option<Ref>,
        attribute: Option<&str>,
        offset: usize,
    ) -> Result<Value> {
        let value = match (what, name, attribute) {
            (Property::Url | Property::Title, None, None) => {
                let params = json!({ "targetId": self.main_frame()? });
                let info = self.cdp.call(ROOT, "Target.getTargetInfo", params).await?;
                let is_url = what == Property::Url;
                info.at(if is_url { "/targetInfo/url" } else { "/targetInfo/title" }).clone()
            }
            (Property::Text, _, None) => {
                let node = self.node_or_page(name).await?;
                self.inside(node).await?.run("text", json!([])).await?
            }
            (Property::Html, _, None) => {
                let node = self.node_or_page(name).await?;
                self.inside(node).await?.run("html", json!([])).await?
            }
            (Property::Value, Some(name), None) => {
                let field = self.control(name).await?;
                self.refuse_secret(&field).await?;
                field.run("value", json!([])).await?
            }
            (Property::Attribute, Some(name), Some(attribute)) => {
                let node = self.node(name).await?;
                if attribute.to_lowercase().contains("value") {
                    self.refuse_secret(&node).await?;
                }
                node.run("attribute", json!([attribute])).await?
            }
            _ => {
                let next = "`url` and `title` take no ref, `text` and `html` may, `value` needs \
                    one, and `attribute` needs a ref and a name.";
                return Err(Fault::new(Code::Usage, "These arguments do not go together.", next));
            }
        };
        value.as_str().map_or(Ok(json!({ "value": null })), |text| piece("value", text, offset))
    }

    /// The document of a frame's element, or else the node itself.
    async fn inside<'a>(&'a self, node: crate::node::Node<'a>) -> Result<crate::node::Node<'a>> {
        match node.describe().await?.text("/frameId") {
            frame if frame.is_empty() || frame == node.frame => Ok(node),
            frame => self.document(frame).await,
        }
    }

    /// Gives the picture under `png`, in Base64.
    pub(crate) async fn screenshot(
        &self,
        name: Option<Ref>,
        full_page: bool,
        offset: Option<u32>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let session = self.session()?;
        if self.state().is_behind_dialog() {
            return Err(dialog_open());
        }
        let mut params = json!({ "format": "png" });
        let mut rest = json!({});
        if name.is_some() || full_page || offset.is_some() {
            let node = self.node_or_page(name).await?;
            let area = when_ready(attempt, |_| node.run("area", json!([]))).await?;
            let area = self.lift(&node.frame, area, "frameArea").await?;
            let layout = self.cdp.call(&session, "Page.getLayoutMetrics", json!({})).await?;
            let [whole_width, whole_height] =
                ["/width", "/height"].map(|side| area.number(side).max(1.0));
            let top = f64::from(offset.unwrap_or(0));
            if top >= whole_height {
                let message = format!("It is only {whole_height:.0} pixels high.");
                return Err(Fault::new(
                    Code::Usage,
                    message,
                    "Give a `next_offset`, or no offset.",
                ));
            }
            let width = whole_width.min(MAX_SIDE);
            let height =
                (whole_height - top).clamp(1.0, (MAX_PIXELS / width).min(MAX_SIDE).floor());
            let too_large = (width < whole_width || top + height < whole_height).then(|| {
                format!("The picture has {width:.0} by {height:.0} of {whole_width:.0} by {whole_height:.0} pixels.")
            });
            let hidden = area.is("/hidesMore").then(|| HIDES_MORE.to_owned());
            if let Some(cut) =
                too_large.into_iter().chain(hidden).reduce(|first, second| first + " " + &second)
            {
                rest = json!({ "cut": cut });
            }
            if top + height < whole_height {
                rest = merge(rest, json!({ "next_offset": (top + height) as u64 }));
            }
            let clip = json!({
                "x": area.number("/x") + layout.number("/cssLayoutViewport/pageX"),
                "y": area.number("/y") + layout.number("/cssLayoutViewport/pageY") + top,
                "width": width,
                "height": height,
                "scale": 1,
            });
            params = json!({ "format": "png", "clip": clip, "captureBeyondViewport": true });
        }
        let taken = self.capture(&session, params).await?;
        match taken.text("/data") {
            "" => Err(Fault::browser("it gave an empty picture")),
            png => Ok(merge(json!({ "png": png }), rest)),
        }
    }

    /// A JPEG of a tab, or else of the current one, for the records. A page that does not paint in time gives none.
    pub async fn picture(&self, tab: Option<u32>, time: Duration) -> Option<Vec<u8>> {
        let params = json!({ "format": "jpeg", "quality": 60, "optimizeForSpeed": true });
        let session = tab.and_then(|tab| Some(self.state().tabs.get(&tab)?.session.clone()));
        let session = session.or_else(|| self.session().ok())?;
        let taking = self.capture(&session, params);
        BASE64_STANDARD.decode(timeout(time, taking).await.ok()?.ok()?.text("/data")).ok()
    }

    /// Waits for each condition that is given. With none, it waits for what the last action set off.
    pub(crate) async fn wait(&self, [text, gone, url]: [Option<&str>; 3]) -> Result<Value> {
        if (text, gone, url) == (None, None, None) {
            let mark = self.state().last_action;
            return self.settle(mark, None).await.map(|()| json!({}));
        }
        loop {
            let began = Instant::now();
            let mut holds = url.is_none_or(|part| {
                // The real one would give a secret away, a letter at a time.
                let mut shown = json!(self.url().ok());
                self.mask_urls(&mut shown);
                shown.as_str().is_some_and(|it| it.contains(part))
            });
            if holds && (text.is_some() || gone.is_some()) {
                self.readable().await;
                // A page that navigates meanwhile cannot be read, and is tried again.
                holds = self.plain_text().await.is_ok_and(|page| {
                    let has = |words: &str| page.contains(&crate::snapshot::folded(words));
                    text.is_none_or(has) && !gone.is_some_and(has)
                });
            }
            if holds {
                return Ok(json!({}));
            }
            sleep(began.elapsed().max(Duration::from_millis(50))).await;
        }
    }
}
