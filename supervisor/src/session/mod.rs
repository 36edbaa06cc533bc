//! The conversation with the guest during a run. The workload may have compromised the guest, so
//! nothing here waits for it without a way out.

mod attach;
mod publish;
mod stdio;
mod streams;

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use hb_guest::link::{Distance, Link, MAX_SILENT_SECONDS, Purpose, Side, Stream};
use hb_guest::message::{self, Exit, Instruction, MAX_REPORT_BYTES, Report, Start, StartError};
use hb_proxy::{Calls, Proxy};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::attach::attach;
pub(crate) use self::publish::{Publication, PublishedPort};
pub(crate) use self::streams::listed_ports;
use crate::backend::Pipe;
use crate::downloads::OutFolder;
use crate::failure::Failure;
use crate::shared_folder::{Copies, SharedFolders};
use crate::signals::Signals;
use crate::terminal;

/// The exit status after a `stop` on the control socket, which is the same as after SIGTERM.
pub(crate) const STOPPED_STATUS: u8 = 143;

const TIMED_OUT_STATUS: u8 = 124;

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// How long to wait for the guest after `Kill`, if there are no downloads to save.
const QUICK_KILL_TIMEOUT: Duration = Duration::from_millis(300);

/// How long to wait for the guest's exit report after `Kill`, if there may be downloads.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// How long output is still relayed when a run is interrupted.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// If the guest reads no instructions, those beyond this many are dropped.
const MAX_QUEUED_INSTRUCTIONS: usize = 64;

pub(crate) struct Session<'a> {
    pub(crate) start: Start,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) distance: Distance,
    /// The shared folders, if they are mounted.
    pub(crate) work: Option<&'a SharedFolders>,
    pub(crate) copies: Option<&'a Copies>,
    pub(crate) proxy: &'a Arc<Proxy>,
    pub(crate) out: Option<&'a OutFolder>,
}

pub(crate) enum SessionEnd {
    /// The status to exit with, and the guest's exit report if it sent one.
    Finished { result: Result<u8, Failure>, exit: Option<Exit> },
    /// The link closed unexpectedly, and only the back end can tell why.
    LinkLost { workload_started: bool },
}

impl From<Result<u8, Failure>> for SessionEnd {
    fn from(result: Result<u8, Failure>) -> Self {
        Self::Finished { result, exit: None }
    }
}

/// How the workload fared, according to the guest.
enum Outcome {
    NotStarted(StartError),
    /// The failure is set if not all downloads were saved.
    Exited(Exit, Option<Failure>),
}

