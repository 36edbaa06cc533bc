//! Notices a connection to a port that the policy does not list, so that the user can be told what to add.
//!
//! The kernel refuses such a connection by itself, since nothing listens there. With a capability,
//! the guest sees the [`resets`]. A container has one only if it starts as root, so there the guest
//! reads the kernel's reports of [`closed_sockets`].

mod closed_sockets;
mod resets;

use std::collections::HashSet;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use socket2::{SockFilter, Socket};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::names::{Names, OWN_ADDRESSES, WILDCARD_ADDRESS};
use super::processes::pipe_from;
use crate::link::{Link, Purpose};
use crate::message::{self, Attempt};

/// The kernel reports closed sockets from worker threads, so the reports of one attempt come a
/// little late, and in any order.
const GATHERING_TIME: Duration = Duration::from_millis(20);

/// How long the run's end waits to hear what became of its last lookup.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_millis(250);

/// How long the supervisor gets to take note of an attempt.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// A scan of ports gets no more notices than this.
const MAX_REPORTED: usize = 64;

/// How much of a message is read.
const MESSAGE_BYTES: usize = 256;

/// A socket on which the kernel tells of refused connections.
pub(super) struct Source {
    socket: Socket,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Resets,
    ClosedSockets,
}

/// A refused connection.
struct Refused {
    address: Ipv4Addr,
    port: Option<u16>,
}

pub(super) struct Attempts {
    link: Link,
    names: Rc<Names>,
    messages: pipe::Receiver,
    kind: Kind,
    /// Locked for the whole of a report, so that the run's end can wait for one that is under way.
    reported: Mutex<HashSet<Attempt>>,
}

impl Source {
    /// The seccomp profile forbids the second kind, so this comes before it.
    pub(super) fn open() -> Option<Self> {
        let resets = resets::subscribe().map(|socket| Self { socket, kind: Kind::Resets });
        let closed = |_| {
            closed_sockets::subscribe().map(|socket| Self { socket, kind: Kind::ClosedSockets })
        };
        resets.or_else(closed).ok()
    }

    /// How often a DNS reply should list an address. See [`closed_sockets`] for the reason.
    pub(super) fn address_copies(&self) -> usize {
        if self.kind == Kind::ClosedSockets { 2 } else { 1 }
    }
}

impl Attempts {
    pub(super) fn new(link: Link, names: Rc<Names>, source: Source) -> io::Result<Self> {
        let messages = pipe_from(source.socket.into())?;
        Ok(Self { link, names, messages, kind: source.kind, reported: Mutex::default() })
    }

    /// Reports attempts as they are made. It never returns.
    pub(super) async fn watch(self: Rc<Self>) {
        loop {
            let _ = self.messages.readable().await;
            // This only clears the readiness. `report_new` reads, as it must also do at the end.
            let _ = self.messages.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            if self.kind == Kind::ClosedSockets {
                sleep(GATHERING_TIME).await;
            }
            self.report_new().await;
        }
    }

    /// Returns once the supervisor has reported every attempt of a workload that has ended.
    pub(super) async fn finish(&self) {
        if self.kind == Kind::ClosedSockets {
            let _ = timeout(LAST_REPORT_TIMEOUT, self.names.latest_lookup_is_used()).await;
        }
        self.report_new().await;
    }

    async fn report_new(&self) {
        let mut reported = self.reported.lock().await;
        let messages: Vec<_> = std::iter::from_fn(|| self.next_message()).collect();
        let refused = match self.kind {
            Kind::Resets => messages.iter().map(resets::read).collect(),
            Kind::ClosedSockets => closed_sockets::read(&messages, &self.names),
        };
        for Refused { address, port } in refused {
            self.names.note_connection();
            let Some(host) = self.names.name_at(address) else { continue };
            let attempt = Attempt { host, port };
            if reported.len() < MAX_REPORTED && reported.insert(attempt.clone()) {
                let _ = timeout(REPORT_TIMEOUT, self.send(&attempt)).await;
            }
        }
    }

    fn next_message(&self) -> Option<[u8; MESSAGE_BYTES]> {
        let mut message = [0; MESSAGE_BYTES];
        let mut read = || rustix::io::read(&self.messages, &mut message);
        // After an overflow, one read fails, and the messages that did fit follow.
        read().or_else(|_| read()).ok()?;
        Some(message)
    }

    async fn send(&self, attempt: &Attempt) -> io::Result<()> {
        let mut stream = self.link.open(Purpose::Attempt).await?;
        message::send(&mut stream, attempt).await?;
        stream.read_u8().await.map(drop)
    }
}

// The instructions of classic BPF.
const LOAD_WORD: u16 = 0x20;
const LOAD_BYTE: u16 = 0x30;
const AND: u16 = 0x54;
const JUMP_IF_EQUAL: u16 = 0x15;
const KEEP: u16 = 0x06;

/// Has `socket` keep only the messages whose address at `offset` stands for another machine, and
/// that pass each of `checks`: an instruction that loads, its offset, and the value that it must load.
fn filter(socket: &Socket, offset: u32, checks: &[(u16, u32, u32)]) -> io::Result<()> {
    let drop_message = SockFilter::new(KEEP, 0, 0, 0);
    let mut program = vec![
        SockFilter::new(LOAD_WORD, 0, 0, offset),
        SockFilter::new(JUMP_IF_EQUAL, 3, 0, WILDCARD_ADDRESS.to_bits()),
        SockFilter::new(AND, 0, 0, 0xffff_0000),
        SockFilter::new(JUMP_IF_EQUAL, 1, 0, OWN_ADDRESSES.to_bits()),
        drop_message,
    ];
    for &(load, offset, value) in checks {
        program.extend([
            SockFilter::new(load, 0, 0, offset),
            SockFilter::new(JUMP_IF_EQUAL, 1, 0, value),
            SockFilter::new(KEEP, 0, 0, 0),
        ]);
    }
    program.push(SockFilter::new(KEEP, 0, 0, u32::MAX));
    socket.attach_filter(&program)
}

/// The `N` bytes at `offset`.
fn field<const N: usize>(message: &[u8; MESSAGE_BYTES], offset: usize) -> [u8; N] {
    message.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}
