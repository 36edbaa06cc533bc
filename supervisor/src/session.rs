//! Speaks to the guest for the length of a run. The guest may be in the workload's hands.

use std::cell::Cell;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{MaybeDone, maybe_done};
use hb_guest::link::{Link, Purpose, Side, Stream};
use hb_guest::message::{self, Exit, MAX_REPORT_BYTES, Order, Report, Start, Unstarted};
use hb_proxy::{Calls, Proxy};
use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::failure::Failure;
use crate::out::Out;
use crate::sandbox::{Pipe, Plan};
use crate::signals::{Cue, Signals};
use crate::{relay, streams, terminal};

const START_PATIENCE: Duration = Duration::from_secs(60);

/// How long the workload has to end by itself after a signal.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);

/// How long the guest has to kill the workload, when there are downloads to fetch after that.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

/// Orders past this many are dropped, if the guest takes none.
const MAX_ORDERS: usize = 64;

pub(crate) struct Session<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) start: Start,
    pub(crate) proxy: &'a Arc<Proxy>,
    pub(crate) out: Option<&'a Out>,
}

pub(crate) enum End {
    /// The workload has ended by itself, and what it gave out may have been lost.
    Exited(Exit, Option<Failure>),
    /// It was ended from outside.
    Status(u8),
    Failed(Failure),
    /// The sandbox has gone, and only its back end can tell why.
    LinkLost {
        started: bool,
    },
}

impl Session<'_> {
    pub(crate) async fn run(&self, pipe: Pipe, calls: Calls, signals: &mut Signals) -> End {
        let (link, inbound, running) = Link::new(pipe.from, pipe.to, Side::Supervisor);
        let _running = AbortOnDropHandle::new(tokio::spawn(running));
        tokio::spawn(streams::hand_to_proxy(inbound, self.proxy.clone()));
        let started = Cell::new(false);
        let end = self.converse(&link, calls, signals, &started).await;
        end.unwrap_or_else(|error| match link.breach().or(breach_in(&error)) {
            Some(breach) => End::Failed(Failure::new(
                format!("the sandbox was ended, because its first process broke the rules of the link: {breach}"),
                "the program or its image may have taken that process over: trust neither",
            )),
            None => End::LinkLost { started: started.get() },
        })
    }

    async fn converse(
        &self,
        link: &Link,
        calls: Calls,
        signals: &mut Signals,
        started: &Cell<bool>,
    ) -> io::Result<End> {
        let (mut reports, mut control) = tokio::io::split(link.open(Purpose::Control).await?);
        let stdin = link.open(Purpose::Stdin).await?;
        let outputs = [link.open(Purpose::Stdout).await?, link.open(Purpose::Stderr).await?];
        let (orders, mut queue) = mpsc::channel(MAX_ORDERS);
        let killed = CancellationToken::new();
        let ordering = async {
            // If these fail the link has ended, which the reports show too.
            let _ = message::send(&mut control, &self.start).await;
            while let Some(order) = queue.recv().await {
                let _ = message::send(&mut control, &order).await;
            }
            std::future::pending().await
        };
        let following = async {
            let mut outcome = pin!(maybe_done(async {
                match timeout(START_PATIENCE, message::receive(&mut reports, MAX_REPORT_BYTES))
                    .await??
                {
                    Report::Started => started.set(true),
                    Report::Failed(Unstarted { status, cause, next }) => {
                        return Ok(End::Failed(Failure::with_status(status, cause, &next)));
                    }
                    Report::Exited(_) => return Err(io::ErrorKind::InvalidData.into()),
                }
                tokio::spawn(relay::input(stdin));
                tokio::spawn(streams::answer_calls(calls, link.clone()));
                self.conclude(link, &mut reports, &killed).await
            }));
            let cut = tokio::select! {
                written = write_out_until(outcome.as_mut(), outputs) => {
                    return match outcome.take_output().ok_or(io::ErrorKind::Other)?? {
                        End::Exited(exit, lost) => Ok(End::Exited(exit, written?.or(lost))),
                        end => Ok(end),
                    };
                }
                cut = self.interruption(signals, &orders) => cut,
            };
            if self.out.is_some() && started.get() {
                let _ = orders.try_send(Order::Kill);
                killed.cancel();
                tokio::select! {
                    () = outcome.as_mut() => {}
                    _ = signals.end() => {}
                }
                match outcome.take_output() {
                    Some(Ok(End::Exited(_, None))) => {}
                    Some(Ok(End::Exited(_, Some(lost)))) => tracing::error!("{lost}"),
                    _ => tracing::error!("the run was ended before all downloads were saved"),
                }
            }
            Ok(cut)
        };
        tokio::select! {
            end = ordering => end,
            end = following => end,
        }
    }

    /// Waits for the workload's end, and then fetches its downloads.
    async fn conclude(
        &self,
        link: &Link,
        reports: &mut (impl AsyncRead + Unpin),
        killed: &CancellationToken,
    ) -> io::Result<End> {
        let overdue = async {
            killed.cancelled().await;
            tokio::join!(self.proxy.shutdown(), sleep(KILL_PATIENCE));
        };
        let report = tokio::select! {
            report = message::receive(reports, MAX_REPORT_BYTES) => report,
            () = overdue => Err(io::ErrorKind::TimedOut.into()),
        };
        // Nobody is left to send a held write for, and its prompt would keep the output waiting.
        self.proxy.shutdown().await;
        let Report::Exited(exit) = report? else { return Err(io::ErrorKind::InvalidData.into()) };
        let lost = match self.out.filter(|_| exit.has_downloads) {
            Some(out) => out.fetch(link.open(Purpose::Downloads).await?).await.err(),
            None => None,
        };
        Ok(End::Exited(exit, lost))
    }

    /// Waits for a reason to end the run from outside.
    async fn interruption(&self, signals: &mut Signals, orders: &mpsc::Sender<Order>) -> End {
        let time = self.plan.limits.time();
        tokio::select! {
            status = pass_signals_on(signals, orders) => End::Status(status),
            () = self.proxy.stop_requested() => End::Status(143),
            failure = self.plan.until_uncovered() => End::Failed(failure),
            () = sleep(time.unwrap_or_default()), if time.is_some() => {
                let cause = format!("the run was ended at its time limit of {:?}", time.unwrap_or_default());
                End::Failed(Failure::with_status(124, cause, "raise --timeout if it needs longer"))
            }
        }
    }
}

