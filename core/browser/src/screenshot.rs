//! Screenshots of the viewport, of the whole page, and of an element.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_api::browser::{Output, Point, Ref, Screenshot, View};
use hb_api::{Code, Fault, Remarks, Result};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::attempt::Attempt;
use crate::cdp::methods::{CaptureScreenshot, Clip, GetLayoutMetrics};
use crate::dom::{Area, Dom};
use crate::page::Page;
use crate::performed::{Attachment, AttachmentKind, Performed, bad_offset};
use crate::state::LastScreenshot;

/// The area of one screenshot. Chromium needs 4 bytes for each pixel, several times over.
const MAX_PIXELS: f64 = 8192.0 * 8192.0;

/// Chromium cannot encode an image with a much longer side.
const MAX_SIDE: f64 = 60_000.0;

const MAX_ZOOM: f64 = 8.0;

/// A frozen page may never answer, so a screenshot delays others for at most this long.
const VIEWPORT_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const CLIPPED_LOCK_TIMEOUT: Duration = Duration::from_secs(60);

const HIDDEN_CONTENT: &str = "A part that scrolls by itself hides more than the picture shows. \
    Use `scroll` there, or take a snapshot.";

pub(crate) struct Screenshots<'a>(pub(crate) &'a Page);

impl Screenshots<'_> {
    /// A PNG of what is in view.
    pub(crate) async fn viewport(&self) -> Result<Performed> {
        self.0.require_no_dialog()?;
        self.png(CaptureScreenshot::default(), None, Remarks::default()).await
    }

    /// A PNG of `target`, or else of the whole page, from `offset` pixels below its top.
    pub(crate) async fn whole(
        &self,
        target: Option<Ref>,
        offset: u32,
        attempt: &Attempt,
    ) -> Result<Performed> {
        self.0.require_no_dialog()?;
        let area = self.area_in_tab(target, attempt).await?;
        let viewport = self.0.session()?.call(GetLayoutMetrics {}).await?.css_layout_viewport;
        let [full_width, full_height] = [area.width, area.height].map(|side| side.max(1.0));
        let top = f64::from(offset);
        if top >= full_height {
            return Err(bad_offset(format!("It is only {full_height:.0} pixels high.")));
        }
        let width = full_width.min(MAX_SIDE);
        let height = (full_height - top).clamp(1.0, (MAX_PIXELS / width).min(MAX_SIDE).floor());
        let next_offset = (top + height < full_height).then_some((top + height) as usize);
        let mut remarks = Remarks::default();
        if width < full_width || next_offset.is_some() {
            remarks.add_cut(format!(
                "The picture has {width:.0} by {height:.0} of {full_width:.0} by {full_height:.0} pixels."
            ));
        }
        if area.hides_content {
            remarks.add_cut(HIDDEN_CONTENT);
        }
        let x = area.x + viewport.page_x;
        let y = area.y + viewport.page_y + top;
        let clip = Some(Clip { x, y, width, height, scale: 1.0 });
        let params =
            CaptureScreenshot { clip, capture_beyond_viewport: true, ..Default::default() };
        self.png(params, next_offset, remarks).await
    }

    /// Where a point of the latest screenshot is in the viewport. With no screenshot, it is one of the viewport.
    pub(crate) async fn point_in_view(&self, point @ [x, y]: Point) -> Result<Point> {
        let Some(screenshot) = self.0.with_tab(|tab| tab.last_screenshot)? else {
            return Ok(point);
        };
        if screenshot.document != self.document()? {
            let message = "The last screenshot is of an earlier page.";
            return Err(Fault::new(Code::StaleRef, message, "Take a new screenshot."));
        }
        let view @ [view_left, view_top] = self.corner_of_view().await?;
        // A fixed part of the page stays in place while the rest moves, so there is no telling where the point is.
        let corner =
            screenshot.corner.filter(|corner| !screenshot.is_of_viewport || *corner == view);
        let [left, top] = corner.ok_or_else(|| {
            let message = "The page may have scrolled since the last screenshot.";
            Fault::new(Code::StaleRef, message, "Take a new screenshot.")
        })?;
        Ok([left + x - view_left, top + y - view_top])
    }

    async fn corner_of_view(&self) -> Result<Point> {
        let viewport = self.0.session()?.call(GetLayoutMetrics {}).await?.css_layout_viewport;
        Ok([viewport.page_x, viewport.page_y])
    }

    fn document(&self) -> Result<u64> {
        let frame = self.0.main_frame()?;
        Ok(self.0.state.lock().frames.get(&frame)?.document)
    }

    async fn area_in_tab(&self, target: Option<Ref>, attempt: &Attempt) -> Result<Area> {
        let node = Dom(self.0).by_ref_or_document(target).await?;
        let mut area = attempt.when_ready(|_| node.area()).await?;
        for iframe in Dom(self.0).enclosing_iframes(&node.frame).await? {
            area = iframe.area_out_of_frame(area).await?;
        }
        Ok(area)
    }

    async fn png(
        &self,
        params: CaptureScreenshot,
        next_offset: Option<usize>,
        remarks: Remarks,
    ) -> Result<Performed> {
        let frame = self.0.main_frame()?;
        let is_navigating = self.0.state.lock().network.is_navigating(&frame);
        let corner = match &params.clip {
            Some(clip) => Some([clip.x, clip.y]),
            None if is_navigating => None,
            None => timeout(VIEWPORT_LOCK_TIMEOUT, self.corner_of_view()).await.ok().transpose()?,
        };
        let is_of_viewport = params.clip.is_none();
        let screenshot = LastScreenshot { document: self.document()?, corner, is_of_viewport };
        let bytes = BASE64_STANDARD.decode(self.capture(params).await?).unwrap_or_default();
        self.0.with_tab(|tab| tab.last_screenshot = Some(screenshot))?;
        if bytes.is_empty() {
            return Err(Fault::browser("it returned an empty screenshot"));
        }
        Ok(Performed {
            output: Output::Screenshot(Screenshot { path: None, next_offset }),
            remarks,
            attachment: Some(Attachment { kind: AttachmentKind::Png, bytes }),
        })
    }

    /// A JPEG for a model, with no side over `max_side`. A region is enlarged to the viewport's size.
    pub(crate) async fn for_model(
        &self,
        region: Option<[Point; 2]>,
        max_side: u32,
    ) -> Result<Output> {
        self.0.require_no_dialog()?;
        let viewport = self.0.session()?.call(GetLayoutMetrics {}).await?.css_visual_viewport;
        let [full_width, full_height] = [viewport.client_width, viewport.client_height];
        let [[left, top], [right, bottom]] =
            region.unwrap_or([[0.0; 2], [full_width, full_height]]);
        let width = right.min(full_width) - left;
        let height = bottom.min(full_height) - top;
        if left < 0.0 || top < 0.0 || width < 1.0 || height < 1.0 {
            let message = "That region is empty, or outside the view.";
            let next = "Give its left, top, right and bottom, as the last screenshot has them.";
            return Err(Fault::new(Code::Usage, message, next));
        }
        let scale = (f64::from(max_side) / full_width.max(full_height)).min(1.0);
        let zoom = (scale * (full_width / width).min(full_height / height)).min(MAX_ZOOM);
        let x = viewport.page_x + left;
        let y = viewport.page_y + top;
        let clip = Some(Clip { x, y, width, height, scale: zoom });
        let jpeg = self.capture(CaptureScreenshot { clip, ..CaptureScreenshot::jpeg(80) }).await?;
        Ok(Output::View(View { jpeg, scale }))
    }

    /// A JPEG for the run's records, encoded for speed.
    pub(crate) async fn thumbnail(&self) -> Option<Vec<u8>> {
        let params = CaptureScreenshot { optimize_for_speed: true, ..CaptureScreenshot::jpeg(60) };
        BASE64_STANDARD.decode(self.capture(params).await.ok()?).ok()
    }

    /// Takes a screenshot, and returns it in Base64.
    ///
    /// For a clipped screenshot Chromium resizes the viewport, and restores it as soon as any
    /// screenshot is done. If that was another one, the clipped image repeats the first screenful.
    /// So a clipped screenshot never overlaps another.
    pub(crate) async fn capture(&self, params: CaptureScreenshot) -> Result<String> {
        let session = self.0.session()?;
        let lock = self.0.with_tab(|tab| tab.screenshot_lock.clone())?;
        let (guard, lock_timeout): (Box<dyn Send>, _) = match params.clip {
            Some(_) => (Box::new(lock.write_owned().await), CLIPPED_LOCK_TIMEOUT),
            None => (Box::new(lock.read_owned().await), VIEWPORT_LOCK_TIMEOUT),
        };
        let mut call = session.call(params);
        let (sender, receiver) = oneshot::channel();
        // A task holds the lock, because Chromium continues even if the caller gives up.
        tokio::spawn(async move {
            let in_time = timeout(lock_timeout, &mut call).await;
            drop(guard);
            let _ = sender.send(match in_time {
                Ok(result) => result,
                Err(_) => call.await,
            });
        });
        Ok(receiver.await.map_err(|_| Fault::browser("the page has closed"))??.data)
    }
}
