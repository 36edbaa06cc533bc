//! Relays this process's stdio to and from the workload, byte for byte, and never during a prompt.

use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;

use hb_guest::link::Stream;
use hb_proxy::console::{Terminal, between_prompts};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;

const CHUNK_BYTES: usize = 128 << 10;

/// Relays stdin to the workload, including its end of file.
pub(crate) async fn input(mut workload: Stream) -> io::Result<()> {
    let stdin = rustix::stdio::stdin();
    let terminal = stdin.is_terminal().then(Terminal::open).flatten();
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let read;
        (buffer, read) = match &terminal {
            Some(terminal) => {
                let read = terminal.read_between_prompts(&mut buffer).await;
                (buffer, read)
            }
            None => {
                spawn_blocking(move || {
                    let read = retry_until_ready(stdin, PollFlags::IN, || {
                        rustix::io::read(stdin, &mut buffer)
                    });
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
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = workload.read(&mut buffer).await?;
        if length == 0 {
            return Ok(Ok(()));
        }
        // A pipe may lead to the terminal too, so all output waits for a prompt to end. But a pipe
        // may stall forever, so only a write to the terminal itself delays the next prompt.
        let prompt_guard = Some(between_prompts().await).filter(|_| is_terminal);
        let written;
        (buffer, written) = spawn_blocking(move || {
            let written = write_all(fd, buffer.get(..length).unwrap_or_default());
            drop(prompt_guard);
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
        let written = retry_until_ready(fd, PollFlags::OUT, || rustix::io::write(fd, bytes))?;
        bytes = bytes.get(written..).unwrap_or_default();
    }
    Ok(())
}

/// Blocks until `call` has a result, even if the caller left `fd` in non-blocking mode.
fn retry_until_ready(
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
