//! The link's frames. A header has a kind, a stream id and a value. In a data frame the value is
//! the number of bytes that follow.

pub(super) const HEADER_BYTES: usize = 9;

/// The maximum payload of a frame.
pub(super) const MAX_DATA: usize = 64 << 10;

/// What a stream is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Control,
    Stdin,
    Stdout,
    Stderr,
    /// The transfer of the downloads folder.
    Downloads,
    /// The copies of the shared folders, and at the end their changes.
    Folders,
    /// The stdio of an additional process in the sandbox.
    Exec,
    /// A link of its own, between `hb-supervisor exec` and an additional process.
    Attach,
    /// A new list of the ports to listen on.
    Ports,
    /// The guest's report of a connection that found no listener.
    Attempt,
    /// A connection to this port of the sandbox.
    Connect(u16),
    /// A connection to the proxy's port.
    Proxy,
    /// A connection to this port, from a client that believes it is talking to the origin server.
    Direct(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Frame {
    Open(Purpose),
    Data(usize),
    /// The sender has room for this many more bytes.
    Credit(usize),
    /// The sender has sent all its data.
    End,
    /// The sender has closed the stream. Without an earlier `End`, its data is incomplete.
    Drop,
    /// The sender is still there. This belongs to no stream.
    Heartbeat,
}

impl Frame {
    pub(super) fn header(self, stream: u32) -> [u8; HEADER_BYTES] {
        let (kind, value) = match self {
            Self::Open(Purpose::Control) => (b'c', 0),
            Self::Open(Purpose::Stdin) => (b'0', 0),
            Self::Open(Purpose::Stdout) => (b'1', 0),
            Self::Open(Purpose::Stderr) => (b'2', 0),
            Self::Open(Purpose::Downloads) => (b'f', 0),
            Self::Open(Purpose::Folders) => (b'w', 0),
            Self::Open(Purpose::Exec) => (b'x', 0),
            Self::Open(Purpose::Attach) => (b'a', 0),
            Self::Open(Purpose::Ports) => (b'l', 0),
            Self::Open(Purpose::Attempt) => (b't', 0),
            Self::Open(Purpose::Connect(port)) => (b'i', port.into()),
            Self::Open(Purpose::Proxy) => (b'p', 0),
            Self::Open(Purpose::Direct(port)) => (b'd', port.into()),
            // Both lengths are bounded by the window size, so they fit.
            Self::Data(length) => (b'D', length as u32),
            Self::Credit(length) => (b'C', length as u32),
            Self::End => (b'E', 0),
            Self::Drop => (b'X', 0),
            Self::Heartbeat => (b'H', 0),
        };
        let ([a, b, c, d], [e, f, g, h]) = (stream.to_be_bytes(), u32::to_be_bytes(value));
        [kind, a, b, c, d, e, f, g, h]
    }

    pub(super) fn read([kind, a, b, c, d, e, f, g, h]: [u8; HEADER_BYTES]) -> Option<(u32, Self)> {
        let frame = match (kind, u32::from_be_bytes([e, f, g, h]) as usize) {
            (b'c', 0) => Self::Open(Purpose::Control),
            (b'0', 0) => Self::Open(Purpose::Stdin),
            (b'1', 0) => Self::Open(Purpose::Stdout),
            (b'2', 0) => Self::Open(Purpose::Stderr),
            (b'f', 0) => Self::Open(Purpose::Downloads),
            (b'w', 0) => Self::Open(Purpose::Folders),
            (b'x', 0) => Self::Open(Purpose::Exec),
            (b'a', 0) => Self::Open(Purpose::Attach),
            (b'l', 0) => Self::Open(Purpose::Ports),
            (b't', 0) => Self::Open(Purpose::Attempt),
            (b'i', port @ 1..) => Self::Open(Purpose::Connect(port.try_into().ok()?)),
            (b'p', 0) => Self::Open(Purpose::Proxy),
            (b'd', port @ 1..) => Self::Open(Purpose::Direct(port.try_into().ok()?)),
            (b'D', length @ 1..=MAX_DATA) => Self::Data(length),
            (b'C', length) => Self::Credit(length),
            (b'E', 0) => Self::End,
            (b'X', 0) => Self::Drop,
            (b'H', 0) => Self::Heartbeat,
            _ => return None,
        };
        Some((u32::from_be_bytes([a, b, c, d]), frame))
    }
}
