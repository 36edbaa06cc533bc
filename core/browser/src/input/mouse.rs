//! Clicking, dragging and scrolling, on an element or at a point of the viewport.

use std::time::Duration;

use hb_api::browser::{Button, Direction, Motion, Output, Point, Ref, modifier_bits};
use hb_api::{Code, Fault, Result, clip};

use crate::acting::{name_in, remember_field};
use crate::attempt::Attempt;
use crate::cdp::Session;
use crate::cdp::methods::{
    DisableOverlay, DragEvent, DragEventKind, EnableDom, EnableOverlay, GetLayoutMetrics,
    MouseButton, MouseEvent, MouseEventKind, SetInterceptDrags, WheelEvent,
};
use crate::dom::{Dom, Node, PointerUse, Position};
use crate::guards::Secrets;
use crate::snapshot::Locators;
use crate::state::{Drag, MAX_FRAME_NESTING, Outline, State};

/// The moves between the two ends of a drag. Pages start a drag only after several.
const DRAG_STEPS: u32 = 5;

/// How long after the last move the page may still start a drag and drop.
const DRAG_START_TIMEOUT: Duration = Duration::from_millis(50);

/// A first move of this many pixels makes the page start a drag, before anything scrolls.
const DRAG_THRESHOLD: f64 = 6.0;

const MAX_CLICKS: u8 = 3;

/// How often the pointer follows an element that moves when it is approached.
const MAX_APPROACHES: u32 = 4;

pub(crate) struct Mouse<'a>(pub(crate) &'a Attempt);

/// While this lives, Chromium delivers each move of the pointer at once, and not with the next frame.
///
/// That is a side effect of DevTools' overlay, which draws nothing unless it is told to.
struct PromptMoves(Session);

impl PromptMoves {
    async fn begin(session: &Session) -> Result<Self> {
        let moves = Self(session.clone());
        tokio::try_join!(session.call(EnableDom {}), session.call(EnableOverlay {}))?;
        Ok(moves)
    }
}

impl Drop for PromptMoves {
    fn drop(&mut self) {
        self.0.send(DisableOverlay {});
    }
}

