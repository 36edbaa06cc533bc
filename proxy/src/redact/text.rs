//! Hides secrets in what the proxy logs or shows.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use super::{MoreInput, Redaction, Redactor};

/// Hides all secrets of one policy. If there are none, it copies nothing.
#[derive(Clone, Default)]
pub(crate) struct TextRedactor {
    exact: Option<Arc<Redactor>>,
    upper_case: Option<Arc<Redactor>>,
}

struct RedactingReader<R> {
    source: R,
    redaction: Redaction,
    output: Cursor<Vec<u8>>,
}

impl TextRedactor {
    /// Takes the prefix and the value of each secret header.
    pub(crate) fn new(secrets: &[(&str, &str)]) -> Self {
        let exact = Redactor::new(secrets);
        let forms = exact.iter().flat_map(|exact| &exact.forms);
        let upper_case =
            forms.map(|form| String::from_utf8_lossy(form).to_uppercase().into_bytes());
        Self { upper_case: Redactor::of_forms(upper_case.collect()), exact }
    }

    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.exact.as_ref().map_or(text.into(), |redactor| redactor.text(text).into())
    }

    /// For text that hb has put in upper case, along with any secret in it.
    pub(crate) fn redact_upper_case<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.upper_case.as_ref().map_or(text.into(), |redactor| redactor.text(text).into())
    }

    /// For a body that is about to be shortened. Afterwards, a secret that was cut in half could not be found.
    pub(crate) fn reader<'a>(&self, source: impl BufRead + 'a) -> Box<dyn BufRead + 'a> {
        let Some(redactor) = &self.exact else { return Box::new(source) };
        let reader =
            RedactingReader { source, redaction: redactor.start(), output: Cursor::default() };
        Box::new(BufReader::new(reader))
    }
}

impl<R: BufRead> Read for RedactingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.output.fill_buf()?.is_empty() {
            let chunk = self.source.fill_buf()?;
            let length = chunk.len();
            let more = if length == 0 { MoreInput::Never } else { MoreInput::Later };
            self.output = Cursor::new(self.redaction.feed(chunk, more));
            self.source.consume(length);
            if length == 0 {
                break;
            }
        }
        self.output.read(buffer)
    }
}
