//! Relays connections between the sandbox's loopback interface and the link.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{copy, sink};
use tokio::net::TcpStream;

use super::relay;
use crate::link::Stream;
use crate::message::{self, Report, StartError};

/// Connects `stream` to a port that the workload listens on.
#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own loopback")]
pub(super) async fn connect(mut stream: Stream, port: u16) -> io::Result<()> {
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::LOCALHOST, port).into(), (Ipv4Addr::LOCALHOST, port).into()];
    match TcpStream::connect(addresses.as_slice()).await {
        Ok(server) => {
            message::send(&mut stream, &Report::Started).await?;
            splice(server, stream, Duration::MAX).await
        }
        Err(error) => {
            let cause = format!("cannot connect to port {port} of the sandbox: {error}");
            let error = StartError::new(cause, "wait until the program listens on localhost");
            message::send(&mut stream, &Report::Failed(error)).await
        }
    }
}

/// Relays in both directions, and turns an abort on either side into an abort on the other. After
/// the stream ends, `tcp` has `linger` to end too.
pub(super) async fn splice(mut tcp: TcpStream, stream: Stream, linger: Duration) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let result = {
        let (from_link, to_link) = tokio::io::split(stream);
        let (mut from_tcp, to_tcp) = tcp.split();
        let up = async {
            match relay(&mut from_tcp, to_link).await {
                // The other end has stopped reading, but what it has sent must still be delivered.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    copy(&mut from_tcp, &mut sink()).await.map(drop)
                }
                result => result,
            }
        };
        let down = relay(from_link, to_tcp);
        tokio::pin!(up, down);
        tokio::select! {
            ended = &mut up => match ended {
                Ok(()) => down.await,
                aborted => aborted,
            },
            ended = &mut down => match ended {
                Ok(()) => tokio::time::timeout(linger, up).await.unwrap_or(Ok(())),
                aborted => aborted,
            },
        }
    };
    result.or_else(|_| tcp.set_zero_linger())
}
