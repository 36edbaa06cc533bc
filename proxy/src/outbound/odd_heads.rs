//! Lets hyper read the replies that a browser reads, though they break the rules of HTTP/1.1.
//!
//! An odd head is rewritten to mean what Chromium takes it for. That is safe, since the reply is framed anew
//! for the client, and the connection then carries no other request.

use std::borrow::Cow;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connection::MAX_REPLY_HEAD_BYTES;
use super::keep_alive::KeepAlive;
use super::strict_head;
use crate::io::{Io, delegate_async_write};

/// How many stray bytes may come before the status line, such as a line break after the last reply.
const MAX_STRAY_BYTES: usize = 4;

/// The transfer codings that change the content. hb cannot look for a secret in those, so it refuses them.
const COMPRESSIONS: [&str; 7] =
    ["br", "compress", "deflate", "gzip", "x-compress", "x-gzip", "zstd"];

pub(super) struct HeadMender {
    io: Io,
    next_reply: NextReply,
    /// Read, and not yet looked at as a whole head.
    unmended: BytesMut,
    /// How much of `unmended` is known to have no end of a head.
    searched: usize,
    mended: BytesMut,
}

/// Tells a [`HeadMender`] that the next bytes are a head.
#[derive(Clone)]
pub(super) struct NextReply(Arc<Expectation>);

struct Expectation {
    is_head: AtomicBool,
    refuses_codings: AtomicBool,
    keep_alive: KeepAlive,
}

/// What to do about a transfer coding that hyper will not undo. It could hide a secret from the search for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codings {
    Ignore,
    Refuse,
}

impl NextReply {
    pub(super) fn expect(&self, codings: Codings) {
        self.0.refuses_codings.store(codings == Codings::Refuse, Ordering::Release);
        self.0.is_head.store(true, Ordering::Release);
    }

    pub(super) fn keep_alive(&self) -> &KeepAlive {
        &self.0.keep_alive
    }

    /// Returns whether `bytes` start with a head that needs no mending.
    fn note_head(&self, bytes: &[u8]) -> bool {
        let head = strict_head::read(bytes);
        self.keep_alive().set_strict(head.as_ref().is_some_and(|head| head.keeps_connection));
        head.is_some()
    }

    fn codings(&self) -> Codings {
        if self.0.refuses_codings.load(Ordering::Acquire) {
            Codings::Refuse
        } else {
            Codings::Ignore
        }
    }
}

impl HeadMender {
    pub(super) fn new(io: Io, keep_alive: KeepAlive) -> (Self, NextReply) {
        let next_reply = NextReply(Arc::new(Expectation {
            is_head: false.into(),
            refuses_codings: false.into(),
            keep_alive,
        }));
        let (unmended, mended) = Default::default();
        (Self { io, next_reply: next_reply.clone(), unmended, searched: 0, mended }, next_reply)
    }

    /// Moves each whole head on. After the final one, or one that is past mending, all else follows as it is.
    fn mend_heads(&mut self, has_ended: bool) {
        let (mut is_final, mut is_stuck) = (false, false);
        while !is_final && !is_stuck {
            let start = status_line_start(&self.unmended);
            let from = self.searched.saturating_sub(2).max(start.unwrap_or(0));
            let end = start.and_then(|_| Some(from + head_end(self.unmended.get(from..)?)?));
            let Some((start, end)) = start.zip(end) else {
                let length = self.unmended.len();
                let is_no_http = start.is_none() && length >= MAX_STRAY_BYTES + "HTTP".len();
                is_final = has_ended || is_no_http || length > MAX_REPLY_HEAD_BYTES as usize;
                (is_stuck, self.searched) = (true, length);
                continue;
            };
            let head = self.unmended.split_to(end);
            self.next_reply.note_head(&head);
            let status = StatusLine::read(head.get(start..).unwrap_or_default());
            is_final = !matches!(status.code, [b'1', _, _] if status.code != b"101");
            match mend(&unfold(&head), &status, self.next_reply.codings()) {
                Some(mended) => self.mended.extend_from_slice(&mended),
                None => self.mended.unsplit(head),
            }
            self.searched = 0;
        }
        if is_final {
            self.next_reply.0.is_head.store(false, Ordering::Release);
            self.mended.unsplit(std::mem::take(&mut self.unmended));
            self.searched = 0;
        }
    }
}

