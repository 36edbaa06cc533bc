//! Serves the card page on loopback, to the person alone. Nothing here is an interface for other programs.
#![doc(hidden)]

mod assets;
mod gate;
mod keys;
mod peer;
mod routes;
mod viewer;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::Value;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use crate::keys::Keys;
pub use crate::viewer::Viewer;

const MAX_CONNECTIONS: usize = 128;
const FOR_A_HEAD: Duration = Duration::from_secs(10);

/// What the page is the face of. Only a page that has shown its key gets here.
pub trait Desk: Send + Sync + 'static {
    /// Answers one call.
    fn call(self: Arc<Self>, call: &[u8]) -> impl Future<Output = Value> + Send;

    /// Where a file of a run's record is.
    fn file(&self, run: &str, path: &str) -> Option<PathBuf>;

    /// Keeps an open page up to date, until it is dropped.
    fn attend(
        self: Arc<Self>,
        heard: mpsc::Receiver<String>,
        said: mpsc::Sender<String>,
    ) -> impl Future<Output = ()> + Send;
}

/// The page's port, and who may come in there.
pub struct Site {
    port: u16,
    keys: Keys,
    /// Until the page is wanted, the port is only taken, and nothing listens.
    reserved: Mutex<Option<TcpSocket>>,
    accepting: Mutex<Option<JoinHandle<()>>>,
}

impl Site {
    /// Takes a port, so that runs can close it before anything listens there. `file` keeps it, and the keys' hashes.
    pub fn reserve(file: &Path) -> io::Result<Arc<Self>> {
        let bind = |port| {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into()).map(|()| socket)
        };
        let keys = Keys::read(file);
        let socket = bind(keys.port()).or_else(|_| bind(0))?;
        let port = socket.local_addr()?.port();
        keys.move_to(port);
        let reserved = Mutex::new(Some(socket));
        Ok(Arc::new(Self { port, keys, reserved, accepting: Mutex::default() }))
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its origin.
    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Whether a browser has a key, and so may come back by itself.
    pub fn has_keys(&self) -> bool {
        self.keys.any()
    }

    /// Whether a link has been given out that can still be used.
    pub fn expects_visitor(&self) -> bool {
        self.keys.has_tokens()
    }

    /// A URL that lets one browser in, once.
    pub fn link(&self) -> io::Result<String> {
        Ok(format!("{}/#token={}", self.origin(), self.keys.new_token()?))
    }

    /// Shuts out every browser that has been let in.
    pub fn forget(&self) -> io::Result<()> {
        self.keys.forget()
    }

    /// Starts to listen, unless it does already.
    pub fn open(self: &Arc<Self>, desk: Arc<impl Desk>) -> io::Result<()> {
        let mut accepting = lock(&self.accepting);
        if accepting.is_none() {
            let socket = lock(&self.reserved).take().ok_or(io::ErrorKind::AddrInUse)?;
            let routes = routes::all(self.clone(), desk);
            *accepting = Some(tokio::spawn(accept(socket.listen(128)?, routes)));
        }
        Ok(())
    }

    /// Frees the port for the next daemon.
    pub async fn close(&self) {
        let (_, accepting) = (lock(&self.reserved).take(), lock(&self.accepting).take());
        if let Some(accepting) = accepting {
            accepting.abort();
            let _ = accepting.await;
        }
    }
}

async fn accept(listener: TcpListener, routes: Router) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (routes, _) = (routes.clone(), stream.set_nodelay(true));
        tokio::spawn(async move {
            let ends: [SocketAddr; 2] = [peer, stream.local_addr().ok()?];
            let visitor =
                tokio::task::spawn_blocking(move || peer::Visitor::at(ends)).await.ok()?;
            let service = TowerToHyperService::new(routes.layer(Extension(visitor)));
            let mut http = hyper::server::conn::http1::Builder::new();
            // Another user must not be able to take up all connections.
            http.timer(TokioTimer::new())
                .header_read_timeout(FOR_A_HEAD)
                .keep_alive(visitor.is_own);
            let _place = visitor.is_own.then_some(place);
            http.serve_connection(TokioIo::new(stream), service).with_upgrades().await.ok()
        });
    }
}

/// No critical section here leaves its data half changed, so poison means nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
