//! A connection to the sandbox's X server. The server is not trusted, so all that it sends is bounded.

use std::io;
use std::time::Duration;

use hb_browser::Result;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use x11rb_protocol::protocol::xproto::{self, KeyButMask, Setup, SetupRequest};
use x11rb_protocol::protocol::{damage, res, shape, xtest};
use x11rb_protocol::x11_utils::{ReplyRequest, Request, Serialize, TryParse};

use crate::action::Point;
use crate::{Session, broken};

const PATIENCE: Duration = Duration::from_secs(20);

/// Of the replies to one batch of requests. A screenshot takes under 4 MiB.
const MAX_BYTES: usize = 8 << 20;

/// Marks an event that a client has sent.
const SENT: u8 = 0x80;

const EXTENSIONS: [&str; 4] = [
    xtest::X11_EXTENSION_NAME,
    res::X11_EXTENSION_NAME,
    shape::X11_EXTENSION_NAME,
    damage::X11_EXTENSION_NAME,
];

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(crate) struct X {
    stream: BufReader<Box<dyn Stream>>,
    unsent: Vec<u8>,
    /// The number of the last request.
    sequence: u16,
    /// The first id that this client may use, and the bits that it may vary.
    base: u32,
    mask: u32,
    last_id: u32,
    pub(crate) root: u32,
    pub(crate) names: Names,
    pub(crate) heard: Heard,
    /// How long pings have been waited for since the last answer.
    pub(crate) unanswered: Duration,
}

/// The events that have come beside the replies.
#[derive(Default)]
pub(crate) struct Heard {
    /// Something was drawn, or a window has changed.
    pub(crate) change: bool,
    /// A client's message, such as the answer to a ping.
    pub(crate) message: bool,
}

/// The numbers that this server has given to names.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names {
    extensions: [u8; 4],
    pub(crate) title: u32,
    pub(crate) role: u32,
    pub(crate) manager: u32,
    pub(crate) clipboard: u32,
    pub(crate) active: u32,
    pub(crate) protocols: u32,
    pub(crate) ping: u32,
}

/// With whether it goes down.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Key(u8, bool),
    Button(u8, bool),
    Move(Point),
}

pub(crate) struct Pointer {
    pub(crate) at: Point,
    pub(crate) is_down: bool,
    pub(crate) has_caps_lock: bool,
}

impl X {
    pub(crate) async fn connect(session: &Session, names: Names) -> Result<Self> {
        Self::greet(Box::new(session.connect(session.x_port()).await?), names).await
    }

    pub(crate) async fn learn_names(&mut self) -> Result<Names> {
        let ask =
            |name: &'static str| xproto::QueryExtensionRequest { name: name.as_bytes().into() };
        let found = self.all(EXTENSIONS.map(ask)).await?;
        for ((own, found), name) in self.names.extensions.iter_mut().zip(found).zip(EXTENSIONS) {
            *own = found
                .filter(|it| it.present)
                .ok_or_else(|| broken(format!("it lacks {name}")))?
                .major_opcode;
        }
        let mut atom = async |name: &str| {
            let request = xproto::InternAtomRequest {
                only_if_exists: false,
                name: name.as_bytes().to_vec().into(),
            };
            self.one(request).await.map(|it| it.atom)
        };
        let (title, role) = (atom("_NET_WM_NAME").await?, atom("WM_WINDOW_ROLE").await?);
        let (manager, clipboard) =
            (atom("_NET_SUPPORTING_WM_CHECK").await?, atom("CLIPBOARD").await?);
        let (active, protocols) = (atom("_NET_ACTIVE_WINDOW").await?, atom("WM_PROTOCOLS").await?);
        let ping = atom("_NET_WM_PING").await?;
        self.names =
            Names { title, role, manager, clipboard, active, protocols, ping, ..self.names };
        Ok(self.names)
    }

    /// The id of the client that has made `window`.
    pub(crate) fn owner(&self, window: u32) -> u32 {
        window & !self.mask
    }

