//! Reads and writes the frames of a WebSocket, a chunk at a time. Each frame is validated and encoded again.

use std::io::{self, Cursor};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use crate::digest::random_bytes;

const MAX_CONTROL_BYTES: u64 = 125;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FrameHead {
    pub(crate) opcode: OpCode,
    pub(crate) is_final: bool,
    pub(crate) length: u64,
}

#[derive(Debug)]
pub(crate) enum FrameError {
    /// The connection has ended.
    Disconnected,
    /// The peer broke the protocol in this way.
    Protocol(&'static str),
}

/// Who is at the other end. Frames from a client and to an origin server are masked, and the others are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Client,
    Origin,
}

pub(crate) struct FrameReader<R> {
    io: R,
    peer: Peer,
    unread: BytesMut,
    /// The bytes that are left of the current frame.
    left: u64,
    mask: Mask,
    inside_message: bool,
}

pub(crate) struct FrameWriter<W> {
    io: W,
    peer: Peer,
    unwritten: Vec<u8>,
    left: u64,
    mask: Mask,
}

/// A masking key, rotated so that it starts at the next byte.
#[derive(Clone, Copy)]
struct Mask(Option<[u8; 4]>);

impl FrameHead {
    pub(crate) fn whole(opcode: OpCode, length: u64) -> Self {
        Self { opcode, is_final: true, length }
    }
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub(crate) fn new(io: R, peer: Peer) -> Self {
        Self { io, peer, unread: BytesMut::new(), left: 0, mask: Mask(None), inside_message: false }
    }

    /// The next frame's head. All chunks of the previous frame must have been read.
    pub(crate) async fn next_frame(&mut self) -> Result<FrameHead, FrameError> {
        let (header, length) = loop {
            let mut cursor = Cursor::new(&self.unread[..]);
            if let Some(parsed) = FrameHeader::parse(&mut cursor)
                .map_err(|_| FrameError::Protocol("an unknown opcode"))?
            {
                let used = usize::try_from(cursor.position()).unwrap_or_default();
                self.unread.advance(used);
                break parsed;
            }
            self.fill(1024).await?;
        };
        let FrameHeader { is_final, opcode, mask, .. } = header;
        let violation = match opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => Some("an extension's bit"),
            _ if mask.is_some() != (self.peer == Peer::Client) => Some("the wrong masking"),
            _ if length > i64::MAX as u64 => Some("an impossible length"),
            OpCode::Control(Control::Reserved(_)) | OpCode::Data(Data::Reserved(_)) => {
                Some("an unknown opcode")
            }
            OpCode::Control(_) => {
                (!is_final || length > MAX_CONTROL_BYTES).then_some("too much in a control frame")
            }
            OpCode::Data(kind) => {
                let was_inside = std::mem::replace(&mut self.inside_message, !is_final);
                (was_inside != (kind == Data::Continue)).then_some("a fragment out of order")
            }
        };
        (self.left, self.mask) = (length, Mask(mask));
        violation.map_or(Ok(FrameHead { opcode, is_final, length }), |violation| {
            Err(FrameError::Protocol(violation))
        })
    }

    /// The next chunk of the frame, unmasked, or `None` at its end.
    pub(crate) async fn next_chunk(&mut self) -> Result<Option<BytesMut>, FrameError> {
        let left = usize::try_from(self.left).unwrap_or(usize::MAX);
        if left == 0 {
            return Ok(None);
        } else if self.unread.is_empty() {
            self.fill(left.min(CHUNK_BYTES)).await?;
        }
        let mut chunk = self.unread.split_to(left.min(self.unread.len()));
        self.left -= chunk.len() as u64;
        self.mask.apply(&mut chunk);
        Ok(Some(chunk))
    }

    /// The whole payload of the current control frame.
    pub(crate) async fn control_payload(&mut self) -> Result<Vec<u8>, FrameError> {
        let mut payload = Vec::new();
        while let Some(chunk) = self.next_chunk().await? {
            payload.extend(chunk);
        }
        Ok(payload)
    }

    pub(crate) fn into_inner(self) -> R {
        self.io
    }

    async fn fill(&mut self, capacity: usize) -> Result<(), FrameError> {
        self.unread.reserve(capacity);
        match self.io.read_buf(&mut self.unread).await {
            Ok(1..) => Ok(()),
            _ => Err(FrameError::Disconnected),
        }
    }
}

impl<W: AsyncWrite + Unpin> FrameWriter<W> {
    pub(crate) fn new(io: W, peer: Peer) -> Self {
        Self { io, peer, unwritten: Vec::new(), left: 0, mask: Mask(None) }
    }

    /// Starts a frame. It fails if the previous one was left unfinished.
    pub(crate) async fn start_frame(
        &mut self,
        FrameHead { opcode, is_final, length }: FrameHead,
    ) -> io::Result<()> {
        if self.left > 0 || !self.unwritten.is_empty() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // The key is new. With a key of its own choosing, a client could make a frame look like a request.
        let mask = (self.peer == Peer::Origin)
            .then(|| random_bytes().first_chunk().copied().unwrap_or_default());
        let header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
        header.format(length, &mut self.unwritten).map_err(io::Error::other)?;
        (self.left, self.mask) = (length, Mask(mask));
        if length == 0 { self.write_chunk(&[]).await } else { Ok(()) }
    }

    pub(crate) async fn write_chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        let start = self.unwritten.len();
        self.unwritten.extend_from_slice(chunk);
        self.mask.apply(self.unwritten.get_mut(start..).unwrap_or_default());
        self.io.write_all(&self.unwritten).await?;
        self.unwritten = Vec::new();
        self.left = self.left.saturating_sub(chunk.len() as u64);
        self.io.flush().await
    }

    pub(crate) async fn write_control(
        &mut self,
        control: Control,
        payload: &[u8],
    ) -> io::Result<()> {
        self.start_frame(FrameHead::whole(OpCode::Control(control), payload.len() as u64)).await?;
        self.write_chunk(payload).await
    }

    pub(crate) async fn shutdown(&mut self) -> io::Result<()> {
        self.io.shutdown().await
    }
}

impl Mask {
    fn apply(&mut self, bytes: &mut [u8]) {
        let Some(key) = &mut self.0 else { return };
        for word in bytes.chunks_mut(4) {
            word.iter_mut().zip(*key).for_each(|(byte, key)| *byte ^= key);
        }
        key.rotate_left(bytes.len() % 4);
    }
}

/// The payload of a closing frame. `reason` is cut to fit.
pub(crate) fn close_payload(code: CloseCode, reason: &str) -> Vec<u8> {
    let reason = reason.get(..reason.floor_char_boundary(123)).unwrap_or_default();
    [&u16::from(code).to_be_bytes(), reason.as_bytes()].concat()
}
