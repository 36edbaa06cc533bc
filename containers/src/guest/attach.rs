//! Serves `hb-supervisor exec`. Its stream carries a link of its own, with the same streams and
//! messages as the workload has.

use std::io;
use std::rc::Rc;

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;

use super::accept_workload_streams;
use super::processes::Processes;
use crate::link::{Inbound, Link, Side, Stream};
use crate::message::{self, Exit, Instruction, Launch, MAX_INSTRUCTION_BYTES, Report};

pub(super) async fn serve(mut stream: Stream, processes: Rc<Processes>) -> io::Result<()> {
    message::send(&mut stream, &Report::Started).await?;
    let (from, mut to) = tokio::io::split(stream);
    let (_, inbound, running) = Link::new(from, &mut to, Side::Guest);
    // The link lasts until the client has read all output, and closes it.
    let ((), served) = tokio::join!(running, run(inbound, &processes));
    served.and(to.shutdown().await)
}

async fn run(mut inbound: Inbound, processes: &Processes) -> io::Result<()> {
    let (control, stdio) = accept_workload_streams(&mut inbound).await?;
    let (mut instructions, mut reports) = tokio::io::split(control);
    let launch: Launch = message::receive(&mut instructions, MAX_INSTRUCTION_BYTES).await?;
    let (process, exited) = match processes.attach(&launch, stdio) {
        Ok(started) => started,
        Err(error) => return message::send(&mut reports, &Report::Failed(error)).await,
    };
    let apply = async {
        let _ = message::send(&mut reports, &Report::Started).await;
        while let Ok(instruction) = message::receive(&mut instructions, MAX_INSTRUCTION_BYTES).await
        {
            process.apply(match instruction {
                Instruction::Pause => Instruction::SignalGroup(Signal::STOP.as_raw()),
                Instruction::Resume => Instruction::SignalGroup(Signal::CONT.as_raw()),
                Instruction::Kill => Instruction::SignalGroup(Signal::KILL.as_raw()),
                other => other,
            });
        }
    };
    let mut exited = std::pin::pin!(exited);
    tokio::select! {
        biased;
        // The client has gone, as when its terminal was closed.
        () = apply => {
            process.apply(Instruction::SignalGroup(Signal::HUP.as_raw()));
            Ok(())
        }
        status = &mut exited => {
            let exit = Exit { status: status.map_err(io::Error::other)?, ..Exit::default() };
            message::send(&mut reports, &Report::Exited(exit)).await
        }
    }
}
