//! The connected clients. Each gets a greeting, sends one request, and gets one reply.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hb_api::browser::Command;
use hb_api::request::{self, Hello, MAX_REQUEST_BYTES, Request};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::dispatch::Dispatcher;

/// How long every client gets to send its request, and again to read its reply.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(1);

/// The extra time that a slow client gets.
const SLOW_CLIENT_TIMEOUT: Duration = Duration::from_secs(60);

/// How many clients get the extra time at once, so that stalled ones cannot exhaust memory or descriptors.
const MAX_SLOW_CLIENTS: usize = 32;

/// How long a daemon that is exiting waits for its last replies to be sent.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Clients {
    dispatcher: Arc<Dispatcher>,
    tasks: TaskTracker,
    slow_clients: Arc<Semaphore>,
}

impl Clients {
    pub(crate) fn new(dispatcher: Arc<Dispatcher>) -> Self {
        let slow_clients = Arc::new(Semaphore::new(MAX_SLOW_CLIENTS));
        Self { dispatcher, tasks: TaskTracker::new(), slow_clients }
    }

    pub(crate) fn serve(&self, client: UnixStream) {
        self.tasks.spawn(exchange(client, self.dispatcher.clone(), self.slow_clients.clone()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(crate) async fn drain(self) {
        self.tasks.close();
        let _ = timeout(DRAIN_TIMEOUT, self.tasks.wait()).await;
    }
}

async fn exchange(
    client: UnixStream,
    dispatcher: Arc<Dispatcher>,
    slow_clients: Arc<Semaphore>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    request::send(&mut client, &Hello::of_this_process()).await?;
    let receiving = request::receive(&mut client, MAX_REQUEST_BYTES);
    let request = with_timeout(&slow_clients, receiving).await?;
    let ends_with_client = ends_with_client(&request);
    let reply = tokio::select! {
        biased;
        reply = dispatcher.handle_request(request) => reply,
        _ = client.fill_buf(), if ends_with_client => return Ok(()),
    };
    with_timeout(&slow_clients, request::send(&mut client, &reply)).await
}

/// Whether the request is dropped if its client disconnects. All others complete, and are recorded.
fn ends_with_client(request: &Request) -> bool {
    match request {
        Request::Browser(request) => matches!(request.command, Command::Wait { .. }),
        // The adapter's run continues by itself, and its result is kept until a client fetches it.
        Request::Site(_) => true,
        _ => false,
    }
}

async fn with_timeout<T>(
    slow_clients: &Semaphore,
    transfer: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let deadline = async {
        sleep(TRANSFER_TIMEOUT).await;
        if let Ok(_permit) = slow_clients.try_acquire() {
            sleep(SLOW_CLIENT_TIMEOUT).await;
        }
    };
    tokio::select! {
        biased;
        result = transfer => result,
        () = deadline => Err(io::ErrorKind::TimedOut.into()),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_limited_number_of_stalled_clients_get_the_extra_time() {
        let slow_clients = Semaphore::new(2);
        let start = Instant::now();
        let stalled = async |_| {
            let result = with_timeout::<()>(&slow_clients, std::future::pending()).await;
            assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
            start.elapsed().as_secs()
        };
        let mut seconds = join_all((0..4).map(stalled)).await;
        seconds.sort_unstable();
        assert_eq!(seconds, [1, 1, 61, 61]);
        assert_eq!(slow_clients.available_permits(), 2);
    }
}
