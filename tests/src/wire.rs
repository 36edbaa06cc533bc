//! A client that sends exactly the bytes that it is given.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use crate::EVENT_TIMEOUT;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Wire(BufReader<Box<dyn Stream>>);

struct Trickle(Wire);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Wire {
    pub fn connect(proxy: SocketAddr) -> Self {
        Self::try_connect(proxy).unwrap()
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "a test's client, for a proxy that the test started"
    )]
    pub fn try_connect(proxy: SocketAddr) -> Option<Self> {
        assert!(proxy.ip().is_loopback());
        TcpStream::connect(proxy).ok().map(Self::over)
    }

    /// Connects from another loopback address.
    pub fn connect_from(source: [u8; 4], proxy: SocketAddr) -> Self {
        use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with};
        assert!(proxy.ip().is_loopback());
        let socket =
            socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
                .unwrap();
        bind(&socket, &SocketAddr::from((source, 0)))
            .and_then(|()| connect(&socket, &proxy))
            .unwrap();
        Self::over(socket.into())
    }

    fn over(tcp: TcpStream) -> Self {
        tcp.set_read_timeout(Some(EVENT_TIMEOUT)).unwrap();
        let _ = tcp.set_nodelay(true);
        Self(BufReader::new(Box::new(tcp)))
    }

    /// Sends a CONNECT, which must be accepted.
    pub fn tunnel(mut self, site: &str) -> Self {
        self.send(format!("CONNECT {site} HTTP/1.1\r\nHost: {site}\r\n\r\n"));
        assert_eq!(self.reply().status, 200);
        self
    }

    /// Goes on in TLS, naming `sni` and trusting only `ca`.
    pub fn tls(self, sni: &str, ca: &Path) -> Self {
        self.tls_offering(sni, ca, &[])
    }

    pub fn tls_offering(self, sni: &str, ca: &Path, protocols: &[&str]) -> Self {
        Self::secured(self.0.into_inner(), sni, tls_config(ca, protocols))
    }

    /// The same, in the smallest records, written a few bytes at a time.
    pub fn tls_in_fragments(self, sni: &str, ca: &Path) -> Self {
        let mut config = Arc::unwrap_or_clone(tls_config(ca, &[]));
        config.max_fragment_size = Some(32);
        Self::secured(Box::new(Trickle(self)), sni, config.into())
    }

    fn secured(stream: Box<dyn Stream>, sni: &str, config: Arc<ClientConfig>) -> Self {
        let session = ClientConnection::new(config, sni.to_owned().try_into().unwrap()).unwrap();
        Self(BufReader::new(Box::new(StreamOwned::new(session, stream))))
    }

    /// Reads until it has as many bytes as `expected`, which they must be.
    #[track_caller]
    pub fn expect(&mut self, expected: &str) {
        let mut got = vec![0; expected.len()];
        self.0.read_exact(&mut got).unwrap();
        assert_eq!(String::from_utf8_lossy(&got), expected);
    }

    /// Asserts that the proxy ends the connection, in whatever way.
    #[track_caller]
    pub fn assert_broken(&mut self) {
        let ended = self.read_to_end(&mut Vec::new());
        assert!(
            !ended.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock),
            "it is still open"
        );
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    /// Sends a well-formed request for `url`. Each of `headers` ends in CRLF.
    pub fn request(&mut self, method: &str, url: &str, headers: &str, body: &str) -> &mut Self {
        let host = url.split('/').nth(2).unwrap();
        let length = if body.is_empty() {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        self.send(format!("{method} {url} HTTP/1.1\r\nHost: {host}\r\n{headers}{length}\r\n{body}"))
    }

    /// Reads a reply's head, and its body if that has a stated length.
    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        let mut lines =
            self.0.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("no reply").split(' ').nth(1).unwrap().parse().unwrap();
        let field = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()))
        };
        let mut reply =
            Reply { status, headers: lines.filter_map(field).collect(), body: String::new() };
        let length = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
        self.0.by_ref().take(length).read_to_string(&mut reply.body).unwrap();
        reply
    }

    /// Reads only a reply's status line.
    pub fn head_status(&mut self) -> u16 {
        self.0.by_ref().lines().next().unwrap().unwrap().split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// All that comes until the connection closes.
    pub fn rest(&mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.get_mut().flush()
    }
}

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Trickle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        std::thread::sleep(std::time::Duration::from_micros(200));
        self.0.write(&bytes[..bytes.len().min(3)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) fn tls_config(ca: &Path, protocols: &[&str]) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(ca).unwrap()).unwrap();
    let mut config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    config.into()
}

impl Reply {
    pub fn header(&self, wanted: &str) -> Option<&str> {
        self.headers.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    /// Asserts that this is a whole refusal: status, both headers, a cause and a next step.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, reason: &str) {
        assert_eq!((self.status, self.header("hb-reason")), (status, Some(reason)), "{self:?}");
        assert!(
            self.header("proxy-status").is_some_and(|value| value.starts_with("hb; error=")),
            "{self:?}"
        );
        let body: Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(body["reason"], reason);
        for sentence in ["cause", "next"] {
            assert!(body[sentence].as_str().is_some_and(|text| text.len() > 10), "{body}");
        }
    }
}
