//! One connection to the daemon, which carries one request. It notices a daemon that is stuck or of another build.

use std::io::ErrorKind;
use std::time::Duration;

use hb_api::request::{self, Hello, MAX_REQUEST_BYTES, Request, VERSION, build_id};
use hb_api::{Code, Fault, Reply, Result, clip};
use hb_store::disk::SocketPath;
use hb_store::home::Home;
use rustix::process::Pid;
use serde::de::DeserializeOwned;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

/// How long a daemon may take to greet a client.
pub(super) const HELLO_TIMEOUT: Duration = Duration::from_secs(15);

const MAX_HELLO_BYTES: u64 = 4096;

/// How often a waiting client checks whether the daemon has been suspended.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Connection {
    stream: BufReader<UnixStream>,
    hello: Hello,
}

/// A daemon that listens on the socket. The kernel accepts connections for it even while it is suspended.
pub(crate) struct Listener {
    /// `None`, like `pid`, if the socket's queue is full.
    stream: Option<UnixStream>,
    pub(crate) pid: Option<Pid>,
}

/// Connects to the socket, and sends nothing. Returns `None` if no daemon listens.
pub(crate) async fn probe(home: &Home) -> Option<Listener> {
    match UnixStream::connect(&SocketPath::to(&home.daemon("socket")).ok()?).await {
        Ok(stream) => {
            let pid = stream.peer_cred().ok().and_then(|peer| Pid::from_raw(peer.pid()?));
            Some(Listener { stream: Some(stream), pid })
        }
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Some(Listener { stream: None, pid: None })
        }
        Err(_) => None,
    }
}

impl Connection {
    /// Returns `None` if no daemon is running, or if it is exiting.
    pub(super) async fn open(home: &Home) -> Result<Option<Self>> {
        let Some(Listener { stream, pid }) = probe(home).await else { return Ok(None) };
        let mut stream = BufReader::new(stream.ok_or_else(|| not_answering(None))?);
        let hello = tokio::select! {
            hello = timeout(HELLO_TIMEOUT, request::receive(&mut stream, MAX_HELLO_BYTES)) => hello.ok(),
            () = until_suspended(pid) => None,
        };
        Ok(hello.ok_or_else(|| not_answering(pid))?.ok().map(|hello| Self { stream, hello }))
    }

    /// Whether the daemon is of another build, and this program may start its own in its place.
    pub(super) fn may_be_replaced(&self) -> bool {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
        };
        !self.is_same_build() && numbers(&self.hello.version) <= numbers(VERSION) && is_installed()
    }

    fn is_same_build(&self) -> bool {
        self.hello.version == VERSION && self.hello.build == build_id()
    }

    /// The error for a daemon of another build.
    pub(super) fn mismatch(&self) -> Fault {
        let message = match &*self.hello.version {
            VERSION => format!("The daemon is from another build of hb {VERSION}."),
            other => format!("The daemon is of hb {}, and this is {VERSION}.", clip(other, 20)),
        };
        let next = match is_installed() {
            true => "Run `hb daemon stop`, which ends its runs.",
            false => {
                "hb has been replaced since this process started. Restart the MCP client or the command."
            }
        };
        Fault::new(Code::System, message, next)
    }

    /// Sends the request once. It is never repeated, because the daemon may have carried it out.
    pub(super) async fn exchange<T: DeserializeOwned>(
        mut self,
        request: &Request,
        home: &Home,
    ) -> Result<Reply<T>> {
        if !self.is_same_build() && !request.suits_any_version() {
            return Err(self.mismatch());
        }
        if serde_json::to_vec(request).map_or(true, |bytes| bytes.len() as u64 >= MAX_REQUEST_BYTES)
        {
            return Err(Fault::new(
                Code::Usage,
                "The command is over 8 MiB.",
                "Give it less text.",
            ));
        }
        let pid = self.hello.pid.try_into().ok().and_then(Pid::from_raw);
        let round_trip = async {
            request::send(&mut self.stream, request).await?;
            request::receive(&mut self.stream, u64::MAX).await
        };
        let fault = tokio::select! {
            biased;
            reply = round_trip => match reply {
                Ok(reply) => return Ok(reply),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let message = format!("The daemon's reply cannot be read: {}.", clip(&error.to_string(), 200));
                    Fault::new(Code::System, message, "")
                }
                Err(_) => Fault::new(Code::System, "The daemon ended before it answered.", ""),
            },
            () = until_suspended(pid) => not_answering(pid),
            fault = until_stuck(home) => fault,
        };
        let message = format!("{} The command may have taken effect.", fault.message);
        let next = format!("{} See `hb op status` before you repeat it.", fault.next);
        Err(Fault::new(Code::System, message, next.trim()))
    }
}

/// Whether this process's program is still on disk. A long-lived `hb mcp` can outlast an upgrade.
fn is_installed() -> bool {
    std::env::current_exe().is_ok_and(|program| program.exists())
}

/// The error for a daemon that listens but does not answer.
pub(crate) fn not_answering(pid: Option<Pid>) -> Fault {
    let next = "`hb op stop` still stops its runs, and `hb daemon stop` ends it.";
    match pid.filter(|pid| is_suspended(*pid)).map(Pid::as_raw_pid) {
        Some(pid) => Fault::new(
            Code::System,
            format!("The daemon, process {pid}, is suspended."),
            format!("Resume it with `kill -CONT {pid}`. {next}"),
        ),
        None => Fault::new(Code::System, "The daemon does not answer.", next),
    }
}

/// A reply may rightly take long, so new connections tell a busy daemon from a stuck one.
async fn until_stuck(home: &Home) -> Fault {
    loop {
        sleep(HELLO_TIMEOUT).await;
        if let Err(fault) = Connection::open(home).await {
            return fault;
        }
    }
}

/// Returns once the process has been suspended at two checks in a row.
async fn until_suspended(pid: Option<Pid>) {
    let mut in_a_row = 0;
    while in_a_row < 2 {
        sleep(POLL_INTERVAL).await;
        in_a_row = if pid.is_some_and(is_suspended) { in_a_row + 1 } else { 0 };
    }
}

fn is_suspended(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid()));
    status.is_ok_and(|status| status.contains("\nState:\tT"))
}
