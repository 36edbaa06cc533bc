//! Distinguishes random text, such as a token, from words. Doubtful text counts as random.

use super::names::is_token;

/// A text is random if its unpronounceable words have this many characters in total.
const MIN_RANDOM_CHARACTERS: usize = 12;

/// Hardly a word of any language is as long as this.
const LONG_WORD: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Digit,
    Lower,
    Upper,
}

/// Whether `text` has a well-known kind of token in it, a UUID, or a long random part.
pub fn looks_random(text: &str) -> bool {
    if text.len() < LONG_WORD {
        return false;
    }
    let in_token = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    let in_hex = |character: char| character.is_ascii_hexdigit() || character == '-';
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    text.split(|character| !in_token(character)).any(|run| is_token(run) || has_random_case(run))
        || text.split(|character| !in_hex(character)).any(|hex| hex.len() >= 32)
        || words.filter(|word| is_random(word.as_bytes())).map(str::len).sum::<usize>()
            >= MIN_RANDOM_CHARACTERS
}

/// Base64 for URLs is broken into short words by its `-` and `_`, but half of its letters are capitals.
fn has_random_case(run: &str) -> bool {
    let letters: Vec<_> = run.bytes().filter(u8::is_ascii_alphabetic).collect();
    let changes = letters.chunk_by(|before, after| class(*before) == class(*after)).count();
    let capitals = letters.iter().filter(|letter| letter.is_ascii_uppercase()).count();
    run.len() >= LONG_WORD
        && changes >= 4
        && 4 * changes >= letters.len()
        && 10 * capitals >= 3 * letters.len()
}

fn is_random(word: &[u8]) -> bool {
    // `getUserV2` has the parts `get`, `User`, `V` and `2`.
    let parts = || {
        word.chunk_by(|before, after| match (class(*before), class(*after)) {
            (Class::Upper, Class::Lower) => true,
            (before, after) => before == after,
        })
    };
    let count = parts().count();
    let numbers = parts().filter(|part| part.iter().all(u8::is_ascii_digit)).count();
    let is_choppy = count >= 3 && word.len() < 3 * count;
    let is_readable =
        || numbers <= 1 && has_letters_of_words(word) && parts().all(is_pronounceable);
    is_choppy || (word.len() >= LONG_WORD || word.len() >= 8 && count >= 3) && !is_readable()
}

/// Words have many vowels, and few capitals.
fn has_letters_of_words(word: &[u8]) -> bool {
    let percent = |is_counted: fn(&u8) -> bool| {
        100 * word.iter().copied().filter(is_counted).count() / word.len()
    };
    percent(|letter| is_vowel(*letter)) >= 27 && percent(u8::is_ascii_uppercase) <= 25
}

fn is_pronounceable(part: &[u8]) -> bool {
    let mut consonants = part.split(|letter| is_vowel(*letter));
    part.len() < LONG_WORD && consonants.all(|run| run.len() <= 4)
}

fn is_vowel(letter: u8) -> bool {
    b"aeiouy".contains(&letter.to_ascii_lowercase())
}

fn class(byte: u8) -> Class {
    match byte {
        b'0'..=b'9' => Class::Digit,
        b'a'..=b'z' => Class::Lower,
        _ => Class::Upper,
    }
}
