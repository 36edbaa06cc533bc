//! The one process that keeps a user's runs. It starts on demand, and leaves when it has nothing to do.

mod flights;
mod log;
mod ops;
mod runs;
mod schedules;
mod sites;
mod socket;
mod stops;
mod unstored;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_browser::{Command, Fault, Result};
use hb_records::Records;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{Instant, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::log::log;
use self::socket::Socket;
pub(crate) use self::stops::stop;
pub(crate) use self::unstored::Unstored;
use crate::client::ALREADY_RUNNING;
use crate::desk::Page;
use crate::home::Home;
use crate::op::Op;
use crate::reply::Reply;
use crate::run::{Report, Run};
use crate::settings::Settings;
use crate::wire::{self, Hello, MAX_REQUEST_BYTES, Request, VERSION};
use crate::{project, stop_marks, supervisors};

const GLANCE: Duration = Duration::from_millis(500);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a client gets to send its request, or to take its reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// How many clients get that long at once. Any other gets a second, so stalled ones cannot use up memory or descriptors.
const MAX_SLOW_CLIENTS: usize = 32;

pub(crate) struct Daemon {
    pub(crate) home: Home,
    pub(crate) records: Records,
    /// One for each sandbox that may be up at once.
    pub(crate) slots: Semaphore,
    pub(crate) page: Page,
    pub(crate) unstored: Unstored,
    /// Tells of each change in any run.
    pub(crate) changed: watch::Sender<()>,
    runs: Mutex<Vec<Arc<Run>>>,
    /// The ends that the records could not take yet.
    unrecorded_ends: Mutex<Vec<Report>>,
    /// Whether a stop has paused the schedules, and the records do not say so yet.
    owes_pause: AtomicBool,
    /// Held while schedules are fired or paused.
    firing: Mutex<()>,
    /// Held while stop marks are acted on.
    heeding: Mutex<()>,
    slow_clients: Semaphore,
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
            log(&fault.message);
            // The client that started it reads this line. The log may have no room for it.
            let _ = writeln!(std::io::stdout(), "{}", json!(fault));
            ExitCode::FAILURE
        }
    }
}

