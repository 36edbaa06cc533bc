//! The first process of a sandbox. It starts the workload, and carries its stdio and connections.

mod confine;
mod dns;
mod downloads;
mod gauges;
mod mounts;
mod ports;
mod processes;
mod surroundings;
mod unfinished;

use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::{LocalSet, spawn_local};

pub use self::confine::SetUp;
use self::confine::{Confined, confine};
use self::gauges::Gauges;
use self::processes::{Processes, Workload, pipe_from, pipe_to};
use self::surroundings::Surroundings;
use crate::link::{Inbound, Link, Purpose, Side, Stream};
use crate::message::{self, Exit, MAX_ORDER_BYTES, Report, Start, Unstarted};

/// Runs the guest, after `set_up` if the back end leaves that to it. Its stderr reaches the supervisor.
pub fn main(set_up: Option<SetUp>) -> ExitCode {
    // One thread, since each would count against the workload's limit.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match confine(set_up)
        .and_then(|confined| LocalSet::new().block_on(&runtime()?, serve(confined)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("guest: {error}");
            ExitCode::from(125)
        }
    }
}

async fn serve(confined: Confined) -> io::Result<()> {
    let from = pipe_from(io::stdin().as_fd().try_clone_to_owned()?)?;
    let to = pipe_to(io::stdout().as_fd().try_clone_to_owned()?)?;
    let (link, inbound, running) = Link::new(from, to, Side::Guest);
    // When the link ends, so does the sandbox.
    tokio::select! {
        biased;
        _ = spawn_local(running) => Ok(()),
        Err(error) = run(&link, inbound, confined) => Err(error),
    }
}

async fn run(link: &Link, mut inbound: Inbound, confined: Confined) -> io::Result<()> {
    let mut next = async |wanted| {
        let arrived = inbound.recv().await.filter(|(purpose, _)| *purpose == wanted);
        arrived.map(|(_, stream)| stream).ok_or(io::ErrorKind::InvalidData)
    };
    let (mut orders, mut reports) = tokio::io::split(next(Purpose::Control).await?);
    let stdio =
        [next(Purpose::Stdin).await?, next(Purpose::Stdout).await?, next(Purpose::Stderr).await?];
    let start: Start = message::receive(&mut orders, MAX_ORDER_BYTES).await?;
    let reserve = start.needs_downloads.then(downloads::reserve);
    let mut gauges = Gauges::new(start.own_limits)?;
    let (processes, workload, had_low_ports) = match begin(link, &start, confined, stdio) {
        Ok(begun) => begun,
        Err(unstarted) => return message::send(&mut reports, &Report::Failed(unstarted)).await,
    };
    message::send(&mut reports, &Report::Started).await?;
    spawn_local(serve_further_streams(inbound, processes.clone()));
    let obey = async {
        while let Ok(order) = message::receive(&mut orders, MAX_ORDER_BYTES).await {
            processes.before(&order);
            workload.obey(order);
        }
    };
    let mut wait = std::pin::pin!(workload.wait());
    let status = tokio::select! {
        status = &mut wait => status?,
        _ = async { tokio::join!(obey, gauges.watch()) } => wait.await?,
    };
    drop(reserve);
    let reached = gauges.last_reading(status);
    processes.end_all().await?;
    let exit = Exit { status, reached, has_downloads: downloads::exist(), had_low_ports };
    message::send(&mut reports, &Report::Exited(exit)).await
}

/// Also says whether ports 53, 80 and 443 are taken.
fn begin(
    link: &Link,
    start: &Start,
    confined: Confined,
    stdio: [Stream; 3],
) -> Result<(Rc<Processes>, Workload, bool), Unstarted> {
    if let Some(error) = confined.no_downloads.filter(|_| start.needs_downloads) {
        let cause = format!("--out needs /downloads, which cannot be mounted: {error}");
        return Err(Unstarted::new(cause, "run `hb-supervisor doctor`"));
    }
    let proxy_port = ports::listen(link, &start.direct_ports)?;
    let has_low_ports = ports::listen_as_every_site(link).and_then(|()| dns::listen()).is_ok();
    let surroundings = Surroundings::make(start, proxy_port)?;
    let (processes, workload) = Processes::start(surroundings, confined.oom_score, start, stdio)?;
    Ok((Rc::new(processes), workload, has_low_ports))
}

async fn serve_further_streams(mut inbound: Inbound, processes: Rc<Processes>) {
    while let Some((purpose, stream)) = inbound.recv().await {
        let processes = processes.clone();
        spawn_local(async move {
            match purpose {
                Purpose::Exec => processes.exec(stream).await,
                Purpose::Connect(port) => ports::connect(stream, port).await,
                Purpose::Downloads => downloads::send(stream, processes.unfinished()).await,
                _ => Ok(()),
            }
        });
    }
}

/// Copies to the end, and passes the end on.
async fn relay(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    tokio::io::copy_buf(&mut BufReader::with_capacity(64 << 10, from), &mut to).await?;
    to.shutdown().await
}
