//! Finds the keycodes that type a keysym. A character that the keyboard lacks is bound to an unused keycode.

use std::collections::HashSet;
use std::time::Duration;

use hb_api::Result;
use tokio::sync::Mutex;
use x11rb_protocol::protocol::xproto::{
    ChangeKeyboardMappingRequest, GetKeyboardMappingReply, GetKeyboardMappingRequest,
};
use xkeysym::Keysym;

use crate::error::desktop_error;
use crate::x11::Connection;

pub(super) const MIN_KEYCODE: u8 = 8;

const NO_SYMBOL: u32 = 0;

/// A busy app may get a key before it has read the new binding, and then drops it.
const QUIET_AFTER_BINDING: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Keymap {
    /// The keycodes that were unused, and that hb has bound.
    bound: Mutex<Vec<u8>>,
}

struct KeyPosition {
    keycode: u8,
    needs_shift: bool,
}

impl Keymap {
    /// Makes sure that the first of `symbols` has a key. If that takes a binding, the next ones get theirs too.
    pub(super) async fn prepare(&self, x11: &mut Connection, symbols: &[Keysym]) -> Result<()> {
        let mut layout = Layout::read(x11).await?;
        if symbols.first().is_none_or(|first| layout.find(*first).is_some()) {
            return Ok(());
        }
        if layout.unused().next().is_none() {
            // An app looks a keycode up when it processes the event, so earlier bindings must last until then.
            x11.settle().await?;
            self.unbind_all(x11).await;
            layout = Layout::read(x11).await?;
        }
        let mut seen = HashSet::new();
        let missing = symbols
            .iter()
            .filter(|symbol| seen.insert(**symbol) && layout.find(**symbol).is_none());
        for (keycode, symbol) in layout.unused().zip(missing) {
            self.bound.lock().await.push(keycode);
            bind(x11, keycode, symbol.raw());
        }
        x11.await_quiet(QUIET_AFTER_BINDING, 3 * QUIET_AFTER_BINDING).await
    }

    /// The keys to hold down for `chord`, including Shift where a symbol needs it.
    pub(super) async fn keycodes(&self, x11: &mut Connection, chord: &[Keysym]) -> Result<Vec<u8>> {
        let mut keycodes = Vec::new();
        for symbol in chord {
            let KeyPosition { keycode, mut needs_shift } = self.find_or_bind(x11, *symbol).await?;
            let is_letter = u8::try_from(symbol.raw()).is_ok_and(|byte| byte.is_ascii_alphabetic());
            if chord.len() == 1 && is_letter {
                needs_shift ^= x11.pointer().await?.has_caps_lock;
            }
            if needs_shift {
                keycodes.push(self.find_or_bind(x11, Keysym::Shift_L).await?.keycode);
            }
            keycodes.push(keycode);
        }
        Ok(keycodes)
    }

    /// Undoes hb's bindings, which reveal the characters that were typed.
    pub(crate) async fn unbind_all(&self, x11: &mut Connection) {
        self.bound.lock().await.drain(..).for_each(|keycode| bind(x11, keycode, NO_SYMBOL));
    }

    async fn find_or_bind(&self, x11: &mut Connection, symbol: Keysym) -> Result<KeyPosition> {
        if let Some(position) = Layout::read(x11).await?.find(symbol) {
            return Ok(position);
        }
        self.prepare(x11, &[symbol]).await?;
        let bound = Layout::read(x11).await?.find(symbol);
        bound.ok_or_else(|| desktop_error("its keyboard has no unused key"))
    }
}

/// The symbols of all keys at one moment.
struct Layout(GetKeyboardMappingReply);

impl Layout {
    async fn read(x11: &mut Connection) -> Result<Self> {
        let count = u8::MAX - MIN_KEYCODE + 1;
        x11.call(GetKeyboardMappingRequest { first_keycode: MIN_KEYCODE, count }).await.map(Self)
    }

    fn keys(&self) -> impl Iterator<Item = (u8, &[u32])> {
        let levels = usize::from(self.0.keysyms_per_keycode).max(1);
        (MIN_KEYCODE..=u8::MAX).zip(self.0.keysyms.chunks(levels))
    }

    fn find(&self, symbol: Keysym) -> Option<KeyPosition> {
        let at_level = |level| {
            let (keycode, _) =
                self.keys().find(|(_, symbols)| symbols.get(level) == Some(&symbol.raw()))?;
            Some(KeyPosition { keycode, needs_shift: level == 1 })
        };
        at_level(0).or_else(|| at_level(1))
    }

    /// Toolkits treat the first keycode as no key at all.
    fn unused(&self) -> impl Iterator<Item = u8> {
        let is_unused = |symbols: &[u32]| symbols.iter().all(|raw| *raw == NO_SYMBOL);
        self.keys()
            .skip(1)
            .filter_map(move |(keycode, symbols)| is_unused(symbols).then_some(keycode))
    }
}

fn bind(x11: &mut Connection, keycode: u8, symbol: u32) {
    x11.send(ChangeKeyboardMappingRequest {
        keycode_count: 1,
        first_keycode: keycode,
        keysyms_per_keycode: 2,
        keysyms: vec![symbol; 2].into(),
    });
}