/// Output is waited for after a proper `outcome`, and gets only a moment after any other.
async fn write_out_until(
    mut outcome: Pin<&mut MaybeDone<impl Future<Output = io::Result<End>>>>,
    outputs: [Stream; 2],
) -> io::Result<Option<Failure>> {
    let mut writing = pin!(write_out(outputs));
    tokio::select! {
        written = &mut writing => {
            outcome.await;
            written
        }
        () = outcome.as_mut() => match outcome.output_mut() {
            Some(Ok(End::Exited(..))) => writing.await,
            _ => timeout(Duration::from_millis(500), writing).await?,
        },
    }
}

/// Relays stdout and stderr to their ends, and gives the failure if they could not be written.
async fn write_out([stdout, stderr]: [Stream; 2]) -> io::Result<Option<Failure>> {
    let stdout = relay::output(stdout, rustix::stdio::stdout());
    let (stdout, stderr) = tokio::join!(stdout, relay::output(stderr, rustix::stdio::stderr()));
    Ok(stdout?.and(stderr?).err().map(|error| {
        let cause = format!("some of the program's output was lost: {error}");
        Failure::new(cause, "check where it is redirected to")
    }))
}

/// Gives a status once a signal has asked for the end, and a second has come or the grace is over.
async fn pass_signals_on(signals: &mut Signals, orders: &mpsc::Sender<Order>) -> u8 {
    loop {
        let cue = signals.next().await;
        let _ = match cue {
            Cue::End(signal) | Cue::Pass(signal) => orders.try_send(Order::Signal(signal)),
            Cue::Resized => orders.try_send(Order::Resize(terminal::size())),
            Cue::Orphaned => Ok(()),
        };
        if let Cue::End(_) = cue {
            let _ = timeout(SIGNAL_GRACE, signals.end()).await;
        }
        if let Some(status) = cue.status() {
            return status;
        }
    }
}

fn breach_in(error: &io::Error) -> Option<&'static str> {
    (error.kind() == io::ErrorKind::InvalidData).then_some("it sent a message that cannot be read")
}
