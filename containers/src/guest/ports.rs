//! Listens on the sandbox's loopback, and carries each connection over the link.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy, copy_buf, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;

use super::workload::Unstarted;
use crate::link::{Link, MAX_CONNECTIONS, Purpose};

const PROXY_PORT: u16 = 3128;

/// How long a closed connection still takes bytes, so that a reset does not destroy the reply.
const LINGER: Duration = Duration::from_secs(5);

/// Starts to listen, and gives the proxy's port.
pub(super) fn listen(link: &Link, direct_ports: &[u16]) -> Result<u16, Unstarted> {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let serve = |address: SocketAddr, purpose| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.bind(address)?;
        let port = socket.local_addr()?.port();
        tokio::spawn(accept(socket.listen(4096)?, purpose, link.clone(), slots.clone()));
        io::Result::Ok(port)
    };
    for &port in direct_ports {
        // A sandbox may have no IPv6, and `localhost` then works over IPv4.
        let _ = serve((Ipv6Addr::LOCALHOST, port).into(), Purpose::Direct(port));
        serve((Ipv4Addr::LOCALHOST, port).into(), Purpose::Direct(port)).map_err(|error| {
            let cause = format!(
                "the policy opens localhost:{port}, but the sandbox cannot listen there: {error}"
            );
            Unstarted::new(
                cause,
                "use a port above 1023, or give the site a name with --resolve and [[private]]",
            )
        })?;
    }
    let port = if direct_ports.contains(&PROXY_PORT) { 0 } else { PROXY_PORT };
    serve((Ipv4Addr::LOCALHOST, port).into(), Purpose::Proxy).map_err(|error| {
        Unstarted::new(
            format!("cannot listen on the sandbox's loopback: {error}"),
            "try the other back end",
        )
    })
}

async fn accept(listener: TcpListener, purpose: Purpose, link: Link, slots: Arc<Semaphore>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let Ok(slot) = slots.clone().acquire_owned().await else { return };
        let link = link.clone();
        tokio::spawn(async move {
            let _ = carry(client, purpose, &link).await;
            drop(slot);
        });
    }
}

/// Each direction reads its source to the end, even when its target has gone. A yamux stream that
/// is dropped half closed tells its peer nothing, and the peer would wait for its window for ever.
async fn carry(mut client: TcpStream, purpose: Purpose, link: &Link) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (from_proxy, mut to_proxy) = tokio::io::split(link.open(purpose).await?);
    let (mut from_client, mut to_client) = client.split();
    let up = async {
        let _ = copy(&mut from_client, &mut to_proxy).await;
        let _ = to_proxy.shutdown().await;
        let _ = copy(&mut from_client, &mut sink()).await;
    };
    let down = async {
        let mut from_proxy = BufReader::with_capacity(32 << 10, from_proxy);
        let _accepted = from_proxy.read_u8().await;
        let _ = copy_buf(&mut from_proxy, &mut to_client).await;
        let _ = to_client.shutdown().await;
        let _ = copy_buf(&mut from_proxy, &mut sink()).await;
    };
    tokio::pin!(up, down);
    tokio::select! {
        () = &mut up => down.await,
        () = &mut down => drop(tokio::time::timeout(LINGER, up).await),
    }
    Ok(())
}
