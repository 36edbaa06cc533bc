//! Notices a connection to a port that the policy does not list, so that the user can be told what to add.
//!
//! The kernel refuses such a connection by itself, since nothing listens there. With a capability,
//! the guest sees the [`resets`]. A container has one only if it starts as root, so there the guest
//! reads the kernel's reports of [`closed_sockets`].

mod closed_sockets;
mod resets;

use std::cell::RefCell;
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

use super::names::{Lookup, Names, OWN_ADDRESSES, WILDCARD_ADDRESS};
use super::processes::pipe_from;
use crate::link::{Link, Purpose};
use crate::message::{self, Attempt};

/// The kernel reports closed sockets from worker threads, so the reports of one attempt come a
/// little late, and in any order.
const GATHERING_TIME: Duration = Duration::from_millis(50);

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

/// What a message says of a port at its address.
enum Sign {
    Refused(Option<u16>),
    /// A program has looked the name up in order to connect there.
    AskedFor(u16),
}

pub(super) struct Attempts {
    link: Link,
    names: Rc<Names>,
    messages: pipe::Receiver,
    kind: Kind,
    /// The refused connections that are yet to be reported, each with its port if the kernel has given that.
    refused: RefCell<Vec<(Rc<Lookup>, Option<u16>)>>,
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
}

impl Attempts {
    pub(super) fn new(link: Link, names: Rc<Names>, source: Source) -> io::Result<Self> {
        let messages = pipe_from(source.socket.into())?;
        let (refused, reported) = Default::default();
        Ok(Self { link, names, messages, kind: source.kind, refused, reported })
    }

    /// The addresses for a DNS reply. See [`closed_sockets`] for why there may be two.
    pub(super) fn look_up(&self, name: &str) -> Vec<Ipv4Addr> {
        // What has been refused so far belongs to an earlier lookup.
        self.read_messages();
        vec![self.names.look_up(name); if self.kind == Kind::ClosedSockets { 2 } else { 1 }]
    }

    /// Reports attempts as they are made. It never returns.
    pub(super) async fn watch(self: Rc<Self>) {
        loop {
            let _ = self.messages.readable().await;
            // This only clears the readiness. `report_new` reads, as it must also do at the end.
            let _ = self.messages.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            self.report_new().await;
        }
    }

    /// Returns once the supervisor has reported every attempt so far.
    pub(super) async fn report_new(&self) {
        if self.kind == Kind::ClosedSockets && self.names.has_had_lookup() {
            sleep(GATHERING_TIME).await;
        }
        let mut reported = self.reported.lock().await;
        self.read_messages();
        for (lookup, port) in self.refused.take() {
            let attempt = Attempt { host: lookup.name.clone(), port: port.or(lookup.port.get()) };
            if reported.len() < MAX_REPORTED && reported.insert(attempt.clone()) {
                let _ = timeout(REPORT_TIMEOUT, self.send(&attempt)).await;
            }
        }
    }

    fn read_messages(&self) {
        let read = |message| match self.kind {
            Kind::Resets => Some(resets::read(&message)),
            Kind::ClosedSockets => closed_sockets::read(&message),
        };
        let mut refused = self.refused.borrow_mut();
        for (address, sign) in std::iter::from_fn(|| self.next_message()).filter_map(read) {
            match (self.names.lookup_of(address), sign) {
                (Some(lookup), Sign::AskedFor(port)) => lookup.port.set(Some(port)),
                (Some(lookup), Sign::Refused(port)) if refused.len() < MAX_REPORTED => {
                    refused.push((lookup, port));
                }
                _ => {}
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

/// Has `socket` keep only the messages that pass each of `checks`, and that have an address which stands for another
/// machine at one of `offsets`. A check is an instruction that loads, its offset, and the value that it must load.
fn filter(socket: &Socket, checks: &[(u16, u32, u32)], offsets: &[usize]) -> io::Result<()> {
    let keep = |bytes| SockFilter::new(KEEP, 0, 0, bytes);
    let mut program = Vec::new();
    for &(load, offset, value) in checks {
        let check = SockFilter::new(JUMP_IF_EQUAL, 1, 0, value);
        program.extend([SockFilter::new(load, 0, 0, offset), check, keep(0)]);
    }
    for &offset in offsets {
        program.extend([
            SockFilter::new(LOAD_WORD, 0, 0, offset as u32),
            SockFilter::new(JUMP_IF_EQUAL, 2, 0, WILDCARD_ADDRESS.to_bits()),
            SockFilter::new(AND, 0, 0, 0xffff_0000),
            SockFilter::new(JUMP_IF_EQUAL, 0, 1, OWN_ADDRESSES.to_bits()),
            keep(u32::MAX),
        ]);
    }
    program.push(keep(0));
    socket.attach_filter(&program)
}

/// The `N` bytes at `offset`.
fn field<const N: usize>(message: &[u8; MESSAGE_BYTES], offset: usize) -> [u8; N] {
    message.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}
