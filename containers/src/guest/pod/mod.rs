//! The guest's part in a Kubernetes pod, which has two containers.
//!
//! The supervisor runs [`join`] in the first one, whose processes the workload cannot see. That hands
//! its stdio to the second one's first process, which then [`enter`]s a network of its own.

mod namespaces;

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::stdio;

use super::confine::Setup;
use crate::message::{MAX_POD_START_TIME, PodSetup};

/// Abstract sockets, which only the pod's own network has.
const HOLDER: &str = "hb-holder";
const GUEST: &str = "hb-guest";

/// How long a started guest waits for its supervisor.
const JOIN_TIMEOUT: Duration = Duration::from_secs(25);

/// The first process of the first container. It exits when the guest has, so that the pod ends.
pub(super) fn hold() -> io::Result<()> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(HOLDER)?)?;
    let deadline = give_up_after(MAX_POD_START_TIME, "the sandbox did not start");
    let (guest, _) = listener.accept()?;
    deadline.end();
    wait_for_close(guest)
}

/// Hands this process's stdio to the guest, and exits when that has.
pub(super) fn join() -> io::Result<()> {
    let guest = connect(GUEST)?;
    let descriptors = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(&guest, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    wait_for_close(guest)
}

/// Takes the stdio of the first [`join`], reads a [`PodSetup`] there, and makes the sandbox that it describes.
pub(super) fn enter() -> io::Result<Setup> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(GUEST)?)?;
    let holder = connect(HOLDER)?;
    let deadline = give_up_after(JOIN_TIMEOUT, "no supervisor came");
    let (joiner, _) = listener.accept()?;
    drop(listener);
    take_stdio(&joiner)?;
    // Both stay open until this process exits.
    std::mem::forget((holder, joiner));
    let setup = read_setup()?;
    deadline.end();
    namespaces::enter(&setup)
}

/// For a DaemonSet, whose pod must not exit.
pub(super) fn install_seccomp_profile(path: &Path) -> io::Result<()> {
    let draft = path.with_extension("new");
    std::fs::write(&draft, crate::seccomp::for_pod())?;
    std::fs::rename(draft, path)?;
    loop {
        std::thread::park();
    }
}

fn take_stdio(joiner: &UnixStream) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(joiner, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut next = || descriptors.next().ok_or(io::ErrorKind::InvalidData);
    stdio::dup2_stdin(next()?)?;
    stdio::dup2_stdout(next()?)?;
    Ok(stdio::dup2_stderr(next()?)?)
}

/// It reads with no buffer, since the link's first frames follow.
fn read_setup() -> io::Result<PodSetup> {
    let mut stdin = std::fs::File::from(stdio::stdin().try_clone_to_owned()?);
    let mut length = [0; 4];
    stdin.read_exact(&mut length)?;
    let json = io::BufReader::new(stdin.take(u32::from_be_bytes(length).into()));
    Ok(serde_json::from_reader(json)?)
}

/// The other container's process may not be listening yet.
fn connect(name: &str) -> io::Result<UnixStream> {
    let (address, began) = (SocketAddr::from_abstract_name(name)?, Instant::now());
    loop {
        match UnixStream::connect_addr(&address) {
            Err(_) if began.elapsed() < Duration::from_secs(5) => {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => {
                return result.map_err(|_| io::Error::other("the pod's guest takes no link"));
            }
        }
    }
}

fn wait_for_close(mut stream: UnixStream) -> io::Result<()> {
    stream.read(&mut [0]).map(drop)
}

struct Deadline(std::sync::mpsc::Sender<()>, std::thread::JoinHandle<()>);

/// Exits the process at that time, unless the deadline is ended first.
fn give_up_after(time: Duration, why: &'static str) -> Deadline {
    let (end, ended) = std::sync::mpsc::channel();
    let thread = std::thread::spawn(move || {
        if ended.recv_timeout(time).is_err() {
            eprintln!("hb-guest: {why} within {time:?}");
            std::process::exit(125);
        }
    });
    Deadline(end, thread)
}

impl Deadline {
    fn end(self) {
        let _ = self.0.send(());
        let _ = self.1.join();
        // Only a process with one thread can make a user namespace, and a joined thread lingers for a moment.
        while std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1) {
            std::thread::yield_now();
        }
    }
}
