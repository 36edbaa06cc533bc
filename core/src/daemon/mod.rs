//! The one process that keeps a user's runs. It starts on demand, and leaves when it has nothing to do.

mod flights;
mod ops;
mod runs;
mod schedules;
mod sites;
mod socket;

use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_browser::{Command, Fault, Result};
use hb_records::Records;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, interval, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::ops::stop;
use self::socket::Socket;
use crate::client::ALREADY_RUNNING;
use crate::desk::Page;
use crate::home::{Home, unrecorded};
use crate::op::Op;
use crate::project;
use crate::reply::Reply;
use crate::run::{self, Run};
use crate::settings::Settings;
use crate::wire::{self, Hello, MAX_REQUEST_BYTES, Request, VERSION};

const GLANCE: Duration = Duration::from_millis(500);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) struct Daemon {
    pub(crate) home: Home,
    pub(crate) records: Records,
    /// One for each sandbox that may be up at once.
    pub(crate) slots: Semaphore,
    pub(crate) page: Page,
    /// Tells of each change in any run.
    pub(crate) changed: watch::Sender<()>,
    runs: Mutex<Vec<Arc<Run>>>,
    leaving: CancellationToken,
    /// Once it has been asked to leave, tells that its socket is gone.
    gone: CancellationToken,
}

pub(crate) fn main() -> ExitCode {
    // It must not end with the terminal of whoever happened to start it.
    let _ = rustix::process::setsid();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Fault::system("start the daemon", error));
    match runtime.and_then(|runtime| runtime.block_on(serve())) {
        Ok(status) => status.into(),
        Err(fault) => {
            // The client that started it reads this line.
            eprintln!("{}", json!(fault));
            ExitCode::FAILURE
        }
    }
}

async fn serve() -> Result<u8> {
    let home = Home::find()?;
    let Some(socket) = Socket::claim(&home)? else { return Ok(ALREADY_RUNNING) };
    // Bad settings start no run, and must not keep anyone from the records.
    let (settings, records) = (Settings::load(&home).unwrap_or_default(), home.records()?);
    for run in records.unended().map_err(unrecorded)? {
        run::record_cut_off(&records, &run.run).map_err(unrecorded)?;
    }
    let slots = Semaphore::new(settings.max_runs.get().into());
    let (page, (changed, runs, leaving, gone)) = (Page::reserve(&home), Default::default());
    let daemon = Arc::new(Daemon { home, records, slots, page, changed, runs, leaving, gone });
    daemon.resume_page();
    let mut terminated =
        signal(SignalKind::terminate()).map_err(|it| Fault::system("start", it))?;
    let (clients, mut last_busy) = (TaskTracker::new(), Instant::now());
    let (mut glances, mut days) = (interval(GLANCE), interval(DAY));
    loop {
        tokio::select! {
            client = socket.accept() => {
                last_busy = Instant::now();
                clients.spawn(daemon.clone().converse(client));
            }
            _ = days.tick() => {
                let daemon = daemon.clone();
                clients.spawn_blocking(move || daemon.expire());
            }
            _ = glances.tick() => {
                if tokio::task::block_in_place(|| daemon.tend_schedules()) || !clients.is_empty() || !daemon.open_runs().is_empty() || daemon.page.is_in_use() {
                    last_busy = Instant::now();
                }
                if last_busy.elapsed() >= settings.daemon_idle() || socket.is_lost() {
                    break;
                }
            }
            _ = terminated.recv() => break,
            () = daemon.leaving.cancelled() => break,
        }
    }
    daemon.leaving.cancel();
    stop(daemon.open_runs()).await;
    daemon.page.close().await;
    drop(socket);
    daemon.gone.cancel();
    clients.close();
    let _ = timeout(Duration::from_secs(2), clients.wait()).await;
    Ok(0)
}

/// Logs a failure to record what has happened already.
pub(crate) fn report<T>(result: Result<T, hb_records::Error>) -> Option<T> {
    result
        .inspect_err(|error| eprintln!("{}: cannot keep a record: {error}", jiff::Timestamp::now()))
        .ok()
}

impl Daemon {
    /// Settings that cannot be read may ask for a longer time, so then nothing is removed.
    fn expire(&self) {
        if let Ok(settings) = Settings::load(&self.home) {
            let retained = self.records.retain(settings.retention());
            report(retained.and_then(|()| self.records.expire(jiff::Timestamp::now())));
        }
    }

    async fn converse(self: Arc<Self>, client: UnixStream) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        wire::send(&mut client, &Hello { version: VERSION.into(), pid: std::process::id() })
            .await?;
        let request =
            timeout(Duration::from_secs(60), wire::receive(&mut client, MAX_REQUEST_BYTES));
        let request: Request = request.await??;
        // All else is carried through and recorded, whether or not its client stays.
        let only_waits = match &request {
            Request::Browser(it) => matches!(it.command, Command::Wait { .. }),
            // An adapter's run goes on by itself, and a result stays owed until someone has it.
            Request::Site(_) => true,
            _ => false,
        };
        let reply = tokio::select! {
            biased;
            reply = self.answer(request) => reply.unwrap_or_else(Reply::from),
            _ = client.fill_buf(), if only_waits => return Ok(()),
        };
        wire::send(&mut client, &reply).await
    }

    async fn answer(self: &Arc<Self>, request: Request) -> Result<Reply> {
        Ok(Reply::ok(match request {
            Request::Browser(browse) => return self.browse(*browse).await,
            Request::Site(call) => return self.site(*call).await,
            Request::Launch(launch) => return self.flight_reply(&self.launch(*launch, None)?.id),
            Request::Follow { run, after } => return self.follow(&run, after).await,
            Request::SaveRoutine { run, name, language, folder } => {
                let policy = project::find(folder.as_ref());
                let saved = self.save_routine(
                    &run,
                    &name,
                    language,
                    policy.as_deref().and_then(Path::parent),
                );
                return Ok(Reply::ok(saved.await?).marked_as_data());
            }
            Request::Schedule(call) => self.schedule(call)?,
            Request::Adapter(decision) => self.decide(decision)?,
            Request::Op { op: op @ Op::Status { details: true, .. }, folder } => {
                return Ok(Reply::ok(self.op(op, folder.as_ref()).await?).marked_as_data());
            }
            Request::Op { op, folder } => {
                let reply = Reply::ok(self.op(op, folder.as_ref()).await?);
                return Ok(if ops::may_quote_pages(reply.json()) {
                    reply.marked_as_data()
                } else {
                    reply
                });
            }
            Request::Waiting => self.waiting(),
            Request::Answer { id, allow } => self.answer_question(&id, allow)?,
            Request::Consent { feature, agreed } => self.consent(feature, agreed)?,
            Request::Page { env, wants_link, forgets } => {
                self.open_page(env, wants_link, forgets)?
            }
            Request::DaemonStatus => json!({
                "running": true, "pid": std::process::id(),
                "version": VERSION, "open_runs": self.open_runs().len(),
            }),
            Request::DaemonStop => {
                self.leaving.cancel();
                self.gone.cancelled().await;
                json!({ "running": false, "message": "The daemon has stopped. No schedule runs until a command starts it again." })
            }
        }))
    }
}
