//! Corrects behaviour of hyper's HTTP/1 server that has no hook, by sitting between hyper and the socket.
//!
//! - hyper answers a request that it cannot parse with a bare 400. Any bytes that it writes while no
//!   request is being answered are that reply, and are dropped so that a refusal can take its place.
//! - It stops reading once it has bytes that it does not need yet, and then misses that the client
//!   has left. While a request waits, the socket is read ahead, so that its hold is withdrawn.
//! - It drops what it has buffered when a body fails, status line included. So a cut waits its turn.
//! - It drops trailers that were not both asked for and announced. They are put in at the last chunk.
//! - Its time-out for a head includes the idle time before it. Here it starts at the first byte.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use hyper::body::Body as _;
use hyper::{HeaderMap, Response, header};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::time::Instant;
use tokio_util::io::poll_read_buf;

use crate::http::body::{Body, Length, poll_frame, wrap};
use crate::io::Io;
use crate::lock;

const READ_AHEAD_BYTES: usize = 256 << 10;
const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// Tracks whether a connection is reading a request, answering one, or between the two.
#[derive(Debug)]
pub(super) struct Turn(Mutex<TurnState>);

#[derive(Debug, Default)]
struct TurnState {
    /// The replies that hyper has not finished with.
    answering: usize,
    /// The request bodies that have not been read to their end.
    receiving: usize,
    /// Set from a request's start until its reply has left hyper's buffer.
    is_replying: bool,
    /// Set while a request waits to be admitted.
    waiting: bool,
    /// Set once requests behind a waiting one were too many to keep. The connection then ends.
    skipped: bool,
    head_began: Option<Instant>,
    /// Set by a body that goes on only once hyper's buffer is empty.
    awaits_flush: bool,
    /// What to write in place of [`LAST_CHUNK`].
    ending: Option<Bytes>,
}

/// Lives from a request's start until hyper drops the reply's body.
pub(super) struct Answering(Arc<Turn>);

/// Lives for as long as a request's body is being read.
pub(super) struct Receiving(Arc<Turn>);

/// Lives for as long as a request waits to be admitted.
pub(super) struct Waiting<'a>(&'a Turn);

/// The socket as hyper sees it.
pub(super) struct TurnIo {
    io: Io,
    turn: Arc<Turn>,
    dropped_reply: bool,
    ahead: BytesMut,
}

impl Default for Turn {
    fn default() -> Self {
        Self(Mutex::new(TurnState { head_began: Some(Instant::now()), ..TurnState::default() }))
    }
}

impl Turn {
    /// Until this is dropped, the connection ends if the client leaves.
    pub(super) fn watch_for_disconnect(&self) -> Waiting<'_> {
        self.state().waiting = true;
        Waiting(self)
    }

    pub(super) fn begin(self: &Arc<Self>) -> Answering {
        let mut state = self.state();
        state.answering += 1;
        (state.is_replying, state.head_began) = (true, None);
        Answering(self.clone())
    }

    pub(super) fn receive(self: &Arc<Self>) -> Receiving {
        self.state().receiving += 1;
        Receiving(self.clone())
    }

    /// When the head that is being read began. The first begins with the connection.
    pub(super) fn head_began(&self) -> Option<Instant> {
        self.state().head_began
    }

    pub(super) fn is_between_requests(&self) -> bool {
        let state = self.state();
        !state.is_replying && !state.skipped && state.receiving == 0 && state.head_began.is_none()
    }

    pub(super) fn has_skipped(&self) -> bool {
        self.state().skipped
    }

    fn state(&self) -> MutexGuard<'_, TurnState> {
        lock(&self.0)
    }
}

impl Answering {
    /// Wraps the reply's body, so that trailers and errors wait until hyper's buffer is empty.
    pub(super) fn wrap_reply(self, mut response: Response<Body>) -> Response<Body> {
        let mut length = Length::Same;
        if response.headers().contains_key(header::TRAILER) && !response.body().is_end_stream() {
            response.headers_mut().remove(header::CONTENT_LENGTH);
            length = Length::Unknown;
        }
        let mut last = None;
        response.map(|body| {
            wrap(body, length, move |body, cx| {
                let answering = &self;
                if last.is_none() {
                    last = match ready!(poll_frame(body, cx))
                        .map(|next| next.map(|frame| frame.into_trailers()))
                    {
                        None => return Poll::Ready(None),
                        Some(Ok(Err(data))) => return Poll::Ready(Some(Ok(data))),
                        Some(Ok(Ok(trailers))) => Some(Ok(trailers)),
                        Some(Err(cut)) => Some(Err(cut)),
                    };
                    answering.0.state().awaits_flush = true;
                }
                let mut state = answering.0.state();
                match last.take_if(|_| !state.awaits_flush) {
                    None => Poll::Pending,
                    Some(Err(cut)) => Poll::Ready(Some(Err(cut))),
                    Some(Ok(trailers)) => {
                        state.ending = Some(
                            [b"0\r\n", field_lines(&trailers).as_slice(), b"\r\n"].concat().into(),
                        );
                        Poll::Ready(None)
                    }
                }
            })
        })
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.state().answering -= 1;
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting = false;
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        self.0.state().receiving -= 1;
    }
}

