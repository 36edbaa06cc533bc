//! Asks the daemon, and starts it if there is none.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, clip};
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout};

use crate::home::{Home, SocketPath};
use crate::op::Op;
use crate::reply::Reply;
use crate::wire::{self, Browse, Hello, MAX_REQUEST_BYTES, Request, VERSION};

const START_TIME: Duration = Duration::from_secs(15);

/// The status of a daemon that found another one at work.
pub(crate) const ALREADY_RUNNING: u8 = 75;

type Connection = (BufReader<UnixStream>, Hello);

pub(crate) async fn browse(
    command: Command,
    run: String,
    timeout: Option<f64>,
    through: String,
) -> Result<Reply> {
    let may_start = matches!(command, Command::Open { .. });
    let env = if may_start { std::env::vars_os().collect() } else { Vec::new() };
    let browse = Browse { command, run, timeout, folder: folder()?.into(), through, env };
    ask(&Request::Browser(Box::new(browse))).await
}

pub(crate) async fn op(op: Op) -> Result<Reply> {
    // A stop must work from anywhere, even from a folder that has been removed.
    ask(&Request::Op { op, folder: folder().unwrap_or_default().into() }).await
}

pub(crate) async fn ask(request: &Request) -> Result<Reply> {
    let home = Home::find()?;
    let connection = match connect(&home).await {
        Some(connection) => connection,
        None => start(&home).await?,
    };
    exchange(connection, request).await
}

/// The same, but `None` if no daemon runs.
pub(crate) async fn ask_if_running(request: &Request) -> Result<Option<Reply>> {
    match connect(&Home::find()?).await {
        Some(connection) => exchange(connection, request).await.map(Some),
        None => Ok(None),
    }
}

pub(crate) fn folder() -> Result<std::path::PathBuf> {
    std::env::current_dir().map_err(|error| Fault::system("find the current folder", error))
}

async fn connect(home: &Home) -> Option<Connection> {
    let path = SocketPath::to(&home.daemon("socket")).ok()?;
    let mut stream = BufReader::new(UnixStream::connect(&path).await.ok()?);
    let hello = timeout(START_TIME, wire::receive(&mut stream, 4096)).await.ok()?.ok()?;
    Some((stream, hello))
}

/// A request is sent once, and never again: it may have been carried out.
async fn exchange((mut stream, hello): Connection, request: &Request) -> Result<Reply> {
    if hello.version != VERSION && !matches!(request, Request::DaemonStop) {
        let message =
            format!("The daemon is of hb {}, and this is {VERSION}.", clip(&hello.version, 20));
        return Err(Fault::new(
            Code::System,
            message,
            "Run `hb daemon stop`, which ends its runs.",
        ));
    }
    if serde_json::to_vec(request).map_or(true, |bytes| bytes.len() as u64 >= MAX_REQUEST_BYTES) {
        return Err(Fault::new(Code::Usage, "The command is over 8 MiB.", "Give it less text."));
    }
    let talk = async {
        wire::send(&mut stream, request).await?;
        wire::receive(&mut stream, u64::MAX).await
    };
    talk.await.map_err(|_| {
        let message = "The daemon ended before it answered. The command may have taken effect.";
        Fault::new(Code::System, message, "See `hb op status` before you repeat it.")
    })
}

async fn start(home: &Home) -> Result<Connection> {
    let (deadline, mut pause) = (Instant::now() + START_TIME, Duration::from_millis(1));
    let (mut daemon, mut has_failed) = (spawn(home)?, false);
    while Instant::now() < deadline && !has_failed {
        sleep(pause).await;
        if let Some(connection) = connect(home).await {
            // An MCP server lives long, and must not leave a zombie behind each daemon.
            std::thread::spawn(move || daemon.wait());
            return Ok(connection);
        }
        match daemon.try_wait().ok().flatten() {
            // The other one is about to listen, or about to leave.
            Some(status) if status.code() == Some(ALREADY_RUNNING.into()) => {
                (daemon, pause) = (spawn(home)?, Duration::from_millis(50));
            }
            ended => has_failed = ended.is_some(),
        }
    }
    let log = std::fs::read_to_string(home.daemon("log")).unwrap_or_default();
    let said =
        log.lines().last().filter(|_| has_failed).and_then(|line| serde_json::from_str(line).ok());
    Err(said.unwrap_or_else(|| {
        let next = format!(
            "See {}. A daemon refuses a client in another container or sandbox than its own.",
            home.daemon("log").display()
        );
        Fault::new(Code::System, "The daemon does not answer.", next)
    }))
}

fn spawn(home: &Home) -> Result<Child> {
    // A pipe that the caller leaked would stay open for as long as the daemon lives.
    close_fds::set_fds_cloexec(3, &[]);
    let spawning = || {
        let log = File::options().create(true).append(true).mode(0o600).open(home.daemon("log"))?;
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command.args(["daemon", "serve"]).env("HB_HOME", home.path()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn()
    };
    spawning().map_err(|error| Fault::system("start the daemon", error))
}
