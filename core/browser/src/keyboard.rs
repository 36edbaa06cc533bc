//! Pressing keys and typing, as on a US keyboard.

use std::time::Duration;

use serde_json::{Value, json};

use crate::aim::when_ready;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result, clip};
use crate::{Attempt, Browser};

/// Each key takes a few milliseconds.
const MAX_TYPED: usize = 2000;

const KEY: &str = "Input.dispatchKeyEvent";

const SHIFT: u8 = 8;

/// Each one's name, its bit, and its Windows key code.
const MODIFIER_KEYS: [(&str, u8, u32); 4] =
    [("Control", 2, 17), ("Alt", 1, 18), ("Meta", 4, 91), ("Shift", SHIFT, 16)];

const MODIFIERS: [(&str, u8); 7] = [
    ("alt", 1),
    ("control", 2),
    ("ctrl", 2),
    ("meta", 4),
    ("cmd", 4),
    ("super", 4),
    ("shift", SHIFT),
];

/// Each key's name, its other name, and its Windows key code.
const NAMED: [(&str, &str, u32); 15] = [
    ("Backspace", "", 8),
    ("Tab", "\t", 9),
    ("Enter", "return", 13),
    ("Escape", "esc", 27),
    ("Space", " ", 32),
    ("PageUp", "", 33),
    ("PageDown", "", 34),
    ("End", "", 35),
    ("Home", "", 36),
    ("ArrowLeft", "left", 37),
    ("ArrowUp", "up", 38),
    ("ArrowRight", "right", 39),
    ("ArrowDown", "down", 40),
    ("Insert", "", 45),
    ("Delete", "del", 46),
];

#[derive(Debug, Default, PartialEq)]
struct Key {
    key: String,
    code: String,
    number: u32,
    text: String,
    modifiers: u8,
}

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

/// The modifiers and then the key of a chord, by the names that the DOM has for them.
pub fn chord(text: &str) -> Option<Vec<String>> {
    let key = Key::parse(text)?;
    let held = MODIFIER_KEYS.iter().filter(|it| key.modifiers & it.1 != 0 && it.0 != key.key);
    let last = if key.key == " " { key.code.clone() } else { key.key.clone() };
    Some(held.map(|it| it.0.into()).chain([last]).collect())
}

pub(crate) fn modifier_bits(names: &[String]) -> Option<u8> {
    let bit = |name: &String| MODIFIERS.iter().find(|it| name.trim().eq_ignore_ascii_case(it.0));
    names.iter().try_fold(0, |bits, name| Some(bits | bit(name)?.1))
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let (mut name, mut modifiers) = (text, 0);
        while let Some((first, rest)) = name.split_once('+').filter(|it| !it.0.is_empty()) {
            modifiers |= modifier_bits(&[first.into()])?;
            name = rest;
        }
        let mut key = match name.parse::<char>() {
            Ok(letter) if modifiers & SHIFT != 0 => Self::of(letter.to_ascii_uppercase()),
            Ok(letter) if modifiers != 0 => Self::of(letter.to_ascii_lowercase()),
            Ok(character) => Self::of(character),
            Err(_) => Self::named(name.trim())?,
        };
        key.modifiers |= modifiers;
        if modifiers & !SHIFT != 0 {
            key.text.clear();
        }
        Some(key)
    }

    fn named(typed: &str) -> Option<Self> {
        let typed = &typed.replace('_', "");
        if let Some(modifiers) = modifier_bits(std::slice::from_ref(typed)) {
            let &(key, _, number) = MODIFIER_KEYS.iter().find(|it| it.1 == modifiers)?;
            return Some(Self {
                key: key.into(),
                code: format!("{key}Left"),
                number,
                modifiers,
                text: String::new(),
            });
        }
        let function = (1..=12).map(|number| (format!("F{number}"), "", 111 + number));
        let mut keys = NAMED.iter().map(|it| (it.0.to_owned(), it.1, it.2)).chain(function);
        let is_typed = |name: &str| !name.is_empty() && typed.eq_ignore_ascii_case(name);
        let (code, _, number) = keys.find(|(name, other, _)| is_typed(name) || is_typed(other))?;
        let (key, text) = match &*code {
            "Space" => (" ", " "),
            "Enter" => ("Enter", "\r"),
            other => (other, ""),
        };
        Some(Self { key: key.into(), text: text.into(), number, modifiers: 0, code })
    }

    fn of(character: char) -> Self {
        let (text, upper) = (character.to_string(), character.to_ascii_uppercase());
        let (code, number) = match character {
            '\n' | '\r' => return Self::named("Enter").unwrap_or_default(),
            '\t' | ' ' => return Self::named(&text).unwrap_or_default(),
            'a'..='z' | 'A'..='Z' => (format!("Key{upper}"), upper.into()),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            _ => (String::new(), 0),
        };
        let modifiers = if character.is_ascii_uppercase() { SHIFT } else { 0 };
        Self { key: text.clone(), code, number, text, modifiers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_is_read_as_people_write_it() {
        for (typed, same) in [
            ("ctrl+A", "Control+a"),
            ("RETURN", "Enter"),
            ("Shift+a", "A"),
            ("Page_Down", "PageDown"),
        ] {
            assert_eq!(Key::parse(typed).unwrap(), Key::parse(same).unwrap());
        }
        let plus = Key::parse("Control++").unwrap();
        assert_eq!((&*plus.key, &*plus.text, plus.modifiers), ("+", "", 2));
        assert!(
            ["", "Control+", "Hyper+a", "F13", "word"].iter().all(|it| Key::parse(it).is_none())
        );
    }
}
