//! Keys and chords as people write them, on a US keyboard.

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
pub const NAMED: [(&str, &str, u32); 15] = [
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
pub struct Key {
    pub key: String,
    pub code: String,
    pub number: u32,
    pub text: String,
    pub modifiers: u8,
}

/// The modifiers and then the key of a chord, by the names that the DOM has for them.
pub fn chord(text: &str) -> Option<Vec<String>> {
    let key = Key::parse(text)?;
    let held = MODIFIER_KEYS.iter().filter(|it| key.modifiers & it.1 != 0 && it.0 != key.key);
    let last = if key.key == " " { key.code.clone() } else { key.key.clone() };
    Some(held.map(|it| it.0.into()).chain([last]).collect())
}

pub fn modifier_bits(names: &[String]) -> Option<u8> {
    let bit = |name: &String| MODIFIERS.iter().find(|it| name.trim().eq_ignore_ascii_case(it.0));
    names.iter().try_fold(0, |bits, name| Some(bits | bit(name)?.1))
}

impl Key {
    pub fn parse(text: &str) -> Option<Self> {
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

    pub fn of(character: char) -> Self {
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