impl Mouse<'_> {
    pub(crate) async fn on_element(&self, target: Ref, motion: &Motion) -> Result<()> {
        let point = match motion {
            Motion::Click { .. } => self.hover_until_still(target).await?,
            _ => self.actionable_point(target, PointerUse::Other).await?,
        };
        self.perform(point, motion).await
    }

    pub(crate) async fn at_point(&self, point: Point, motion: &Motion) -> Result<()> {
        self.check_point(point, motion).await?;
        self.perform(point, motion).await
    }

    pub(crate) async fn drag_element(&self, source: Ref, destination: Ref) -> Result<()> {
        let page = &self.0.page;
        let element = page.element(destination)?;
        Secrets(page).refuse_captcha(&element.frame, &element.label)?;
        let tab = page.state.lock().frames.get(&element.frame)?.tab;
        if tab != page.with_tab(|tab| tab.number)? {
            return Err(Fault::new(
                Code::WrongTarget,
                "The two elements are in different tabs.",
                "Take a snapshot.",
            ));
        }
        // Nothing is picked up unless it can be put down.
        let mut to = self.actionable_point(destination, PointerUse::Other).await?;
        let from @ [x, y] = self.actionable_point(source, PointerUse::Other).await?;
        self.press(from).await?;
        let start = [x + DRAG_THRESHOLD.copysign(to[0] - x), y];
        self.move_to(start).await?;
        // Either element may have scrolled the other out of view, and a drag may shift the page's layout.
        match self.actionable_point(destination, PointerUse::Other).await {
            Ok(point) => to = point,
            Err(fault) => return self.abandon().await.and(Err(fault)),
        }
        self.carry(start, to).await
    }

    pub(crate) async fn scroll(
        &self,
        direction: Direction,
        target: Option<Ref>,
        pixels: Option<u32>,
    ) -> Result<Output> {
        if direction == Direction::To && target.is_none() {
            let next = "Give the ref of the element to bring into view.";
            return Err(Fault::new(Code::Usage, "`scroll to` needs a ref.", next));
        }
        let dom = Dom(&self.0.page);
        let mut node = dom.by_ref_or_document(target).await?;
        for _ in (0..MAX_FRAME_NESTING).take_while(|_| target.is_none()) {
            let Some(iframe) = node.frame_to_scroll(direction).await? else { break };
            node = dom.content_of(iframe).await?;
        }
        self.0.mark_acted();
        Ok(Output::Scrolled { scroll: node.scroll(direction, pixels).await? })
    }

    /// Moves onto the element, and after it if that makes it move, as when a menu above it closes.
    async fn hover_until_still(&self, target: Ref) -> Result<Point> {
        let node = Dom(&self.0.page).by_ref(target).await?;
        let _prompt = PromptMoves::begin(&node.session).await?;
        // A person's pointer never jumps. jQuery UI's menus, for one, select the item on which it first moves.
        if let Some([x, y]) = self.0.page.with_tab(|tab| tab.pointer)? {
            self.approach([x + 1.0, y]).await?;
        }
        for _ in 0..MAX_APPROACHES {
            let (point, in_frame) = self.aim(&node, target, PointerUse::Click).await?;
            self.0.note_approach();
            self.approach(point).await?;
            let is_there = |now: Position| [now.x, now.y] == point;
            if !node.has_left(in_frame).await?
                && self.point_in_tab(&node, in_frame).await.is_ok_and(is_there)
            {
                return Ok(point);
            }
        }
        let message = format!("@{target} moves away from the pointer, so it was not clicked.");
        Err(Fault::new(
            Code::NotReady,
            message,
            "Give it a key with `press`, or take a snapshot to see why.",
        ))
    }

    /// A move before a click. If the command ends here, it has not acted.
    async fn approach(&self, point: Point) -> Result<()> {
        self.0.page.session()?.call(self.move_event(point)?).await.map(drop)
    }

    async fn point_in_tab(&self, node: &Node, mut point: Position) -> Result<Position> {
        for iframe in Dom(&self.0.page).enclosing_iframes(&node.frame).await? {
            point = iframe.point_out_of_frame(point).await?;
        }
        Ok(point)
    }

    /// Waits until the element is visible, still and uncovered. Returns a point of the tab that hits it.
    async fn actionable_point(&self, target: Ref, purpose: PointerUse) -> Result<Point> {
        let node = Dom(&self.0.page).by_ref(target).await?;
        Ok(self.aim(&node, target, purpose).await?.0)
    }

    /// Also returns that point in the element's own frame.
    async fn aim(
        &self,
        node: &Node,
        target: Ref,
        purpose: PointerUse,
    ) -> Result<(Point, Position)> {
        let finding = self.0.when_ready(|tries| async move {
            let found = node.pointer_target(purpose, tries).await?;
            let point = self.point_in_tab(node, found.point).await?;
            Ok((found, point))
        });
        let (found, point) = finding.await?;
        if found.is_toggle
            && let Some(control) = node.control().await?
        {
            remember_field(&self.0.page, &control).await;
        }
        let [left, top, width, height] = found.area;
        let area = [left + point.x - found.point.x, top + point.y - found.point.y, width, height];
        let element = self.0.page.element(target).ok().map(|element| (element.frame, element.node));
        self.0.set_target(None, Outline { area, has_scrolled: found.has_scrolled, element });
        Ok(([point.x, point.y], found.point))
    }

    /// A point must be in the viewport, and gets the same check for a CAPTCHA as a ref.
    async fn check_point(&self, [x, y]: Point, motion: &Motion) -> Result<()> {
        let viewport = self.0.page.session()?.call(GetLayoutMetrics {}).await?.css_visual_viewport;
        if !(0.0..viewport.client_width).contains(&x) || !(0.0..viewport.client_height).contains(&y)
        {
            let next = "Take a screenshot, and give a point in it. Scroll to reach the rest.";
            return Err(Fault::new(Code::Usage, "That point is outside the view.", next));
        }
        if matches!(motion, Motion::Move | Motion::Wheel { .. }) {
            return Ok(());
        }
        let hit = Locators(&self.0.page).hit_test(Some([x, y])).await?;
        let _ = self.0.input_frame.set(hit.frame.clone());
        self.0.set_target(name_in(&hit.label), Outline::around([x, y]));
        Secrets(&self.0.page).refuse_captcha(&hit.frame, &hit.label)
    }

    async fn perform(&self, point: Point, motion: &Motion) -> Result<()> {
        match motion {
            Motion::Click { button, count, modifiers } => {
                self.click(point, *button, *count, modifiers).await
            }
            Motion::Move => self.move_to(point).await,
            Motion::Down => self.press(point).await,
            Motion::Up => self.release(point).await,
            Motion::Drag { from } => {
                self.check_point(*from, motion).await?;
                self.press(*from).await?;
                self.carry(*from, point).await
            }
            Motion::Wheel { across, down } => self.turn_wheel(point, *across, *down).await,
        }
    }

    async fn click(&self, point: Point, button: Button, count: u8, keys: &[String]) -> Result<()> {
        let modifiers = modifier_bits(keys).ok_or_else(|| {
            let message = format!("\"{}\" are not all modifiers.", clip(&keys.join("+"), 60));
            Fault::new(Code::Usage, message, "Give ctrl, shift, alt or cmd.")
        })?;
        let button = match button {
            Button::Left => MouseButton::Left,
            Button::Right => MouseButton::Right,
            Button::Middle => MouseButton::Middle,
        };
        self.0.page.with_tab(|tab| tab.pointer = Some(point))?;
        let mut events = vec![hover(point)];
        for click_count in 1..=count.min(MAX_CLICKS) {
            let kinds = [MouseEventKind::Pressed, MouseEventKind::Released];
            events.extend(kinds.map(|kind| event(kind, point, button, click_count)));
        }
        events.iter_mut().for_each(|event| event.modifiers = modifiers);
        self.0.send_input(events).await
    }

    async fn turn_wheel(&self, point @ [x, y]: Point, delta_x: f64, delta_y: f64) -> Result<()> {
        let wheel = WheelEvent { r#type: MouseEventKind::Wheel, x, y, delta_x, delta_y };
        tokio::try_join!(biased; self.0.send_input([hover(point)]), self.0.send_input([wheel]))?;
        Dom(&self.0.page).main_document().await?.wait_for_paint().await
    }

    /// Moves with the button down, and releases it.
    async fn carry(&self, [x, y]: Point, to @ [end_x, end_y]: Point) -> Result<()> {
        for step in 1..=DRAG_STEPS {
            let share = f64::from(step) / f64::from(DRAG_STEPS);
            self.move_to([x + (end_x - x) * share, y + (end_y - y) * share]).await?;
        }
        self.release(to).await
    }

    async fn press(&self, point: Point) -> Result<()> {
        // A headless browser has no desktop to carry a drag and drop, so hb carries its data.
        self.0.page.session()?.call(SetInterceptDrags { enabled: true }).await?;
        self.0.page.with_tab(|tab| tab.drag = Drag { is_button_down: true, data: None })?;
        let press = event(MouseEventKind::Pressed, point, MouseButton::Left, 1);
        self.0.send_input([hover(point), press]).await
    }

    async fn move_to(&self, point: Point) -> Result<()> {
        self.0.send_input([self.move_event(point)?]).await
    }

    fn move_event(&self, point: Point) -> Result<MouseEvent> {
        let is_button_down = self.0.page.with_tab(|tab| {
            tab.pointer = Some(point);
            tab.drag.is_button_down
        })?;
        let button = if is_button_down { MouseButton::Left } else { MouseButton::None };
        Ok(event(MouseEventKind::Moved, point, button, 0))
    }

    async fn release(&self, point @ [x, y]: Point) -> Result<()> {
        self.move_to(point).await?;
        let drag = self.end_drag().await?;
        let Some(data) = &drag.data else {
            let release = event(MouseEventKind::Released, point, MouseButton::Left, 1);
            return self.0.send_input([release]).await;
        };
        // Libraries such as Sortable act on each of these only in a later task.
        for r#type in [DragEventKind::DragEnter, DragEventKind::DragOver, DragEventKind::Drop] {
            Dom(&self.0.page).main_document().await?.wait_for_paint().await?;
            self.0.send_input([DragEvent { r#type, x, y, data }]).await?;
        }
        Ok(())
    }

    /// Lets go outside the view, where nothing takes a drop or a click.
    async fn abandon(&self) -> Result<()> {
        let outside @ [x, y] = [-1.0; 2];
        match &self.end_drag().await?.data {
            Some(data) => {
                self.0
                    .send_input([DragEvent { r#type: DragEventKind::DragCancel, x, y, data }])
                    .await
            }
            None => {
                let release = event(MouseEventKind::Released, outside, MouseButton::Left, 0);
                self.0.send_input([release]).await
            }
        }
    }

    async fn end_drag(&self) -> Result<Drag> {
        let has_data =
            |state: &mut State| self.0.page.tab(state).is_ok_and(|tab| tab.drag.data.is_some());
        self.0.page.state.within(DRAG_START_TIMEOUT, has_data).await;
        let drag = self.0.page.with_tab(|tab| std::mem::take(&mut tab.drag))?;
        self.0.page.session()?.send(SetInterceptDrags { enabled: false });
        Ok(drag)
    }
}

fn hover(point: Point) -> MouseEvent {
    event(MouseEventKind::Moved, point, MouseButton::None, 0)
}

fn event(kind: MouseEventKind, [x, y]: Point, button: MouseButton, click_count: u8) -> MouseEvent {
    let buttons = if kind == MouseEventKind::Released { 0 } else { button as u8 };
    MouseEvent { r#type: kind, x, y, button, buttons, click_count, modifiers: 0 }
}
