//! Where holds are answered: on the control socket if there is one, else at the terminal.

mod calls;
pub(crate) mod inward;
pub(crate) mod session;
mod socket;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hb_control::Event;
use hb_policy::inert;
use hb_prompt::{Terminal, Until, attend};
use tokio::net::UnixStream;
use tokio::sync::broadcast::error::RecvError;

use self::socket::Socket;
use crate::error::Error;
use crate::gateway::{Gateway, Tasks};
use crate::hold::Approver;

pub(crate) struct Control {
    listening: Tasks,
    sessions: Arc<Tasks>,
}

impl Control {
    pub(crate) fn start(
        gateway: &Arc<Gateway>,
        path: Option<&Path>,
        terminal: Option<Terminal>,
    ) -> Result<Self, Error> {
        let control = Self { listening: Tasks::default(), sessions: Arc::default() };
        if let Some(path) = path {
            let socket = Socket::bind(path)?;
            control.listening.spawn(listen(gateway.clone(), socket, control.sessions.clone()));
        }
        if let Some(terminal) = terminal {
            // The prompt is a client like any other, on a socket that has no name.
            let (server, client) = UnixStream::pair().map_err(|error| {
                Error::system(format!("cannot set up the prompt: {error}"), "raise `ulimit -n`")
            })?;
            let caller = caller("terminal", &server);
            control.sessions.spawn(session::serve(gateway.clone(), server, caller));
            let gateway = gateway.clone();
            control.sessions.spawn(async move {
                let ended = attend(client.into(), &terminal, Until::Closed).await;
                // With no prompt, every later hold would wait out its time unseen.
                if gateway.holds.subscribe().is_some() {
                    let cause = ended
                        .err()
                        .map_or("it fell too far behind".into(), |error| error.to_string());
                    tracing::error!("stopping, because the prompt has failed: {cause}");
                    gateway.stop_request.cancel();
                }
            });
        }
        Ok(control)
    }

    /// Removes the socket, and gives each client a moment to read the last events.
    pub(crate) async fn end(&self) {
        self.listening.end(Duration::ZERO).await;
        self.sessions.end(Duration::from_secs(1)).await;
    }
}

async fn listen(gateway: Arc<Gateway>, socket: Socket, sessions: Arc<Tasks>) {
    let clients = Arc::new(AtomicUsize::new(0));
    let accept = async {
        loop {
            let (stream, gateway, clients) =
                (socket.accept().await, gateway.clone(), clients.clone());
            clients.fetch_add(1, Ordering::Relaxed);
            sessions.spawn(async move {
                let caller = caller("control", &stream);
                session::serve(gateway, stream, caller).await;
                clients.fetch_sub(1, Ordering::Relaxed);
            });
        }
    };
    tokio::join!(accept, point_to_socket(&gateway, socket.path(), &clients));
}

fn caller(via: &str, stream: &UnixStream) -> Approver {
    let peer = stream.peer_cred().ok();
    Approver {
        via: via.into(),
        uid: peer.map(|peer| peer.uid()),
        pid: peer.and_then(|peer| peer.pid()),
        name: None,
    }
}

/// Tells a person who watches stderr why nothing moves, when no client is there to ask them.
async fn point_to_socket(gateway: &Gateway, path: &Path, clients: &AtomicUsize) {
    let watched = std::io::stderr().is_terminal();
    let Some((_, mut events)) = gateway.holds.subscribe().filter(|_| watched) else { return };
    loop {
        match events.recv().await {
            Ok(Event::Hold(hold)) if clients.load(Ordering::Relaxed) == 0 => tracing::warn!(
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
