//! The client's side of the proxy: its connection, CONNECT, and the TLS inside.

mod http1;
mod turn;

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use hb_policy::{Host, Scheme};
use rustls::AlertDescription as Alert;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

pub(crate) use self::turn::Turn;
use crate::gateway::Gateway;
use crate::parse::{Tunnel, Via};
use crate::refusal::Refusal;

/// How long a client may take over a TLS handshake or a request's head, or stay idle between two.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) type Io = Box<dyn Stream>;

/// Serves a client that knows it speaks to a proxy.
pub(crate) async fn serve_proxied(gateway: Arc<Gateway>, io: Io) {
    let Some(connect) = Box::pin(http1::serve(&gateway, io, Via::Proxy)).await else { return };
    // A client may send its first bytes without waiting for the reply to its CONNECT.
    let io: Io = if connect.early.is_empty() {
        connect.io
    } else {
        let (reader, writer) = tokio::io::split(connect.io);
        Box::new(tokio::io::join(Cursor::new(connect.early).chain(reader), writer))
    };
    serve_tunnel(gateway, io, Some(connect.site.host().clone()), connect.site.port()).await;
}

/// Serves what a client takes for a connection to the origin. It is TLS or HTTP, never raw bytes.
pub(crate) async fn serve_tunnel(gateway: Arc<Gateway>, io: Io, host: Option<Host>, port: u16) {
    const TLS_HANDSHAKE: u8 = 0x16;
    let mut io = BufReader::with_capacity(1, io);
    let Ok(Ok(&[first])) = timeout(PATIENCE, io.fill_buf()).await else { return };
    let mut tunnel = Tunnel { scheme: Scheme::Http, host, port, sni: None };
    let mut io: Io = Box::new(io);
    if first == TLS_HANDSHAKE {
        io = match timeout(PATIENCE, Box::pin(accept_tls(&gateway, io, &mut tunnel))).await {
            Ok(Ok(io)) => io,
            Ok(Err(error)) => return report_handshake(&gateway, &tunnel, &error),
            Err(_) => return,
        };
    }
    Box::pin(http1::serve(&gateway, io, Via::Tunnel(tunnel))).await;
}

async fn accept_tls(gateway: &Gateway, io: Io, tunnel: &mut Tunnel) -> std::io::Result<Io> {
    use std::io::Error;
    let start = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), io).await?;
    tunnel.scheme = Scheme::Https;
    tunnel.sni =
        start.client_hello().server_name().map(Host::parse).transpose().map_err(Error::other)?;
    // A client that names another site here gets that certificate, so that it can read the refusal.
    let host = match tunnel.sni.clone().or_else(|| tunnel.host.clone()) {
        Some(host) => host,
        None => Host::parse("127.0.0.1").map_err(Error::other)?,
    };
    let config = gateway.ca.server_config(&host).map_err(Error::other)?;
    Ok(Box::new(start.into_stream(config).await?))
}

/// Tells the person of a failed handshake, since no reply can reach that client.
fn report_handshake(gateway: &Gateway, tunnel: &Tunnel, error: &std::io::Error) {
    let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>())
    else {
        return;
    };
    let site = tunnel.host.as_ref().map_or_else(|| "localhost".into(), Host::to_string);
    let next = match error {
        rustls::Error::AlertReceived(
            Alert::UnknownCA | Alert::CertificateUnknown | Alert::BadCertificate,
        ) => {
            "Make it trust hb's CA. In a sandbox, $SSL_CERT_FILE is the certificate, and Chromium \
             takes --ignore-certificate-errors-spki-list=$HB_CA_SPKI."
        }
        _ => "It must trust hb's CA, and speak HTTP/1.1 over TLS 1.2 or 1.3.",
    };
    let cause = format!("A client's TLS handshake for {site} failed: {error}.");
    gateway.tell(&Refusal::malformed(cause, next), &[]);
}