pub(super) fn field_lines(fields: &HeaderMap) -> Vec<u8> {
    let lines = fields
        .iter()
        .flat_map(|(name, value)| [name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"]);
    lines.flatten().copied().collect()
}

impl TurnIo {
    pub(super) fn new(io: Io, turn: Arc<Turn>) -> Self {
        Self { io, turn, dropped_reply: false, ahead: BytesMut::new() }
    }

    /// The connection, what was read ahead, and whether the client is still owed a reply.
    pub(super) fn into_parts(self) -> (Io, Bytes, bool) {
        (self.io, self.ahead.freeze(), self.dropped_reply)
    }

    /// Puts `bytes` in front of what is still to be read.
    pub(super) fn put_back(&mut self, bytes: &[u8]) {
        self.ahead = bytes.iter().chain(&self.ahead).collect();
    }

    /// Waits until there is something to read, or the end.
    pub(super) async fn next_bytes(&mut self) -> io::Result<()> {
        if self.ahead.is_empty() {
            self.io.read_buf(&mut self.ahead).await?;
        }
        Ok(())
    }

    fn read_ahead(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let mut state = self.turn.state();
        while state.waiting {
            // Only pipelined requests can follow a whole request, and a client must be ready to repeat those.
            state.skipped |= self.ahead.len() >= READ_AHEAD_BYTES && state.receiving == 0;
            if state.skipped {
                self.ahead.clear();
                self.ahead.reserve(READ_AHEAD_BYTES / 4);
            } else if self.ahead.len() >= READ_AHEAD_BYTES {
                break;
            }
            match poll_read_buf(Pin::new(&mut self.io), cx, &mut self.ahead)? {
                Poll::Ready(0) => return Err(io::ErrorKind::ConnectionAborted.into()),
                // hyper may be waiting for these very bytes.
                Poll::Ready(_) => cx.waker().wake_by_ref(),
                Poll::Pending => break,
            }
        }
        Ok(())
    }
}

impl AsyncRead for TurnIo {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { io, turn, ahead, .. } = self.get_mut();
        let mut state = turn.state();
        if state.skipped {
            return Poll::Pending;
        } else if ahead.is_empty() {
            ready!(Pin::new(io).poll_read(cx, buf))?;
        } else {
            buf.put_slice(&ahead.split_to(ahead.len().min(buf.remaining())));
        }
        if !state.is_replying && state.receiving == 0 {
            state.head_began.get_or_insert_with(Instant::now);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TurnIo {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { io, turn, dropped_reply, .. } = self.get_mut();
        let mut state = turn.state();
        if !state.is_replying {
            *dropped_reply = true;
            return Poll::Ready(Ok(bufs.iter().map(|buf| buf.len()).sum()));
        }
        let at_last_chunk =
            || bufs.iter().flat_map(|buf| buf.iter()).take(LAST_CHUNK.len()).eq(LAST_CHUNK);
        if let Some(ending) = state.ending.as_mut().filter(|_| at_last_chunk()) {
            while !ending.is_empty() {
                match ready!(Pin::new(&mut *io).poll_write(cx, ending))? {
                    0 => return Poll::Ready(Ok(0)),
                    written => ending.advance(written),
                }
            }
            state.ending = None;
            return Poll::Ready(Ok(LAST_CHUNK.len()));
        }
        state.ending = None;
        Pin::new(io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes each time that it is polled, but only once its own buffer is empty.
        self.read_ahead(cx)?;
        ready!(Pin::new(&mut self.io).poll_flush(cx))?;
        let mut state = self.turn.state();
        state.is_replying &= state.answering > 0;
        if std::mem::take(&mut state.awaits_flush) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
