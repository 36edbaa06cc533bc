//! Relays this process's stdio to and from the workload, byte for byte, and never during a prompt.

use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;

use hb_guest::link::Stream;
use hb_proxy::console::{Terminal, between_prompts};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;

const CHUNK: usize = 128 << 10;

/// Feeds stdin to the workload, and then its end.
pub(crate) async fn input(mut workload: Stream) -> io::Result<()> {
    let stdin = rustix::stdio::stdin();
    let terminal = stdin.is_terminal().then(Terminal::open).flatten();
    let mut buffer = vec![0; CHUNK];
    loop {
        let read;
        (buffer, read) = match &terminal {
            Some(terminal) => {
                let read = terminal.read_between_prompts(&mut buffer).await;
                (buffer, read)
            }
            None => {
                spawn_blocking(move || {
                    let read =
                        patiently(stdin, PollFlags::IN, || rustix::io::read(stdin, &mut buffer));
                    (buffer, read)
                })
                .await?
            }
        };
        match read.ok().and_then(|length| buffer.get(..length)) {
            Some([]) | None => return workload.shutdown().await,
            Some(bytes) => workload.write_all(bytes).await?,
        }
    }
}

/// Writes the workload's output to `fd`. If the reader has gone, the workload gets a broken pipe.
///
/// The outer error is the link's, and the inner one that of `fd`.
pub(crate) async fn output(
    mut workload: Stream,
    fd: BorrowedFd<'static>,
) -> io::Result<io::Result<()>> {
    let is_terminal = fd.is_terminal();
    let mut buffer = vec![0; CHUNK];
    loop {
        let length = workload.read(&mut buffer).await?;
        if length == 0 {
            return Ok(Ok(()));
        }
        // A pipe may lead to the terminal too, so it also waits. But it may stall for good, so only
        // a write to the terminal itself keeps a prompt from coming up.
        let floor = Some(between_prompts().await).filter(|_| is_terminal);
        let written;
        (buffer, written) = spawn_blocking(move || {
            let written = write_all(fd, buffer.get(..length).unwrap_or_default());
            drop(floor);
            (buffer, written)
        })
        .await?;
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Ok(())),
            Err(error) => return Ok(Err(error)),
            Ok(()) => {}
        }
    }
}

fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = patiently(fd, PollFlags::OUT, || rustix::io::write(fd, bytes))?;
        bytes = bytes.get(written..).unwrap_or_default();
    }
    Ok(())
}

/// Blocks until `call` has a result, even if the caller left `fd` in non-blocking mode.
fn patiently(
    fd: BorrowedFd<'_>,
    ready: PollFlags,
    mut call: impl FnMut() -> Result<usize, Errno>,
) -> io::Result<usize> {
    loop {
        match call() {
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&fd, ready)], None)),
            result => return Ok(result?),
        }
    }
}
