//! Opens a client's TLS with a certificate from the proxy's own CA.

use std::io::{self, Error};

use hb_policy::{Host, Scheme};
use rustls::{AlertDescription as Alert, NamedGroup};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::{Client, Io};
use crate::ca::with_all_groups;
use crate::gulp::Gulping;
use crate::parse::Tunnel;
use crate::refusal::Refusal;

/// Gives the connection inside the TLS, and whether HTTP/2 was agreed on.
pub(super) async fn accept(client: &Client, tunnel: &mut Tunnel, io: Io) -> Option<(Io, bool)> {
    let limit = client.limits.handshake_time;
    let (fault, next) = match timeout(limit, handshake(client, tunnel, io)).await {
        Ok(Ok(opened)) => return Some(opened),
        Ok(Err(error)) => {
            // A client that merely left is no news.
            let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
            (error.to_string(), help(error))
        }
        Err(_) => (
            format!("it took over {limit:?}"),
            "For a slow client, raise handshake_seconds under [limits].",
        ),
    };
    // No reply can reach that client, so only the person is told.
    let site = tunnel.host.as_ref().map_or_else(|| "localhost".into(), Host::to_string);
    let cause = format!("A client's TLS handshake for {site} failed: {fault}.");
    client.gateway.tell(&Refusal::malformed(cause, next), &[]);
    None
}

async fn handshake(client: &Client, tunnel: &mut Tunnel, io: Io) -> io::Result<(Io, bool)> {
    let start =
        LazyConfigAcceptor::new(rustls::server::Acceptor::default(), Gulping::new(io)).await?;
    tunnel.scheme = Scheme::Https;
    tunnel.sni =
        start.client_hello().server_name().map(Host::parse).transpose().map_err(Error::other)?;
    // A client that names another site here gets that certificate, so that it can read the refusal.
    let host = match tunnel.sni.clone().or_else(|| tunnel.host.clone()) {
        Some(host) => host,
        None => Host::parse("127.0.0.1").map_err(Error::other)?,
    };
    let mut config =
        client.gateway.ca.server_config(&host, client.limits.certificates).map_err(Error::other)?;
    if !start.client_hello().named_groups().unwrap_or_default().contains(&NamedGroup::X25519) {
        config = with_all_groups(&config).map_err(Error::other)?;
    }
    let tls = start.into_stream(config).await?;
    let is_http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((Box::new(tls), is_http2))
}

fn help(error: &rustls::Error) -> &'static str {
    match error {
        rustls::Error::AlertReceived(
            Alert::UnknownCA | Alert::CertificateUnknown | Alert::BadCertificate,
        ) => {
            "Make it trust hb's CA. In a sandbox, $SSL_CERT_FILE is the certificate. A client that pins \
             certificates needs a writable entry with inspect = false."
        }
        _ => "It must trust hb's CA, and speak HTTP/1.1 or HTTP/2 over TLS 1.2 or 1.3.",
    }
}
