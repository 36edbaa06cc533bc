//! Reads and writes the frames of a WebSocket, a piece at a time. Each is checked and framed anew.

use std::io::{self, Cursor};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use crate::digest::random_bytes;

const MAX_CONTROL_BYTES: u64 = 125;
const PIECE_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub(super) opcode: OpCode,
    pub(super) is_final: bool,
    pub(super) length: u64,
}

#[derive(Debug)]
pub(super) enum Fault {
    /// The connection has ended.
    Gone,
    /// The peer broke the protocol in this way.
    Illegal(&'static str),
}

pub(super) struct Reader<R> {
    io: R,
    /// Clients mask their frames, and servers do not.
    from_client: bool,
    unread: BytesMut,
    /// What is left of the present frame.
    left: u64,
    mask: Mask,
    inside_message: bool,
}

pub(super) struct Writer<W> {
    io: W,
    to_origin: bool,
    unwritten: Vec<u8>,
    left: u64,
    mask: Mask,
}

/// A masking key, turned to the place that it has reached.
#[derive(Clone, Copy)]
struct Mask(Option<[u8; 4]>);

impl Head {
    pub(super) fn whole(opcode: OpCode, length: u64) -> Self {
        Self { opcode, is_final: true, length }
    }

    pub(super) fn is_close(self) -> bool {
        self.opcode == OpCode::Control(Control::Close)
    }
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub(super) fn new(io: R, from_client: bool) -> Self {
        Self {
            io,
            from_client,
            unread: BytesMut::new(),
            left: 0,
            mask: Mask(None),
            inside_message: false,
        }
    }

    /// The next frame's head. All pieces of the one before must have been taken.
    pub(super) async fn head(&mut self) -> Result<Head, Fault> {
        let (header, length) = loop {
            let mut cursor = Cursor::new(&self.unread[..]);
            if let Some(parsed) =
                FrameHeader::parse(&mut cursor).map_err(|_| Fault::Illegal("an unknown opcode"))?
            {
                let used = usize::try_from(cursor.position()).unwrap_or_default();
                self.unread.advance(used);
                break parsed;
            }
            self.fill(1024).await?;
        };
        let FrameHeader { is_final, opcode, mask, .. } = header;
        let fault = match opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => Some("an extension's bit"),
            _ if mask.is_some() != self.from_client => Some("the wrong masking"),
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
        fault.map_or(Ok(Head { opcode, is_final, length }), |fault| Err(Fault::Illegal(fault)))
    }

    /// The next piece of the frame, unmasked, or `None` at its end.
    pub(super) async fn piece(&mut self) -> Result<Option<BytesMut>, Fault> {
        let left = usize::try_from(self.left).unwrap_or(usize::MAX);
        if left == 0 {
            return Ok(None);
        } else if self.unread.is_empty() {
            self.fill(left.min(PIECE_BYTES)).await?;
        }
        let mut piece = self.unread.split_to(left.min(self.unread.len()));
        self.left -= piece.len() as u64;
        self.mask.apply(&mut piece);
        Ok(Some(piece))
    }

    /// All that is left of a control frame.
    pub(super) async fn rest(&mut self) -> Result<Vec<u8>, Fault> {
        let mut payload = Vec::new();
        while let Some(piece) = self.piece().await? {
            payload.extend(piece);
        }
        Ok(payload)
    }

    pub(super) fn into_inner(self) -> R {
        self.io
    }

    async fn fill(&mut self, room: usize) -> Result<(), Fault> {
        self.unread.reserve(room);
        match self.io.read_buf(&mut self.unread).await {
            Ok(1..) => Ok(()),
            _ => Err(Fault::Gone),
        }
    }
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub(super) fn new(io: W, to_origin: bool) -> Self {
        Self { io, to_origin, unwritten: Vec::new(), left: 0, mask: Mask(None) }
    }

    /// Starts a frame. It fails if the one before was left unfinished.
    pub(super) async fn head(&mut self, Head { opcode, is_final, length }: Head) -> io::Result<()> {
        if self.left > 0 || !self.unwritten.is_empty() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // With a key of its own choosing, a client could make a frame look like a request.
        let mask =
            self.to_origin.then(|| random_bytes().first_chunk().copied().unwrap_or_default());
        let header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
        header.format(length, &mut self.unwritten).map_err(io::Error::other)?;
        (self.left, self.mask) = (length, Mask(mask));
        if length == 0 { self.piece(&[]).await } else { Ok(()) }
    }

    pub(super) async fn piece(&mut self, piece: &[u8]) -> io::Result<()> {
        let start = self.unwritten.len();
        self.unwritten.extend_from_slice(piece);
        self.mask.apply(self.unwritten.get_mut(start..).unwrap_or_default());
        self.io.write_all(&self.unwritten).await?;
        self.unwritten = Vec::new();
        self.left = self.left.saturating_sub(piece.len() as u64);
        self.io.flush().await
    }

    pub(super) async fn control(&mut self, opcode: OpCode, payload: &[u8]) -> io::Result<()> {
        self.head(Head::whole(opcode, payload.len() as u64)).await?;
        self.piece(payload).await
    }

    pub(super) async fn close(&mut self, code: u16, reason: &str) -> io::Result<()> {
        let reason = reason.get(..reason.floor_char_boundary(123)).unwrap_or_default();
        self.control(
            OpCode::Control(Control::Close),
            &[&code.to_be_bytes(), reason.as_bytes()].concat(),
        )
        .await
    }

    pub(super) async fn shutdown(&mut self) -> io::Result<()> {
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
