//! The link's other streams: the workload's connections to the proxy, and the calls of the
//! control socket that reach into the sandbox.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use hb_guest::link::{Inbound, Link, Purpose, Stream};
use hb_guest::message::{self, Attempt, MAX_REPORT_BYTES, Ports, Report, StartError, TcpSite};
use hb_policy::{Authority, Host, inert};
use hb_proxy::{Calls, Inside, Proxy};
use tokio::time::timeout;

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

/// Passes each connection that the guest opens to the proxy, until the link ends.
pub(crate) async fn serve_connections(mut inbound: Inbound, proxy: Arc<Proxy>) {
    while let Some((purpose, stream)) = inbound.recv().await {
        match purpose {
            Purpose::Direct(port) => proxy.serve_direct(stream, port),
            Purpose::Attempt => drop(tokio::spawn(report_attempt(stream, proxy.clone()))),
            _ => proxy.serve(stream),
        }
    }
}

/// The guest waits until the stream is closed.
async fn report_attempt(mut stream: Stream, proxy: Arc<Proxy>) {
    if let Ok(Attempt { host, port }) = message::receive(&mut stream, MAX_REPORT_BYTES).await
        && let Ok(host) = Host::parse(&host)
    {
        proxy.report_unlisted_tcp(host, port);
    }
}

/// The ports on which the guest must listen under the policy that is in force.
pub(crate) fn listed_ports(proxy: &Proxy) -> Ports {
    let site = |site: Authority| {
        let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let addresses = match site.host().address() {
            None if site.host().is_localhost() => loopback.into(),
            None => Vec::new(),
            Some(address) if loopback.contains(&address) => loopback.into(),
            Some(address) => vec![Some(address).filter(IpAddr::is_loopback)?],
        };
        Some(TcpSite { host: site.host().to_string(), port: site.port(), addresses })
    };
    Ports {
        direct: proxy.loopback_ports(),
        tcp: proxy.tcp_sites().into_iter().filter_map(site).collect(),
    }
}

/// A sandbox has no route to any address but its own, so a program must use a name.
pub(super) fn warn_of_tcp_addresses(proxy: &Proxy) {
    for site in proxy.tcp_sites() {
        if let Some(address) = site.host().address().filter(|address| !address.is_loopback()) {
            tracing::warn!(
                "only a program that uses $https_proxy can reach [[tcp]] {site}. For others, list a name, and give --resolve NAME={address}"
            );
        }
    }
}

/// `ports` are those that the guest was started with.
pub(crate) async fn serve_calls(mut calls: Calls, link: Link, proxy: Arc<Proxy>, mut ports: Ports) {
    while let Some((inside, caller)) = calls.recv().await {
        let changes_ports = matches!(inside, Inside::NewPorts);
        if changes_ports {
            warn_of_tcp_addresses(&proxy);
            let listed = listed_ports(&proxy);
            // The same list is sent again too, since a port may have been in use the last time.
            if std::mem::replace(&mut ports, listed) == Ports::default()
                && ports == Ports::default()
            {
                continue;
            }
        }
        let (link, ports) = (link.clone(), ports.clone());
        tokio::spawn(async move {
            let opened = open(&link, inside, &ports).await;
            caller.answer(opened.inspect_err(|why| {
                if changes_ports {
                    tracing::error!("{why}");
                }
            }));
        });
    }
}

/// The error says why there is no stream, and what to do.
pub(super) async fn open(link: &Link, inside: Inside, ports: &Ports) -> Result<Stream, String> {
    match timeout(OPEN_TIMEOUT, request(link, inside, ports)).await {
        Ok(Ok(Ok(stream))) => Ok(stream),
        Ok(Ok(Err(StartError { cause, help, .. }))) => Err(inert(&format!("{cause}; {help}"))),
        Ok(Err(_)) => Err("the sandbox has ended".into()),
        Err(_) => Err("the sandbox does not answer, or has too many streams open".into()),
    }
}

async fn request(
    link: &Link,
    inside: Inside,
    ports: &Ports,
) -> io::Result<Result<Stream, StartError>> {
    let mut stream = match inside {
        Inside::Attached => link.open(Purpose::Attach).await?,
        Inside::NewPorts => {
            let mut stream = link.open(Purpose::Ports).await?;
            message::send(&mut stream, ports).await.map(|()| stream)?
        }
        Inside::Port(port) => link.open(Purpose::Connect(port)).await?,
        Inside::Process(argv) => {
            let mut stream = link.open(Purpose::Exec).await?;
            let argv: Vec<_> = argv.into_iter().map(OsString::from).collect();
            message::send(&mut stream, &argv).await.map(|()| stream)?
        }
    };
    match message::receive(&mut stream, MAX_REPORT_BYTES).await? {
        Report::Started => Ok(Ok(stream)),
        Report::Failed(error) => Ok(Err(error)),
        Report::Exited(_) => Err(io::ErrorKind::InvalidData.into()),
    }
}