async fn serve() -> Result<u8> {
    let home = Home::find()?;
    let Some(socket) = Socket::claim(&home)? else { return Ok(ALREADY_RUNNING) };
    log::open(home.daemon("log"));
    stop_marks::keep_spare(&home);
    // Those of a daemon that died. Their audit logs must be complete before they are read.
    supervisors::end(&supervisors::find(&home.runs()));
    // Bad settings start no run, and must not keep anyone from the records.
    let (settings, records) = (Settings::load(&home).unwrap_or_default(), home.records()?);
    records.check().map_err(|error| home.unusable_records(error))?;
    let daemon = Arc::new(Daemon {
        records,
        slots: Semaphore::new(settings.max_runs.get().into()),
        page: Page::reserve(&home),
        unstored: Unstored::default(),
        home,
        changed: watch::Sender::default(),
        runs: Mutex::default(),
        unrecorded_ends: Mutex::default(),
        owes_pause: false.into(),
        firing: Mutex::default(),
        heeding: Mutex::default(),
        slow_clients: Semaphore::new(MAX_SLOW_CLIENTS),
        leaving: CancellationToken::new(),
        gone: CancellationToken::new(),
    });
    daemon.recover()?;
    // Nobody reads that pipe from now on.
    let _ = std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    daemon.resume_page();
    let mut terminated =
        signal(SignalKind::terminate()).map_err(|it| Fault::system("start", it))?;
    let (clients, mut last_busy) = (TaskTracker::new(), Instant::now());
    let (mut glances, mut days) = (interval(GLANCE), interval(DAY));
    let mut chores = daemon.start_chores();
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
                let mut has_duties = true;
                if chores.is_finished() {
                    has_duties = std::mem::replace(&mut chores, daemon.start_chores()).await.unwrap_or(true);
                }
                let is_needed = daemon.page.is_in_use() || daemon.unstored.is_fresh();
                if has_duties || is_needed || !clients.is_empty() || !daemon.open_runs().is_empty() {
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
    let _ = chores.await;
    daemon.hand_on_ends();
    daemon.page.close().await;
    drop(socket);
    daemon.gone.cancel();
    clients.close();
    let _ = timeout(Duration::from_secs(2), clients.wait()).await;
    Ok(0)
}

/// Logs a failure to record what has happened already.
pub(crate) fn report<T>(result: Result<T, hb_records::Error>) -> Option<T> {
    result.inspect_err(|error| log(format_args!("cannot keep a record: {error}"))).ok()
}

impl Daemon {
    /// Does on another thread what may have to wait for the database. Gives whether the daemon is still needed for it.
    fn start_chores(self: &Arc<Self>) -> tokio::task::JoinHandle<bool> {
        let daemon = self.clone();
        spawn_blocking(move || {
            daemon.heed_stop_marks();
            let has_unrecorded_ends = daemon.retry_ends();
            !daemon.leaving.is_cancelled() && daemon.tend_schedules() || has_unrecorded_ends
        })
    }

    /// Settings that cannot be read may ask for a longer time, so then nothing is removed.
    fn expire(&self) {
        let retention = match Settings::load(&self.home) {
            Ok(settings) => settings.retention(),
            Err(fault) => return log(format_args!("nothing expires: {}", fault.message)),
        };
        let now = jiff::Timestamp::now();
        report(self.records.retain(retention).and_then(|()| self.records.expire(now)));
        let _ = now.checked_sub(DAY * retention.files.into()).map(log::expire);
    }

    /// Waits for a client to send or to take something, but not for long.
    async fn await_client<T>(
        &self,
        transfer: impl Future<Output = std::io::Result<T>>,
    ) -> std::io::Result<T> {
        let giving_up = async {
            sleep(Duration::from_secs(1)).await;
            if let Ok(_place) = self.slow_clients.try_acquire() {
                sleep(CLIENT_TIMEOUT).await;
            }
        };
        tokio::select! {
            biased;
            result = transfer => result,
            () = giving_up => Err(std::io::ErrorKind::TimedOut.into()),
        }
    }

    async fn converse(self: Arc<Self>, client: UnixStream) -> std::io::Result<()> {
        let mut client = BufReader::new(client);
        wire::send(&mut client, &Hello { version: VERSION.into(), pid: std::process::id() })
            .await?;
        let request: Request =
            self.await_client(wire::receive(&mut client, MAX_REQUEST_BYTES)).await?;
        // A stop that came before this request must not hit what the request starts.
        if !request.suits_any_version() {
            block_in_place(|| self.heed_stop_marks());
        }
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
        self.await_client(wire::send(&mut client, &reply)).await
    }

    async fn answer(self: &Arc<Self>, request: Request) -> Result<Reply> {
        Ok(Reply::ok(match request {
            Request::Browser(browse) => {
                let reply = self.browse(*browse).await.unwrap_or_else(Reply::from);
                return Ok(ops::marked_if_quoting(reply));
            }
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
            Request::Op { op, folder } => {
                let has_details = matches!(op, Op::Status { details: true, .. });
                let mut reply = Reply::from(self.op(op, folder.as_ref()).await);
                if let Err(Fault { message, next, .. }) = Settings::load(&self.home) {
                    let warning = format!(
                        "{message} While that lasts, no run starts, and no record expires. {next}"
                    );
                    reply = reply.with(json!({ "warning": warning }));
                }
                return Ok(match has_details && reply.text("status") == "ok" {
                    true => reply.marked_as_data(),
                    false => ops::marked_if_quoting(reply),
                });
            }
            Request::Waiting => self.waiting(),
            Request::Answer { id, allow } => self.answer_question(&id, allow)?,
            Request::Consent { feature, agreed } => self.consent(feature, agreed)?,
            Request::Page { env, action } => {
                use hb_api::request::PageAction::{RevokeKeys, ServeWithLink};
                self.open_page(env, action == ServeWithLink, action == RevokeKeys)?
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
