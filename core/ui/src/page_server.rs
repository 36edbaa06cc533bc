//! The card page's port: reserving it, listening on it, and issuing links to it.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use tokio::net::TcpSocket;
use tokio::task::JoinHandle;

use crate::access::Access;
use crate::keys::Keys;
use crate::routes::{self, PageHandler};
use crate::{listener, lock};

/// The HTTP server of the card page.
pub struct PageServer {
    access: Arc<Access>,
    state: Mutex<State>,
}

enum State {
    /// The port is bound, but nothing listens until the page is needed.
    Reserved(TcpSocket),
    Listening(JoinHandle<()>),
    Closed,
}

impl PageServer {
    /// Binds a port without listening, so that runs can block that port before the page opens.
    ///
    /// `key_file` stores the port and the hashes of the browsers' keys.
    pub fn reserve(key_file: &Path) -> io::Result<Self> {
        let bind = |port| {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into()).map(|()| socket)
        };
        let keys = Keys::read(key_file);
        let socket = bind(keys.port()).or_else(|_| bind(0))?;
        let port = socket.local_addr()?.port();
        keys.set_port(port);
        let access = Arc::new(Access { origin: format!("http://127.0.0.1:{port}"), keys });
        Ok(Self { access, state: Mutex::new(State::Reserved(socket)) })
    }

    /// The page's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.access.keys.port()
    }

    /// The page's origin, without a trailing slash.
    pub fn origin(&self) -> &str {
        &self.access.origin
    }

    /// Whether any browser holds a valid key, and so may reconnect by itself.
    pub fn has_keys(&self) -> bool {
        self.access.keys.has_keys()
    }

    /// Whether a link has been issued that is neither used nor expired.
    pub fn has_unused_link(&self) -> bool {
        self.access.keys.has_tokens()
    }

    /// A single-use URL that authorizes one browser.
    pub fn new_link(&self) -> io::Result<String> {
        Ok(format!("{}/#token={}", self.origin(), self.access.keys.new_token()?))
    }

    /// Revokes all keys and links, and disconnects the open pages.
    pub fn revoke_keys(&self) -> io::Result<()> {
        self.access.keys.revoke_all()
    }

    /// Starts listening, unless the server already does.
    pub fn listen(&self, handler: Arc<impl PageHandler>) -> io::Result<()> {
        let mut state = lock(&self.state);
        *state = match std::mem::replace(&mut *state, State::Closed) {
            State::Reserved(socket) => {
                let routes = routes::router(self.access.clone(), handler);
                State::Listening(tokio::spawn(listener::serve(socket.listen(128)?, routes)))
            }
            listening @ State::Listening(_) => listening,
            State::Closed => return Err(io::ErrorKind::AddrInUse.into()),
        };
        Ok(())
    }

    /// Frees the port for the next daemon.
    pub async fn close(&self) {
        let state = std::mem::replace(&mut *lock(&self.state), State::Closed);
        if let State::Listening(task) = state {
            task.abort();
            let _ = task.await;
        }
    }
}
