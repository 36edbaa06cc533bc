//! Reads the commands at the start of a push. The pack of objects that follows them is not read.
//!
//! The format is that of `gitprotocol-pack(5)`: lines that each begin with their length in four hex
//! digits, and `0000` after the last.

use std::io::BufRead;

use super::GitBody;

/// The most refs and push options, together, that are read.
const MAX_LINES: usize = 10_000;

/// The longest line that is read. The protocol allows more, but no file system could store such a ref.
const MAX_LINE_BYTES: usize = 2048;

/// What a push asks the server to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Push {
    /// At least one.
    pub updates: Vec<RefUpdate>,
    /// The values of `git push --push-option`. They can make a server merge, or skip its checks.
    pub options: Vec<String>,
}

/// The change to one ref.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefUpdate {
    /// Such as `refs/heads/main`. It has no space or control character.
    pub name: String,
    /// The object that the ref must be at now, in hex.
    pub old: String,
    /// The object that the ref is to be at.
    pub new: String,
}

/// What happens to a ref, from the most to the least destructive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefChange {
    /// It is removed.
    Delete,
    /// It moves. The commands do not say whether the push is forced.
    Update,
    /// It is new.
    Create,
}

enum Line {
    Text(String),
    End,
}

impl RefUpdate {
    /// An id of all zeros stands for no object.
    pub fn change(&self) -> RefChange {
        let is_none = |id: &str| id.bytes().all(|digit| digit == b'0');
        match (is_none(&self.old), is_none(&self.new)) {
            (_, true) => RefChange::Delete,
            (true, false) => RefChange::Create,
            (false, false) => RefChange::Update,
        }
    }

    fn parse(command: &str) -> Option<Self> {
        let (old, rest) = command.split_once(' ')?;
        let (new, name) = rest.split_once(' ')?;
        (is_object_id(old) && is_object_id(new) && old.len() == new.len() && is_ref_name(name))
            .then(|| Self { name: name.into(), old: old.into(), new: new.into() })
    }
}

pub(super) fn read(mut body: impl BufRead) -> Option<GitBody> {
    let mut push = Push { updates: Vec::new(), options: Vec::new() };
    let mut has_options = false;
    let mut lines = 0;
    let mut next_line = |body: &mut _| {
        lines += 1;
        read_line(body).filter(|_| lines <= MAX_LINES)
    };
    let mut is_empty = true;
    while let Line::Text(line) = next_line(&mut body)? {
        is_empty = false;
        if line.strip_prefix("shallow ").is_some_and(is_object_id) {
            continue;
        }
        // git reads capabilities on every line, though a client sends them only on the first.
        let (command, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
        has_options |= capabilities.contains("push-options");
        push.updates.push(RefUpdate::parse(command)?);
    }
    if push.updates.is_empty() {
        return (is_empty && body.fill_buf().ok()?.is_empty()).then_some(GitBody::Probe);
    }
    while has_options && let Line::Text(option) = next_line(&mut body)? {
        push.options.push(option);
    }
    // Anything but a pack here could be more commands or options, to a lenient server.
    let mut rest = Vec::new();
    std::io::Read::read_to_end(&mut body.take(4), &mut rest).ok()?;
    matches!(rest.as_slice(), b"" | b"PACK").then_some(GitBody::Push(push))
}

fn read_line(body: &mut impl BufRead) -> Option<Line> {
    let mut digits = [0; 4];
    body.read_exact(&mut digits).ok()?;
    let digit =
        |length: usize, byte: &u8| Some(length * 16 + char::from(*byte).to_digit(16)? as usize);
    let length = match digits.iter().try_fold(0, digit)? {
        0 => return Some(Line::End),
        length @ 5..=MAX_LINE_BYTES => length - digits.len(),
        _ => return None,
    };
    let mut line = vec![0; length];
    body.read_exact(&mut line).ok()?;
    line.pop_if(|last| *last == b'\n');
    String::from_utf8(line).ok().map(Line::Text)
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|digit| b"0123456789abcdef".contains(&digit))
}

/// The rules of `git check-ref-format` that keep a name from leading to another ref.
pub(super) fn is_ref_name(name: &str) -> bool {
    let is_forbidden = |character: char| character.is_control() || " ~^:?*[\\".contains(character);
    name.starts_with("refs/")
        && name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'))
        && !name.contains("..")
        && !name.contains("@{")
        && !name.contains(is_forbidden)
}
