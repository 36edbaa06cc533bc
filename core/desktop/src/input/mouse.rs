//! The mouse. Only a plain left click or a scroll counts as a click. Other buttons and drags can paste, so they
//! need the tier that allows typing.

use std::time::Duration;

use hb_api::Result;
use hb_policy::AppUse;
use tokio::time::sleep;

use super::guard::InputGuard;
use super::keyboard::{keys_down, release_keys, while_holding};
use super::keymap::Keymap;
use super::target::InputTarget;
use crate::keys;
use crate::screen::{Point, check_on_screen};
use crate::x11::{Connection, InputEvent, Press};

pub(crate) const LEFT_BUTTON: u8 = 1;
pub(crate) const MIDDLE_BUTTON: u8 = 2;
pub(crate) const RIGHT_BUTTON: u8 = 3;

/// A menu accepts a click only on an item that it has seen the pointer enter.
const DELAY_AFTER_MOVE: Duration = Duration::from_millis(40);

/// Chromium does not count two clicks within one millisecond as a double click.
const CLICK_INTERVAL: Duration = Duration::from_millis(10);

const UNDER_POINTER: InputTarget = InputTarget::Pointer(None);

pub(crate) struct Mouse<'a> {
    pub(crate) x11: &'a mut Connection,
    pub(crate) guard: InputGuard<'a>,
    pub(crate) keymap: &'a Keymap,
}

impl Mouse<'_> {
    pub(crate) async fn move_to(&mut self, point: Point, app_use: AppUse) -> Result<()> {
        let target = InputTarget::Pointer(Some(check_on_screen(point)?));
        self.guard.send(self.x11, &[target], app_use, &[InputEvent::Move(point)]).await?;
        sleep(DELAY_AFTER_MOVE).await;
        Ok(())
    }

    /// Presses or releases the left button. A press on its own starts a drag.
    pub(crate) async fn left_button(&mut self, press: Press) -> Result<()> {
        let app_use = match press {
            Press::Down => AppUse::Type,
            Press::Up => AppUse::Click,
        };
        let event = InputEvent::Button(LEFT_BUTTON, press);
        self.guard.send(self.x11, &[UNDER_POINTER], app_use, &[event]).await
    }

    /// Clicks `count` times at `point`, or else where the pointer is.
    pub(crate) async fn click(
        &mut self,
        point: Option<Point>,
        modifiers: Option<&str>,
        button: u8,
        count: u32,
    ) -> Result<()> {
        let held = self.modifier_keycodes(modifiers).await?;
        let is_plain = held.is_empty() && !matches!(button, MIDDLE_BUTTON | RIGHT_BUTTON);
        let app_use = if is_plain { AppUse::Click } else { AppUse::Type };
        if let Some(point) = point {
            self.move_to(point, app_use).await?;
        }
        let click = [Press::Down, Press::Up].map(|press| InputEvent::Button(button, press));
        let events = while_holding(&held, &click);
        for _ in 0..count {
            self.guard.send(self.x11, targets(&held), app_use, &events).await?;
            sleep(CLICK_INTERVAL).await;
        }
        Ok(())
    }

    pub(crate) async fn drag(
        &mut self,
        from: Point,
        to: Point,
        modifiers: Option<&str>,
    ) -> Result<()> {
        check_on_screen(from)?;
        check_on_screen(to)?;
        let held = self.modifier_keycodes(modifiers).await?;
        // The destination is checked first, so that a refusal does not leave the button down.
        self.guard.send(self.x11, &[InputTarget::Pointer(Some(to))], AppUse::Type, &[]).await?;
        self.move_to(from, AppUse::Type).await?;
        let mut press = keys_down(&held);
        press.push(InputEvent::Button(LEFT_BUTTON, Press::Down));
        self.guard.send(self.x11, targets(&held), AppUse::Type, &press).await?;
        let dragged = self.move_and_drop(from, to).await.map_err(|mut fault| {
            fault.message += " The left button is still down.";
            fault
        });
        release_keys(self.x11).await.and(dragged)
    }

    /// An app starts a drag at the first move, and finds the drop target during the later ones.
    async fn move_and_drop(&mut self, from: Point, to: Point) -> Result<()> {
        for point in [step_towards(from, to, 12), step_towards(to, from, 1), to] {
            self.move_to(point, AppUse::Type).await?;
        }
        let release = InputEvent::Button(LEFT_BUTTON, Press::Up);
        self.guard.send(self.x11, &[UNDER_POINTER], AppUse::Type, &[release]).await
    }

    async fn modifier_keycodes(&mut self, names: Option<&str>) -> Result<Vec<u8>> {
        match names.map(str::trim).filter(|names| !names.is_empty()) {
            Some(names) => self.keymap.keycodes(self.x11, &keys::modifiers(names)?).await,
            None => Ok(Vec::new()),
        }
    }
}

/// A button goes to the window under the pointer, and held keys go to the one that has the focus.
fn targets(held_keys: &[u8]) -> &'static [InputTarget] {
    if held_keys.is_empty() { &[UNDER_POINTER] } else { &[UNDER_POINTER, InputTarget::Focus] }
}

/// The first point, moved towards the second by at most `pixels` on each axis.
fn step_towards([x, y]: Point, [to_x, to_y]: Point, pixels: i16) -> Point {
    [x + (to_x - x).clamp(-pixels, pixels), y + (to_y - y).clamp(-pixels, pixels)]
}
