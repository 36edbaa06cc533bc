//! The keyboard. Each key is checked separately, since any key may move the focus.

use std::borrow::Cow;
use std::time::Duration;

use hb_api::{Code, Fault, Result};
use hb_policy::AppUse;
use tokio::time::{Instant, sleep, sleep_until};
use x11rb_protocol::protocol::xproto::{
    AutoRepeatMode, ChangeKeyboardControlAux, ChangeKeyboardControlRequest, QueryKeymapRequest,
};
use xkeysym::Keysym;

use super::guard::InputGuard;
use super::keymap::{Keymap, MIN_KEYCODE};
use super::target::InputTarget;
use crate::error::invalid_call;
use crate::keys;
use crate::x11::{Connection, InputEvent, Press};

const MAX_CHARS: usize = 5000;
const MAX_KEYS: usize = 200;

/// A form moves the focus only a moment after Tab or Return.
const QUIET_AROUND_FOCUS_CHANGE: Duration = Duration::from_millis(100);

/// A dialog accepts Return only once it has validated its field. GTK's file dialog starts that 150 ms after the last key.
const QUIET_BEFORE_SUBMIT: Duration = Duration::from_millis(400);

const REPEAT_DELAY: Duration = Duration::from_millis(500);
const REPEAT_INTERVAL: Duration = Duration::from_millis(40);

pub(crate) struct Keyboard<'a> {
    pub(crate) x11: &'a mut Connection,
    pub(crate) guard: InputGuard<'a>,
    pub(crate) keymap: &'a Keymap,
}

#[derive(Clone, Copy)]
pub(crate) enum Typist {
    Model,
    /// Tiers do not apply to the user.
    User,
}

impl Keyboard<'_> {
    pub(crate) async fn type_text(self, text: &str, typist: Typist) -> Result<()> {
        let Self { x11, guard, keymap } = self;
        if text.chars().nth(MAX_CHARS).is_some() {
            return Err(invalid_call(format!("one call types at most {MAX_CHARS} characters")));
        }
        let symbols: Vec<_> =
            text.replace("\r\n", "\n").chars().map(keys::of_character).collect::<Result<_>>()?;
        if guard.scene(x11).await?.focused().is_none_or(|window| window.app.is_none()) {
            return Err(Fault::new(
                Code::WrongTarget,
                "No window has the keyboard.",
                "Click in one first.",
            ));
        }
        let targets: &[_] = match typist {
            Typist::Model => &[InputTarget::Focus],
            Typist::User => &[],
        };
        let mut previous_moved_focus = false;
        for (typed, &symbol) in symbols.iter().enumerate() {
            let moves_focus = matches!(symbol, Keysym::Return | Keysym::Tab);
            let submits = symbol == Keysym::Return && typed + 1 == symbols.len();
            if typed > 0 && (submits || moves_focus != previous_moved_focus) {
                let quiet = if submits { QUIET_BEFORE_SUBMIT } else { QUIET_AROUND_FOCUS_CHANGE };
                x11.await_quiet(quiet, 5 * quiet).await?;
            }
            previous_moved_focus = moves_focus;
            // Every keyboard has the characters of ASCII.
            if symbol.raw() > 0x7f {
                keymap.prepare(x11, symbols.get(typed..).unwrap_or_default()).await?;
            }
            let events = while_holding(&keymap.keycodes(x11, &[symbol]).await?, &[]);
            if let Err(mut fault) = guard.send(x11, targets, AppUse::Type, &events).await {
                if typed > 0 {
                    fault.message += &format!(" Characters typed before that: {typed}.");
                }
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Presses the chords in `text`, `repeat` times over.
    pub(crate) async fn press(self, text: &str, repeat: usize) -> Result<()> {
        let Self { x11, guard, keymap } = self;
        let chords: Vec<_> = keys::chords(text).take(MAX_KEYS + 1).collect::<Result<_>>()?;
        let count = chords.len().saturating_mul(repeat);
        if !(1..=MAX_KEYS).contains(&count) {
            return Err(invalid_call(format!("one call presses 1 to {MAX_KEYS} keys")));
        }
        for chord in chords.iter().cycle().take(count) {
            let events = while_holding(&keymap.keycodes(x11, chord).await?, &[]);
            guard.send(x11, &[InputTarget::of_chord(chord)], AppUse::Type, &events).await?;
        }
        Ok(())
    }

    /// Holds a chord down. The server's auto-repeat would bypass the guard, so hb turns it off and repeats the key itself.
    pub(crate) async fn hold(self, text: &str, time: Duration) -> Result<()> {
        let Self { x11, guard, keymap } = self;
        let chord = keys::one_chord(text)?;
        let keycodes = keymap.keycodes(x11, &chord).await?;
        let end = Instant::now() + time;
        let repeating =
            keycodes.last().filter(|_| chord.last().is_some_and(|key| !key.is_modifier_key()));
        let repeat: Vec<_> = repeating
            .into_iter()
            .flat_map(|keycode| {
                [Press::Up, Press::Down].map(|press| InputEvent::Key(*keycode, press))
            })
            .collect();
        set_auto_repeat(x11, AutoRepeatMode::OFF);
        let holding = async {
            guard.send(x11, &[InputTarget::Focus], AppUse::Type, &keys_down(&keycodes)).await?;
            sleep_until(end.min(Instant::now() + REPEAT_DELAY)).await;
            while Instant::now() < end {
                guard.send(x11, &[InputTarget::Focus], AppUse::Type, &repeat).await?;
                sleep(REPEAT_INTERVAL).await;
            }
            Ok(())
        };
        let held = holding.await;
        release_keys(x11).await.and(held)
    }
}

/// Releases every key that is down, and turns auto-repeat back on.
pub(crate) async fn release_keys(x11: &mut Connection) -> Result<()> {
    let bitmap = x11.call(QueryKeymapRequest).await?.keys;
    let is_down = |keycode: &u8| {
        bitmap.get(usize::from(keycode / 8)).is_some_and(|byte| byte >> (keycode % 8) & 1 == 1)
    };
    for keycode in (MIN_KEYCODE..=u8::MAX).filter(is_down) {
        x11.inject(InputEvent::Key(keycode, Press::Up));
    }
    set_auto_repeat(x11, AutoRepeatMode::ON);
    x11.sync().await
}

pub(super) fn keys_down(keycodes: &[u8]) -> Vec<InputEvent> {
    keycodes.iter().map(|keycode| InputEvent::Key(*keycode, Press::Down)).collect()
}

/// The events that press `keycodes`, then `events`, then those that release the keys in reverse order.
pub(super) fn while_holding(keycodes: &[u8], events: &[InputEvent]) -> Vec<InputEvent> {
    let up = keycodes.iter().rev().map(|keycode| InputEvent::Key(*keycode, Press::Up));
    keys_down(keycodes).into_iter().chain(events.iter().copied()).chain(up).collect()
}

fn set_auto_repeat(x11: &mut Connection, mode: AutoRepeatMode) {
    let value_list = Cow::Owned(ChangeKeyboardControlAux::new().auto_repeat_mode(mode));
    x11.send(ChangeKeyboardControlRequest { value_list });
}
