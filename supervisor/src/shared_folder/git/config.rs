//! Reads and writes the syntax of git's configuration, in bytes as git does.

use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Setting {
    /// In lower case.
    pub(super) section: String,
    pub(super) subsection: Option<Vec<u8>>,
    /// In its original case.
    pub(super) name: String,
    /// `None` for a name without `=`, which means true.
    pub(super) value: Option<Vec<u8>>,
}

#[derive(Debug, Default)]
pub(super) struct Config {
    pub(super) settings: Vec<Setting>,
    /// Comments, subsections' names and lines that git would refuse, one on each line.
    pub(super) other_text: Vec<u8>,
}

impl Setting {
    /// Whether this is `section.name`, in any subsection. Pass both in lower case.
    pub(super) fn is(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name.eq_ignore_ascii_case(name)
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into()
    }

    /// The value as a path relative to `base`.
    pub(super) fn path_from(&self, base: &Path) -> Option<PathBuf> {
        path_from(base, self.value.as_deref()?)
    }
}

/// Resolves a path relative to `base`, and expands `~` and `~user` as git does.
pub(super) fn path_from(base: &Path, value: &[u8]) -> Option<PathBuf> {
    let value = value.split(|byte| *byte == 0).next().filter(|value| !value.is_empty())?;
    let Some(rest) = value.strip_prefix(b"~") else {
        return Some(base.join(OsStr::from_bytes(value)));
    };
    let mut parts = rest.splitn(2, |byte| *byte == b'/');
    let home = match parts.next()? {
        [] => std::env::home_dir()?,
        user => {
            let users = std::fs::read_to_string("/etc/passwd").ok()?;
            let is_user = |line: &&str| line.split(':').next().map(str::as_bytes) == Some(user);
            users.lines().find(is_user)?.split(':').nth(5)?.into()
        }
    };
    Some(home.join(OsStr::from_bytes(parts.next().unwrap_or_default())))
}

impl Config {
    /// Parsing continues after a line that git would reject, since the user may fix that line
    /// later.
    pub(super) fn parse(text: &[u8]) -> Self {
        let text = hb_policy::strip_bom(text);
        let is_line_end = |at: usize| text.get(at..at + 2) == Some(b"\r\n");
        let bytes = text.iter().enumerate().filter(|(at, _)| !is_line_end(*at));
        let mut bytes = bytes.map(|(_, byte)| *byte).peekable();
        let mut config = Self::default();
        let mut header = Setting::default();
        while let Some(&byte) = bytes.peek() {
            if byte.is_ascii_whitespace() {
                bytes.next();
            } else if bytes.next_if_eq(&b'[').is_some() {
                header = parse_header(&mut bytes);
                config.other_text.extend(header.subsection.iter().flatten().chain(b"\n"));
            } else if byte.is_ascii_alphabetic() {
                let name = word(&mut bytes, b"-");
                skip_blanks(&mut bytes);
                let value = bytes.next_if_eq(&b'=').map(|_| parse_value(&mut bytes));
                if value.is_some() || bytes.peek().is_none_or(|next| *next == b'\n') {
                    config.settings.push(Setting { name, value, ..header.clone() });
                } else {
                    config.other_text.extend(name.bytes());
                    config.keep_rest_of_line(&mut bytes);
                }
            } else {
                config.keep_rest_of_line(&mut bytes);
            }
        }
        config
    }

    fn keep_rest_of_line(&mut self, bytes: &mut impl Iterator<Item = u8>) {
        self.other_text.extend(bytes.take_while(|byte| *byte != b'\n').chain([b'\n']));
    }
}

fn word(bytes: &mut Peekable<impl Iterator<Item = u8>>, others: &[u8]) -> String {
    let next = || bytes.next_if(|byte| byte.is_ascii_alphanumeric() || others.contains(byte));
    std::iter::from_fn(next).map(char::from).collect()
}

