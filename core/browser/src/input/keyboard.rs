//! Pressing keys and typing, as on a US keyboard. No text goes to a secret field.

use std::time::Duration;

use hb_api::browser::{Key, Ref};
use hb_api::{Code, Fault, Result, clip};

use crate::acting::{note_typed_enter, remember_field};
use crate::attempt::Attempt;
use crate::cdp::Session;
use crate::cdp::methods::{InsertText, KeyEvent, KeyEventKind};
use crate::dom::Dom;
use crate::guards::Secrets;
use crate::snapshot::Snapshots;

/// The longest text that is typed key by key. Each key takes a few milliseconds.
pub(super) const MAX_TYPED_CHARS: usize = 2000;

pub(crate) struct Keyboard<'a>(pub(crate) &'a Attempt);

/// Releases a key when it is dropped, so that a cancelled command leaves no key down.
struct HeldKey<'a> {
    session: Session,
    release: KeyEvent<'a>,
}

impl Keyboard<'_> {
    /// Presses each key or chord in turn, and keeps it down for `duration`.
    pub(crate) async fn press(
        &self,
        target: Option<Ref>,
        keys: &[String],
        duration: Duration,
    ) -> Result<()> {
        let keys = keys.iter().map(|key| Key::parse(key).ok_or_else(|| unknown_key(key)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        self.focus(target).await?;
        for key in keys {
            self.press_key(&key, duration).await?;
        }
        Ok(())
    }

    /// Types at the caret. A long text is inserted at once.
    pub(crate) async fn write(&self, target: Option<Ref>, text: &str) -> Result<()> {
        self.focus(target).await?;
        if text.chars().count() <= MAX_TYPED_CHARS {
            return self.type_keys(text).await;
        }
        Secrets(&self.0.page).refuse_focused_field().await?;
        self.0.send_input([InsertText { text }]).await
    }

    pub(super) async fn type_keys(&self, text: &str) -> Result<()> {
        let mut has_pressed_enter = false;
        for character in text.replace("\r\n", "\n").chars() {
            if character == '\n' && !std::mem::replace(&mut has_pressed_enter, true) {
                note_typed_enter(self.0).await;
            }
            self.press_key(&Key::of(character), Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Replaces the selection in the focused field, which the caller has checked is not secret.
    pub(super) async fn replace_selection(&self, text: &str) -> Result<()> {
        match (text, Key::parse("Delete")) {
            ("", Some(delete)) => self.0.send_input(events(&delete)).await,
            _ => self.0.send_input([InsertText { text }]).await,
        }
    }

    /// Presses one of hb's own chords, such as `Control+a`.
    pub(super) async fn press_chord(&self, chord: &str) -> Result<()> {
        self.press_key(&Key::parse(chord).ok_or_else(|| unknown_key(chord))?, Duration::ZERO).await
    }

    async fn focus(&self, target: Option<Ref>) -> Result<()> {
        if let Some(target) = target {
            let node = Dom(&self.0.page).by_ref(target).await?;
            self.0.when_ready(|_| node.focus()).await?;
        }
        let snapshots = Snapshots(&self.0.page);
        if snapshots.needs_secret_scan() {
            snapshots.scan_for_secrets().await?;
        }
        // A key that may not go to a secret field is refused when it is pressed.
        if let Ok(Some(field)) = Secrets(&self.0.page).refuse_focused_field().await {
            let _ = self.0.input_frame.set(field.frame.clone());
            remember_field(&self.0.page, &field).await;
        }
        Ok(())
    }

    async fn press_key(&self, key: &Key, duration: Duration) -> Result<()> {
        // The focus is checked before each key, since the page can move it after any of them.
        if !matches!(&*key.key, "Tab" | "Enter" | "Escape") {
            Secrets(&self.0.page).refuse_focused_field().await?;
        }
        let [press, release] = events(key);
        if duration.is_zero() {
            return self.0.send_input([press, release]).await;
        }
        let _held = HeldKey { session: self.0.page.session()?, release };
        self.0.send_input([press]).await?;
        tokio::time::sleep(duration).await;
        Ok(())
    }
}

impl Drop for HeldKey<'_> {
    fn drop(&mut self) {
        self.session.send(self.release.clone());
    }
}

/// The press and the release of a key.
fn events(key: &Key) -> [KeyEvent<'_>; 2] {
    let kinds = [(KeyEventKind::down(&key.text), &*key.text), (KeyEventKind::KeyUp, "")];
    kinds.map(|(kind, text)| KeyEvent {
        r#type: kind,
        key: &key.key,
        code: &key.code,
        text,
        windows_virtual_key_code: key.key_code,
        modifiers: key.modifiers,
    })
}

fn unknown_key(text: &str) -> Fault {
    let names = Key::names().join(", ");
    let next = format!(
        "Give a character, F1 to F12, or one of {names}. \
        It may follow Control+, Shift+, Alt+ and Meta+."
    );
    Fault::new(Code::Usage, format!("\"{}\" is not a key.", clip(text, 40)), next)
}
