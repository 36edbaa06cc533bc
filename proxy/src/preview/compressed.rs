//! Opens a compressed body for a person to read. What is sent is always the body as it came.

use std::io::{self, BufRead, Read};

use brotli_decompressor::{BrotliDecoderParameter, Decompressor};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use hyper::header::{CONTENT_ENCODING, HeaderMap};

/// The most that is taken out of one body, and the most memory that it may ask for.
const MAX_BYTES: u64 = 16 << 20;

/// The request's content codings, in lower case. It is empty for a plain body.
pub(super) fn coding(headers: &HeaderMap) -> String {
    let values = headers.get_all(CONTENT_ENCODING).iter();
    let values =
        values.map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_lowercase());
    values.filter(|name| !name.is_empty() && name != "identity").collect::<Vec<_>>().join(", ")
}

/// The content of `body`, up to [`MAX_BYTES`]. `None` if it cannot be opened.
pub(super) fn open<'a, R: BufRead>(
    coding: &str,
    body: &'a mut R,
) -> Option<impl Read + use<'a, R>> {
    let content: Box<dyn Read> = match coding {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        // Clients disagree on whether `deflate` has zlib's wrapper.
        "deflate" if is_zlib(body).ok()? => Box::new(ZlibDecoder::new(body)),
        "deflate" => Box::new(DeflateDecoder::new(body)),
        "br" => {
            let mut brotli = Decompressor::new(body, 4096);
            brotli.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
            Box::new(brotli)
        }
        "zstd" => {
            let mut zstd = zstd::Decoder::with_buffer(body).ok()?;
            zstd.window_log_max(MAX_BYTES.ilog2()).ok()?;
            Box::new(zstd)
        }
        _ => return None,
    };
    Some(content.take(MAX_BYTES))
}

fn is_zlib(body: &mut impl BufRead) -> io::Result<bool> {
    Ok(matches!(*body.fill_buf()?, [method, flags, ..]
        if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)))
}
