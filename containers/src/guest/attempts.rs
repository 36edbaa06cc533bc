//! Notices a connection to a port that the policy does not list, so that the user can be told what to add.
//!
//! The kernel refuses such a connection by itself, since nothing listens there. Under bubblewrap the
//! guest sees the reset, and with it the port. That takes a capability, which a container has only if
//! it starts as root. So there the guest sees only that a connection failed just after a name was
//! looked up. (The kernel's `sock_diag` needs none, but forgets the port of a blocking `connect`.)

use std::collections::HashSet;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use socket2::{Domain, Protocol, SockFilter, Socket, Type};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::names::{Lookup, Names, OWN_ADDRESSES, WILDCARD_ADDRESS, failed_connections};
use super::processes::pipe_from;
use crate::link::{Link, Purpose};
use crate::message::{self, Attempt};

/// How long after a lookup a failed connection is taken to belong to it.
const LOOKUP_WINDOW: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How long the supervisor gets to take note of an attempt.
const REPORT_TIMEOUT: Duration = Duration::from_secs(2);

/// A scan of ports gets no more notices than this.
const MAX_REPORTED: usize = 64;

/// An IPv4 header and a TCP header, neither with options.
const RESET_BYTES: usize = 40;

pub(super) struct Attempts {
    link: Link,
    names: Rc<Names>,
    resets: Option<pipe::Receiver>,
    /// Locked for the whole of a report, so that the run's end can wait for one that is under way.
    reported: Mutex<HashSet<Attempt>>,
}

/// Opens a socket that gets the resets with which the kernel refuses connections to other machines' names.
pub(super) fn watch_resets() -> io::Result<Socket> {
    // The instructions of classic BPF.
    let (load_word, load_byte, and, jump_if_equal, keep) = (0x20, 0x30, 0x54, 0x15, 0x06);
    let (source_address, sequence_number, flags, reset_and_ack) = (12, 24, 33, 0x14);
    let program = [
        SockFilter::new(load_word, 0, 0, source_address),
        SockFilter::new(jump_if_equal, 2, 0, WILDCARD_ADDRESS.to_bits()),
        SockFilter::new(and, 0, 0, 0xffff_0000),
        SockFilter::new(jump_if_equal, 0, 5, OWN_ADDRESSES.to_bits()),
        SockFilter::new(load_byte, 0, 0, flags),
        SockFilter::new(jump_if_equal, 0, 3, reset_and_ack),
        // The reset of an open connection has its sequence number.
        SockFilter::new(load_word, 0, 0, sequence_number),
        SockFilter::new(jump_if_equal, 0, 1, 0),
        SockFilter::new(keep, 0, 0, RESET_BYTES as u32),
        SockFilter::new(keep, 0, 0, 0),
    ];
    let socket = Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(Protocol::TCP))?;
    socket.attach_filter(&program).map(|()| socket)
}

impl Attempts {
    pub(super) fn new(link: Link, names: Rc<Names>, resets: Option<Socket>) -> Self {
        let resets = resets.and_then(|socket| pipe_from(socket.into()).ok());
        Self { link, names, resets, reported: Mutex::default() }
    }

    /// Reports attempts as they are made. It never returns.
    pub(super) async fn watch(self: Rc<Self>) {
        let is_recent = |lookup: Lookup| lookup.time.elapsed() < LOOKUP_WINDOW;
        loop {
            match &self.resets {
                Some(resets) => {
                    let _ = resets.readable().await;
                    // This only clears the readiness. `report_new` reads, as it must also do at the end.
                    let _ =
                        resets.try_io(|| io::Result::<()>::Err(io::ErrorKind::WouldBlock.into()));
                }
                None if self.names.latest_lookup().is_some_and(is_recent) => {
                    sleep(POLL_INTERVAL).await
                }
                None => self.names.looked_up.notified().await,
            }
            self.report_new().await;
        }
    }

    /// Returns once the supervisor has reported every attempt so far.
    pub(super) async fn report_new(&self) {
        let mut reported = self.reported.lock().await;
        let attempts: Vec<_> = match &self.resets {
            Some(resets) => std::iter::from_fn(|| self.next_reset(resets)).flatten().collect(),
            None => self.failure_after_lookup().into_iter().collect(),
        };
        for attempt in attempts {
            if reported.len() < MAX_REPORTED && reported.insert(attempt.clone()) {
                let _ = timeout(REPORT_TIMEOUT, self.send(&attempt)).await;
            }
        }
    }

    /// The outer `None` means that no reset waits.
    fn next_reset(&self, resets: &pipe::Receiver) -> Option<Option<Attempt>> {
        let mut packet = [0; RESET_BYTES];
        rustix::io::read(resets, &mut packet).ok()?;
        let [_, _, _, _, _, _, _, _, _, _, _, _, a, b, c, d, _, _, _, _, high, low, ..] = packet;
        let host = self.names.name_at(Ipv4Addr::new(a, b, c, d));
        Some(host.map(|host| Attempt { host, port: Some(u16::from_be_bytes([high, low])) }))
    }

    fn failure_after_lookup(&self) -> Option<Attempt> {
        let lookup = self.names.latest_lookup().filter(|lookup| !lookup.has_connected)?;
        let is_recent = lookup.time.elapsed() < LOOKUP_WINDOW + POLL_INTERVAL;
        (is_recent && failed_connections() > lookup.failed_before)
            .then_some(Attempt { host: lookup.name, port: None })
    }

    async fn send(&self, attempt: &Attempt) -> io::Result<()> {
        let mut stream = self.link.open(Purpose::Attempt).await?;
        message::send(&mut stream, attempt).await?;
        stream.read_u8().await.map(drop)
    }
}