    pub(crate) fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.base | (self.last_id & self.mask)
    }

    /// Queues a request. It goes out with the next that has a reply.
    pub(crate) fn send<R: Request>(&mut self, request: R) -> u16 {
        let mut opcodes = EXTENSIONS.into_iter().zip(self.names.extensions);
        let opcode =
            opcodes.find(|(name, _)| Some(*name) == R::EXTENSION_NAME).unwrap_or_default().1;
        self.unsent.extend(request.serialize(opcode).0);
        self.sequence = self.sequence.wrapping_add(1);
        self.sequence
    }

    pub(crate) fn fake(&mut self, event: Event) {
        let (type_, detail, [root_x, root_y]) = match event {
            Event::Key(code, true) => (xproto::KEY_PRESS_EVENT, code, [0; 2]),
            Event::Key(code, false) => (xproto::KEY_RELEASE_EVENT, code, [0; 2]),
            Event::Button(button, true) => (xproto::BUTTON_PRESS_EVENT, button, [0; 2]),
            Event::Button(button, false) => (xproto::BUTTON_RELEASE_EVENT, button, [0; 2]),
            Event::Move(to) => (xproto::MOTION_NOTIFY_EVENT, 0, to),
        };
        self.send(xtest::FakeInputRequest { type_, detail, root_x, root_y, ..Default::default() });
    }

    /// The replies, in one round trip. A request that fails has none, as when its window has gone.
    pub(crate) async fn all<R: ReplyRequest>(
        &mut self,
        requests: impl IntoIterator<Item = R>,
    ) -> Result<Vec<Option<R::Reply>>> {
        let numbers: Vec<_> = requests.into_iter().map(|it| self.send(it)).collect();
        in_time(async {
            self.flush().await?;
            let (mut replies, mut room) = (Vec::new(), MAX_BYTES);
            while let Some(wanted) = numbers.get(replies.len()) {
                let packet = self.packet(&mut room).await?;
                let is_wanted = packet.get(2..4) == Some(&wanted.to_ne_bytes());
                match packet.first() {
                    Some(0) if is_wanted => replies.push(None),
                    Some(1) if is_wanted => replies
                        .push(Some(R::Reply::try_parse(&packet).map_err(io::Error::other)?.0)),
                    // A window may go just before its ping.
                    Some(0) if packet.get(10) == Some(&xproto::SEND_EVENT_REQUEST) => {}
                    Some(0 | 1) => return Err(io::Error::other("it refused a request")),
                    Some(kind) if kind & !SENT == xproto::CLIENT_MESSAGE_EVENT => {
                        self.heard.message = true
                    }
                    _ => self.heard.change = true,
                }
            }
            Ok(replies)
        })
        .await
    }

    pub(crate) async fn one<R: ReplyRequest>(&mut self, request: R) -> Result<R::Reply> {
        self.all([request]).await?.pop().flatten().ok_or_else(|| broken("it refused a request"))
    }

    /// Waits until all that was queued has been done.
    pub(crate) async fn sync(&mut self) -> Result<()> {
        self.one(xproto::GetInputFocusRequest).await.map(drop)
    }

    pub(crate) async fn pointer(&mut self) -> Result<Pointer> {
        let it = self.one(xproto::QueryPointerRequest { window: self.root }).await?;
        let [is_down, has_caps_lock] =
            [KeyButMask::BUTTON1, KeyButMask::LOCK].map(|bit| it.mask.contains(bit));
        Ok(Pointer { at: [it.root_x, it.root_y], is_down, has_caps_lock })
    }

    /// Whether the server sends anything within `time`.
    pub(crate) async fn speaks_within(&mut self, time: Duration) -> bool {
        timeout(time, self.stream.fill_buf()).await.is_ok()
    }

    async fn greet(stream: Box<dyn Stream>, names: Names) -> Result<Self> {
        let mut stream = BufReader::with_capacity(64 << 10, stream);
        let byte_order = if cfg!(target_endian = "little") { b'l' } else { b'B' };
        let hello = SetupRequest { byte_order, protocol_major_version: 11, ..Default::default() };
        let setup = in_time(async {
            stream.write_all(&hello.serialize()).await?;
            let mut head = [0; 8];
            stream.read_exact(&mut head).await?;
            let mut rest = vec![0; usize::from(u16::from_ne_bytes([head[6], head[7]])) * 4];
            stream.read_exact(&mut rest).await?;
            Ok(Setup::try_parse(&[&head[..], &rest].concat()).map_err(io::Error::other)?.0)
        });
        let Setup { resource_id_base: base, resource_id_mask: mask, roots, .. } = setup.await?;
        let root = roots.first().ok_or_else(|| broken("it has no screen"))?.root;
        let (unsent, heard, unanswered) = Default::default();
        Ok(Self {
            stream,
            unsent,
            sequence: 0,
            base,
            mask,
            last_id: 0,
            root,
            names,
            heard,
            unanswered,
        })
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.unsent)).await
    }

    async fn packet(&mut self, room: &mut usize) -> io::Result<Vec<u8>> {
        let mut head = [0; 32];
        self.stream.read_exact(&mut head).await?;
        let words =
            if head[0] == 1 { u32::from_ne_bytes([head[4], head[5], head[6], head[7]]) } else { 0 };
        let size = (words as usize).saturating_mul(4).saturating_add(head.len());
        *room = room.checked_sub(size).ok_or(io::Error::other("it sent too much"))?;
        let mut packet = head.to_vec();
        packet.resize(size, 0);
        self.stream.read_exact(packet.get_mut(head.len()..).unwrap_or_default()).await?;
        Ok(packet)
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| broken("it is silent"))?.map_err(broken)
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
        let mut x = X::greet(Box::new(ours), Names::default()).await.unwrap();
        assert!(x.sync().await.unwrap_err().message.contains("too much"));
    }
}
