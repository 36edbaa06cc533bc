//! The timers of a client's connection, on a paused clock. The policy blocks every site, so nothing is dialled.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::time::{Instant, sleep};

use super::connection::{ClientConnection, LINGER};
use super::http2;
use crate::{Options, Proxy};

/// Long enough for a connection to free hyper's buffers, and shorter than any of its time limits.
const PAUSE: Duration = Duration::from_secs(1);

const REQUEST: &str = "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n";

fn start() -> (Proxy, tempfile::TempDir) {
    let state = tempfile::tempdir().unwrap();
    let policy = state.path().join("policy.toml");
    std::fs::write(&policy, "default = 'blocked'").unwrap();
    let mut options = Options::default();
    options.policy.file = Some(policy);
    options.state = Some(state.path().into());
    options.control = Some(state.path().join("control.sock"));
    (Proxy::start(&options).unwrap(), state)
}

fn connect(proxy: &Proxy) -> BufReader<DuplexStream> {
    let (client, server) = duplex(64 << 10);
    proxy.serve(server);
    BufReader::new(client)
}

/// Reads a refusal, whose body is one line of JSON.
async fn assert_blocked(client: &mut BufReader<DuplexStream>) {
    let mut reply = String::new();
    while !reply.ends_with("}\n") && client.read_line(&mut reply).await.unwrap() > 0 {}
    assert!(reply.starts_with("HTTP/1.1 403") && reply.contains("unlisted-site"), "{reply}");
}

#[tokio::test(start_paused = true)]
async fn pipelined_request_survives_a_pause_at_any_byte() {
    let (proxy, _state) = start();
    let mut client = connect(&proxy);
    for at in 0..REQUEST.len() {
        let (front, back) = REQUEST.split_at(at);
        for part in [&format!("{REQUEST}{front}"), back] {
            client.write_all(part.as_bytes()).await.unwrap();
            assert_blocked(&mut client).await;
            sleep(PAUSE).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rest_of_a_refused_body_is_never_taken_for_a_request_after_a_pause() {
    let (proxy, _state) = start();
    let mut client = connect(&proxy);
    let length = REQUEST.len();
    let head =
        format!("POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: {length}\r\n\r\n");
    client.write_all(head.as_bytes()).await.unwrap();
    assert_blocked(&mut client).await;
    sleep(PAUSE).await;
    client.write_all(REQUEST.as_bytes()).await.unwrap();
    let mut rest = String::new();
    client.read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "");
}

#[tokio::test(start_paused = true)]
async fn http2_connection_that_never_finishes_its_preface_is_closed() {
    let (proxy, _state) = start();
    let connection = ClientConnection::new(proxy.server.clone());
    let limit = connection.limits.header_time + LINGER;
    let (mut client, server) = duplex(64 << 10);
    client.write_all(b"PRI").await.unwrap();
    let start = Instant::now();
    http2::serve(Arc::new(connection), Box::new(server)).await;
    assert_eq!(start.elapsed(), limit);
}
