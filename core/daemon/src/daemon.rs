//! The daemon's life: starting, the main loop, and shutting down.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use hb_api::request::ALREADY_RUNNING;
use hb_api::{Fault, Result};
use hb_run::{Services, log};
use hb_store::home::Home;
use hb_store::settings::Settings;
use hb_store::{stop_marks, supervisors};
use jiff::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, interval};

use crate::dispatch::{Dispatcher, Shutdown};
use crate::idle::{Activity, IdleTimer};
use crate::launcher::WorkflowLauncher;
use crate::registry::{self, Registry};
use crate::scheduler::Scheduler;
use crate::socket::{Clients, Listener};
use crate::stops::Stops;
use crate::web::CardServer;

/// How often the daemon checks for stop marks, due schedules and idleness.
const TICK: Duration = Duration::from_millis(500);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Runs the daemon until it is stopped or idle. This is `hb daemon serve`.
pub fn main() -> ExitCode {
    // The daemon must outlive the terminal of the client that started it.
    let _ = rustix::process::setsid();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let runtime = runtime.map_err(|error| Fault::system("start the daemon", error));
    runtime.and_then(|runtime| runtime.block_on(serve())).unwrap_or_else(|fault| {
        log::write(&fault.message);
        // The client that started the daemon reads this line, because the log's disk may be full.
        let _ = serde_json::to_string(&fault).map(|json| writeln!(std::io::stdout(), "{json}"));
        ExitCode::FAILURE
    })
}

async fn serve() -> Result<ExitCode> {
    let home = Home::find()?;
    let Some(listener) = Listener::claim(&home)? else { return Ok(ALREADY_RUNNING.into()) };
    let daemon = Daemon::start(home, listener)?;
    // Nobody reads that pipe once the daemon has started.
    let _ = std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout);
    let sigterm = signal(SignalKind::terminate())
        .map_err(|error| Fault::system("start the daemon", error))?;
    daemon.run(sigterm).await;
    Ok(ExitCode::SUCCESS)
}

struct Daemon {
    services: Arc<Services>,
    registry: Arc<Registry>,
    scheduler: Arc<Scheduler>,
    stops: Arc<Stops>,
    card_server: Arc<CardServer>,
    shutdown: Shutdown,
    listener: Listener,
    clients: Clients,
    idle: IdleTimer,
}

impl Daemon {
    /// Cleans up after an earlier daemon that died, and connects the parts.
    fn start(home: Home, listener: Listener) -> Result<Self> {
        log::open(home.daemon("log"));
        stop_marks::create_spare(&home);
        // The audit logs of abandoned runs are complete only once their supervisors have ended.
        supervisors::end(&supervisors::find(&home.runs()));
        // With invalid settings no run starts, but the records must stay readable.
        let settings = Settings::load(&home).unwrap_or_default();
        let records = home.checked_records()?;
        let card_server = Arc::new(CardServer::reserve(&home));
        let services = Arc::new(Services::new(home, records, &settings, card_server.port()));
        let registry = Arc::new(Registry::new(services.clone()));
        let scheduler = Arc::new(Scheduler::new(services.clone(), registry.clone()));
        let stops = Arc::new(Stops::new(registry.clone(), scheduler.clone()));
        stops.recover()?;

        let shutdown = Shutdown::default();
        let dispatcher = Arc::new(Dispatcher {
            services: services.clone(),
            registry: registry.clone(),
            launcher: WorkflowLauncher::new(registry.clone()),
            scheduler: scheduler.clone(),
            stops: stops.clone(),
            card_server: card_server.clone(),
            shutdown: shutdown.clone(),
        });
        card_server.resume(dispatcher.clone());
        Ok(Self {
            services,
            registry,
            scheduler,
            stops,
            card_server,
            shutdown,
            listener,
            clients: Clients::new(dispatcher),
            idle: IdleTimer::new(settings.daemon_idle(), Instant::now()),
        })
    }

    async fn run(mut self, mut sigterm: Signal) {
        let mut ticks = interval(TICK);
        let mut days = interval(DAY);
        let mut upkeep = self.spawn_upkeep();
        let mut expiry = None;
        loop {
            tokio::select! {
                client = self.listener.accept() => {
                    self.idle.reset(Instant::now());
                    self.clients.serve(client);
                }
                _ = days.tick() => {
                    let services = self.services.clone();
                    expiry = Some(spawn_blocking(move || remove_expired(&services)));
                }
                _ = ticks.tick() => {
                    let has_pending_work = match upkeep.is_finished() {
                        true => std::mem::replace(&mut upkeep, self.spawn_upkeep()).await.unwrap_or(true),
                        false => true,
                    };
                    let is_expiring = expiry.as_ref().is_some_and(|task| !task.is_finished());
                    let activity = self.activity(has_pending_work || is_expiring);
                    if self.idle.should_exit(activity, Instant::now()) || self.listener.is_unlinked() {
                        break;
                    }
                }
                _ = sigterm.recv() => break,
                () = self.shutdown.requested.cancelled() => break,
            }
        }
        self.shut_down(upkeep).await;
    }

    /// Does the periodic work on a blocking thread, because it may wait for a locked database.
    ///
    /// The task returns whether the daemon has more of that work ahead.
    fn spawn_upkeep(&self) -> JoinHandle<bool> {
        let scheduler = self.scheduler.clone();
        let stops = self.stops.clone();
        let shutdown = self.shutdown.requested.clone();
        spawn_blocking(move || {
            stops.apply_marks();
            let has_unrecorded_ends = stops.retry_unrecorded_ends();
            let has_schedules = !shutdown.is_cancelled() && scheduler.tick(Timestamp::now());
            has_schedules || has_unrecorded_ends
        })
    }

    fn activity(&self, has_pending_work: bool) -> Activity {
        let is_busy = has_pending_work
            || !self.clients.is_empty()
            || !self.registry.open_runs().is_empty()
            || self.services.card_page.is_open()
            || self.card_server.has_unused_link()
            || self.services.unmasked.is_fresh();
        if is_busy { Activity::Busy } else { Activity::Idle }
    }

    async fn shut_down(self, upkeep: JoinHandle<bool>) {
        self.shutdown.requested.cancel();
        registry::stop(&self.registry.close()).await;
        let _ = upkeep.await;
        self.stops.mark_unrecorded_stops();
        self.card_server.close().await;
        drop(self.listener);
        self.shutdown.complete.cancel();
        self.clients.drain().await;
    }
}

/// Removes the records, files and log lines that are older than the settings allow.
fn remove_expired(services: &Services) {
    let retention = match Settings::load(&services.home) {
        Ok(settings) => settings.retention(),
        // The unreadable settings may ask for a longer retention than the default.
        Err(fault) => return log::write(format_args!("nothing expires: {}", fault.message)),
    };
    let now = Timestamp::now();
    let expiry = &services.records.expiry;
    log::if_unrecorded(expiry.set_retention(retention).and_then(|()| expiry.remove_expired(now)));
    let _ = now.checked_sub(DAY * retention.files.into()).map(log::expire);
}
