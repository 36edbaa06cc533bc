//! Pressing keys and typing, as on a US keyboard.

use serde_json::{Value, json};

use crate::aim::when_ready;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result, clip};
use crate::{Attempt, Browser};

/// Each key takes a few milliseconds.
const MAX_TYPED: usize = 2000;

const SHIFT: u8 = 8;
const MODIFIERS: [(&str, u8); 6] =
    [("alt", 1), ("control", 2), ("ctrl", 2), ("meta", 4), ("cmd", 4), ("shift", SHIFT)];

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
    pub(crate) async fn press(
        &self,
        key: &str,
        name: Option<Ref>,
        attempt: &Attempt,
    ) -> Result<Value> {
        let key = Key::parse(key).ok_or_else(|| {
            let names = NAMED.map(|(name, ..)| name).join(", ");
            let next = format!("Give a character, F1 to F12, or one of {names}. Control+, Shift+, Alt+ and Meta+ may stand before it.");
            Fault::new(Code::Usage, format!("\"{}\" is no key.", clip(key, 40)), next)
        })?;
        if let Some(name) = name {
            let node = self.node(name).await?;
            when_ready(attempt, |_| node.run("focus", json!([]))).await?;
        }
        // Only reading a page finds all of its secret fields.
        if self.is_unsearched() {
            self.plain_text().await?;
        }
        self.strike(&key, attempt).await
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
        for character in text.replace("\r\n", "\n").chars() {
            self.strike(&Key::of(character), attempt).await?;
        }
        Ok(json!({}))
    }

    async fn strike(&self, key: &Key, attempt: &Attempt) -> Result<Value> {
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
        self.input("Input.dispatchKeyEvent", events.into(), attempt).await
    }
}

impl Key {
    fn parse(text: &str) -> Option<Self> {
        let (mut name, mut modifiers) = (text, 0);
        while let Some((first, rest)) = name.split_once('+').filter(|it| !it.0.is_empty()) {
            modifiers |= MODIFIERS.iter().find(|it| first.trim().eq_ignore_ascii_case(it.0))?.1;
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
        for (typed, same) in [("ctrl+A", "Control+a"), ("RETURN", "Enter"), ("Shift+a", "A")] {
            assert_eq!(Key::parse(typed).unwrap(), Key::parse(same).unwrap());
        }
        let plus = Key::parse("Control++").unwrap();
        assert_eq!((&*plus.key, &*plus.text, plus.modifiers), ("+", "", 2));
        assert!(
            ["", "Control+", "Hyper+a", "F13", "word"].iter().all(|it| Key::parse(it).is_none())
        );
    }
}
