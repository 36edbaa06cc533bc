//! Starts the daemon on demand.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hb_api::request::ALREADY_RUNNING;
use hb_api::{Code, Fault, Result};
use hb_store::home::Home;
use tokio::time::{Instant, sleep};

use super::connection::{Connection, HELLO_TIMEOUT};

/// Starts a daemon, and connects to it or to one that another client started at the same time.
pub(super) async fn start_daemon(home: &Home) -> Result<Connection> {
    let deadline = Instant::now() + HELLO_TIMEOUT;
    let mut retry_delay = Duration::from_millis(1);
    let mut daemon = spawn(home)?;
    while Instant::now() < deadline {
        sleep(retry_delay).await;
        if let Some(connection) = Connection::open(home).await.transpose() {
            // Without this, a long-lived MCP server would collect a zombie for each daemon.
            std::thread::spawn(move || daemon.wait());
            return connection;
        }
        match daemon.try_wait().ok().flatten() {
            // The daemon that has the lock is about to listen, or about to exit.
            Some(status) if status.code() == Some(ALREADY_RUNNING.into()) => {
                daemon = spawn(home)?;
                retry_delay = Duration::from_millis(50);
            }
            Some(_) => return Err(startup_error(daemon).unwrap_or_else(|| no_answer(home))),
            None => {}
        }
    }
    Err(no_answer(home))
}

/// The error that a daemon printed before it exited.
fn startup_error(daemon: Child) -> Option<Fault> {
    let mut output = Vec::new();
    daemon.stdout?.read_to_end(&mut output).ok()?;
    serde_json::from_slice(&output).ok()
}

fn no_answer(home: &Home) -> Fault {
    let next = format!(
        "See {}. A daemon refuses a client in another container or sandbox than its own.",
        home.daemon("log").display()
    );
    Fault::new(Code::System, "The daemon does not answer.", next)
}

fn spawn(home: &Home) -> Result<Child> {
    // A pipe that the caller leaked would stay open for as long as the daemon lives.
    close_fds::set_fds_cloexec(3, &[]);
    let spawning = || {
        let log = File::options().create(true).append(true).mode(0o600).open(home.daemon("log"));
        let log = log.map_or(Stdio::null(), Stdio::from);
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["daemon", "serve"]).env("HB_HOME", home.path()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn()
    };
    spawning().map_err(|error| Fault::system("start the daemon", error))
}
