//! Matches a rule's path against a request's, which servers may read in more than one way.
//!
//! A *plain* path is one that every server splits into the same segments. Only a plain path can gain
//! an `allow`. Any other is broken at everything that some server takes for a separator, and meets a
//! restriction if the pattern's fixed segments stand in it in order.

use std::cell::OnceCell;
use std::fmt;

use percent_encoding::{
    AsciiSet, CONTROLS, percent_decode, percent_decode_str, utf8_percent_encode,
};

use crate::error::Diagnostic;
use crate::inert::quoted;

const MAX_SEGMENTS: usize = 64;

/// How many times a chain of servers might percent-decode a path. A path that still changes after
/// that matches every restriction.
const MAX_DECODINGS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    exact: Vec<Segment>,
    /// The segments case-folded and without a trailing slash. Restrictions match against these.
    loose: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Fixed(String),
    One,
    Any,
}

/// A request's path, and those that its headers ask a server to use instead. Read on first use.
pub(crate) struct Paths<'a> {
    own: &'a str,
    claimed: &'a [String],
    interpretations: OnceCell<Vec<Interpretation>>,
}

enum Interpretation {
    Plain { exact: Vec<String>, loose: Vec<String> },
    Pieces(Vec<String>),
    Anything,
}

impl Pattern {
    pub(crate) fn parse(typed: &str) -> Result<Self, Diagnostic> {
        let text = typed.trim();
        let invalid = |why: &str, help: &str| {
            Diagnostic::new(format!("{} is not a path pattern: {why}", quoted(text)), help)
        };
        if text.contains("://") {
            return Err(invalid(
                "it is a whole URL",
                "put the host in `site`, and only the path here",
            ));
        }
        if text.contains(['?', '#']) {
            return Err(invalid("rules do not look at the query", "end it before the ? or #"));
        }
        let Some(rest) = text.strip_prefix('/') else {
            return Err(invalid(
                "it does not start with a slash",
                "write it like \"/search\" or \"/api/**\"",
            ));
        };
        let Some(segments) = plain_segments(text) else {
            let help =
                "leave out dot segments, doubled slashes, `;`, `\\` and needless percent-encoding";
            return Err(invalid("servers disagree on how to read it", help));
        };
        if segments.len() > MAX_SEGMENTS {
            return Err(invalid("it has over 64 segments", "use ** for any number of them"));
        }
        let part = |(typed, segment): (&str, String)| match typed {
            "*" => Ok(Segment::One),
            "**" => Ok(Segment::Any),
            _ if typed.contains('*') => Err(invalid(
                "`*` can only be a whole segment",
                "use * for one segment, and ** for any number",
            )),
            _ if typed.starts_with([':', '{']) => {
                Err(invalid("it has a named placeholder", "use * for one segment"))
            }
            _ => Ok(Segment::Fixed(segment)),
        };
        let exact: Vec<_> = rest.split('/').zip(segments).map(part).collect::<Result<_, _>>()?;
        let loosen = |part: &Segment| match part {
            Segment::Fixed(segment) => {
                Some(fold(segment)).filter(|folded| !folded.is_empty()).map(Segment::Fixed)
            }
            wildcard => Some(wildcard.clone()),
        };
        Ok(Self { loose: exact.iter().filter_map(loosen).collect(), exact })
    }

    /// The pattern that fits just this path, if it is plain.
    pub(crate) fn exactly(path: &str) -> Option<Self> {
        Self::parse(&path.replace('*', "%2A").replace("/:", "/%3A").replace('{', "%7B")).ok()
    }

    pub(crate) fn surely_matches(&self, paths: &Paths<'_>) -> bool {
        matches!(paths.interpretations(), [Interpretation::Plain { exact, .. }] if glob(&self.exact, exact, fits))
    }

    pub(crate) fn might_match(&self, paths: &Paths<'_>) -> bool {
        paths.interpretations().iter().any(|interpretation| match interpretation {
            Interpretation::Plain { loose, .. } => glob(&self.loose, loose, fits),
            Interpretation::Pieces(pieces) => {
                let mut pieces = pieces.iter();
                self.loose.iter().all(|part| match part {
                    Segment::Fixed(segment) => pieces.any(|piece| piece == segment),
                    _ => true,
                })
            }
            Interpretation::Anything => true,
        })
    }

