//! The keyboard. Each key is judged by itself, since any may move the focus.

use std::time::Duration;

use hb_browser::{Code, Fault, Result};
use hb_policy::AppUse;
use tokio::time::{Instant, sleep, sleep_until};
use x11rb_protocol::protocol::xproto::{
    AutoRepeatMode, ChangeKeyboardControlAux, ChangeKeyboardControlRequest,
    ChangeKeyboardMappingRequest, GetKeyboardMappingRequest, QueryKeymapRequest,
};
use xkeysym::Keysym;

use crate::guard::Aim;
use crate::x::{Event, X};
use crate::{Desktop, broken, keys, wrong};

const MAX_CHARS: usize = 5000;
const MAX_KEYS: usize = 200;

const FIRST_CODE: u8 = 8;

/// A form moves the focus only a moment after Tab or Return.
const TO_CATCH_UP: Duration = Duration::from_millis(100);

/// It takes Return only once it has checked its field. GTK's file dialog begins that 150 ms after the last key.
const TO_CHECK_A_FIELD: Duration = Duration::from_millis(400);

const BEFORE_REPEATS: Duration = Duration::from_millis(500);
const BETWEEN_REPEATS: Duration = Duration::from_millis(40);

/// The unused keys that now stand for characters which the keyboard lacks.
pub(crate) type Borrowed = Vec<u8>;

impl Desktop {
    /// With no `aim`, nothing is judged.
    pub(crate) async fn write(&self, x: &mut X, text: &str, aim: Option<Aim>) -> Result<()> {
        if text.chars().nth(MAX_CHARS).is_some() {
            return Err(wrong(format!("one text has at most {MAX_CHARS} characters")));
        }
        let symbols: Vec<_> =
            text.replace("\r\n", "\n").chars().map(keys::of_character).collect::<Result<_>>()?;
        if self.scene(x).await?.focused().is_none_or(|it| it.name.is_none()) {
            return Err(Fault::new(
                Code::WrongTarget,
                "No window has the keyboard.",
                "Click in one first.",
            ));
        }
        let (mut has_moved, length) = (false, symbols.len());
        for (count, symbol) in symbols.into_iter().enumerate() {
            let moves = matches!(symbol, Keysym::Return | Keysym::Tab);
            let submits = symbol == Keysym::Return && count + 1 == length;
            if (moves != std::mem::replace(&mut has_moved, moves) || submits) && count > 0 {
                let quiet = if submits { TO_CHECK_A_FIELD } else { TO_CATCH_UP };
                x.await_quiet(quiet, 5 * quiet).await?;
            }
            let events = around(&self.codes(x, &[symbol]).await?, &[]);
            match self.guarded(x, aim.as_slice(), AppUse::Type, &events).await {
                Err(fault) if count > 0 => {
                    let message =
                        format!("{} Characters typed before that: {count}.", fault.message);
                    return Err(Fault { message, ..fault });
                }
                typed => typed?,
            }
        }
        Ok(())
    }

    pub(crate) async fn press(&self, x: &mut X, text: &str, repeat: usize) -> Result<()> {
        let once: Vec<_> = keys::chords(text).take(MAX_KEYS + 1).collect::<Result<_>>()?;
        let count = once.len().saturating_mul(repeat);
        if !(1..=MAX_KEYS).contains(&count) {
            return Err(wrong(format!("one call presses 1 to {MAX_KEYS} keys")));
        }
        for chord in once.iter().cycle().take(count) {
            let events = around(&self.codes(x, chord).await?, &[]);
            self.guarded(x, &[aim_of(chord)], AppUse::Type, &events).await?;
        }
        Ok(())
    }

    /// The server's own repeats would pass unjudged, so hb makes them.
    pub(crate) async fn hold(&self, x: &mut X, text: &str, time: Duration) -> Result<()> {
        let chord = keys::one_chord(text)?;
        let (codes, end) = (self.codes(x, &chord).await?, Instant::now() + time);
        let repeated =
            codes.last().filter(|_| chord.last().is_some_and(|it| !it.is_modifier_key()));
        let again: Vec<_> = repeated
            .iter()
            .flat_map(|code| [false, true].map(|is_down| Event::Key(**code, is_down)))
            .collect();
        let down: Vec<_> = codes.iter().map(|code| Event::Key(*code, true)).collect();
        set_repeats(x, AutoRepeatMode::OFF);
        let holding = async {
            self.guarded(x, &[Aim::Focus], AppUse::Type, &down).await?;
            sleep_until(end.min(Instant::now() + BEFORE_REPEATS)).await;
            while Instant::now() < end {
                self.guarded(x, &[Aim::Focus], AppUse::Type, &again).await?;
                sleep(BETWEEN_REPEATS).await;
            }
            Ok(())
        };
        let held = holding.await;
        self.release_keys(x).await.and(held)
    }

