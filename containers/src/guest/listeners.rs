//! The guest's listeners on the sandbox's loopback, which all lead to the proxy.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, spawn_local};

use super::names::{Names, WILDCARD_ADDRESS};
use super::ports::splice;
use crate::link::{Link, Purpose};
use crate::message::{Ports, StartError, TcpSite};

const PROXY_PORT: u16 = 3128;
const WEB_PORTS: [u16; 2] = [80, 443];

/// How long to keep reading from a client after the reply has ended. Closing sooner could send a
/// reset that discards the reply.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Listeners {
    link: Link,
    names: Rc<Names>,
    /// Those that the policy asks for, which change with it.
    listed: RefCell<HashMap<SocketAddr, (Route, JoinHandle<()>)>>,
}

/// What a listener's connections are to the proxy.
#[derive(Clone, PartialEq, Eq)]
enum Route {
    Proxy,
    /// HTTP or TLS, from a client that believes it has reached this port of the origin server.
    Direct(u16),
    /// Plain TCP to this `host:port`.
    Tcp(String),
}

impl Listeners {
    pub(super) fn new(link: Link, names: Rc<Names>) -> Self {
        Self { link, names, listed: RefCell::default() }
    }

    /// Listens on the proxy's usual port, or on a free one if the policy has taken that. Returns the port.
    pub(super) fn listen_as_proxy(&self) -> Result<u16, StartError> {
        let is_taken = self.listed.borrow().contains_key(&(Ipv4Addr::LOCALHOST, PROXY_PORT).into());
        let address = (Ipv4Addr::LOCALHOST, if is_taken { 0 } else { PROXY_PORT }).into();
        self.serve(address, Route::Proxy).map(|(port, _)| port).map_err(|error| {
            StartError::new(
                format!("cannot listen on the sandbox's loopback: {error}"),
                "try the other back end",
            )
        })
    }

    /// Listens on ports 80 and 443, for programs that ignore the proxy variables.
    pub(super) fn listen_on_web_ports(&self) -> io::Result<()> {
        WEB_PORTS.into_iter().try_for_each(|port| {
            self.serve((WILDCARD_ADDRESS, port).into(), Route::Direct(port)).map(drop)
        })
    }

    /// Listens on `ports`, and no longer on those of an earlier call. It goes on after a failure, and returns the first.
    pub(super) async fn listen_on(&self, ports: &Ports) -> Result<(), StartError> {
        let wanted = self.routes(ports);
        let is_stale =
            |address: &SocketAddr, (route, _): &mut (Route, _)| wanted.get(address) != Some(route);
        let stale: Vec<_> = self.listed.borrow_mut().extract_if(is_stale).collect();
        for (_, (_, task)) in stale {
            task.abort();
            let _ = task.await;
        }
        let mut result = Ok(());
        let mut listed = self.listed.borrow_mut();
        for (address, route) in wanted {
            if listed.contains_key(&address) {
                continue;
            }
            let site = match &route {
                Route::Tcp(site) => site.clone(),
                _ => format!("localhost:{}", address.port()),
            };
            // A sandbox may have no IPv6, and no port below 1024.
            let is_needed = address.is_ipv4()
                && (matches!(route, Route::Tcp(_)) || address.ip() == Ipv4Addr::LOCALHOST);
            match self.serve(address, route.clone()) {
                Ok((_, task)) => drop(listed.insert(address, (route, task))),
                Err(error) if is_needed => {
                    let cause = format!(
                        "the policy opens {site}, but the sandbox cannot listen there: {error}"
                    );
                    let help = match error.kind() {
                        io::ErrorKind::AddrInUse => {
                            "stop the sandbox's own server on that port, and reload"
                        }
                        _ => "run `hb-supervisor doctor`, or use a port above 1023",
                    };
                    result = result.and(Err(StartError::new(cause, help)));
                }
                Err(_) => {}
            }
        }
        result
    }

    fn routes(&self, Ports { direct, tcp }: &Ports) -> HashMap<SocketAddr, Route> {
        let mut routes = HashMap::new();
        for &port in direct {
            let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            routes.extend(loopback.map(|address| ((address, port).into(), Route::Direct(port))));
        }
        for TcpSite { host, port, addresses } in tcp {
            let mut addresses = addresses.clone();
            if addresses.is_empty() {
                let own = self.names.give_address(host);
                routes.extend(WEB_PORTS.map(|port| ((own, port).into(), Route::Direct(port))));
                addresses.push(own.into());
            }
            let route = Route::Tcp(format!("{host}:{port}"));
            routes.extend(
                addresses.into_iter().map(|address| ((address, *port).into(), route.clone())),
            );
        }
        routes
    }

    fn serve(&self, address: SocketAddr, route: Route) -> io::Result<(u16, JoinHandle<()>)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let port = socket.local_addr()?.port();
        Ok((port, spawn_local(accept(socket.listen(4096)?, route, self.link.clone()))))
    }
}

async fn accept(listener: TcpListener, route: Route, link: Link) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let purpose =
            if let Route::Direct(port) = route { Purpose::Direct(port) } else { Purpose::Proxy };
        let Ok(stream) = link.open(purpose).await else { return };
        match &route {
            Route::Tcp(site) => drop(tokio::spawn(relay_tcp(client, stream, site.clone()))),
            Route::Proxy | Route::Direct(_) => drop(tokio::spawn(splice(client, stream, LINGER))),
        }
    }
}

/// Sends the `CONNECT` that a client which knew of the proxy would send.
async fn relay_tcp(
    client: TcpStream,
    mut stream: crate::link::Stream,
    site: String,
) -> io::Result<()> {
    stream.write_all(format!("CONNECT {site} HTTP/1.1\r\nHost: {site}\r\n\r\n").as_bytes()).await?;
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") {
        reply.push(stream.read_u8().await?);
    }
    if !reply.starts_with(b"HTTP/1.1 200 ") {
        return client.set_zero_linger();
    }
    // Either side may go on sending after the other has finished.
    splice(client, stream, Duration::MAX).await
}
