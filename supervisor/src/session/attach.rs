//! The client's side of `hb-supervisor exec`. It drives one process over a link of its own, as a
//! session drives the workload.

use std::io;

use hb_guest::link::{Link, Side};
use hb_guest::message::{self, Launch, MAX_REPORT_BYTES, Report, StartError};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{
    DRAIN_TIMEOUT, MAX_QUEUED_INSTRUCTIONS, open_workload_streams, relay_outputs,
    send_instructions, stdio,
};
use crate::failure::Failure;
use crate::signals::Signals;
use crate::terminal::RawMode;

/// Runs `launch` over `stream`, with this process's stdio, and returns its exit status.
pub(crate) async fn attach(
    stream: impl AsyncRead + AsyncWrite + Send + 'static,
    launch: &Launch,
) -> Result<u8, Failure> {
    let mut signals = Signals::watch()?;
    let _raw_mode = launch.terminal.map(|_| RawMode::enter()).transpose()?;
    let (from, to) = tokio::io::split(stream);
    // The guest has nothing to open on this link, so what it opens is dropped.
    let (link, _, running) = Link::new(from, to, Side::Supervisor);
    let _running = AbortOnDropHandle::new(tokio::spawn(running));
    drive(&link, launch, &mut signals).await.unwrap_or_else(|_| {
        Err(Failure::new(
            "the run ended before the command's status was known",
            "see the run's own terminal",
        ))
    })
}

async fn drive(
    link: &Link,
    launch: &Launch,
    signals: &mut Signals,
) -> io::Result<Result<u8, Failure>> {
    let (control, stdin, outputs) = open_workload_streams(link).await?;
    let (mut reports, control) = tokio::io::split(control);
    let (instructions, queue) = mpsc::channel(MAX_QUEUED_INSTRUCTIONS);
    let outcome = async {
        match message::receive(&mut reports, MAX_REPORT_BYTES).await? {
            Report::Started => {}
            Report::Failed(StartError { status, cause, help }) => {
                return Ok(Err(Failure::with_status(status, cause, &help)));
            }
            Report::Exited(_) => return Err(io::ErrorKind::InvalidData.into()),
        }
        tokio::spawn(stdio::input(stdin));
        let mut writing = AbortOnDropHandle::new(tokio::spawn(relay_outputs(outputs)));
        let Report::Exited(exit) = message::receive(&mut reports, MAX_REPORT_BYTES).await? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        // A job that a shell has left in the background keeps its terminal open.
        let output_failure = match launch.terminal {
            Some(_) => timeout(5 * DRAIN_TIMEOUT, &mut writing).await.unwrap_or(Ok(Ok(None))),
            None => writing.await,
        };
        Ok(output_failure??.map_or(Ok(exit.status), Err))
    };
    tokio::select! {
        never = send_instructions(control, launch, queue) => match never {},
        outcome = outcome => outcome,
        status = signals.forward(&instructions, launch) => Ok(Ok(status)),
    }
}
