//! An engine's address, and connections to one that is not on a local socket.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use bollard::errors::Error;
use bollard::models::SystemVersion;
use bollard::{API_DEFAULT_VERSION, BollardRequest, ClientVersion, Docker};
use hyper::body::Body;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HOST, HeaderValue};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::process::{Child, Command};
use url::{Host, Url};

use super::CALL_TIMEOUT;
use crate::failure::Failure;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    /// As `DOCKER_HOST` has it.
    pub(crate) host: String,
    /// The folder of `ca.pem`, `cert.pem` and `key.pem`, if the engine speaks TLS.
    pub(crate) certificates: Option<PathBuf>,
}

/// It is generic because bollard does not export the type of its bodies.
struct Transport<B> {
    url: Url,
    certificates: Option<PathBuf>,
    /// A connection over SSH takes long to make, so each is used again.
    made: Mutex<Vec<SendRequest<B>>>,
}

impl Endpoint {
    pub(crate) fn socket(&self) -> Option<&Path> {
        self.host.strip_prefix("unix://").map(Path::new)
    }

    /// Refuses an address that hb cannot use, or not safely.
    pub(super) fn check(&self, setting: &str) -> Result<(), Failure> {
        let refuse = |why: &str, help| {
            Err(Failure::new(format!("{setting} leads to {}, {why}", self.host), help))
        };
        let url = Url::parse(&self.host).ok().filter(|url| url.password().is_none());
        let host = url.as_ref().and_then(|url| Host::parse(url.host_str()?).ok());
        let is_loopback = match &host {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        match (url.as_ref().map(Url::scheme), host) {
            _ if self.socket().is_some() => Ok(()),
            (Some("ssh"), Some(_)) => Ok(()),
            (Some("tcp"), Some(_)) if is_loopback || self.certificates.is_some() => Ok(()),
            (Some("tcp"), Some(_)) => refuse(
                "where the sandbox's traffic and your files would cross the network unencrypted",
                "use ssh://, or set DOCKER_TLS_VERIFY=1 and DOCKER_CERT_PATH",
            ),
            _ => refuse(
                "which is not an engine's address",
                "write unix://PATH, ssh://USER@HOST or tcp://HOST:PORT",
            ),
        }
    }

    /// A client that speaks the newest API that both sides know, and what the engine says of itself.
    pub(crate) async fn client(&self) -> Result<(Docker, SystemVersion), Error> {
        let transport = match self.socket() {
            Some(_) => None,
            None => Some(Arc::new(Transport {
                url: Url::parse(&self.host).map_err(io::Error::other)?,
                certificates: self.certificates.clone(),
                made: Mutex::default(),
            })),
        };
        let timeout = CALL_TIMEOUT.as_secs();
        let speaking = |version: &ClientVersion| match transport.clone() {
            None => Docker::connect_with_unix(&self.host, timeout, version),
            Some(transport) => {
                let send = move |request: BollardRequest| transport.clone().send(request);
                Docker::connect_with_custom_transport(send, Some("http://docker"), timeout, version)
            }
        };
        // bollard's `negotiate_version` drops the rest of this reply, and asking twice would slow each start.
        let engine = speaking(API_DEFAULT_VERSION)?.version().await?;
        let theirs = api_version(&engine).ok_or(Error::APIVersionParseError {})?;
        let older = if theirs < *API_DEFAULT_VERSION { &theirs } else { API_DEFAULT_VERSION };
        Ok((speaking(older)?, engine))
    }
}

fn api_version(engine: &SystemVersion) -> Option<ClientVersion> {
    let (major, minor) = engine.api_version.as_ref()?.split_once('.')?;
    Some(ClientVersion { major_version: major.parse().ok()?, minor_version: minor.parse().ok()? })
}

impl<B: Body<Data: Send, Error: Into<BoxedError>> + Send + 'static> Transport<B> {
    async fn send(
        self: Arc<Self>,
        mut request: hyper::Request<B>,
    ) -> Result<hyper::Response<hyper::body::Incoming>, Error> {
        let made = || self.made.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = made().extract_if(.., |connection| connection.is_ready()).next();
        let (mut connection, ssh) = match idle {
            Some(connection) => (connection, None),
            None => self.connect().await?,
        };
        *request.uri_mut() =
            request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        request.headers_mut().insert(HOST, HeaderValue::from_static("docker"));
        match (connection.send_request(request).await, ssh) {
            (Ok(response), _) => {
                made().push(connection);
                Ok(response)
            }
            (Err(_), Some(ssh)) => {
                let said = ssh.wait_with_output().await?.stderr;
                Err(io::Error::other(format!("{:.600}", String::from_utf8_lossy(&said).trim()))
                    .into())
            }
            (Err(error), None) => Err(error.into()),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the user has named this engine")]
    async fn connect(&self) -> io::Result<(SendRequest<B>, Option<Child>)> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if self.url.scheme() == "ssh" {
            let (stream, ssh) = self.start_ssh(host)?;
            return Ok((speak_http(stream).await?, Some(ssh)));
        }
        let port = self.url.port().unwrap_or(if self.certificates.is_some() { 2376 } else { 2375 });
        let tcp = TcpStream::connect((host, port)).await?;
        tcp.set_nodelay(true)?;
        let Some(folder) = &self.certificates else { return Ok((speak_http(tcp).await?, None)) };
        let config = tls_config(folder).map_err(|error| {
            io::Error::other(format!(
                "cannot use ca.pem, cert.pem and key.pem in {}: {error}",
                folder.display()
            ))
        })?;
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let tls = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, tcp).await?;
        Ok((speak_http(tls).await?, None))
    }