impl Session<'_> {
    pub(crate) async fn run(
        &self,
        pipe: Pipe,
        calls: Calls,
        published: Vec<PublishedPort>,
        signals: &mut Signals,
    ) -> SessionEnd {
        let (link, inbound, running) = Link::new(pipe.from_guest, pipe.to_guest, Side::Supervisor);
        let (watched, distance) = (link.clone(), self.distance);
        let fell_silent = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                () = running => false,
                () = watched.until_silent(distance) => true,
            }
        }));
        tokio::spawn(streams::serve_connections(inbound, self.proxy.clone()));
        streams::warn_of_tcp_addresses(self.proxy);
        let started = Cell::new(false);
        let end = self.drive(&link, calls, published, signals, &started).await;
        if end.is_err() && matches!(timeout(DRAIN_TIMEOUT, fell_silent).await, Ok(Ok(true))) {
            return SessionEnd::from(Err(Failure::new(
                format!(
                    "the run has ended, because nothing came from the sandbox for {MAX_SILENT_SECONDS} seconds"
                ),
                "check the network to its machine. The audit log has the outcome of each write",
            )));
        }
        end.unwrap_or_else(|error| {
            let is_unreadable = error.kind() == io::ErrorKind::InvalidData;
            match link.violation().or(is_unreadable.then_some("it sent a message that cannot be read")) {
                Some(violation) => SessionEnd::from(Err(Failure::new(
                    format!("the sandbox was ended, because its first process violated the protocol: {violation}"),
                    "the program or its image may have compromised that process, so trust neither",
                ))),
                None => SessionEnd::LinkLost { workload_started: started.get() },
            }
        })
    }

    async fn drive(
        &self,
        link: &Link,
        calls: Calls,
        published: Vec<PublishedPort>,
        signals: &mut Signals,
        started: &Cell<bool>,
    ) -> io::Result<SessionEnd> {
        let (control, stdin, outputs) = open_workload_streams(link).await?;
        let (mut reports, control) = tokio::io::split(control);
        let (instructions, queue) = mpsc::channel(MAX_QUEUED_INSTRUCTIONS);
        let killed = CancellationToken::new();
        let outcome = async {
            let mut folders = None;
            if let Some(copies) = self.copies {
                match copies.send(link.open(Purpose::Folders).await?).await {
                    Ok(stream) => folders = Some(stream),
                    // The guest's report says why.
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                    Err(error) => {
                        let cause = format!("cannot copy the folders: {error}");
                        return Ok(Outcome::NotStarted(StartError::new(cause, "try again")));
                    }
                }
            }
            match timeout(START_TIMEOUT, message::receive(&mut reports, MAX_REPORT_BYTES)).await?? {
                Report::Started => started.set(true),
                Report::Failed(error) => return Ok(Outcome::NotStarted(error)),
                Report::Exited(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
            self.copies.inspect(|copies| copies.note_start());
            tokio::spawn(stdio::input(stdin));
            tokio::spawn(streams::serve_calls(
                calls,
                link.clone(),
                self.proxy.clone(),
                self.start.ports.clone(),
            ));
            published.into_iter().for_each(|port| drop(tokio::spawn(port.serve(link.clone()))));
            self.wait_for_exit(link, &mut reports, folders, &killed).await
        };
        tokio::select! {
            never = send_instructions(control, &self.start, queue) => match never {},
            end = self.relay_until_end(outcome, outputs, signals, &instructions, &killed) => end,
        }
    }

    /// Relays the output until there is an `outcome`. After an interruption, it kills the workload
    /// and waits only briefly for one.
    async fn relay_until_end(
        &self,
        outcome: impl Future<Output = io::Result<Outcome>>,
        outputs: [Stream; 2],
        signals: &mut Signals,
        instructions: &mpsc::Sender<Instruction>,
        killed: &CancellationToken,
    ) -> io::Result<SessionEnd> {
        let mut outcome = pin!(maybe_done(outcome));
        let mut writing = AbortOnDropHandle::new(tokio::spawn(relay_outputs(outputs)));
        let finishing = async {
            outcome.as_mut().await;
            match outcome.as_mut().output_mut() {
                Some(Ok(Outcome::Exited(..))) => (&mut writing).await?,
                _ => timeout(DRAIN_TIMEOUT, &mut writing).await??,
            }
        };
        let result = tokio::select! {
            output_failure = finishing => {
                let outcome = outcome.take_output().ok_or(io::ErrorKind::Other)??;
                return Ok(match outcome {
                    Outcome::Exited(exit, download_failure) => {
                        let result = output_failure?.or(download_failure).map_or(Ok(exit.status), Err);
                        SessionEnd::Finished { result, exit: Some(exit) }
                    }
                    Outcome::NotStarted(StartError { status, cause, help }) => {
                        SessionEnd::from(Err(Failure::with_status(status, cause, &help)))
                    }
                });
            }
            result = self.interruption(signals, instructions) => result,
        };
        let _ = instructions.try_send(Instruction::Kill);
        killed.cancel();

        tokio::select! {
            () = outcome.as_mut() => {}
            () = async { signals.second_end_request().await; sleep(QUICK_KILL_TIMEOUT).await } => {}
            () = sleep(QUICK_KILL_TIMEOUT), if self.out.is_none() && self.distance == Distance::Near => {}
            () = sleep(KILL_TIMEOUT), if self.out.is_none() && !self.copies.is_some_and(Copies::can_change) => {}
        }
        let exit = match outcome.take_output() {
            Some(Ok(Outcome::Exited(exit, download_failure))) => {
                download_failure.inspect(|failure| tracing::error!("{failure}"));
                if timeout(DRAIN_TIMEOUT, writing).await.is_err() {
                    tracing::warn!("output that had not been read by the end is lost");
                }
                Some(exit)
            }
            _ => {
                self.out.inspect(|_| {
                    tracing::error!("the run was ended before all downloads were saved")
                });
                None
            }
        };
        Ok(SessionEnd::Finished { result, exit })
    }

    /// Waits for the workload to exit, and then fetches its downloads and its changes to `folders`.
    async fn wait_for_exit(
        &self,
        link: &Link,
        reports: &mut (impl AsyncRead + Unpin),
        folders: Option<Stream>,
        killed: &CancellationToken,
    ) -> io::Result<Outcome> {
        // No client is left for a held write, and its prompt would block the remaining output.
        let close_proxy = || {
            let proxy = self.proxy.clone();
            tokio::spawn(async move { proxy.shutdown().await })
        };
        let overdue = async {
            killed.cancelled().await;
            close_proxy();
            sleep(match self.distance {
                Distance::Near => KILL_TIMEOUT,
                Distance::Far => Duration::from_secs(MAX_SILENT_SECONDS.into()),
            })
            .await;
        };
        let report = tokio::select! {
            report = message::receive(reports, MAX_REPORT_BYTES) => report?,
            () = overdue => return Err(io::ErrorKind::TimedOut.into()),
        };
        let Report::Exited(exit) = report else { return Err(io::ErrorKind::InvalidData.into()) };
        let closing = close_proxy();
        let download_failure = match self.out.filter(|_| exit.has_downloads) {
            Some(out) => out.receive(link.open(Purpose::Downloads).await?).await.err(),
            None => None,
        };
        if let Some((copies, stream)) =
            self.copies.filter(|copies| copies.can_change()).zip(folders)
            && let Err(error) = copies.receive(stream).await
        {
            tracing::error!(
                "cannot fetch the changes to the folders: {}",
                hb_policy::inert(&error.to_string())
            );
        }
        // While the proxy closes, `exec` and `connect` clients read their last bytes from the link.
        killed.run_until_cancelled(closing).await;
        Ok(Outcome::Exited(exit, download_failure))
    }

    /// Waits for a reason to end the run from outside.
    async fn interruption(
        &self,
        signals: &mut Signals,
        instructions: &mpsc::Sender<Instruction>,
    ) -> Result<u8, Failure> {
        let time = self.time_limit;
        let protection_lost = async {
            match self.work {
                Some(work) => work.protection_lost().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            status = signals.forward(instructions, &self.start.workload) => Ok(status),
            never = terminal::redraw_after_prompts(instructions), if self.start.workload.terminal.is_some() => match never {},
            () = self.proxy.stop_requested() => Ok(STOPPED_STATUS),
            failure = protection_lost => Err(failure),
            () = sleep(time.unwrap_or_default()), if time.is_some() => {
                let cause = format!("the run was ended at its time limit of {:?}", time.unwrap_or_default());
                Err(Failure::with_status(TIMED_OUT_STATUS, cause, "raise --timeout if it needs longer"))
            }
        }
    }
}

/// The control stream, stdin, and stdout and stderr, in the order in which the guest accepts them.
async fn open_workload_streams(link: &Link) -> io::Result<(Stream, Stream, [Stream; 2])> {
    Ok((
        link.open(Purpose::Control).await?,
        link.open(Purpose::Stdin).await?,
        [link.open(Purpose::Stdout).await?, link.open(Purpose::Stderr).await?],
    ))
}

/// Sends `first`, and then each instruction. If that fails the link has ended, which the reports show too.
async fn send_instructions(
    mut control: impl AsyncWrite + Unpin,
    first: &impl Serialize,
    mut queue: mpsc::Receiver<Instruction>,
) -> Infallible {
    let _ = message::send(&mut control, first).await;
    while let Some(instruction) = queue.recv().await {
        let _ = message::send(&mut control, &instruction).await;
    }
    std::future::pending().await
}

/// Relays stdout and stderr until both end, and returns a failure if output was lost.
async fn relay_outputs([stdout, stderr]: [Stream; 2]) -> io::Result<Option<Failure>> {
    let stdout = stdio::output(stdout, rustix::stdio::stdout());
    let (stdout, stderr) = tokio::join!(stdout, stdio::output(stderr, rustix::stdio::stderr()));
    Ok(stdout?.and(stderr?).err().map(|error| {
        let cause = format!("some of the program's output was lost: {error}");
        Failure::new(cause, "check where it is redirected to")
    }))
}
