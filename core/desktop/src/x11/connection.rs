//! A connection to the sandbox's X server: requests, replies and synthetic input.

use std::io;
use std::time::Duration;

use hb_api::Result;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use x11rb_protocol::protocol::xproto::{self, KeyButMask, Setup, SetupRequest};
use x11rb_protocol::protocol::{damage, res, shape, xtest};
use x11rb_protocol::x11_utils::{ReplyRequest, Request, Serialize, TryParse};

use crate::error::{desktop_error, with_timeout};
use crate::screen::Point;
use crate::session::Session;

/// The limit on the replies to one batch of requests. A screenshot takes under 4 MiB.
const MAX_BYTES: usize = 8 << 20;

/// The first byte of a packet that is not an event.
const ERROR: u8 = 0;
const REPLY: u8 = 1;

/// The bit that marks an event as sent by a client.
const SENT: u8 = 0x80;

const EXTENSIONS: [&str; 4] = [
    xtest::X11_EXTENSION_NAME,
    res::X11_EXTENSION_NAME,
    shape::X11_EXTENSION_NAME,
    damage::X11_EXTENSION_NAME,
];

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(crate) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    unsent: Vec<u8>,
    /// The sequence number of the last request.
    sequence: u16,
    /// The resource ids of this client are `base` combined with any bits of `mask`.
    base: u32,
    mask: u32,
    last_id: u32,
    pub(crate) root: u32,
    pub(crate) ids: ServerIds,
    pub(super) events: EventsSeen,
    /// How long this connection has waited for the answer to a ping.
    pub(super) ping_wait: Duration,
}

/// Which kinds of events have arrived between the replies.
#[derive(Default)]
pub(super) struct EventsSeen {
    /// Something was drawn, or a window has changed.
    pub(super) change: bool,
    /// A client has sent a message, such as the answer to a ping.
    pub(super) client_message: bool,
}

/// The opcodes of the extensions and the atoms that hb uses. They are looked up once for each server.
#[derive(Clone, Copy, Default)]
pub(crate) struct ServerIds {
    extensions: [u8; 4],
    pub(crate) title: u32,
    pub(crate) role: u32,
    pub(crate) manager: u32,
    pub(crate) clipboard: u32,
    pub(super) active: u32,
    pub(super) protocols: u32,
    pub(super) ping: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum InputEvent {
    Key(u8, Press),
    Button(u8, Press),
    Move(Point),
}

#[derive(Clone, Copy)]
pub(crate) enum Press {
    Down,
    Up,
}

pub(crate) struct Pointer {
    pub(crate) position: Point,
    pub(crate) is_left_button_down: bool,
    pub(crate) has_caps_lock: bool,
}

impl Connection {
    pub(crate) async fn connect(session: &Session, ids: ServerIds) -> Result<Self> {
        Self::handshake(Box::new(session.connect(session.x_port()).await?), ids).await
    }

    /// Looks up the server's ids, which later connections can reuse.
    pub(crate) async fn look_up_ids(&mut self) -> Result<ServerIds> {
        let query =
            |name: &'static str| xproto::QueryExtensionRequest { name: name.as_bytes().into() };
        let replies = self.batch(EXTENSIONS.map(query)).await?;
        let mut extensions = [0; 4];
        for ((opcode, reply), name) in extensions.iter_mut().zip(replies).zip(EXTENSIONS) {
            let present = reply.filter(|extension| extension.present);
            *opcode =
                present.ok_or_else(|| desktop_error(format!("it lacks {name}")))?.major_opcode;
        }
        let mut atom = async |name: &str| {
            let name = name.as_bytes().to_vec().into();
            let request = xproto::InternAtomRequest { only_if_exists: false, name };
            self.call(request).await.map(|reply| reply.atom)
        };
        let ids = ServerIds {
            extensions,
            title: atom("_NET_WM_NAME").await?,
            role: atom("WM_WINDOW_ROLE").await?,
            manager: atom("_NET_SUPPORTING_WM_CHECK").await?,
            clipboard: atom("CLIPBOARD").await?,
            active: atom("_NET_ACTIVE_WINDOW").await?,
            protocols: atom("WM_PROTOCOLS").await?,
            ping: atom("_NET_WM_PING").await?,
        };
        self.ids = ids;
        Ok(ids)
    }

    /// The id of the client that created `window`.
    pub(crate) fn owner(&self, window: u32) -> u32 {
        window & !self.mask
    }

    pub(crate) fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.base | (self.last_id & self.mask)
    }

    /// Queues a request. It is sent together with the next request that has a reply.
    pub(crate) fn send<R: Request>(&mut self, request: R) -> u16 {
        let mut opcodes = EXTENSIONS.into_iter().zip(self.ids.extensions);
        let opcode =
            opcodes.find(|(name, _)| Some(*name) == R::EXTENSION_NAME).unwrap_or_default().1;
        self.unsent.extend(request.serialize(opcode).0);
        self.sequence = self.sequence.wrapping_add(1);
        self.sequence
    }

    /// Queues synthetic input. This does not check any tier.
    pub(crate) fn inject(&mut self, event: InputEvent) {
        let (type_, detail, [root_x, root_y]) = match event {
            InputEvent::Key(code, Press::Down) => (xproto::KEY_PRESS_EVENT, code, [0; 2]),
            InputEvent::Key(code, Press::Up) => (xproto::KEY_RELEASE_EVENT, code, [0; 2]),
            InputEvent::Button(button, Press::Down) => (xproto::BUTTON_PRESS_EVENT, button, [0; 2]),
            InputEvent::Button(button, Press::Up) => (xproto::BUTTON_RELEASE_EVENT, button, [0; 2]),
            InputEvent::Move(to) => (xproto::MOTION_NOTIFY_EVENT, 0, to),
        };
        self.send(xtest::FakeInputRequest { type_, detail, root_x, root_y, ..Default::default() });
    }