    /// It exits when the stream closes.
    fn start_ssh(&self, host: &str) -> io::Result<(UnixStream, Child)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut ssh = Command::new("ssh");
        // Ctrl-C must not reach it, and in a group of its own it cannot ask at the terminal.
        ssh.process_group(0).args([
            "-T",
            "-oBatchMode=yes",
            "-oConnectTimeout=30",
            "-oServerAliveInterval=10",
        ]);
        ssh.args(["-oForwardAgent=no", "-oClearAllForwardings=yes"]);
        ssh.args(self.url.port().map(|port| format!("-p{port}")));
        ssh.args(
            Some(self.url.username())
                .filter(|user| !user.is_empty())
                .map(|user| format!("-l{user}")),
        );
        ssh.args(["--", host, "docker"]);
        if self.url.path().len() > 1 {
            let socket = format!("--host=unix://{}", self.url.path());
            ssh.arg(&*shlex::try_quote(&socket).map_err(io::Error::other)?);
        }
        ssh.args(["system", "dial-stdio"]).stderr(Stdio::piped());
        ssh.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let child =
            ssh.spawn().map_err(|error| io::Error::other(format!("cannot run ssh: {error}")))?;
        ours.set_nonblocking(true)?;
        Ok((UnixStream::from_std(ours)?, child))
    }
}

async fn speak_http<B: Body<Data: Send, Error: Into<BoxedError>> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<SendRequest<B>> {
    let (connection, driver) = handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());
    Ok(connection)
}

/// As for the `docker` command, only that CA is trusted.
fn tls_config(folder: &Path) -> Result<rustls::ClientConfig, BoxedError> {
    let mut roots = rustls::RootCertStore::empty();
    hb_trust::read_certificates(&folder.join("ca.pem"))?
        .into_iter()
        .try_for_each(|ca| roots.add(ca))?;
    let chain = hb_trust::read_certificates(&folder.join("cert.pem"))?;
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem"))?;
    Ok(rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_root_certificates(roots)
    .with_client_auth_cert(chain, key)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_tcp_is_only_for_loopback() {
        let check = |host: &str, certificates: Option<&str>| {
            Endpoint { host: host.into(), certificates: certificates.map(Into::into) }
                .check("it")
                .is_ok()
        };
        for host in [
            "tcp://127.0.0.1:2375",
            "tcp://localhost",
            "tcp://[::1]:1",
            "ssh://ann@far.test:2",
            "unix:///a",
        ] {
            assert!(check(host, None), "{host}");
        }
        for host in [
            "tcp://192.0.2.1:2375",
            "tcp://localhost.far.test",
            "far.test:2375",
            "ssh://",
            "ssh://a:b@c",
        ] {
            assert!(!check(host, None), "{host}");
        }
        assert!(check("tcp://192.0.2.1:2376", Some("certificates")));
    }
}
