//! Hides the secrets that the proxy itself holds, in replies and in all that it logs or shows.
//!
//! Each byte of a secret becomes `*`. Lengths stay as they are, so framed and binary formats still parse.

mod forms;
mod matching;
mod messages;
mod reply;
mod text;

use std::sync::{Arc, Once};

use self::matching::{MAX_ESCAPE_BYTES, Match, match_start};
pub(crate) use self::reply::{ask_for_plain_reply, redact_reply};
pub(crate) use self::text::TextRedactor;

/// A shorter secret cannot be told from ordinary text, and is soon guessed anyway.
pub(crate) const MIN_SECRET_BYTES: usize = 4;

/// Finds some secrets in any of their usual encodings.
pub(crate) struct Redactor {
    forms: Vec<Vec<u8>>,
    /// Whether a secret may begin with this byte.
    starts: [bool; 256],
    /// The most bytes that one occurrence takes.
    longest: usize,
    warned: Once,
}

/// Redacts bytes that arrive in pieces.
pub(crate) struct Redaction {
    redactor: Arc<Redactor>,
    /// The bytes that are held back.
    held_back: Vec<u8>,
    /// How many of those belong to a secret that began before them.
    covered: usize,
}

/// What is known of the bytes that follow those so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MoreInput {
    /// More is about to arrive. A fixed number of bytes is held back. If that number depended on a partial match,
    /// a workload could guess a secret one byte at a time.
    Soon,
    /// More may arrive, but not now. Only what may be the start of a secret is held back.
    Later,
    Never,
}

impl Redactor {
    /// Takes the prefix and the value of each header. `None` if there is nothing to hide.
    pub(crate) fn new(secrets: &[(&str, &str)]) -> Option<Arc<Self>> {
        Self::of_forms(
            secrets.iter().flat_map(|(prefix, value)| forms::of(prefix, value)).collect(),
        )
    }

    fn of_forms(mut forms: Vec<Vec<u8>>) -> Option<Arc<Self>> {
        forms.sort_unstable();
        forms.dedup();
        let longest = forms.iter().map(Vec::len).max()? * MAX_ESCAPE_BYTES;
        let begins = |byte: u8| forms.iter().any(|form| match_start(form, &[byte]) != Match::No);
        let starts = std::array::from_fn(|byte| u8::try_from(byte).is_ok_and(begins));
        Some(Arc::new(Self { forms, starts, longest, warned: Once::new() }))
    }

    pub(crate) fn start(self: &Arc<Self>) -> Redaction {
        Redaction { redactor: self.clone(), held_back: Vec::new(), covered: 0 }
    }

    fn bytes(self: &Arc<Self>, whole: &[u8]) -> Vec<u8> {
        self.start().feed(whole, MoreInput::Never)
    }

    fn text(self: &Arc<Self>, whole: &str) -> String {
        String::from_utf8_lossy(&self.bytes(whole.as_bytes())).into_owned()
    }

    /// Whether a header's name has a secret in it. Names arrive in lower case.
    fn is_in_name(&self, name: &str) -> bool {
        let found =
            |form: &Vec<u8>| memchr::memmem::find(name.as_bytes(), &form.to_ascii_lowercase());
        self.forms.iter().any(|form| form.len() <= name.len() && found(form).is_some())
    }
}

impl Redaction {
    /// How many bytes [`Self::feed`] will return for `input_length` bytes. `more` must not be `Later`.
    pub(crate) fn output_length(&self, input_length: u64, more: MoreInput) -> u64 {
        let kept = if more == MoreInput::Soon { self.redactor.longest } else { 0 };
        (self.held_back.len() as u64).saturating_add(input_length).saturating_sub(kept as u64)
    }

