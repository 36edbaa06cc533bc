//! Speaks to the guest for the length of a run. The guest may be in the workload's hands.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hb_guest::link::{ACCEPTED, Inbound, Link, Mode, Purpose, Stream};
use hb_guest::message::{self, Report, Start};
use hb_proxy::Proxy;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use crate::failure::Failure;
use crate::relay;
use crate::sandbox::Pipe;
use crate::signals::Signals;

const START_PATIENCE: Duration = Duration::from_secs(60);
const MAX_REPORT_BYTES: u32 = 4096;

/// How long the workload has to end by itself after a signal.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);

pub(crate) enum End {
    Status(u8),
    Failed(Failure),
    /// The sandbox has gone, and only its back end can tell why.
    LinkLost {
        started: bool,
    },
}

impl End {
    pub(crate) fn signalled(signal: i32) -> Self {
        Self::Status(u8::try_from(128 + signal).unwrap_or(u8::MAX))
    }
}

pub(crate) async fn run(
    pipe: Pipe,
    start: &Start,
    proxy: &Arc<Proxy>,
    signals: &mut Signals,
    time_limit: Option<Duration>,
) -> End {
    let (link, inbound) = Link::start(pipe, Mode::Client);
    tokio::spawn(hand_to_proxy(inbound, proxy.clone()));
    let Ok(control) = link.open(Purpose::Control).await else {
        return End::LinkLost { started: false };
    };
    let (reports, mut orders) = tokio::io::split(control);
    let started = AtomicBool::new(false);
    let lost = || End::LinkLost { started: started.load(Ordering::Relaxed) };
    let orders = async {
        // If this fails the link has ended, which the reports show too.
        let _ = message::send(&mut orders, start).await;
        pass_signal_on(signals, &mut orders).await
    };
    tokio::select! {
        end = follow(&link, reports, proxy, &started) => end.unwrap_or_else(|_| lost()),
        end = orders => end,
        () = proxy.stop_requested() => End::signalled(rustix::process::Signal::TERM.as_raw()),
        () = sleep(time_limit.unwrap_or_default()), if time_limit.is_some() => {
            let cause = format!("the run was ended at its limit of {:?}", time_limit.unwrap_or_default());
            End::Failed(Failure::with_status(124, cause, "raise --timeout if it needs longer"))
        }
    }
}

/// Relays stdio until the workload has ended and all its output is written.
async fn follow(
    link: &Link,
    mut reports: impl AsyncRead + Unpin,
    proxy: &Proxy,
    started: &AtomicBool,
) -> io::Result<End> {
    let stdin = link.open(Purpose::Stdin).await?;
    let stdout = link.open(Purpose::Stdout).await?;
    let stderr = link.open(Purpose::Stderr).await?;
    match timeout(START_PATIENCE, message::receive(&mut reports, MAX_REPORT_BYTES)).await?? {
        Report::Started => started.store(true, Ordering::Relaxed),
        Report::Failed { status, cause, next } => {
            return Ok(End::Failed(Failure::with_status(status, cause, &next)));
        }
        Report::Exited { .. } => return Err(io::ErrorKind::InvalidData.into()),
    }
    tokio::spawn(relay::input(stdin));
    let exit = async {
        let report = message::receive(&mut reports, MAX_REPORT_BYTES).await;
        // Nobody is left to send a held write for, and its prompt would keep the output waiting.
        proxy.shutdown().await;
        report
    };
    let stdout = relay::output(stdout, rustix::stdio::stdout());
    let stderr = relay::output(stderr, rustix::stdio::stderr());
    match tokio::join!(exit, stdout, stderr) {
        (Ok(Report::Exited { .. }), Err(error), _) | (Ok(Report::Exited { .. }), _, Err(error)) => {
            let cause = format!("some of the program's output was lost: {error}");
            Ok(End::Failed(Failure::new(cause, "check where it is redirected to")))
        }
        (Ok(Report::Exited { status }), ..) if link.is_alive().await => Ok(End::Status(status)),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// Passes the first signal on. A second one, or the end of the grace, ends the run.
async fn pass_signal_on(signals: &mut Signals, orders: &mut (impl AsyncWrite + Unpin)) -> End {
    let signal = signals.next().await;
    let grace = async {
        let _ = message::send(orders, &signal).await;
        signals.next().await
    };
    let _ = timeout(SIGNAL_GRACE, grace).await;
    End::signalled(signal)
}

/// The guest can ask for one thing only: a connection to the proxy. Ends when the link does.
async fn hand_to_proxy(mut inbound: Inbound, proxy: Arc<Proxy>) {
    async fn hand_over(mut stream: Stream, proxy: Arc<Proxy>) -> io::Result<()> {
        let purpose = Purpose::of(&mut stream).await?;
        stream.write_u8(ACCEPTED).await?;
        match purpose {
            Purpose::Proxy => proxy.serve(stream),
            Purpose::Direct(port) => proxy.serve_direct(stream, port),
            _ => {}
        }
        Ok(())
    }
    while let Some(stream) = inbound.recv().await {
        tokio::spawn(hand_over(stream, proxy.clone()));
    }
}
