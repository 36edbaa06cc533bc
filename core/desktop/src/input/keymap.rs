//! Finds the keycodes that type a keysym. A character that the keyboard lacks is bound to an unused keycode.

use hb_api::Result;
use tokio::sync::Mutex;
use x11rb_protocol::protocol::xproto::{ChangeKeyboardMappingRequest, GetKeyboardMappingRequest};
use xkeysym::Keysym;

use crate::error::desktop_error;
use crate::x11::Connection;

pub(super) const MIN_KEYCODE: u8 = 8;

const NO_SYMBOL: u32 = 0;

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
        let request = GetKeyboardMappingRequest {
            first_keycode: MIN_KEYCODE,
            count: u8::MAX - MIN_KEYCODE + 1,
        };
        let mapping = x11.call(request).await?;
        let levels = usize::from(mapping.keysyms_per_keycode).max(1);
        let keys = || (MIN_KEYCODE..=u8::MAX).zip(mapping.keysyms.chunks(levels));
        let at_level = |level| {
            let (keycode, _) =
                keys().find(|(_, symbols)| symbols.get(level) == Some(&symbol.raw()))?;
            Some(KeyPosition { keycode, needs_shift: level == 1 })
        };
        if let Some(position) = at_level(0).or_else(|| at_level(1)) {
            return Ok(position);
        }
        // Toolkits treat the first keycode as no key at all.
        let unused =
            keys().skip(1).find(|(_, symbols)| symbols.iter().all(|raw| *raw == NO_SYMBOL));
        let keycode = match unused {
            Some((keycode, _)) => keycode,
            None => {
                // An app looks a keycode up when it processes the event, so earlier bindings must last until then.
                x11.settle().await?;
                let first = self.bound.lock().await.first().copied();
                self.unbind_all(x11).await;
                first.ok_or_else(|| desktop_error("its keyboard has no unused key"))?
            }
        };
        self.bound.lock().await.push(keycode);
        bind(x11, keycode, symbol.raw());
        Ok(KeyPosition { keycode, needs_shift: false })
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
