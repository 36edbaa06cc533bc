//! Asks the daemon, and starts it if there is none.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use hb_browser::{Code, Command, Fault, Result, clip};
use rustix::process::Pid;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout};

use crate::home::{Home, SocketPath};
use crate::op::Op;
use crate::reply::Reply;
use crate::stop;
use crate::wire::{self, Browse, Hello, MAX_REQUEST_BYTES, Request, VERSION};

const START_TIME: Duration = Duration::from_secs(15);

/// How often a client that waits checks that the daemon is not frozen.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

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
    let folder = folder().unwrap_or_default();
    match op {
        Op::Stop { run } => stop::runs(run, &folder).await,
        op => ask(&Request::Op { op, folder: folder.into() }).await,
    }
}

pub(crate) async fn ask(request: &Request) -> Result<Reply> {
    let home = Home::find()?;
    let connection = match connect(&home).await? {
        Some(older) if is_older(&older.1.version) && !request.suits_any_version() => {
            replace(older, &home).await?
        }
        Some(connection) => connection,
        None => start(&home).await?,
    };
    exchange(connection, request, &home).await
}

/// The same, but `None` if no daemon runs.
pub(crate) async fn ask_if_running(request: &Request) -> Result<Option<Reply>> {
    let home = Home::find()?;
    match connect(&home).await? {
        Some(connection) => exchange(connection, request, &home).await.map(Some),
        None => Ok(None),
    }
}

pub(crate) fn folder() -> Result<std::path::PathBuf> {
    std::env::current_dir().map_err(|error| Fault::system("find the current folder", error))
}

/// `None` if no daemon listens. The kernel takes the call even for a frozen one, until its queue is full.
pub(crate) async fn dial(home: &Home) -> Option<(Option<UnixStream>, Option<Pid>)> {
    match UnixStream::connect(&SocketPath::to(&home.daemon("socket")).ok()?).await {
        Ok(stream) => {
            let pid = stream.peer_cred().ok().and_then(|peer| Pid::from_raw(peer.pid()?));
            Some((Some(stream), pid))
        }
        Err(error) => (error.kind() == ErrorKind::WouldBlock).then_some((None, None)),
    }
}

/// The fault of a daemon that is there, and does not answer.
pub(crate) fn silent(pid: Option<Pid>) -> Fault {
    let ends = "`hb op stop` still stops its runs, and `hb daemon stop` ends it.";
    match pid.filter(|pid| is_suspended(*pid)).map(Pid::as_raw_pid) {
        Some(pid) => Fault::new(
            Code::System,
            format!("The daemon, process {pid}, is suspended."),
            format!("Wake it with `kill -CONT {pid}`. {ends}"),
        ),
        None => Fault::new(Code::System, "The daemon does not answer.", ends),
    }
}

fn is_suspended(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid()));
    status.is_ok_and(|status| status.contains("\nState:\tT"))
}

/// Returns once the process has been suspended at two checks in a row.
async fn until_suspended(pid: Option<Pid>) {
    let mut in_a_row = 0;
    while in_a_row < 2 {
        sleep(POLL_INTERVAL).await;
        in_a_row = if pid.is_some_and(is_suspended) { in_a_row + 1 } else { 0 };
    }
}

/// `None` if no daemon runs, or if it is leaving.
async fn connect(home: &Home) -> Result<Option<Connection>> {
    let Some((stream, pid)) = dial(home).await else { return Ok(None) };
    let mut stream = BufReader::new(stream.ok_or_else(|| silent(None))?);
    let hello = tokio::select! {
        hello = timeout(START_TIME, wire::receive(&mut stream, 4096)) => hello.ok(),
        () = until_suspended(pid) => None,
    };
    Ok(hello.ok_or_else(|| silent(pid))?.ok().map(|hello| (stream, hello)))
}

fn is_older(version: &str) -> bool {
    let numbers = |version: &str| -> Vec<u64> {
        version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
    };
    numbers(version) < numbers(VERSION)
}

/// After an upgrade, an old daemon with no open run makes way by itself.
async fn replace(older: Connection, home: &Home) -> Result<Connection> {
    let fault = other_version(&older.1.version);
    if exchange(older, &Request::DaemonStatus, home).await?.get("open_runs") != 0 {
        return Err(fault);
    }
    ask_if_running(&Request::DaemonStop).await?;
    start(home).await
}

fn other_version(version: &str) -> Fault {
    let message = format!("The daemon is of hb {}, and this is {VERSION}.", clip(version, 20));
    Fault::new(Code::System, message, "Run `hb daemon stop`, which ends its runs.")
}

/// A request is sent once, and never again: it may have been carried out.
async fn exchange(
    (mut stream, hello): Connection,
    request: &Request,
    home: &Home,
) -> Result<Reply> {
    if hello.version != VERSION && !request.suits_any_version() {
        return Err(other_version(&hello.version));
    }
    if serde_json::to_vec(request).map_or(true, |bytes| bytes.len() as u64 >= MAX_REQUEST_BYTES) {
        return Err(Fault::new(Code::Usage, "The command is over 8 MiB.", "Give it less text."));
    }
    let talk = async {
        wire::send(&mut stream, request).await?;
        wire::receive(&mut stream, u64::MAX).await
    };
    // A reply may rightly take long, so a second connection tells a busy daemon from a stuck one.
    let until_stuck = async {
        loop {
            sleep(START_TIME).await;
            if let Err(fault) = connect(home).await {
                return fault;
            }
        }
    };
    let pid = hello.pid.try_into().ok().and_then(Pid::from_raw);
    let fault = tokio::select! {
        biased;
        reply = talk => match reply {
            Ok(reply) => return Ok(reply),
            Err(_) => Fault::new(Code::System, "The daemon ended before it answered.", ""),
        },
        () = until_suspended(pid) => silent(pid),
        fault = until_stuck => fault,
    };
    let message = format!("{} The command may have taken effect.", fault.message);
    let next = format!("{} See `hb op status` before you repeat it.", fault.next);
    Err(Fault::new(Code::System, message, next.trim()))
}

async fn start(home: &Home) -> Result<Connection> {
    let (deadline, mut pause) = (Instant::now() + START_TIME, Duration::from_millis(1));
    let (mut daemon, mut has_failed) = (spawn(home)?, false);
    while Instant::now() < deadline && !has_failed {
        sleep(pause).await;
        if let Some(connection) = connect(home).await.transpose() {
            // An MCP server lives long, and must not leave a zombie behind each daemon.
            std::thread::spawn(move || daemon.wait());
            return connection;
        }
        match daemon.try_wait().ok().flatten() {
            // The other one is about to listen, or about to leave.
            Some(status) if status.code() == Some(ALREADY_RUNNING.into()) => {
                (daemon, pause) = (spawn(home)?, Duration::from_millis(50));
            }
            ended => has_failed = ended.is_some(),
        }
    }
    let mut said = Vec::new();
    if let Some(mut output) = daemon.stdout.take().filter(|_| has_failed) {
        let _ = output.read_to_end(&mut said);
    }
    Err(serde_json::from_slice(&said).unwrap_or_else(|_| {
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
        let log = File::options().create(true).append(true).mode(0o600).open(home.daemon("log"));
        let log = log.map_or(Stdio::null(), Stdio::from);
        let mut command = std::process::Command::new(std::env::current_exe()?);
        command.args(["daemon", "serve"]).env("HB_HOME", home.path()).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn()
    };
    spawning().map_err(|error| Fault::system("start the daemon", error))
}
