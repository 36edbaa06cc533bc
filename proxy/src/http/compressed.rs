//! Decompresses a request's body for the user and the policy engine. What is sent is always the original body.

use std::io::{self, BufRead, BufReader, Read, Take};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::header::{CONTENT_ENCODING, HeaderMap};

/// The limit on a body's decompressed size, and on the window that it may ask for.
const MAX_BYTES: u64 = 1 << MAX_WINDOW_BITS;
pub(crate) const MAX_WINDOW_BITS: u32 = 24;

/// The content codings, in lower case. It is empty for a plain body.
pub(crate) fn coding(headers: &HeaderMap) -> String {
    let values = headers.get_all(CONTENT_ENCODING).iter();
    let values =
        values.map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_lowercase());
    values.filter(|name| !name.is_empty() && name != "identity").collect::<Vec<_>>().join(", ")
}

/// Fails at its limit, where a plain `Take` would look like the end of the body.
struct Bounded<R>(Take<R>);

/// A reader of the decompressed `body`, which fails past [`MAX_BYTES`]. `None` if the coding is not supported.
pub(crate) fn open<'a>(coding: &str, mut body: impl BufRead + 'a) -> Option<Box<dyn BufRead + 'a>> {
    let content: Box<dyn Read + 'a> = match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        // Clients disagree on whether `deflate` has zlib's wrapper.
        "deflate" if is_zlib(body.fill_buf().ok()?) => Box::new(ZlibDecoder::new(body)),
        "deflate" => Box::new(DeflateDecoder::new(body)),
        "br" => {
            let mut brotli = Decompressor::new(body, 4096);
            brotli.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
            Box::new(brotli)
        }
        "zstd" => {
            let mut zstd = zstd::Decoder::with_buffer(body).ok()?;
            zstd.window_log_max(MAX_WINDOW_BITS).ok()?;
            Box::new(zstd)
        }
        _ => return None,
    };
    Some(Box::new(BufReader::new(Bounded(content.take(MAX_BYTES + 1)))))
}

/// The same, but reading fails at once if the coding is not supported.
pub(crate) fn open_or_fail<'a>(coding: &str, body: impl BufRead + 'a) -> Box<dyn BufRead + 'a> {
    open(coding, body).unwrap_or_else(|| Box::new(BufReader::new(Bounded(io::empty().take(0)))))
}

pub(crate) fn is_zlib(start: &[u8]) -> bool {
    match *start {
        [method, flags, ..] => {
            method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
        }
        _ => start == [0x78],
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.read(buffer)
        }
    }
}
