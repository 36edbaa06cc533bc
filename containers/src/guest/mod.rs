//! The first process of a sandbox. It starts the workload, and carries its stdio and connections.

mod ports;
mod stdio;
mod workload;

use std::io;
use std::process::ExitCode;

use rustix::process::{DumpableBehavior, Gid, Signal, Uid, getpid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use tokio::io::{AsyncWriteExt, BufReader};

use self::workload::{Unstarted, Workload};
use crate::link::{Inbound, Link, Mode, Purpose, Stream};
use crate::message::{self, Report, Start};

/// Far more than the system lets a command line and an environment be, even as JSON.
const MAX_START_BYTES: u32 = 64 << 20;

/// Runs the guest, as `user` and its group if it is given. Its stderr reaches the supervisor.
pub fn main(user: Option<(u32, u32)>) -> ExitCode {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match confine(user).and_then(|()| runtime()?.block_on(serve())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("guest: {error}");
            ExitCode::from(125)
        }
    }
}

/// Gives up root, and checks that this really is a sandbox. No other thread exists yet.
fn confine(user: Option<(u32, u32)>) -> io::Result<()> {
    // The guest ends by killing all that it can see, so this check protects the host too.
    if !getpid().is_init() {
        return Err(io::Error::other(
            "this runs only as a sandbox's first process: use `hb-supervisor run`",
        ));
    }
    if let Some((uid, gid)) = user {
        give_up_root(Uid::from_raw(uid), Gid::from_raw(gid)).map_err(|error| {
            io::Error::other(format!("cannot give up root in this user namespace: {error}"))
        })?;
    }
    // The workload has the same user. This keeps it from the guest's memory and descriptors.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    match if_addrs::get_if_addrs()?.into_iter().find(|interface| !interface.is_loopback()) {
        Some(found) => {
            Err(io::Error::other(format!("the sandbox has a network interface, {}", found.name)))
        }
        None => Ok(()),
    }
}

fn give_up_root(uid: Uid, gid: Gid) -> rustix::io::Result<()> {
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match thread::remove_capability_from_bounding_set(capability) {
            // This kernel has no more of them.
            Err(rustix::io::Errno::INVAL) => break,
            result => result?,
        }
    }
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    // Changing the user has cleared it.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
}

async fn serve() -> io::Result<()> {
    let (link, mut inbound) = Link::start(stdio::pipe()?, Mode::Server);
    let streams = Streams::accept(&mut inbound).await?;
    // The supervisor opens no other streams. When the link ends, so does the sandbox.
    tokio::select! {
        Err(error) = run(&link, streams) => Err(error),
        _ = inbound.recv() => Ok(()),
    }
}

struct Streams {
    control: Stream,
    stdin: Stream,
    stdout: Stream,
    stderr: Stream,
}

impl Streams {
    async fn accept(inbound: &mut Inbound) -> io::Result<Self> {
        let mut arrived = Vec::new();
        for _ in 0..4 {
            let mut stream = inbound.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
            arrived.push((Purpose::of(&mut stream).await?, stream));
        }
        let mut take = |wanted| {
            let at = arrived.iter().position(|(purpose, _)| *purpose == wanted);
            at.map(|at| arrived.swap_remove(at).1).ok_or(io::ErrorKind::InvalidData)
        };
        Ok(Self {
            control: take(Purpose::Control)?,
            stdin: take(Purpose::Stdin)?,
            stdout: take(Purpose::Stdout)?,
            stderr: take(Purpose::Stderr)?,
        })
    }
}

async fn run(link: &Link, streams: Streams) -> io::Result<()> {
    let (mut orders, mut reports) = tokio::io::split(streams.control);
    let start: Start = message::receive(&mut orders, MAX_START_BYTES).await?;
    let started =
        ports::listen(link, &start.direct_ports).and_then(|port| Workload::start(&start, port));
    let (mut workload, pipes) = match started {
        Ok(started) => started,
        Err(Unstarted { status, cause, next }) => {
            return message::send(&mut reports, &Report::Failed { status, cause, next }).await;
        }
    };
    message::send(&mut reports, &Report::Started).await?;
    tokio::spawn(relay(streams.stdin, pipes.stdin));
    tokio::spawn(relay(pipes.stdout, streams.stdout));
    tokio::spawn(relay(pipes.stderr, streams.stderr));
    let group = workload.group();
    tokio::spawn(async move {
        while let Ok(number) = message::receive(&mut orders, 16).await {
            let _ = Signal::from_named_raw(number)
                .map(|signal| rustix::process::kill_process_group(group, signal));
        }
    });
    let status = workload.wait().await?;
    message::send(&mut reports, &Report::Exited { status }).await
}

/// Copies to the end. If `to` fails, dropping `from` passes that on, as a broken pipe would.
async fn relay(
    from: impl tokio::io::AsyncRead + Unpin,
    mut to: impl tokio::io::AsyncWrite + Unpin,
) {
    if tokio::io::copy_buf(&mut BufReader::with_capacity(64 << 10, from), &mut to).await.is_ok() {
        let _ = to.shutdown().await;
    }
}
