//! The only raw tunnel: TLS to a writable site that the policy marks `inspect = false`.

use std::net::IpAddr;
use std::time::SystemTime;

use bytes::BytesMut;
use hb_policy::{Authority, Host, Permit, Reason};
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, copy_bidirectional_with_sizes};
use tokio::time::timeout;

use super::{Client, Io, with_unread};
use crate::audit::Record;
use crate::gateway::Gateway;
use crate::parse::Tunnel;
use crate::refusal::{Code, Refusal};
use crate::settings::Settings;

const BUFFER_BYTES: usize = 32 << 10;

/// Carries the connection to its end, or gives it back to be inspected.
///
/// One that cannot be carried is given back too, since only inside its TLS can it be told why.
pub(super) async fn pass_if_uninspected(
    client: &Client,
    tunnel: &Tunnel,
    mut io: Io,
) -> Option<Io> {
    let gateway = &client.gateway;
    let mut changes = gateway.settings.subscribe();
    let settings = changes.borrow().clone();
    let marked = |host: &Host| {
        let site = Authority::new(host.clone(), tunnel.port);
        settings.policy.judge_tunnel(&site, SystemTime::now())
    };
    // With no CONNECT, only the handshake names the site.
    if !settings.has_uninspected_sites
        || tunnel.host.as_ref().is_some_and(|host| marked(host).is_none())
    {
        return Some(io);
    }
    let mut hello = BytesMut::new();
    let sni = timeout(client.limits.handshake_time, server_name(&mut io, &mut hello)).await.ok()?;
    let mut io = with_unread(hello.freeze(), io);
    // No client names an address in its handshake.
    let host = match (sni, &tunnel.host) {
        (Some(Some(named)), target) if target.as_ref().is_none_or(|target| *target == named) => {
            named
        }
        (Some(None), Some(target)) if target.address().is_some() => target.clone(),
        _ => return Some(io),
    };
    let Some(cleared) = marked(&host) else { return Some(io) };
    let site = cleared.site();
    let begin = || {
        let mut record = gateway.audit.begin();
        record.set_method("CONNECT");
        record.set_url(&format!("https://{site}/"));
        record.judged(&cleared);
        record
    };
    let mut record = begin();
    let permitted = async {
        record.addresses = gateway.resolver.resolve(&cleared).await?;
        permit(gateway, &gateway.settings(), site, &record.addresses)
    };
    let permitted = permitted.await;
    let addresses = record.addresses.clone();
    let Some(mut origin) = open(gateway, &settings, permitted, record).await else {
        return Some(io);
    };
    let lost = async {
        loop {
            changes.changed().await.ok()?;
            if let Err(refusal) = permit(gateway, &gateway.settings(), site, &addresses) {
                return Some(refusal);
            }
        }
    };
    tokio::select! {
        biased;
        Some(refusal) = lost => gateway.refuse(begin(), &refusal),
        _ = copy_bidirectional_with_sizes(&mut io, &mut origin, BUFFER_BYTES, BUFFER_BYTES) => {}
        () = client.pulse.silent_for(client.limits.idle_time) => {}
    }
    None
}

/// Reads a ClientHello into `hello`, and gives its server name. `None` if it is no ClientHello.
async fn server_name(io: &mut Io, hello: &mut BytesMut) -> Option<Option<Host>> {
    // rustls refuses a handshake over 64 KiB, which bounds what is read here.
    let mut acceptor = Acceptor::default();
    loop {
        hello.reserve(4096);
        let known = hello.len();
        io.read_buf(hello).await.ok().filter(|length| *length > 0 && hello.len() < 1 << 20)?;
        let mut news = hello.get(known..)?;
        while !news.is_empty() {
            acceptor.read_tls(&mut news).ok().filter(|length| *length > 0)?;
            if let Some(accepted) = acceptor.accept().ok()? {
                return accepted.client_hello().server_name().map(Host::parse).transpose().ok();
            }
        }
    }
}

fn permit(
    gateway: &Gateway,
    settings: &Settings,
    site: &Authority,
    addresses: &[IpAddr],
) -> Result<Permit, Refusal> {
    let cleared = settings.policy.judge_tunnel(site, SystemTime::now()).ok_or_else(|| {
        let cause = format!("The policy has changed, and {site} no longer passes uninspected.");
        Refusal::new(Code::Policy(Reason::Rule), cause, "Connect anew, and trust hb's CA.")
    })?;
    gateway.permit(settings, &cleared, addresses)
}

/// Records the tunnel, then dials. A failure goes to the log and to the person.
async fn open(
    gateway: &Gateway,
    settings: &Settings,
    permitted: Result<Permit, Refusal>,
    record: Record,
) -> Option<Io> {
    let permit = match permitted {
        Ok(permit) => permit,
        Err(refusal) => {
            gateway.refuse(record, &refusal);
            return None;
        }
    };
    let opened = async {
        let mut receipt = record.forwarding().await?;
        let dialled = gateway.upstream.raw(&permit, settings).await;
        let refusal = dialled.map_err(|failure| failure.refusal(permit.site(), None));
        refusal.inspect_err(|refusal| receipt.reason = Some(refusal.code))
    };
    opened.await.inspect_err(|refusal| gateway.tell(refusal, &[])).ok()
}
