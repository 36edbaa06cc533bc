//! `--publish`: ports on the host's loopback that lead to a server in the sandbox.

use std::net::Ipv4Addr;
use std::time::Duration;

use hb_guest::link::Link;
use hb_guest::message::Ports;
use hb_proxy::Inside;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::streams;
use crate::failure::Failure;

/// The link's other streams must not starve.
const MAX_CONNECTIONS: usize = 256;

/// What the user asked for.
#[derive(Clone, Copy)]
pub(crate) struct Publication {
    /// 0 stands for any free port.
    pub(crate) host_port: u16,
    pub(crate) port: u16,
}

pub(crate) struct PublishedPort {
    listener: TcpListener,
    port: u16,
}

impl PublishedPort {
    /// `listed` are the ports on which the guest itself listens.
    pub(crate) fn open_all(all: &[Publication], listed: &Ports) -> Result<Vec<Self>, Failure> {
        all.iter().map(|publication| Self::open(*publication, listed)).collect()
    }

    fn open(Publication { host_port, port }: Publication, listed: &Ports) -> Result<Self, Failure> {
        if listed.direct.contains(&port)
            || listed.tcp.iter().any(|site| site.port == port && !site.addresses.is_empty())
        {
            return Err(Failure::new(
                format!(
                    "port {port} cannot be published, since the policy leads it out to this machine's localhost:{port}"
                ),
                "have the sandbox's server use another port, or take that entry out of the policy",
            ));
        }
        let listen = || {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, host_port))?;
            listener.set_nonblocking(true)?;
            tracing::info!("port {port} of the sandbox is at {}", listener.local_addr()?);
            TcpListener::from_std(listener)
        };
        let listener = listen().map_err(|error| {
            let cause = format!("cannot publish on this machine's port {host_port}: {error}");
            Failure::new(
                cause,
                &format!(
                    "give another with --publish HOST_PORT:{port}, or 0:{port} for a free one"
                ),
            )
        })?;
        Ok(Self { listener, port })
    }

    pub(super) async fn serve(self, link: Link) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => drop(connections.spawn(relay(client, link.clone(), self.port))),
                    // Most likely the file descriptors have run out, which is temporary.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
            }
        }
    }
}

async fn relay(mut client: TcpStream, link: Link, port: u16) {
    let _ = client.set_nodelay(true);
    let relayed = match streams::open(&link, Inside::Port(port), &Ports::default()).await {
        Ok(mut server) => copy_bidirectional(&mut client, &mut server).await.is_ok(),
        Err(_) => false,
    };
    // A reset tells the client that no server listens, or that the reply was cut.
    if !relayed {
        let _ = client.set_zero_linger();
    }
}
