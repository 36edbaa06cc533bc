//! Pressing keys and typing, as on a US keyboard.

use std::time::Duration;

pub use hb_api::browser::chord;
pub(crate) use hb_api::browser::modifier_bits;
use hb_api::browser::{Key, NAMED};
use serde_json::{Value, json};

use crate::aim::when_ready;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result, clip};
use crate::{Attempt, Browser};

/// Each key takes a few milliseconds.
const MAX_TYPED: usize = 2000;

const KEY: &str = "Input.dispatchKeyEvent";

impl Browser {
    /// Presses each key in turn, and holds it for `seconds`.
    pub(crate) async fn press(
        &self,
        keys: &[String],
        seconds: f64,
        name: Option<Ref>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let read = |key: &String| {
            Key::parse(key).ok_or_else(|| {
            let names = NAMED.map(|(name, ..)| name).join(", ");
            let next = format!("Give a character, F1 to F12, or one of {names}. Control+, Shift+, Alt+ and Meta+ may stand before it.");
            Fault::new(Code::Usage, format!("\"{}\" is no key.", clip(key, 40)), next)
        })
        };
        let keys = keys.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.focus(name, attempt).await?;
        for key in keys {
            self.strike(&key, Duration::try_from_secs_f64(seconds).unwrap_or_default(), attempt)
                .await?;
        }
        Ok(json!({}))
    }

    /// Types at the caret, wherever that is.
    pub(crate) async fn write(
        &self,
        name: Option<Ref>,
        text: &str,
        attempt: &Attempt,
    ) -> Result<Value> {
        self.focus(name, attempt).await?;
        if text.chars().count() <= MAX_TYPED {
            return self.strike_each(text, attempt).await;
        }
        self.refuse_secret_focus().await?;
        self.input("Input.insertText", vec![json!({ "text": text })], attempt).await
    }

    async fn focus(&self, name: Option<Ref>, attempt: &Attempt) -> Result<()> {
        if let Some(name) = name {
            let node = self.node(name).await?;
            when_ready(attempt, |_| node.run("focus", json!([]))).await?;
        }
        // Only reading a page finds all of its secret fields.
        if self.is_unsearched() {
            self.plain_text().await?;
        }
        Ok(())
    }

    pub(crate) async fn type_text(
        &self,
        name: Ref,
        text: &str,
        attempt: &Attempt,
    ) -> Result<Value> {
        if text.chars().count() > MAX_TYPED {
            let message = format!("`type` takes at most {MAX_TYPED} characters.");
            return Err(Fault::new(Code::Usage, message, "Use `fill` for a long text."));
        }
        self.enter_field(name, false, attempt).await?;
        self.strike_each(text, attempt).await
    }

    async fn strike_each(&self, text: &str, attempt: &Attempt) -> Result<Value> {
        for character in text.replace("\r\n", "\n").chars() {
            self.strike(&Key::of(character), Duration::ZERO, attempt).await?;
        }
        Ok(json!({}))
    }

    async fn strike(&self, key: &Key, held: Duration, attempt: &Attempt) -> Result<Value> {
        // Each key is checked, since a page may move the focus at any of them.
        if !matches!(&*key.key, "Tab" | "Enter" | "Escape") {
            self.refuse_secret_focus().await?;
        }
        let down = if key.text.is_empty() { "rawKeyDown" } else { "keyDown" };
        let events = [(down, &*key.text), ("keyUp", "")].map(|(kind, text)| {
            json!({
                "type": kind, "key": key.key, "code": key.code, "text": text,
                "windowsVirtualKeyCode": key.number, "modifiers": key.modifiers,
            })
        });
        if held.is_zero() {
            return self.input(KEY, events.into(), attempt).await;
        }
        let [down, up] = events;
        let _release = Release { browser: self, session: self.session()?, event: up };
        self.input(KEY, vec![down], attempt).await?;
        tokio::time::sleep(held).await;
        Ok(json!({}))
    }
}

/// Lets a key go, however its holding ends.
struct Release<'a> {
    browser: &'a Browser,
    session: String,
    event: Value,
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.browser.cdp.send(&self.session, KEY, self.event.take());
    }
}
