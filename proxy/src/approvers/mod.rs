//! Where holds are answered: on the control socket, at the terminal, and over HTTP. A webhook announces them.

mod calls;
pub(crate) mod http;
pub(crate) mod session;
mod socket;
pub(crate) mod streams;
pub(crate) mod webhook;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hb_audit::Approver;
use hb_control::{Detail, Event};
use hb_policy::inert;
use hb_prompt::{Terminal, Until, attend};
use tokio::net::UnixStream;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::CancellationToken;

use self::socket::ControlSocket;
use self::streams::SandboxCalls;
use crate::clients::Clients;
use crate::error::Error;
use crate::hold::{AnswerError, Board};
use crate::lifecycle::Tasks;
use crate::tenant::Tenant;
use crate::usage::Usage;

/// How long each client gets to read the last events when the proxy stops.
const LAST_EVENTS_TIMEOUT: Duration = Duration::from_secs(1);

/// Everything that the control protocol can act on.
pub(crate) struct ControlTarget {
    pub(crate) clients: Arc<Clients>,
    /// `None` unless a supervisor has embedded the proxy.
    pub(crate) sandbox: Option<SandboxCalls>,
    pub(crate) stop_request: CancellationToken,
    pub(crate) powers: Powers,
}

/// What the clients of a socket may call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Powers {
    All,
    /// Only what `hb-supervisor exec` and `reload` need. The user has not asked for this socket, so it shows and
    /// answers no hold.
    AttachAndReload,
}

/// What to do about a hold while a socket has no client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnseenHolds {
    Warn,
    /// It is asked about elsewhere.
    Ignore,
}

/// The tasks that serve approvers.
#[derive(Default)]
pub(crate) struct ApproverTasks {
    listener: Tasks,
    sessions: Arc<Tasks>,
}

impl ApproverTasks {
    pub(crate) fn listen(
        &self,
        target: Arc<ControlTarget>,
        path: &Path,
        unseen_holds: UnseenHolds,
    ) -> Result<(), Error> {
        let socket = ControlSocket::bind(path)?;
        self.listener.spawn(accept_clients(target, socket, self.sessions.clone(), unseen_holds));
        Ok(())
    }

    /// The prompt is a client of the control protocol like any other, on an unnamed socket.
    pub(crate) fn prompt(
        &self,
        target: Arc<ControlTarget>,
        terminal: Terminal,
    ) -> Result<(), Error> {
        let (server, client) = UnixStream::pair().map_err(|error| {
            Error::system(format!("cannot set up the prompt: {error}"), "raise `ulimit -n`")
        })?;
        let approver = identify("terminal", &server);
        self.sessions.spawn(session::serve(target.clone(), server, approver));
        self.sessions.spawn(async move {
            let ended = attend(client.into(), &terminal, Until::Closed).await;
            // Without a prompt, every later hold would expire unseen.
            if target.clients.board().subscribe().is_some() {
                let cause =
                    ended.err().map_or("it fell too far behind".into(), |error| error.to_string());
                tracing::error!("stopping, because the prompt has failed: {cause}");
                target.stop_request.cancel();
            }
        });
        Ok(())
    }

    /// Removes the socket, and ends each session.
    pub(crate) async fn end(&self) {
        self.listener.end(Duration::ZERO).await;
        self.sessions.end(LAST_EVENTS_TIMEOUT).await;
    }
}

async fn accept_clients(
    target: Arc<ControlTarget>,
    socket: ControlSocket,
    sessions: Arc<Tasks>,
    unseen_holds: UnseenHolds,
) {
    let clients = Usage::default();
    let accept = async {
        loop {
            let stream = socket.accept().await;
            let counted = clients.take(1);
            let approver = identify("control", &stream);
            let session = session::serve(target.clone(), stream, approver);
            sessions.spawn(async move {
                session.await;
                drop(counted);
            });
        }
    };
    if unseen_holds == UnseenHolds::Warn {
        tokio::join!(accept, warn_of_unseen_holds(target.clients.board(), socket.path(), &clients));
    } else {
        accept.await;
    }
}

/// The tenant that has the hold with this id.
fn tenant_with(clients: &Clients, id: &str) -> Result<Arc<Tenant>, AnswerError> {
    let status = clients.board().status(id);
    let tenant = status.and_then(|status| clients.tenant(status.hold.client.as_deref()));
    tenant.ok_or(AnswerError::Settled)
}

/// The whole request of a pending hold.
async fn detail(clients: &Clients, id: &str) -> Result<std::io::Result<Detail>, AnswerError> {
    let tenant = tenant_with(clients, id)?;
    let held = tenant.holds.held_request(id)?;
    let max_bytes = tenant.settings.current().limits.hold_body_bytes;
    let read = tokio::task::spawn_blocking(move || held.detail(max_bytes)).await;
    Ok(read.unwrap_or_else(|error| Err(error.into())))
}

fn identify(via: &str, stream: &UnixStream) -> Approver {
    let peer = stream.peer_cred().ok();
    Approver {
        via: via.into(),
        uid: peer.map(|peer| peer.uid()),
        pid: peer.and_then(|peer| peer.pid()),
        name: None,
    }
}

/// If stderr is a terminal, says there how to answer a hold that no client of the socket sees.
async fn warn_of_unseen_holds(holds: &Board, path: &Path, clients: &Usage) {
    let is_watched = std::io::stderr().is_terminal();
    let Some((_, mut events)) = holds.subscribe().filter(|_| is_watched) else { return };
    loop {
        match events.recv().await {
            Ok(Event::Hold(hold)) if clients.total() == 0 => tracing::warn!(
                "{:.20} {:.200} waits for an answer. In another terminal, run: hb-proxy holds --control {}",
                hold.method,
                hold.url,
                inert(&path.to_string_lossy()),
            ),
            Ok(_) | Err(RecvError::Lagged(_)) => {}
            Err(RecvError::Closed) => return,
        }
    }
}
