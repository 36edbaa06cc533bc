//! Parses key names and characters into X keysyms.

use hb_api::{Result, clip};
use xkeysym::{Keysym, key};

use crate::error::invalid_call;

/// The key names that are accepted besides X's own.
const ALIASES: [(&str, u32); 22] = [
    ("alt", key::Alt_L),
    ("arrowdown", key::Down),
    ("arrowleft", key::Left),
    ("arrowright", key::Right),
    ("arrowup", key::Up),
    ("cmd", key::Super_L),
    ("command", key::Super_L),
    ("control", key::Control_L),
    ("ctrl", key::Control_L),
    ("del", key::Delete),
    ("enter", key::Return),
    ("esc", key::Escape),
    ("meta", key::Super_L),
    ("option", key::Alt_L),
    ("pagedown", key::Page_Down),
    ("pageup", key::Page_Up),
    ("pgdn", key::Page_Down),
    ("pgup", key::Page_Up),
    ("shift", key::Shift_L),
    ("super", key::Super_L),
    ("win", key::Super_L),
    ("windows", key::Super_L),
];

/// Parses a sequence of chords, such as `ctrl + a Delete`. A lone space means the space key.
pub(crate) fn chords(text: &str) -> impl Iterator<Item = Result<Vec<Keysym>>> {
    let text = if text == " " { "space".into() } else { text.replace(" + ", "+") };
    let words: Vec<_> = text.split_whitespace().map(String::from).collect();
    words.into_iter().map(|word| chord(&word))
}

/// Parses exactly one chord.
pub(crate) fn one_chord(text: &str) -> Result<Vec<Keysym>> {
    let mut parsed = chords(text);
    match (parsed.next(), parsed.next()) {
        (Some(only), None) => only,
        _ => Err(invalid_call("name one to six keys, joined by +")),
    }
}

/// Parses keys that are pressed together, such as `ctrl+s` or `ctrl++`.
fn chord(text: &str) -> Result<Vec<Keysym>> {
    let (rest, plus) = match text.strip_suffix('+') {
        Some(rest) if rest.is_empty() || rest.ends_with('+') => (rest, Some("+")),
        _ => (text, None),
    };
    let names: Vec<_> = rest.split_terminator('+').chain(plus).collect();
    if !(1..=6).contains(&names.len()) {
        return Err(invalid_call("name one to six keys, joined by +"));
    }
    // `Ctrl+S` means `ctrl+s`, without Shift.
    names
        .iter()
        .map(|name| named(&if names.len() > 1 { name.to_lowercase() } else { name.to_string() }))
        .collect()
}

pub(crate) fn modifiers(text: &str) -> Result<Vec<Keysym>> {
    let keys = one_chord(text)?;
    match keys.iter().all(|key| key.is_modifier_key()) {
        true => Ok(keys),
        false => Err(invalid_call("only keys such as ctrl and shift can be held with the mouse")),
    }
}

pub(crate) fn of_character(character: char) -> Result<Keysym> {
    match character {
        '\n' | '\r' => Ok(Keysym::Return),
        '\t' => Ok(Keysym::Tab),
        _ if character.is_control() => {
            Err(invalid_call("text cannot contain control characters, so use `key`"))
        }
        '\0'..='\u{ff}' => Ok(Keysym::new(character.into())),
        // X maps the other characters to their code point plus this offset.
        _ => Ok(Keysym::new(0x100_0000 | u32::from(character))),
    }
}

fn named(name: &str) -> Result<Keysym> {
    if let Ok(character) = name.parse() {
        return of_character(character);
    }
    let normalize = |name: &str| name.trim().replace(['_', '-'], "").to_lowercase();
    let wanted = normalize(name);
    let alias =
        ALIASES.iter().find(|(alias, _)| *alias == wanted).map(|(_, raw)| Keysym::new(*raw));
    let has_name = |key: &Keysym| {
        key.name().is_some_and(|own| normalize(own.trim_start_matches("XK_")) == wanted)
    };
    let known = || (0x20..0x7f).chain(0xff00..=0xffff).map(Keysym::new).find(has_name);
    alias
        .or_else(known)
        .ok_or_else(|| invalid_call(format!("there is no key \"{}\"", clip(name, 40))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_models_write_them() {
        for (text, keys) in [
            ("Ctrl+S", &[Keysym::Control_L, Keysym::s][..]),
            ("A", &[Keysym::A]),
            ("ctrl++", &[Keysym::Control_L, Keysym::plus]),
            ("+", &[Keysym::plus]),
            ("page_down", &[Keysym::Page_Down]),
            ("alt+f4", &[Keysym::Alt_L, Keysym::F4]),
            ("Backspace", &[Keysym::BackSpace]),
            ("space", &[Keysym::space]),
        ] {
            assert_eq!(chord(text).unwrap(), keys, "{text}");
        }
        for text in ["", "ctrl+nothing", "++a", "\u{1b}"] {
            assert!(chord(text).is_err(), "{text}");
        }
        assert!(modifiers("ctrl+v").is_err());
    }
}