    /// Whether every path that fits `other` fits this. It may miss some such pairs.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        glob(&self.exact, &other.exact, |ours, theirs| match theirs {
            Segment::Fixed(segment) => fits(ours, segment),
            wildcard => *ours == Segment::One && *wildcard == Segment::One,
        })
    }

    pub(crate) fn is_any_depth_of_anything(&self) -> bool {
        self.exact.contains(&Segment::Any)
            && !self.exact.iter().any(|part| matches!(part, Segment::Fixed(_)))
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.exact.iter().all(|part| *part == Segment::Any)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b'*').add(b'{');
        self.exact.iter().try_for_each(|part| match part {
            Segment::Fixed(segment) => f.write_str(
                &format!("/{}", utf8_percent_encode(segment, ESCAPED)).replace("/:", "/%3A"),
            ),
            Segment::One => f.write_str("/*"),
            Segment::Any => f.write_str("/**"),
        })
    }
}

impl<'a> Paths<'a> {
    pub(crate) fn new(own: &'a str, claimed: &'a [String]) -> Self {
        Self { own, claimed, interpretations: OnceCell::new() }
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.interpretations(), [Interpretation::Plain { .. }])
    }

    fn interpretations(&self) -> &[Interpretation] {
        let all = || std::iter::once(self.own).chain(self.claimed.iter().map(String::as_str));
        self.interpretations.get_or_init(|| all().map(Interpretation::of).collect())
    }
}

impl Interpretation {
    fn of(path: &str) -> Self {
        if let Some(exact) = plain_segments(path) {
            let loose = exact
                .iter()
                .map(|segment| fold(segment))
                .filter(|folded| !folded.is_empty())
                .collect();
            return Self::Plain { exact, loose };
        }
        let mut bytes = path.as_bytes().to_vec();
        for _ in 0..=MAX_DECODINGS {
            let decoded: Vec<u8> = percent_decode(&bytes).collect();
            // Old servers read `%u0061` and overlong UTF-8 as letters.
            if decoded
                .windows(2)
                .any(|pair| matches!(pair, [b'%', b'u' | b'U'] | [0xc0 | 0xc1, 0x80..=0xbf]))
            {
                break;
            }
            if decoded == bytes {
                return Self::Pieces(
                    String::from_utf8_lossy(&bytes).split(separates).map(fold).collect(),
                );
            }
            bytes = decoded;
        }
        Self::Anything
    }
}

/// Whether some server ends a segment here. U+FFFD stands for bytes that are not UTF-8.
fn separates(character: char) -> bool {
    character.is_control() || matches!(character, '/' | '\\' | ';' | '?' | '#' | '\u{fffd}')
}

/// Some servers ignore case, spaces round a segment, and dots at its end.
fn fold(segment: &str) -> String {
    let bare = segment.trim_start().trim_end_matches(|c: char| c == '.' || c.is_whitespace());
    bare.chars()
        .map(|c| if c == 'İ' { 'i' } else { c })
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .collect()
}

/// The decoded segments of a plain path. A trailing slash gives an empty last one.
fn plain_segments(path: &str) -> Option<Vec<String>> {
    let mut typed = path.strip_prefix('/')?.split('/').peekable();
    let mut segments = Vec::new();
    while let Some(raw) = typed.next() {
        let segment = percent_decode_str(raw).decode_utf8().ok()?;
        // An encoded letter, digit or dot serves only to be read in two ways.
        let ordinary = |escape: &str| {
            let byte = escape.get(..2).filter(|hex| !hex.starts_with('+'));
            let byte = byte.and_then(|hex| u8::from_str_radix(hex, 16).ok());
            byte.is_some_and(|byte| !byte.is_ascii_alphanumeric() && byte != b'.')
        };
        let trailing_slash = raw.is_empty() && typed.peek().is_none();
        let plain = (trailing_slash || !fold(&segment).is_empty())
            && raw.split('%').skip(1).all(ordinary)
            && !segment.contains(separates)
            && percent_decode_str(&segment).eq(segment.bytes());
        segments.push(plain.then_some(segment)?.into_owned());
    }
    Some(segments)
}

fn fits(part: &Segment, segment: &String) -> bool {
    match part {
        Segment::Fixed(fixed) => fixed == segment,
        _ => !segment.is_empty(),
    }
}

/// Matches in time proportional to the product of the lengths, however many `**` there are.
fn glob<T>(pattern: &[Segment], items: &[T], fits: impl Fn(&Segment, &T) -> bool) -> bool {
    let (mut part, mut item) = (0, 0);
    let mut last_any = None;
    while let Some(next) = items.get(item) {
        match (pattern.get(part), last_any) {
            (Some(Segment::Any), _) => (last_any, part) = (Some((part, item)), part + 1),
            (Some(one), _) if fits(one, next) => (part, item) = (part + 1, item + 1),
            // Let the last `**` take one more, and go on from there.
            (_, Some((any, taken))) => {
                (last_any, part, item) = (Some((any, taken + 1)), any + 1, taken + 1)
            }
            (_, None) => return false,
        }
    }
    pattern.iter().skip(part).all(|rest| *rest == Segment::Any)
}
