//! Relays TLS without opening it, to a writable site that the policy marks `inspect = false`.

use std::time::SystemTime;

use bytes::BytesMut;
use hb_policy::{Authority, Host};
use rustls::server::Acceptor;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::connection::ClientConnection;
use crate::admission::RawTunnel;
use crate::http::parse::Tunnel;
use crate::io::{Io, rewind};

/// Relays the connection to its end, or returns it to be inspected.
///
/// A tunnel that is refused is returned too, because the client can read the reason only inside its TLS.
pub(super) async fn try_relay(
    client: &ClientConnection,
    tunnel: &Tunnel,
    mut io: Io,
) -> Option<Io> {
    let settings = client.tenant.settings.current();
    // This only picks the way. `admission` judges the tunnel.
    let uninspected_site = |host: &Host| {
        let site = Authority::new(host.clone(), tunnel.port);
        settings.policy.judge_tunnel(&site, SystemTime::now()).map(|_| site)
    };
    // With no CONNECT, only the handshake names the site.
    if !settings.has_uninspected_sites
        || tunnel.host.as_ref().is_some_and(|host| uninspected_site(host).is_none())
    {
        return Some(io);
    }
    let mut hello = BytesMut::new();
    let sni = timeout(client.limits.handshake_time, server_name(&mut io, &mut hello)).await.ok()?;
    let io = rewind(hello.freeze(), io);
    let host = match (sni, &tunnel.host) {
        (Some(Some(named)), target) if target.as_ref().is_none_or(|target| *target == named) => {
            named
        }
        // No client names an IP address in its handshake.
        (Some(None), Some(target)) if target.address().is_some() => target.clone(),
        _ => return Some(io),
    };
    let Some(site) = uninspected_site(&host) else { return Some(io) };
    let opening = async {
        let clearance = RawTunnel::authorize(&client.gate, site).await?.record().await?;
        client.outbound.open_tunnel(clearance).await
    };
    let Ok(origin) = opening.await else { return Some(io) };
    tokio::select! {
        () = origin.relay(io) => {}
        () = client.idle_timer.idle_for(client.limits.idle_time) => {}
    }
    None
}

/// Reads a ClientHello into `hello`, and returns its server name. The outer `None` means that it is no ClientHello.
async fn server_name(io: &mut Io, hello: &mut BytesMut) -> Option<Option<Host>> {
    // rustls refuses a handshake over 64 KiB, which limits what is read here.
    let mut acceptor = Acceptor::default();
    loop {
        hello.reserve(4096);
        let known = hello.len();
        io.read_buf(hello).await.ok().filter(|length| *length > 0 && hello.len() < 1 << 20)?;
        let mut new_bytes = hello.get(known..)?;
        while !new_bytes.is_empty() {
            acceptor.read_tls(&mut new_bytes).ok().filter(|length| *length > 0)?;
            if let Some(accepted) = acceptor.accept().ok()? {
                return accepted.client_hello().server_name().map(Host::parse).transpose().ok();
            }
        }
    }
}