    /// Sends `requests` in one round trip. One that fails, as when its window is gone, has `None` for its reply.
    pub(crate) async fn batch<R: ReplyRequest>(
        &mut self,
        requests: impl IntoIterator<Item = R>,
    ) -> Result<Vec<Option<R::Reply>>> {
        let numbers: Vec<_> = requests.into_iter().map(|request| self.send(request)).collect();
        with_timeout(async {
            self.flush().await?;
            let mut replies = Vec::new();
            let mut bytes_left = MAX_BYTES;
            while let Some(wanted) = numbers.get(replies.len()) {
                let packet = self.read_packet(&mut bytes_left).await?;
                let is_wanted = packet.get(2..4) == Some(&wanted.to_ne_bytes());
                match packet.first().copied() {
                    Some(ERROR) if is_wanted => replies.push(None),
                    Some(REPLY) if is_wanted => replies
                        .push(Some(R::Reply::try_parse(&packet).map_err(io::Error::other)?.0)),
                    // A window may close just before it is pinged.
                    Some(ERROR) if packet.get(10) == Some(&xproto::SEND_EVENT_REQUEST) => {}
                    Some(ERROR | REPLY) => return Err(io::Error::other("it refused a request")),
                    Some(kind) if kind & !SENT == xproto::CLIENT_MESSAGE_EVENT => {
                        self.events.client_message = true
                    }
                    _ => self.events.change = true,
                }
            }
            Ok(replies)
        })
        .await
    }

    pub(crate) async fn call<R: ReplyRequest>(&mut self, request: R) -> Result<R::Reply> {
        self.batch([request])
            .await?
            .pop()
            .flatten()
            .ok_or_else(|| desktop_error("it refused a request"))
    }

    /// Waits until the server has processed all queued requests.
    pub(crate) async fn sync(&mut self) -> Result<()> {
        self.call(xproto::GetInputFocusRequest).await.map(drop)
    }

    pub(crate) async fn pointer(&mut self) -> Result<Pointer> {
        let reply = self.call(xproto::QueryPointerRequest { window: self.root }).await?;
        let [is_left_button_down, has_caps_lock] =
            [KeyButMask::BUTTON1, KeyButMask::LOCK].map(|bit| reply.mask.contains(bit));
        Ok(Pointer { position: [reply.root_x, reply.root_y], is_left_button_down, has_caps_lock })
    }

    /// Whether the server sends anything within `time`.
    pub(super) async fn has_data_within(&mut self, time: Duration) -> bool {
        timeout(time, self.stream.fill_buf()).await.is_ok()
    }

    async fn handshake(stream: Box<dyn Stream>, ids: ServerIds) -> Result<Self> {
        let mut stream = BufReader::with_capacity(64 << 10, stream);
        let byte_order = if cfg!(target_endian = "little") { b'l' } else { b'B' };
        let hello = SetupRequest { byte_order, protocol_major_version: 11, ..Default::default() };
        let setup = with_timeout(async {
            stream.write_all(&hello.serialize()).await?;
            let mut head = [0; 8];
            stream.read_exact(&mut head).await?;
            let mut rest = vec![0; usize::from(u16::from_ne_bytes([head[6], head[7]])) * 4];
            stream.read_exact(&mut rest).await?;
            Ok(Setup::try_parse(&[&head[..], &rest].concat()).map_err(io::Error::other)?.0)
        });
        let Setup { resource_id_base: base, resource_id_mask: mask, roots, .. } = setup.await?;
        let root = roots.first().ok_or_else(|| desktop_error("it has no screen"))?.root;
        Ok(Self {
            stream,
            unsent: Vec::new(),
            sequence: 0,
            base,
            mask,
            last_id: 0,
            root,
            ids,
            events: EventsSeen::default(),
            ping_wait: Duration::ZERO,
        })
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.unsent)).await
    }

    async fn read_packet(&mut self, bytes_left: &mut usize) -> io::Result<Vec<u8>> {
        let mut head = [0; 32];
        self.stream.read_exact(&mut head).await?;
        let words = if head[0] == REPLY {
            u32::from_ne_bytes([head[4], head[5], head[6], head[7]])
        } else {
            0
        };
        let size = (words as usize).saturating_mul(4).saturating_add(head.len());
        *bytes_left = bytes_left.checked_sub(size).ok_or(io::Error::other("it sent too much"))?;
        let mut packet = head.to_vec();
        packet.resize(size, 0);
        self.stream.read_exact(packet.get_mut(head.len()..).unwrap_or_default()).await?;
        Ok(packet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reply_that_claims_gigabytes_is_refused_unread() {
        let (ours, mut theirs) = tokio::io::duplex(4096);
        let mut setup = Setup { status: 1, roots: vec![Default::default()], ..Default::default() };
        setup.length = (setup.serialize().len() as u16 - 8) / 4;
        let reply = [&[1, 0][..], &1u16.to_ne_bytes(), &[0xff; 28]].concat();
        theirs.write_all(&[setup.serialize(), reply].concat()).await.unwrap();
        let mut x = Connection::handshake(Box::new(ours), ServerIds::default()).await.unwrap();
        assert!(x.sync().await.unwrap_err().message.contains("too much"));
    }
}
