//! Speaks to the guest for the length of a run. The guest may be in the workload's hands.

use std::cell::Cell;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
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
use crate::signals::Signals;
use crate::{relay, streams};

const START_PATIENCE: Duration = Duration::from_secs(60);

/// How long a guest that was told to kill the workload is waited for, if there is nothing to fetch.
const MOMENT: Duration = Duration::from_millis(300);

/// How long it has for that if there may be downloads.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

/// How long output is still written when a run does not end in the usual way.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Orders past this many are dropped, if the guest takes none.
const MAX_ORDERS: usize = 64;

pub(crate) struct Session<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) start: Start,
    pub(crate) proxy: &'a Arc<Proxy>,
    pub(crate) out: Option<&'a Out>,
}

pub(crate) enum End {
    /// The status to exit with, and the guest's account if it gave one.
    Over(Result<u8, Failure>, Option<Exit>),
    /// The sandbox has gone, and only its back end can tell why.
    LinkLost { started: bool },
}

/// What the guest has made of a run.
enum Outcome {
    Unstarted(Unstarted),
    /// With the failure, if downloads were lost.
    Exited(Exit, Option<Failure>),
}

impl Session<'_> {
    pub(crate) async fn run(&self, pipe: Pipe, calls: Calls, signals: &mut Signals) -> End {
        let (link, inbound, running) = Link::new(pipe.from, pipe.to, Side::Supervisor);
        let _running = AbortOnDropHandle::new(tokio::spawn(running));
        tokio::spawn(streams::hand_to_proxy(inbound, self.proxy.clone()));
        let started = Cell::new(false);
        let end = self.converse(&link, calls, signals, &started).await;
        end.unwrap_or_else(|error| match link.breach().or(breach_in(&error)) {
            Some(breach) => End::Over(Err(Failure::new(
                format!("the sandbox was ended, because its first process broke the rules of the link: {breach}"),
                "the program or its image may have taken that process over: trust neither",
            )), None),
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
        let outcome = async {
            match timeout(START_PATIENCE, message::receive(&mut reports, MAX_REPORT_BYTES))
                .await??
            {
                Report::Started => started.set(true),
                Report::Failed(unstarted) => return Ok(Outcome::Unstarted(unstarted)),
                Report::Exited(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
            tokio::spawn(relay::input(stdin));
            tokio::spawn(streams::answer_calls(calls, link.clone()));
            self.conclude(link, &mut reports, &killed).await
        };
        tokio::select! {
            end = ordering => end,
            end = self.follow(outcome, outputs, signals, &orders, &killed) => end,
        }
    }

    /// Relays the output until there is an `outcome`, which a reason from outside may have to force.
    async fn follow(
        &self,
        outcome: impl Future<Output = io::Result<Outcome>>,
        outputs: [Stream; 2],
        signals: &mut Signals,
        orders: &mpsc::Sender<Order>,
        killed: &CancellationToken,
    ) -> io::Result<End> {
        let mut outcome = pin!(maybe_done(outcome));
        let mut writing = AbortOnDropHandle::new(tokio::spawn(write_out(outputs)));
        let finishing = async {
            outcome.as_mut().await;
            match outcome.as_mut().output_mut() {
                Some(Ok(Outcome::Exited(..))) => (&mut writing).await?,
                _ => timeout(LAST_OUTPUT, &mut writing).await??,
            }
        };
        let cut = tokio::select! {
            unwritten = finishing => return Ok(match outcome.take_output().ok_or(io::ErrorKind::Other)?? {
                Outcome::Exited(exit, lost) => End::Over(unwritten?.or(lost).map_or(Ok(exit.status), Err), Some(exit)),
                Outcome::Unstarted(Unstarted { status, cause, next }) => {
                    End::Over(Err(Failure::with_status(status, cause, &next)), None)
                }
            }),
            cut = self.interruption(signals, orders) => cut,
        };
        let _ = orders.try_send(Order::Kill);
        killed.cancel();

        tokio::select! {
            () = outcome.as_mut() => {}
            () = async { signals.until_insistent().await; sleep(MOMENT).await } => {}
            () = sleep(MOMENT), if self.out.is_none() => {}
        }
        let exit = match outcome.take_output() {
            Some(Ok(Outcome::Exited(exit, lost))) => {
                lost.inspect(|lost| tracing::error!("{lost}"));
                if timeout(LAST_OUTPUT, writing).await.is_err() {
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
        Ok(End::Over(cut, exit))
    }

    /// Waits for the workload's end, and then fetches its downloads.
    async fn conclude(
        &self,
        link: &Link,
        reports: &mut (impl AsyncRead + Unpin),
        killed: &CancellationToken,
    ) -> io::Result<Outcome> {
        // Nobody is left to send a held write for, and its prompt would keep the output waiting.
        let close_proxy = || {
            let proxy = self.proxy.clone();
            tokio::spawn(async move { proxy.shutdown().await })
        };
        let overdue = async {
            killed.cancelled().await;
            close_proxy();
            sleep(KILL_PATIENCE).await;
        };
        let report = tokio::select! {
            report = message::receive(reports, MAX_REPORT_BYTES) => report?,
            () = overdue => return Err(io::ErrorKind::TimedOut.into()),
        };
        let Report::Exited(exit) = report else { return Err(io::ErrorKind::InvalidData.into()) };
        let closing = close_proxy();
        let lost = match self.out.filter(|_| exit.has_downloads) {
            Some(out) => out.fetch(link.open(Purpose::Downloads).await?).await.err(),
            None => None,
        };
        // Meanwhile the caller's streams take their last bytes from the link.
        killed.run_until_cancelled(closing).await;
        Ok(Outcome::Exited(exit, lost))
    }

    /// Waits for a reason to end the run from outside.
    async fn interruption(
        &self,
        signals: &mut Signals,
        orders: &mpsc::Sender<Order>,
    ) -> Result<u8, Failure> {
        let time = self.plan.limits.time();
        tokio::select! {
            status = signals.pass_on(orders, self.start.terminal.is_some()) => Ok(status),
            () = self.proxy.stop_requested() => Ok(143),
            failure = self.plan.until_uncovered() => Err(failure),
            () = sleep(time.unwrap_or_default()), if time.is_some() => {
                let cause = format!("the run was ended at its time limit of {:?}", time.unwrap_or_default());
                Err(Failure::with_status(124, cause, "raise --timeout if it needs longer"))
            }
        }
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

fn breach_in(error: &io::Error) -> Option<&'static str> {
    (error.kind() == io::ErrorKind::InvalidData).then_some("it sent a message that cannot be read")
}
