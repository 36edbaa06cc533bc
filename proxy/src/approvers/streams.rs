//! `attach`, `connect` and `exec`: the calls after which a connection carries raw bytes into a sandbox.

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, copy_buf};
use tokio::sync::{mpsc, oneshot};

use crate::io::Io;

/// What a caller wants to reach inside the sandbox.
#[derive(Clone, Debug)]
pub enum Inside {
    /// A port on the sandbox's loopback.
    Port(u16),
    /// A new process, with these arguments.
    Process(Vec<String>),
    /// A new process that `hb-supervisor exec` describes and drives over the stream.
    Attached,
    /// The guest, to tell it which ports the reloaded policy lists. The stream carries nothing.
    NewPorts,
}

/// A caller who waits for a stream.
pub struct Caller(oneshot::Sender<Result<Io, String>>);

/// The calls that a supervisor is to answer.
pub type Calls = mpsc::UnboundedReceiver<(Inside, Caller)>;

/// Where the proxy sends those calls. Each control connection has at most one outstanding.
pub(crate) type SandboxCalls = mpsc::UnboundedSender<(Inside, Caller)>;

impl Caller {
    /// Replies with the stream, or with the reason that there is none.
    pub fn answer(
        self,
        stream: Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static, String>,
    ) {
        let _ = self.0.send(stream.map(|stream| Box::new(stream) as Io));
    }
}

/// Warns on stderr when dropped. The client of a Unix socket cannot tell a cut stream from a complete one.
struct Unfinished;

impl Drop for Unfinished {
    fn drop(&mut self) {
        tracing::warn!("a stream of `exec` or `connect` was cut before all of it was read");
    }
}

pub(super) async fn open(sandbox: &SandboxCalls, inside: Inside) -> Result<Io, String> {
    let (caller, answer) = oneshot::channel();
    let _ = sandbox.send((inside, Caller(caller)));
    answer.await.unwrap_or_else(|_| Err("the run has ended".into()))
}

/// Copies bytes until both directions have ended, or the inner one has and the run is `over`.
pub(super) async fn relay(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    inner: Io,
    over: impl Future<Output = ()>,
) -> std::io::Result<()> {
    let (from_inner, mut to_inner) = tokio::io::split(inner);
    let inward = async {
        let _ = copy_buf(&mut from, &mut to_inner).await;
        to_inner.shutdown().await
    };
    let outward = async {
        let unfinished = Unfinished;
        let copied = copy_buf(&mut BufReader::with_capacity(64 << 10, from_inner), &mut to).await;
        if !copied.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
        {
            std::mem::forget(unfinished);
        }
        copied.and(to.shutdown().await)
    };
    tokio::pin!(inward, outward);
    tokio::select! {
        _ = &mut inward => return outward.await,
        ended = &mut outward => ended?,
    }
    tokio::select! {
        ended = inward => ended,
        () = over => Ok(()),
    }
}
