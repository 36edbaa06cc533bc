//! Relays connections between the sandbox's loopback interface and the link.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::relay;
use crate::link::{Link, Purpose, Stream};
use crate::message::{self, Report, StartError};

/// The address that every name resolves to. It is not 127.0.0.1, so that the workload can still
/// listen on ports 80 and 443 there.
pub(super) const WILDCARD_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 80);

const PROXY_PORT: u16 = 3128;

/// How long to keep reading from a client after the reply has ended. Closing sooner could send a
/// reset that discards the reply.
const LINGER: Duration = Duration::from_secs(5);

/// Listens on the proxy's port and on `direct_ports`. Returns the proxy's port.
pub(super) fn listen(link: &Link, direct_ports: &[u16]) -> Result<u16, StartError> {
    for &port in direct_ports {
        // A sandbox may have no IPv6, and `localhost` then works over IPv4.
        let _ = serve(link, (Ipv6Addr::LOCALHOST, port).into(), Purpose::Direct(port));
        serve(link, (Ipv4Addr::LOCALHOST, port).into(), Purpose::Direct(port)).map_err(|error| {
            let cause = format!(
                "the policy opens localhost:{port}, but the sandbox cannot listen there: {error}"
            );
            StartError::new(cause, "run `hb-supervisor doctor`, or use a port above 1023")
        })?;
    }
    let port = if direct_ports.contains(&PROXY_PORT) { 0 } else { PROXY_PORT };
    serve(link, (Ipv4Addr::LOCALHOST, port).into(), Purpose::Proxy).map_err(|error| {
        StartError::new(
            format!("cannot listen on the sandbox's loopback: {error}"),
            "try the other back end",
        )
    })
}

/// Listens on ports 80 and 443, for programs that ignore the proxy variables.
pub(super) fn listen_on_web_ports(link: &Link) -> io::Result<()> {
    let serve =
        |port| serve(link, (WILDCARD_ADDRESS, port).into(), Purpose::Direct(port)).map(drop);
    serve(80).and_then(|()| serve(443))
}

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

fn serve(link: &Link, address: SocketAddr, purpose: Purpose) -> io::Result<u16> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind(address)?;
    let port = socket.local_addr()?.port();
    tokio::spawn(accept(socket.listen(4096)?, purpose, link.clone()));
    Ok(port)
}

async fn accept(listener: TcpListener, purpose: Purpose, link: Link) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(stream) = link.open(purpose).await else { return };
        tokio::spawn(splice(client, stream, LINGER));
    }
}

/// Relays in both directions, and turns an abort on either side into an abort on the other. After
/// the stream ends, `tcp` has `linger` to end too.
async fn splice(mut tcp: TcpStream, stream: Stream, linger: Duration) -> io::Result<()> {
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