impl AsyncRead for HeadMender {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.mended.is_empty() {
            let before = buf.filled().len();
            let result = ready!(Pin::new(&mut this.io).poll_read(cx, buf));
            let read = buf.filled().get(before..).unwrap_or_default();
            let has_ended = read.is_empty();
            match has_ended {
                true => this.next_reply.keep_alive().note_end(),
                false => this.next_reply.keep_alive().note_bytes(),
            }
            let is_head = &this.next_reply.0.is_head;
            if result.is_err() || !is_head.load(Ordering::Acquire) {
                return Poll::Ready(result);
            }
            if this.unmended.is_empty() && this.next_reply.note_head(read) {
                is_head.store(false, Ordering::Release);
                return Poll::Ready(Ok(()));
            }
            this.unmended.extend_from_slice(read);
            buf.set_filled(before);
            this.mend_heads(has_ended);
            if has_ended {
                break;
            }
        }
        let length = this.mended.len().min(buf.remaining());
        buf.put_slice(this.mended.get(..length).unwrap_or_default());
        this.mended.advance(length);
        if this.mended.is_empty() {
            // An idle connection keeps no buffer.
            this.mended = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for HeadMender {
    delegate_async_write!();
}

struct StatusLine<'a> {
    is_http11: bool,
    code: &'a [u8],
}

impl<'a> StatusLine<'a> {
    /// A version that cannot be read is 1.0, and a missing code is 200.
    fn read(head: &'a [u8]) -> Self {
        let line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let is_http11 = match words.next().and_then(|word| word.get("HTTP".len()..)) {
            Some(&[b'/', major, b'.', minor, ..])
                if major.is_ascii_digit() && minor.is_ascii_digit() =>
            {
                (major, minor) >= (b'1', b'1')
            }
            _ => false,
        };
        let digits = words.next().and_then(|word| word.split(|byte| !byte.is_ascii_digit()).next());
        Self { is_http11, code: digits.filter(|digits| !digits.is_empty()).unwrap_or(b"200") }
    }
}

fn status_line_start(bytes: &[u8]) -> Option<usize> {
    bytes
        .windows("HTTP".len())
        .take(MAX_STRAY_BYTES + 1)
        .position(|word| word.eq_ignore_ascii_case(b"HTTP"))
}

/// The length up to and including the first empty line.
fn head_end(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|at| match bytes.get(at + 1..)? {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

/// Joins each line that starts with a space or a tab to the header before it.
fn unfold(head: &[u8]) -> Cow<'_, [u8]> {
    let start = status_line_start(head).unwrap_or_default();
    let mut unfolded = Cow::Borrowed(head);
    for at in memchr::memchr_iter(b'\n', head).filter(|at| *at > start).skip(1) {
        if matches!(head.get(at + 1), Some(b' ' | b'\t')) {
            let line_break = unfolded.to_mut().get_mut(at - 1..=at).unwrap_or_default();
            line_break
                .iter_mut()
                .filter(|byte| b"\r\n".contains(byte))
                .for_each(|byte| *byte = b' ');
        }
    }
    unfolded
}

/// `None` if hyper reads `head` as a browser would, or if it is to be refused as it is.
fn mend(head: &[u8], status: &StatusLine<'_>, unknown: Codings) -> Option<Vec<u8>> {
    let start = status_line_start(head)?;
    let mut lines = head.get(start..)?.split_inclusive(|byte| *byte == b'\n');
    let is_usual_start = start == 0 && is_usual_status_line(lines.next()?);
    let headers = || {
        let lines = head.get(start..).unwrap_or_default().split_inclusive(|byte| *byte == b'\n');
        lines.skip(1).filter(|line| !line.trim_ascii().is_empty())
    };
    let codings: Vec<_> = headers().flat_map(|line| values(line, "transfer-encoding")).collect();
    let is_chunked =
        status.is_http11 && codings.iter().any(|coding| coding.eq_ignore_ascii_case(b"chunked"));
    let is_bad_length = |line: &[u8]| {
        values(line, "content-length")
            .any(|value| value.is_empty() || !value.iter().all(u8::is_ascii_digit))
    };
    let is_usual_coding = codings.len() == usize::from(is_chunked);
    let is_compression = |coding: &&[u8]| {
        let coding = coding.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
        COMPRESSIONS.iter().any(|name| coding.eq_ignore_ascii_case(name.as_bytes()))
    };
    let stays_coded = || {
        let changing = codings.iter().filter(|coding| !coding.eq_ignore_ascii_case(b"identity"));
        changing.count() > usize::from(is_chunked)
    };
    let lengths_differ = || {
        let mut lengths = headers().flat_map(|line| values(line, "content-length"));
        lengths.next().is_some_and(|first| lengths.any(|other| other != first))
    };
    if is_usual_start && is_usual_coding && !headers().any(is_bad_length)
        || codings.iter().any(is_compression)
        || unknown == Codings::Refuse && stays_coded()
        || lengths_differ()
    {
        return None;
    }
    let version: &[u8] = if status.is_http11 { b"HTTP/1.1 " } else { b"HTTP/1.0 " };
    let mut mended = [version, status.code, b" \r\n"].concat();
    let is_kept =
        |line: &&[u8]| !is_bad_length(line) && values(line, "transfer-encoding").next().is_none();
    mended.extend(headers().filter(is_kept).flatten());
    if is_chunked {
        mended.extend(b"Transfer-Encoding: chunked\r\n");
    }
    if status.code != b"101" {
        mended.extend(b"Connection: close\r\n");
    }
    mended.extend(b"\r\n");
    Some(mended)
}

fn is_usual_status_line(line: &[u8]) -> bool {
    let Some([b'0' | b'1', b' ', rest @ ..]) = line.strip_prefix(b"HTTP/1.") else { return false };
    let rest = rest.strip_suffix(b"\r\n").unwrap_or(rest);
    rest.split_first_chunk::<3>().is_some_and(|(code, reason)| {
        code.iter().all(u8::is_ascii_digit)
            && matches!(reason, [] | [b' ', ..])
            && !reason.iter().any(u8::is_ascii_control)
    })
}

/// The comma-separated values of `line`, if it is the header `name`.
fn values<'a>(line: &'a [u8], name: &str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let rest = line
        .split_at_checked(name.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(name.as_bytes()));
    let value = rest.and_then(|(_, rest)| rest.trim_ascii_start().strip_prefix(b":"));
    value.into_iter().flat_map(|value| value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    async fn mended(reply: &'static str, piece_bytes: usize) -> String {
        let (mut origin, io) = duplex(piece_bytes);
        tokio::spawn(async move { origin.write_all(reply.as_bytes()).await });
        let (mut mender, next_reply) =
            HeadMender::new(Box::new(io), KeepAlive::new(Default::default()));
        next_reply.expect(Codings::Ignore);
        let mut text = String::new();
        mender.read_to_string(&mut text).await.unwrap();
        text
    }

    #[tokio::test]
    async fn head_is_mended_however_it_is_split_and_the_body_is_left_alone() {
        let usual = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nhttp 500\n\n";
        for (reply, expected) in [
            (usual, usual),
            ("SSH-2.0-OpenSSH\r\n", "SSH-2.0-OpenSSH\r\n"),
            ("HTTP/1.1 200 OK\r\nCut", "HTTP/1.1 200 OK\r\nCut"),
            (
                "\r\n\r\nhttp/2.0  404\nA: b\n\nhttp\n\n",
                "HTTP/1.1 404 \r\nA: b\nConnection: close\r\n\r\nhttp\n\n",
            ),
            (
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nok",
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\nContent-Length: 2\r\nConnection: close\r\n\r\nok",
            ),
        ] {
            for piece_bytes in [1, 2, 3, 7, 4096] {
                assert_eq!(mended(reply, piece_bytes).await, expected, "{piece_bytes}");
            }
        }
    }
}