    pub(crate) async fn release_keys(&self, x: &mut X) -> Result<()> {
        let bits = x.one(QueryKeymapRequest).await?.keys;
        let is_down =
            |code: &u8| bits.get(usize::from(code / 8)).is_some_and(|it| it >> (code % 8) & 1 == 1);
        (FIRST_CODE..=u8::MAX).filter(is_down).for_each(|code| x.fake(Event::Key(code, false)));
        set_repeats(x, AutoRepeatMode::ON);
        x.sync().await
    }

    pub(crate) async fn return_keys(&self, x: &mut X) {
        self.borrowed.lock().await.drain(..).for_each(|code| assign(x, code, 0));
    }

    /// The keys to press for these symbols, with Shift where one needs it.
    pub(crate) async fn codes(&self, x: &mut X, symbols: &[Keysym]) -> Result<Vec<u8>> {
        let mut codes = Vec::new();
        for symbol in symbols {
            let (code, mut needs_shift) = self.code(x, *symbol).await?;
            if symbols.len() == 1
                && u8::try_from(symbol.raw()).is_ok_and(|it| it.is_ascii_alphabetic())
            {
                needs_shift ^= x.pointer().await?.has_caps_lock;
            }
            if needs_shift {
                codes.push(self.code(x, Keysym::Shift_L).await?.0);
            }
            codes.push(code);
        }
        Ok(codes)
    }

    async fn code(&self, x: &mut X, symbol: Keysym) -> Result<(u8, bool)> {
        let request = GetKeyboardMappingRequest {
            first_keycode: FIRST_CODE,
            count: u8::MAX - FIRST_CODE + 1,
        };
        let map = x.one(request).await?;
        let rows = || {
            (FIRST_CODE..=u8::MAX)
                .zip(map.keysyms.chunks(usize::from(map.keysyms_per_keycode).max(1)))
        };
        let at_level = |level| {
            Some((rows().find(|(_, row)| row.get(level) == Some(&symbol.raw()))?.0, level == 1))
        };
        if let Some(found) = at_level(0).or_else(|| at_level(1)) {
            return Ok(found);
        }
        // Toolkits take the first code for no key at all.
        let code = match rows().skip(1).find(|(_, row)| row.iter().all(|it| *it == 0)) {
            Some((code, _)) => code,
            None => {
                // An app looks a key up only when it gets round to it.
                x.settle().await?;
                let first = self.borrowed.lock().await.first().copied();
                self.return_keys(x).await;
                first.ok_or_else(|| broken("its keyboard has no spare key"))?
            }
        };
        self.borrowed.lock().await.push(code);
        assign(x, code, symbol.raw());
        Ok((code, false))
    }
}

/// Alt+Tab goes to no app. It is the way out of a window that takes no keys.
pub(crate) fn aim_of(chord: &[Keysym]) -> Aim {
    if chord == [Keysym::Alt_L, Keysym::Tab] { Aim::Manager } else { Aim::Focus }
}

/// `inner`, with these keys held.
pub(crate) fn around(codes: &[u8], inner: &[Event]) -> Vec<Event> {
    let down = codes.iter().map(|code| Event::Key(*code, true));
    down.chain(inner.iter().copied())
        .chain(codes.iter().rev().map(|code| Event::Key(*code, false)))
        .collect()
}

fn assign(x: &mut X, first_keycode: u8, symbol: u32) {
    let keysyms = vec![symbol; 2].into();
    x.send(ChangeKeyboardMappingRequest {
        keycode_count: 1,
        first_keycode,
        keysyms_per_keycode: 2,
        keysyms,
    });
}

fn set_repeats(x: &mut X, mode: AutoRepeatMode) {
    let value_list =
        std::borrow::Cow::Owned(ChangeKeyboardControlAux::new().auto_repeat_mode(mode));
    x.send(ChangeKeyboardControlRequest { value_list });
}