    /// Consumes `chunk`, and returns the bytes that may be forwarded.
    pub(crate) fn feed(&mut self, chunk: &[u8], more: MoreInput) -> Vec<u8> {
        let Redactor { forms, starts, longest, warned } = &*self.redactor;
        self.held_back.extend_from_slice(chunk);
        let kept = if more == MoreInput::Soon { *longest } else { 0 };
        let most = self.held_back.len().saturating_sub(kept);
        let mut passed = Vec::with_capacity(most);
        'bytes: for (at, &byte) in self.held_back.iter().enumerate().take(most) {
            if starts.get(usize::from(byte)) == Some(&true) {
                for form in forms {
                    match match_start(form, self.held_back.get(at..).unwrap_or_default()) {
                        Match::Whole(length) => {
                            self.covered = self.covered.max(at + length);
                            warned.call_once(|| {
                                tracing::warn!(
                                    "a secret of the policy was quoted, and hb put * in its place"
                                )
                            });
                        }
                        Match::Partial if more != MoreInput::Never => break 'bytes,
                        Match::Partial | Match::No => {}
                    }
                }
            }
            passed.push(if at < self.covered { b'*' } else { byte });
        }
        self.held_back.drain(..passed.len());
        self.covered = self.covered.saturating_sub(passed.len());
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "a+b/c%41&d\\e=";

    fn redactor(prefix: &str, value: &str) -> Arc<Redactor> {
        Redactor::new(&[(prefix, value)]).unwrap()
    }

    #[test]
    fn each_spelling_is_hidden_wherever_it_is_split() {
        for spelt in [
            SECRET,
            "a%2Bb%2fc%2541%26d%5Ce%3D",
            "%61%2b%62/c%41&d\\e=",
            "a%252Bb%252Fc%252541%2526d%255Ce%253D",
            r"a\u002Bb\/c%41\u0026d\\e\u003d",
            r"a&#43;b&#x2F;c%41&amp;d\e&#061;",
        ] {
            let text = format!("<a+{spelt}{spelt}a+b>");
            let expected = format!("<a+{}a+b>", "*".repeat(2 * spelt.len()));
            for at in 0..=text.len() {
                for more in [MoreInput::Soon, MoreInput::Later] {
                    let (mut redaction, (first, rest)) =
                        (redactor("", SECRET).start(), text.split_at(at));
                    let mut passed = redaction.feed(first.as_bytes(), more);
                    passed.extend(redaction.feed(rest.as_bytes(), MoreInput::Never));
                    assert_eq!(String::from_utf8(passed).unwrap(), expected, "split at {at}");
                }
            }
        }
    }

    #[test]
    fn number_of_bytes_held_back_reveals_nothing_while_more_is_coming() {
        let passed = |end: &str| {
            let text = format!("{}{end}", " ".repeat(1000));
            redactor("", "hunter2").start().feed(text.as_bytes(), MoreInput::Soon).len()
        };
        assert_eq!(passed("hunt"), passed("hunx"));
    }

    #[test]
    fn parts_of_a_login_are_hidden_but_not_its_user_or_scheme() {
        // ann@example.org:hunter2
        let basic = redactor("Basic ", "YW5uQGV4YW1wbGUub3JnOmh1bnRlcjI=");
        assert_eq!(basic.text("Basic ann@example.org, hunter2"), "Basic ann@example.org, *******");
        // tok_0123456789abcdef:
        let as_user = redactor("", "Basic dG9rXzAxMjM0NTY3ODlhYmNkZWY6");
        assert_eq!(as_user.text("tok_0123456789abcdef!"), "********************!");
        // ada:teapot
        assert_eq!(redactor("Basic ", "YWRhOnRlYXBvdA==").text("wrong: teapot"), "wrong: ******");
        // admin:admin
        let common = redactor("Basic ", "YWRtaW46YWRtaW4=");
        assert_eq!(common.text("/admin/ admin:admin"), "/admin/ ***********");
        assert_eq!(redactor("", "token hunter2").text("token? hunter2"), "token? *******");
        let cookies = redactor("", "lang=en; session=0123456789ab");
        assert_eq!(cookies.text("en session 0123456789ab"), "en session ************");
    }
}
