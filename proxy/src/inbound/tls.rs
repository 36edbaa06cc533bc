//! Terminates a client's TLS with a certificate from the proxy's own CA.

use std::io::{self, Error};

use hb_policy::{Host, Scheme};
use rustls::{AlertDescription as Alert, NamedGroup};
use tokio::time::timeout;
use tokio_rustls::{LazyConfigAcceptor, StartHandshake};

use super::ca::customized;
use super::connection::ClientConnection;
use crate::http::HttpVersion;
use crate::http::parse::Tunnel;
use crate::io::{Io, ReadBuffer};
use crate::refusal::Refusal;

/// The name in the proxy's own certificate, and in that of a site that has given none.
const LOOPBACK: &str = "127.0.0.1";

type Hello = StartHandshake<ReadBuffer>;

/// Answers as the site that the client asks for, and returns the decrypted connection.
pub(super) async fn accept(
    client: &ClientConnection,
    tunnel: &mut Tunnel,
    io: Io,
) -> Option<(Io, HttpVersion)> {
    let site = tunnel.host.as_ref().map_or_else(|| "localhost".into(), Host::to_string);
    let handshake = async {
        let start = read_hello(io).await?;
        tunnel.scheme = Scheme::Https;
        let sni = start.client_hello().server_name().map(Host::parse);
        tunnel.sni = sni.transpose().map_err(Error::other)?;
        // A client that names another site here gets that certificate, so that it can read the refusal.
        finish(client, start, tunnel.sni.clone().or_else(|| tunnel.host.clone())).await
    };
    report_failure(client, &site, handshake).await
}

/// Answers as the proxy itself. The client has not logged in yet, so it gets no certificate for a name of its choice.
pub(super) async fn accept_as_proxy(
    client: &ClientConnection,
    io: Io,
) -> Option<(Io, HttpVersion)> {
    let names = &client.server.tls_names;
    let handshake = async {
        let start = read_hello(io).await?;
        let sni = start.client_hello().server_name().and_then(|name| Host::parse(name).ok());
        // A client that connects to an address names none.
        let is_meant =
            |own: &&Host| sni.as_ref().map_or(own.address().is_some(), |sni| sni == *own);
        finish(client, start, names.iter().find(is_meant).cloned()).await
    };
    let name = names.first().map_or(LOOPBACK.into(), Host::to_string);
    report_failure(client, &format!("the proxy itself, at {name},"), handshake).await
}

/// Gives `handshake` its time, and tells the user if it fails.
async fn report_failure<T>(
    client: &ClientConnection,
    site: &str,
    handshake: impl Future<Output = io::Result<T>>,
) -> Option<T> {
    let limit = client.limits.handshake_time;
    let (problem, next) = match timeout(limit, handshake).await {
        Ok(Ok(opened)) => return Some(opened),
        Ok(Err(error)) => {
            // A client that merely disconnected is not worth a report.
            let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
            (error.to_string(), help(error))
        }
        Err(_) => (
            format!("it took over {limit:?}"),
            "For a slow client, raise handshake_seconds under [limits].",
        ),
    };
    // No reply can reach that client, so only the user is told.
    let cause = format!("A client's TLS handshake for {site} failed: {problem}.");
    client.gate.report(format!("TLS to {site}"), &Refusal::malformed(cause, next), &[]);
    None
}

async fn read_hello(io: Io) -> io::Result<Hello> {
    LazyConfigAcceptor::new(rustls::server::Acceptor::default(), ReadBuffer::new(io)).await
}

async fn finish(
    client: &ClientConnection,
    start: Hello,
    host: Option<Host>,
) -> io::Result<(Io, HttpVersion)> {
    let host = host.map_or_else(|| Host::parse(LOOPBACK), Ok).map_err(Error::other)?;
    // All clients share the cache, so one's own limit must not shrink it.
    let cache_size = client.server.clients.anonymous().settings.current().limits.certificates;
    let mut config = client.server.ca.server_config(&host, cache_size).map_err(Error::other)?;
    let verifier = client.identities.as_ref().and_then(|_| client.server.clients.verifier());
    let groups = start.client_hello().named_groups().unwrap_or_default();
    if verifier.is_some() || !groups.contains(&NamedGroup::X25519) {
        config = customized(&config, verifier).map_err(Error::other)?;
    }
    let tls = start.into_stream(config).await?;
    if let Some((identities, chain)) =
        client.identities.as_ref().zip(tls.get_ref().1.peer_certificates())
    {
        identities.set_certificates(chain);
    }
    let version = HttpVersion::from_alpn(tls.get_ref().1.alpn_protocol());
    Ok((Box::new(tls), version))
}

fn help(error: &rustls::Error) -> &'static str {
    match error {
        rustls::Error::AlertReceived(
            Alert::UnknownCA | Alert::CertificateUnknown | Alert::BadCertificate,
        ) => {
            "Make it trust hb's CA. In a sandbox, $SSL_CERT_FILE is the certificate. A client that pins \
             certificates needs a writable entry with inspect = false."
        }
        rustls::Error::InvalidCertificate(_) => {
            "Give it a current X.509 version 3 certificate for client authentication, from a CA of --client-ca."
        }
        _ => "It must trust hb's CA, and speak HTTP/1.1 or HTTP/2 over TLS 1.2 or 1.3.",
    }
}
