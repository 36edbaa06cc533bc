//! The mouse at any point of the view, and the pictures by which a model aims it.

use std::time::Duration;

pub use hb_api::browser::{Button, Motion, Point};
use serde_json::{Value, json};

use crate::cdp::Fields;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result, clip};
use crate::keyboard::modifier_bits;
use crate::perform::dialog_open;
use crate::{Attempt, Browser};

const MOUSE: &str = "Input.dispatchMouseEvent";

/// The moves between the ends of a drag. Pages start one only after several.
const DRAG_STEPS: u32 = 5;

impl Browser {
    pub(crate) async fn mouse(
        &self,
        name: Option<Ref>,
        at: Option<Point>,
        motion: &Motion,
        attempt: &Attempt,
    ) -> Result<Value> {
        let to = match (name, at) {
            (Some(name), _) => {
                let is_click = matches!(motion, Motion::Click { .. });
                self.aim(&self.node(name).await?, is_click, attempt).await?.into()
            }
            (None, Some(point)) => self.check_point(point, motion).await?,
            (None, None) => {
                return Err(Fault::new(Code::Usage, "The mouse has no target.", "Give one."));
            }
        };
        match motion {
            Motion::Click { button, count, modifiers } => {
                let keys = modifier_bits(modifiers).ok_or_else(|| {
                    let message =
                        format!("\"{}\" are not all modifiers.", clip(&modifiers.join("+"), 60));
                    Fault::new(Code::Usage, message, "Give ctrl, shift, alt or cmd.")
                })?;
                let mut events = vec![event("mouseMoved", to, None, 0)];
                for count in 1..=(*count).min(3) {
                    events.extend(
                        ["mousePressed", "mouseReleased"]
                            .map(|it| event(it, to, Some(*button), count)),
                    );
                }
                let with_keys = |it| crate::merge(it, json!({ "modifiers": keys }));
                self.input(MOUSE, events.into_iter().map(with_keys).collect(), attempt).await
            }
            Motion::Move => self.move_to(to, attempt).await,
            Motion::Down => self.press_at(to, attempt).await,
            Motion::Up => self.release_at(to, attempt).await,
            Motion::Drag { from } => {
                self.press_at(self.check_point(*from, motion).await?, attempt).await?;
                for step in 1..=DRAG_STEPS {
                    let ([x, y], [to_x, to_y], part) =
                        (*from, to, f64::from(step) / f64::from(DRAG_STEPS));
                    self.move_to([x + (to_x - x) * part, y + (to_y - y) * part], attempt).await?;
                }
                self.release_at(to, attempt).await
            }
            Motion::Wheel { across, down } => {
                let turn = crate::merge(
                    event("mouseWheel", to, None, 0),
                    json!({ "deltaX": across, "deltaY": down }),
                );
                self.input(MOUSE, vec![event("mouseMoved", to, None, 0), turn], attempt).await?;
                self.document(&self.main_frame()?).await?.run("painted", json!([])).await
            }
        }
    }

    /// Gives the picture under `jpeg`, in Base64, with its `scale`. A part is scaled up to the size of the whole.
    pub(crate) async fn look(&self, region: Option<[Point; 2]>, pixels: u32) -> Result<Value> {
        if self.state().is_behind_dialog() {
            return Err(dialog_open());
        }
        let ([left, top], [width, height]) = self.view().await?;
        let [[x, y], [right, bottom]] = region.unwrap_or([[0.0; 2], [width, height]]);
        let (across, down) = (right.min(width) - x, bottom.min(height) - y);
        if x < 0.0 || y < 0.0 || across < 1.0 || down < 1.0 {
            let next = "Give its left, top, right and bottom, as the last screenshot has them.";
            return Err(Fault::new(
                Code::Usage,
                "That region is empty, or outside the view.",
                next,
            ));
        }
        let whole = (f64::from(pixels) / width.max(height)).min(1.0);
        let scale = (whole * (width / across).min(height / down)).min(8.0);
        let clip =
            json!({ "x": left + x, "y": top + y, "width": across, "height": down, "scale": scale });
        let params = json!({ "format": "jpeg", "quality": 80, "clip": clip });
        let taken = self.capture(&self.session()?, params).await?;
        Ok(json!({ "jpeg": taken.text("/data"), "scale": whole }))
    }

    /// Where the view is in the page, and its size.
    async fn view(&self) -> Result<(Point, Point)> {
        let layout = self.cdp.call(&self.session()?, "Page.getLayoutMetrics", json!({})).await?;
        let pair =
            |keys: [&str; 2]| keys.map(|key| layout.number(&format!("/cssVisualViewport/{key}")));
        Ok((pair(["pageX", "pageY"]), pair(["clientWidth", "clientHeight"])))
    }

    /// A point meets the same guard as a ref.
    async fn check_point(&self, point: Point, motion: &Motion) -> Result<Point> {
        let (_, size) = self.view().await?;
        if !point.iter().zip(size).all(|(at, most)| (0.0..most).contains(at)) {
            let next = "Take a screenshot, and give a point in it. Scroll to reach the rest.";
            return Err(Fault::new(Code::Usage, "That point is outside the view.", next));
        }
        if !matches!(motion, Motion::Move | Motion::Wheel { .. }) {
            self.refuse_captcha(&self.element_at(Some(point)).await?.0)?;
        }
        Ok(point)
    }

    async fn press_at(&self, point: Point, attempt: &Attempt) -> Result<Value> {
        // A headless browser has no desktop to carry a dragged thing, so we do.
        self.cdp
            .call(&self.session()?, "Input.setInterceptDrags", json!({ "enabled": true }))
            .await?;
        self.state().tab().map(|tab| (tab.is_pressed, tab.dragged) = (true, None))?;
        let events = vec![
            event("mouseMoved", point, None, 0),
            event("mousePressed", point, Some(Button::Left), 1),
        ];
        self.input(MOUSE, events, attempt).await
    }

    async fn move_to(&self, point: Point, attempt: &Attempt) -> Result<Value> {
        let is_pressed = self.state().tab()?.is_pressed;
        self.input(
            MOUSE,
            vec![event("mouseMoved", point, is_pressed.then_some(Button::Left), 0)],
            attempt,
        )
        .await
    }

    async fn release_at(&self, point @ [x, y]: Point, attempt: &Attempt) -> Result<Value> {
        self.move_to(point, attempt).await?;
        self.within(Duration::from_millis(50), |state| {
            state.tab().is_ok_and(|it| it.dragged.is_some())
        })
        .await;
        let dragged = self.state().tab().map(|tab| {
            tab.is_pressed = false;
            tab.dragged.take()
        })?;
        self.cdp.send(&self.session()?, "Input.setInterceptDrags", json!({ "enabled": false }));
        if let Some(data) = dragged {
            let events = ["dragEnter", "dragOver", "drop"]
                .map(|it| json!({ "type": it, "x": x, "y": y, "data": data }));
            return self.input("Input.dispatchDragEvent", events.into(), attempt).await;
        }
        self.input(MOUSE, vec![event("mouseReleased", point, Some(Button::Left), 1)], attempt).await
    }
}

fn event(kind: &str, [x, y]: Point, button: Option<Button>, count: u8) -> Value {
    let buttons = button.filter(|_| kind != "mouseReleased").map_or(0, |it| 1 << it as u8);
    let button = button.map_or(json!("none"), |it| json!(it));
    json!({ "type": kind, "x": x, "y": y, "button": button, "buttons": buttons, "clickCount": count })
}
