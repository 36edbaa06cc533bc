//! Accepts approvers' connections, and gives every reply the headers that keep other sites from using it.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Redirect};
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::server::conn::http1::Builder;
use hyper::service::{Service, service_fn};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ipnet::IpNet;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::api::{Api, Problem};
use super::logins::ApproverLogins;
use super::{ApprovalOptions, Links, page};
use crate::clients::Clients;
use crate::error::Error;
use crate::http::client::parse_url;
use crate::inbound::access::ClientAddresses;
use crate::inbound::listener::{accept, listen};
use crate::io::Io;
use crate::stamps::FromFiles;
use crate::usage::Usage;

/// Approvers have this many, and the clients that are being refused have as many of their own.
const MAX_CONNECTIONS: usize = 1024;
const MAX_CONNECTIONS_OF_ADDRESS: usize = 256;

/// How long a connection may take over its handshake, or stay without a request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection is closed after this long, and then gets as long again for its last request.
const CONNECTION_TIME: Duration = Duration::from_secs(120);

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) struct ApprovalServer {
    listener: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) links: Links,
    logins: FromFiles<ApproverLogins>,
    tls: Option<FromFiles<ServerConfig>>,
}

struct Responder {
    router: Router,
    links: Links,
    tls: Option<FromFiles<ServerConfig>>,
}

impl ApprovalServer {
    /// `None` without `--approvals`.
    pub(crate) fn bind(options: ApprovalOptions) -> Result<Option<Self>, Error> {
        let Some((address, file)) = options.approvals.zip(options.approvers) else {
            return Ok(None);
        };
        let logins = FromFiles::new(vec![file.clone()], move || ApproverLogins::read(&file))?;
        let tls = options.approvals_cert.zip(options.approvals_key).map(|(chain, key)| {
            FromFiles::new(vec![chain.clone(), key.clone()], move || read_tls(&chain, &key))
        });
        let tls = tls.transpose()?;
        let is_local = address.ip().to_canonical().is_loopback();
        match &options.approvals_url {
            None if !is_local => {
                return Err(Error::usage(
                    "--approvals is beyond loopback, so hb cannot tell where its links should lead",
                    "give --approvals-url, as in https://hb-1.example.org",
                ));
            }
            Some(url) if !is_local && url.scheme() == "http" => tracing::warn!(
                "approvers' tokens and held requests cross the network unencrypted: give --approvals-cert"
            ),
            _ => {}
        }
        let (listener, address) = listen(address, "--approvals")?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url =
            options.approvals_url.map_or_else(|| parse_url(&format!("{scheme}://{address}")), Ok);
        let links = Links(url.map_err(|next| Error::usage("--approvals gives no URL", next))?);
        Ok(Some(Self { listener, address, links, logins, tls }))
    }

    /// Serves anyone but `client_ranges`, where the proxy's own clients are. It never returns.
    pub(crate) async fn serve(self, clients: Arc<Clients>, client_ranges: Vec<IpNet>) {
        clients.board().keep_endings();
        let router = Api { clients, logins: self.logins }.router().merge(page::router());
        let service = Arc::new(Responder { router, links: self.links, tls: self.tls });
        let (of_approvers, of_clients) = (Usage::default(), Usage::default());
        let mut addresses = ClientAddresses::new(Vec::new());
        loop {
            let (tcp, peer) = accept(&self.listener).await;
            let is_client =
                client_ranges.iter().any(|range| range.contains(&peer.ip().to_canonical()));
            let open = if is_client { &of_clients } else { &of_approvers };
            let of_address = addresses.admit(peer.ip(), MAX_CONNECTIONS_OF_ADDRESS).ok();
            let Some(counted) = open.try_take_one(MAX_CONNECTIONS).zip(of_address) else {
                continue;
            };
            let service = service.clone();
            tokio::spawn(async move {
                service.serve(tcp, is_client).await;
                drop(counted);
            });
        }
    }
}

impl Responder {
    async fn serve(&self, tcp: TcpStream, is_client: bool) -> Option<()> {
        let io: Io = match &self.tls {
            None => Box::new(tcp),
            Some(tls) => {
                let accepting = TlsAcceptor::from(tls.current()?).accept(tcp);
                Box::new(timeout(HEAD_TIMEOUT, accepting).await.ok()?.ok()?)
            }
        };
        let service = service_fn(|request| Box::pin(self.answer(request, is_client)));
        let connection = Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .keep_alive(!is_client)
            .serve_connection(TokioIo::new(io), service);
        let mut connection = std::pin::pin!(connection);
        if timeout(CONNECTION_TIME, &mut connection).await.is_err() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(CONNECTION_TIME, connection).await;
        }
        Some(())
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        is_client: bool,
    ) -> Result<axum::response::Response, std::convert::Infallible> {
        // A proxy in front may or may not have removed the path of --approvals-url.
        let rest = request.uri().path().strip_prefix(self.links.path_prefix());
        let lacks_slash = matches!(rest, Some("" | "/holds"));
        if let Some(Ok(uri)) = rest.filter(|rest| rest.starts_with('/')).map(str::parse) {
            *request.uri_mut() = uri;
        }
        let mut response = if is_client {
            let error = "This address is in --clients, so it may not use the approvals port.";
            let next = "Connect from another address, or narrow --clients.";
            Problem::new(StatusCode::FORBIDDEN, error, next).into_response()
        } else if lacks_slash {
            Redirect::temporary(&format!("{}/holds/", self.links.path_prefix())).into_response()
        } else {
            TowerToHyperService::new(self.router.clone()).call(request).await?
        };
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(response)
    }
}

fn read_tls(chain: &Path, key: &Path) -> Result<ServerConfig, Error> {
    let read = || -> Result<_, Box<dyn std::error::Error>> {
        let builder = ServerConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let key = PrivateKeyDer::from_pem_slice(hb_policy::strip_bom(&std::fs::read(key)?))?;
        Ok(builder.with_single_cert(hb_trust::read_certificates(chain)?, key)?)
    };
    read().map_err(|error| {
        Error::usage(
            format!("cannot serve TLS with {} and {}: {error}", chain.display(), key.display()),
            "give --approvals-cert the server's certificate and then its chain, and --approvals-key its key, not encrypted",
        )
    })
}
