//! The guest: PID 1 of a sandbox. It starts the workload, and relays its stdio and connections.

mod attach;
mod attempts;
mod command;
mod confine;
mod copies;
mod dns;
mod downloads;
mod environment;
mod helpers;
mod home;
mod limits;
mod listeners;
mod mounts;
mod names;
mod pod;
mod ports;
mod probe;
mod processes;
mod refusals;
mod unfinished;

use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::task::{LocalSet, spawn_local};

use self::attempts::Attempts;
pub use self::command::{main, version};
use self::confine::{Confined, Setup, confine};
use self::copies::Copies;
use self::environment::Environment;
use self::limits::LimitMonitor;
use self::listeners::Listeners;
use self::names::Names;
pub use self::probe::SITE as PROBED_SITE;
use self::processes::{Processes, Workload, pipe_from, pipe_to};
use crate::link::{Distance, Inbound, Link, Purpose, Side, Stream};
use crate::message::{self, Exit, MAX_INSTRUCTION_BYTES, Report, Start, StartError};

fn run_sandbox(setup: Option<Setup>, distance: Distance) -> io::Result<()> {
    let confined = confine(setup)?;
    // A single thread, because each thread counts against the workload's process limit.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, serve(confined, distance))
}

async fn serve(confined: Confined, distance: Distance) -> io::Result<()> {
    let from = pipe_from(io::stdin().as_fd().try_clone_to_owned()?)?;
    let to = pipe_to(io::stdout().as_fd().try_clone_to_owned()?)?;
    let (link, inbound, running) = Link::new(from, to, Side::Guest);
    // When the link ends, so does the sandbox.
    tokio::select! {
        biased;
        _ = spawn_local(running) => Ok(()),
        () = link.until_silent(distance) => Err(io::Error::other("the supervisor fell silent")),
        Err(error) = run(&link, inbound, confined) => Err(error),
    }
}

/// The control stream, and stdin, stdout and stderr, which the other end opens first.
async fn accept_workload_streams(inbound: &mut Inbound) -> io::Result<(Stream, [Stream; 3])> {
    let mut next = async |wanted| {
        let arrived = inbound.recv().await.filter(|(purpose, _)| *purpose == wanted);
        arrived.map(|(_, stream)| stream).ok_or(io::ErrorKind::InvalidData)
    };
    let control = next(Purpose::Control).await?;
    Ok((
        control,
        [next(Purpose::Stdin).await?, next(Purpose::Stdout).await?, next(Purpose::Stderr).await?],
    ))
}

async fn run(link: &Link, mut inbound: Inbound, mut confined: Confined) -> io::Result<()> {
    let (control, stdio) = accept_workload_streams(&mut inbound).await?;
    let (mut instructions, mut reports) = tokio::io::split(control);
    let start: Start = message::receive(&mut instructions, MAX_INSTRUCTION_BYTES).await?;
    let copies = match Copies::receive(&mut inbound, &start.copied_folders).await {
        Ok(copies) => copies,
        Err(error) => {
            let cause = format!("cannot copy the folders into the sandbox: {error}");
            let error = StartError::new(cause, "raise --scratch and --memory, or show less");
            return message::send(&mut reports, &Report::Failed(error)).await;
        }
    };
    let reserve = (start.needs_downloads || copies.is_some()).then(downloads::reserve);
    let mut monitor = LimitMonitor::new(start.guest_limits)?;
    let names = Rc::<Names>::default();
    let listeners = Rc::new(Listeners::new(link.clone(), names.clone()));
    let watch = |source| Attempts::new(link.clone(), names.clone(), source).map(Rc::new);
    let attempts = confined.attempts.take().map(watch).transpose()?;
    let watcher = attempts.clone();
    let listen_for_dns = || {
        dns::listen(move |name| match &watcher {
            Some(watcher) => watcher.look_up(name),
            None => vec![names.look_up(name)],
        })
    };
    let begun = begin(&listeners, listen_for_dns, &start, confined, stdio).await;
    let (processes, workload, had_low_ports) = match begun {
        Ok(begun) => begun,
        Err(error) => return message::send(&mut reports, &Report::Failed(error)).await,
    };
    message::send(&mut reports, &Report::Started).await?;
    spawn_local(serve_extra_streams(inbound, processes.clone(), listeners));
    if let Some(attempts) = &attempts {
        spawn_local(attempts.clone().watch());
    }
    let apply = async {
        while let Ok(instruction) = message::receive(&mut instructions, MAX_INSTRUCTION_BYTES).await
        {
            processes.note_interrupted_downloads(&instruction);
            workload.apply(instruction);
        }
    };
    let mut wait = std::pin::pin!(processes.wait_for(&workload));
    let status = tokio::select! {
        status = &mut wait => status?,
        _ = async { tokio::join!(apply, monitor.watch()) } => wait.await?,
    };
    drop(reserve);
    let limits_hit = monitor.finish(status);
    processes.end_all().await?;
    if let Some(attempts) = attempts {
        attempts.report_new().await;
    }
    let exit = Exit { status, limits_hit, has_downloads: downloads::exist(), had_low_ports };
    message::send(&mut reports, &Report::Exited(exit)).await?;
    match copies {
        Some(copies) => copies.send_changes().await,
        None => Ok(()),
    }
}

/// Starts the listeners and the workload. The flag says whether ports 53, 80 and 443 could be
/// bound.
async fn begin(
    listeners: &Listeners,
    listen_for_dns: impl FnOnce() -> io::Result<()>,
    start: &Start,
    confined: Confined,
    stdio: [Stream; 3],
) -> Result<(Rc<Processes>, Workload, bool), StartError> {
    if let Some(error) = confined.downloads_error.filter(|_| start.needs_downloads) {
        let cause = format!("--out needs /downloads, which cannot be mounted: {error}");
        return Err(StartError::new(cause, "run `hb-supervisor doctor`"));
    }
    listeners.listen_on(&start.ports).await?;
    let proxy_port = listeners.listen_as_proxy()?;
    let has_low_ports = listeners.listen_on_web_ports().and_then(|()| listen_for_dns()).is_ok();
    let environment = Environment::make(start, proxy_port)?;
    let (processes, workload) = Processes::start(environment, confined.oom_score, start, stdio)?;
    Ok((Rc::new(processes), workload, has_low_ports))
}

async fn serve_extra_streams(
    mut inbound: Inbound,
    processes: Rc<Processes>,
    listeners: Rc<Listeners>,
) {
    while let Some((purpose, stream)) = inbound.recv().await {
        let processes = processes.clone();
        let listeners = listeners.clone();
        spawn_local(async move {
            match purpose {
                Purpose::Exec => processes.exec(stream).await,
                Purpose::Attach => attach::serve(stream, processes).await,
                Purpose::Ports => change_ports(stream, &listeners).await,
                Purpose::Connect(port) => ports::connect(stream, port).await,
                Purpose::Downloads => downloads::send(stream, processes.unfinished()).await,
                _ => Ok(()),
            }
        });
    }
}

async fn change_ports(mut stream: Stream, listeners: &Listeners) -> io::Result<()> {
    let ports = message::receive(&mut stream, MAX_INSTRUCTION_BYTES).await?;
    let report =
        listeners.listen_on(&ports).await.map_or_else(Report::Failed, |()| Report::Started);
    message::send(&mut stream, &report).await?;
    stream.shutdown().await
}

/// Copies until end of file, then shuts the writer down.
async fn relay(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    tokio::io::copy_buf(&mut BufReader::with_capacity(64 << 10, from), &mut to).await?;
    to.shutdown().await
}