fn skip_blanks(bytes: &mut Peekable<impl Iterator<Item = u8>>) {
    while bytes.next_if(|byte| b" \t\r".contains(byte)).is_some() {}
}

fn parse_header(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Setting {
    let dotted = word(bytes, b"-.").to_ascii_lowercase();
    let (section, mut subsection) = match dotted.split_once('.') {
        Some((section, subsection)) => (section.into(), Some(subsection.as_bytes().to_vec())),
        None => (dotted, None),
    };
    skip_blanks(bytes);
    if bytes.next_if_eq(&b'"').is_some() {
        let mut quoted =
            subsection.map(|start| [&start, b".".as_slice()].concat()).unwrap_or_default();
        while let Some(byte) = bytes.next().filter(|byte| !b"\"\n".contains(byte)) {
            quoted.extend(if byte == b'\\' { bytes.next() } else { Some(byte) });
        }
        subsection = Some(quoted);
    }
    bytes.next_if_eq(&b']');
    Setting { section, subsection, ..Setting::default() }
}

/// Parses a value up to the end of the line or a comment.
fn parse_value(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let mut value = Vec::new();
    let mut blanks = Vec::new();
    let mut is_quoted = false;
    while let Some(byte) =
        bytes.next_if(|byte| *byte != b'\n' && (is_quoted || !b"#;".contains(byte)))
    {
        if b" \t\r".contains(&byte) && !is_quoted {
            blanks.extend(Some(byte).filter(|_| !value.is_empty()));
            continue;
        }
        value.append(&mut blanks);
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => value.extend(match bytes.next() {
                Some(b'\n') => None,
                Some(b'n') => Some(b'\n'),
                Some(b't') => Some(b'\t'),
                Some(b'b') => Some(8),
                other => other,
            }),
            _ => value.push(byte),
        }
    }
    value
}

/// The text of a file with these settings.
pub(super) fn write(settings: &[Setting]) -> Vec<u8> {
    let escaped = |text: &[u8]| {
        let escape = |byte: &u8| match byte {
            b'"' | b'\\' => vec![b'\\', *byte],
            b'\n' => b"\\n".into(),
            _ => vec![*byte],
        };
        text.iter().flat_map(escape).collect::<Vec<_>>()
    };
    let quoted = |text: &[u8]| [b"\"".as_slice(), &escaped(text), b"\""].concat();
    let mut text = Vec::new();
    let mut header = None;
    for Setting { section, subsection, name, value } in settings {
        if header.replace((section, subsection)) != Some((section, subsection)) {
            text.extend(format!("[{section}").bytes());
            text.extend(
                subsection.iter().flat_map(|name| [b" ".as_slice(), &quoted(name)].concat()),
            );
            text.extend(b"]\n");
        }
        text.extend(format!("\t{name}").bytes());
        if let Some(value) = value {
            let needs_quotes = value.iter().any(|byte| b" \t\r#;".contains(byte));
            text.extend(b" = ");
            text.extend(if needs_quotes { quoted(value) } else { escaped(value) });
        }
        text.push(b'\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn as_git_reads(text: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let done =
            git.args(["config", "--list", "--null", "--file"]).arg(file.path()).output().unwrap();
        assert!(done.status.success(), "{done:?}");
        done.stdout.escape_ascii().to_string()
    }

    #[test]
    fn what_is_read_and_written_again_means_the_same_to_git() {
        let text = b"\xef\xbb\xbf# top\r\n[Core] HooksPath = \"a b\" c  ; note\r\n\tbare\n\
            [a.B]x=1\n[a.b \"c\"]y=\n[remote \"o\\\"\\\\\\x\"]\n url = one\\\n  two\\t\\n\\b \"#;\" \xff # c\n\
            [includeIf \"gitdir:~/a b/\"][include]path=../x\n[alias]\nl = \"  x\"\nlast";
        let written = write(&Config::parse(text).settings);
        assert_eq!(as_git_reads(&written), as_git_reads(text));
    }
}
