//! Parses keys and chords such as `Control+a`, for a US keyboard.

struct Modifier {
    /// The DOM's name.
    name: &'static str,
    aliases: &'static [&'static str],
    /// Its bit in the DevTools protocol's `modifiers`.
    bit: u8,
    key_code: u32,
}

const SHIFT: u8 = 8;

const MODIFIERS: [Modifier; 4] = [
    Modifier { name: "Control", aliases: &["ctrl"], bit: 2, key_code: 17 },
    Modifier { name: "Alt", aliases: &[], bit: 1, key_code: 18 },
    Modifier { name: "Meta", aliases: &["cmd", "super"], bit: 4, key_code: 91 },
    Modifier { name: "Shift", aliases: &[], bit: SHIFT, key_code: 16 },
];

/// Each key's name, an alias, and its Windows key code.
const NAMED_KEYS: [(&str, &str, u32); 15] = [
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

/// A key with its modifiers. `key` and `code` are as in the DOM's `KeyboardEvent`.
#[derive(Debug, Default, PartialEq)]
pub struct Key {
    pub key: String,
    pub code: String,
    /// The Windows key code, which Chromium uses on every platform.
    pub key_code: u32,
    /// What it types, which may be nothing.
    pub text: String,
    pub modifiers: u8,
}

/// The DOM's names for the modifiers of a chord, and then for its key.
pub fn chord(text: &str) -> Option<Vec<String>> {
    let Key { key, code, modifiers, .. } = Key::parse(text)?;
    let held =
        MODIFIERS.iter().filter(|modifier| modifiers & modifier.bit != 0 && modifier.name != key);
    let mut names: Vec<_> = held.map(|modifier| modifier.name.into()).collect();
    names.push(if key == " " { code } else { key });
    Some(names)
}

/// `None` if any of the names is not that of a modifier.
pub fn modifier_bits(names: &[String]) -> Option<u8> {
    names.iter().try_fold(0, |bits, name| Some(bits | modifier(name)?.bit))
}

fn modifier(name: &str) -> Option<&'static Modifier> {
    let is_name = |known: &&str| name.trim().eq_ignore_ascii_case(known);
    MODIFIERS
        .iter()
        .find(|modifier| is_name(&modifier.name) || modifier.aliases.iter().any(is_name))
}

impl Key {
    /// The names of the keys that are not characters, modifiers or function keys.
    pub fn names() -> Vec<&'static str> {
        NAMED_KEYS.map(|(name, ..)| name).into()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut name = text;
        let mut modifiers = 0;
        while let Some((first, rest)) = name.split_once('+').filter(|(first, _)| !first.is_empty())
        {
            modifiers |= modifier(first)?.bit;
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
        if let Some(&Modifier { name, bit, key_code, .. }) = modifier(typed) {
            let code = format!("{name}Left");
            return Some(Self {
                key: name.into(),
                code,
                key_code,
                text: String::new(),
                modifiers: bit,
            });
        }
        let named = NAMED_KEYS.map(|(name, alias, key_code)| (name.to_owned(), alias, key_code));
        let function_keys = (1..=12).map(|number| (format!("F{number}"), "", 111 + number));
        let is_typed = |name: &str| !name.is_empty() && typed.eq_ignore_ascii_case(name);
        let mut keys = named.into_iter().chain(function_keys);
        let (code, _, key_code) =
            keys.find(|(name, alias, _)| is_typed(name) || is_typed(alias))?;
        let (key, text) = match &*code {
            "Space" => (" ", " "),
            "Enter" => ("Enter", "\r"),
            other => (other, ""),
        };
        Some(Self { key: key.into(), text: text.into(), key_code, modifiers: 0, code })
    }

    /// The key that types `character`.
    pub fn of(character: char) -> Self {
        let text = character.to_string();
        let upper = character.to_ascii_uppercase();
        let (code, key_code) = match character {
            '\n' | '\r' => return Self::named("Enter").unwrap_or_default(),
            '\t' | ' ' => return Self::named(&text).unwrap_or_default(),
            'a'..='z' | 'A'..='Z' => (format!("Key{upper}"), upper.into()),
            '0'..='9' => (format!("Digit{upper}"), upper.into()),
            _ => (String::new(), 0),
        };
        let modifiers = if character.is_ascii_uppercase() { SHIFT } else { 0 };
        Self { key: text.clone(), code, key_code, text, modifiers }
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
            ["", "Control+", "Hyper+a", "F13", "word"]
                .iter()
                .all(|text| Key::parse(text).is_none())
        );
    }
}
