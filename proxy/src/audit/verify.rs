//! Checks a log's chain, and names the first line at which it breaks.

use std::io::{self, BufRead};

use super::chain::{Joint, Link, Sealed, Skipped, VERSION, VERSION_1_START, bare};
use super::files::read_line;

/// Reads the files of one log, oldest first.
#[derive(Default)]
pub(crate) struct Verifier {
    /// The last line that was found right.
    pub(crate) head: Option<Link>,
    /// The links that were checked.
    pub(crate) lines: u64,
    /// What is no break, but worth knowing.
    pub(crate) notes: Vec<String>,
    /// A hash that the chain must have, until it is met.
    pub(crate) wanted: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Break {
    pub(crate) line: u64,
    pub(crate) cause: String,
}

/// Lines in a row that are no links, but that hb may have written.
struct Stray {
    first: Break,
    skipped: Skipped,
    are_version_1: bool,
}

impl Verifier {
    pub(crate) fn file(&mut self, name: &str, mut file: impl BufRead) -> io::Result<Option<Break>> {
        let (mut stray, mut raw) = (None::<Stray>, Vec::new());
        for number in 1.. {
            raw.clear();
            let ended = read_line(&mut file, &mut raw)?;
            let line = bare(&raw);
            if let Some(sealed) = Sealed::parse(line) {
                if let Some(Stray { first, skipped, are_version_1 }) = stray.take() {
                    if serde_json::from_slice(line).ok() != skipped.joint() {
                        return Ok(Some(first));
                    }
                    self.notes.push(match are_version_1 {
                        true => format!("{name} is of version 1 up to line {number}, and was unprotected until then."),
                        false => format!("{name}:{} was cut short, as by a crash.", first.line),
                    });
                }
                if let Err(cause) = self.link(line, sealed) {
                    return Ok(Some(Break { line: number, cause }));
                }
            } else if !line.is_empty() {
                let first = Break { line: number, cause: why_no_link(line) };
                let is_old = self.head.is_none() && line.starts_with(VERSION_1_START);
                let is_torn = self.head.clone().unwrap_or_else(Link::origin).is_torn_next(line);
                match &mut stray {
                    // No restart makes good a line that hb did not write.
                    _ if !is_old && !is_torn => return Ok(Some(first)),
                    None if is_torn && !ended => {
                        self.notes.push(format!("{name}:{number} is cut short, as by a crash."))
                    }
                    stray => {
                        let new =
                            Stray { first, skipped: Skipped::default(), are_version_1: is_old };
                        stray.get_or_insert(new).skipped.add(line);
                    }
                }
            }
            if !ended {
                break;
            }
        }
        Ok(stray.map(|stray| stray.first))
    }

    fn link(&mut self, line: &[u8], sealed: Sealed<'_>) -> Result<(), String> {
        let seq = sealed.link.seq;
        let previous = self.head.clone().unwrap_or_else(|| match serde_json::from_slice(line) {
            Ok(Joint::Continued { prev }) if seq > 1 => {
                let earlier = seq - 1;
                self.notes.push(format!(
                    "The {earlier} lines before these are in files that are not here."
                ));
                Link { seq: earlier, hash: prev }
            }
            _ => Link::origin(),
        });
        let expected = previous.seq.saturating_add(1);
        if seq != expected {
            let what = if seq > expected { "removed or moved" } else { "repeated or moved" };
            return Err(format!("it has seq {seq} where {expected} belongs, so lines were {what}"));
        }
        if !sealed.follows(&previous) {
            return Err("its hash does not fit, so it or the line before it was edited".into());
        }
        self.wanted.take_if(|wanted| *wanted == sealed.link.hash);
        self.lines += 1;
        self.head = Some(sealed.link);
        Ok(())
    }
}

fn why_no_link(line: &[u8]) -> String {
    let parsed = serde_json::from_slice::<serde_json::Value>(line).ok();
    match parsed.and_then(|line| line.get("version")?.as_u64()) {
        _ if line.starts_with(&[0xff, 0xfe]) || line.starts_with(&[0xfe, 0xff]) => {
            "the file was saved as UTF-16, and hb writes UTF-8".into()
        }
        Some(version) if version != u64::from(VERSION) => {
            format!("it is of version {version}, and this hb checks the chain of version {VERSION}")
        }
        _ => "it is no line of the chain, so it was edited, reformatted or put in".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::log::{Log, Rotation};
    use super::*;

    fn check(bytes: &[u8]) -> Option<Break> {
        Verifier::default().file("log", bytes).unwrap()
    }

    fn written(before: &[u8], entries: u32) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        std::fs::write(&path, before).unwrap();
        let log =
            Log::open(&path, Rotation { bytes: u64::MAX, keep: None, most: u64::MAX }).unwrap();
        for entry in 0..entries {
            log.append(&serde_json::json!({ "entry": entry }), false).unwrap();
        }
        std::fs::read(path).unwrap()
    }

    #[test]
    fn change_to_any_byte_is_found() {
        let log = written(b"", 3);
        assert_eq!(check(&log), None);
        for at in 0..log.len() - 1 {
            let mut edited = log.clone();
            edited[at] ^= 1;
            assert!(check(&edited).is_some(), "byte {at}");
        }
    }

    #[test]
    fn log_that_is_cut_at_any_byte_goes_on_and_verifies() {
        let log = written(b"", 2);
        for end in 0..log.len() {
            assert_eq!(check(&log[..end]), None, "cut at {end}");
            let resumed = written(&log[..end], 1);
            assert!(resumed.starts_with(&log[..end]));
            assert_eq!(check(&resumed), None, "resumed at {end}");
        }
    }

    #[test]
    fn restart_does_not_make_a_forged_line_good() {
        let log = written(b"", 1);
        for forged in [
            "{\"version\":2,\"seq\":2,\"event\":\"outcome\"}\n",
            "{\"version\":1,\"event\":\"outcome\"}\n",
            "x",
        ] {
            assert_eq!(check(&written(&[&log, forged.as_bytes()].concat(), 1)).unwrap().line, 2);
        }
    }

    #[test]
    fn torn_line_cannot_be_swapped_for_another_afterwards() {
        let resumed = String::from_utf8(written(b"{\"version\":2,\"se", 1)).unwrap();
        assert_eq!(
            check(resumed.replacen("\"se\n", "\"seq\":1,\"forged\n", 1).as_bytes()).unwrap().line,
            1
        );
    }
}
