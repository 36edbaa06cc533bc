//! The mouse.

use std::time::Duration;

use hb_browser::Result;
use hb_policy::AppUse;
use tokio::time::sleep;

use crate::action::{Action, Click, Point};
use crate::guard::Aim;
use crate::keyboard::around;
use crate::x::{Event, X};
use crate::{Desktop, HEIGHT, WIDTH, keys, wrong};

/// Menus take a click only on what they have seen the pointer enter.
const TO_NOTICE: Duration = Duration::from_millis(40);

/// Chromium counts no double click within one millisecond.
const BETWEEN_CLICKS: Duration = Duration::from_millis(10);

const MAX_NOTCHES: u32 = 100;

impl Desktop {
    pub(crate) async fn use_mouse(&self, x: &mut X, action: &Action) -> Result<()> {
        let here = [Aim::Pointer(None)];
        match action {
            Action::LeftClick(at) => self.click(x, at, 1, 1).await,
            Action::DoubleClick(at) => self.click(x, at, 1, 2).await,
            Action::TripleClick(at) => self.click(x, at, 1, 3).await,
            Action::MiddleClick(at) => self.click(x, at, 2, 1).await,
            Action::RightClick(at) => self.click(x, at, 3, 1).await,
            Action::Scroll { scroll_amount: count @ 0..=MAX_NOTCHES, scroll_direction, at } => {
                self.click(x, at, *scroll_direction as u8, *count).await
            }
            Action::MouseMove { coordinate } => self.go(x, *coordinate, AppUse::Click).await,
            Action::LeftMouseDown {} => {
                self.guarded(x, &here, AppUse::Type, &[Event::Button(1, true)]).await
            }
            Action::LeftMouseUp {} => {
                self.guarded(x, &here, AppUse::Click, &[Event::Button(1, false)]).await
            }
            Action::LeftClickDrag { start_coordinate, coordinate, text } => {
                self.drag(
                    x,
                    on_screen(*start_coordinate)?,
                    on_screen(*coordinate)?,
                    text.as_deref(),
                )
                .await
            }
            _ => Err(wrong(format!("scroll_amount is at most {MAX_NOTCHES}"))),
        }
    }

    async fn go(&self, x: &mut X, to: Point, wanted: AppUse) -> Result<()> {
        self.guarded(x, &[Aim::Pointer(Some(on_screen(to)?))], wanted, &[Event::Move(to)]).await?;
        sleep(TO_NOTICE).await;
        Ok(())
    }

    async fn click(&self, x: &mut X, at: &Click, button: u8, count: u32) -> Result<()> {
        let held = self.modifiers(x, at.text.as_deref()).await?;
        let is_plain = held.is_empty() && !matches!(button, 2 | 3);
        let wanted = if is_plain { AppUse::Click } else { AppUse::Type };
        if let Some(to) = at.coordinate {
            self.go(x, to, wanted).await?;
        }
        let click = around(&held, &[true, false].map(|is_down| Event::Button(button, is_down)));
        for _ in 0..count {
            self.guarded(x, &aims(&held), wanted, &click).await?;
            sleep(BETWEEN_CLICKS).await;
        }
        Ok(())
    }

    async fn drag(&self, x: &mut X, from: Point, to: Point, text: Option<&str>) -> Result<()> {
        let held = self.modifiers(x, text).await?;
        self.guarded(x, &[Aim::Pointer(Some(to))], AppUse::Type, &[]).await?;
        self.go(x, from, AppUse::Type).await?;
        let down: Vec<_> = held
            .iter()
            .map(|code| Event::Key(*code, true))
            .chain([Event::Button(1, true)])
            .collect();
        self.guarded(x, &aims(&held), AppUse::Type, &down).await?;
        // An app begins a drag after a first move, and finds its target in the later ones.
        let near = |[across, down]: Point, [other_across, other_down]: Point, most: i16| {
            [
                across + (other_across - across).clamp(-most, most),
                down + (other_down - down).clamp(-most, most),
            ]
        };
        let dragging = async {
            for point in [near(from, to, 12), near(to, from, 1), to] {
                self.go(x, point, AppUse::Type).await?;
            }
            self.guarded(x, &[Aim::Pointer(None)], AppUse::Type, &[Event::Button(1, false)]).await
        };
        let mut dragged = dragging.await;
        if let Err(fault) = &mut dragged {
            fault.message += " The left button is still down.";
        }
        self.release_keys(x).await.and(dragged)
    }

    async fn modifiers(&self, x: &mut X, text: Option<&str>) -> Result<Vec<u8>> {
        match text.map(str::trim).filter(|it| !it.is_empty()) {
            Some(text) => self.codes(x, &keys::modifiers(text)?).await,
            None => Ok(Vec::new()),
        }
    }
}

/// Keys that are held go to the window in focus.
fn aims(held: &[u8]) -> Vec<Aim> {
    [Aim::Pointer(None)].into_iter().chain(held.first().map(|_| Aim::Focus)).collect()
}

fn on_screen(point: Point) -> Result<Point> {
    match (0..WIDTH as i16).contains(&point[0]) && (0..HEIGHT as i16).contains(&point[1]) {
        true => Ok(point),
        false => Err(wrong(format!("{point:?} is outside the screen of {WIDTH} by {HEIGHT}"))),
    }
}
