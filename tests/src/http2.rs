//! An HTTP/2 client in which a test drives each stream by itself.

use std::net::SocketAddr;
use std::path::Path;

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use hyper::{HeaderMap, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::wire::tls_config;
use crate::{EVENT_TIMEOUT, RUNTIME, Reply};

pub struct Http2 {
    sender: SendRequest<Bytes>,
    site: String,
}

pub struct Stream {
    pub body: SendStream<Bytes>,
    response: ResponseFuture,
}

impl Http2 {
    /// Connects to `site` through `proxy`, trusting only `ca`.
    pub fn connect(proxy: SocketAddr, site: &str, ca: &Path) -> Self {
        Self::with_window(proxy, site, ca, 65_535)
    }

    /// The same, with room for only `window` unread bytes of each reply.
    pub fn with_window(proxy: SocketAddr, site: &str, ca: &Path, window: u32) -> Self {
        Self::start(proxy, Some(site), ca, window)
    }

    /// Speaks TLS to `proxy` itself, so each request needs its whole URL.
    pub fn to_proxy(proxy: SocketAddr, ca: &Path) -> Self {
        Self::start(proxy, None, ca, 65_535)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "a test's client, for a proxy that the test started"
    )]
    fn start(proxy: SocketAddr, tunnel: Option<&str>, ca: &Path, window: u32) -> Self {
        assert!(proxy.ip().is_loopback());
        let site = tunnel.map_or_else(|| proxy.to_string(), String::from);
        let sender = wait(async {
            let mut tcp = TcpStream::connect(proxy).await.unwrap();
            tcp.set_nodelay(true).unwrap();
            if tunnel.is_some() {
                tcp.write_all(format!("CONNECT {site} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
                tcp.read_exact(&mut [0; "HTTP/1.1 200 OK\r\n\r\n".len()]).await.unwrap();
            }
            let name = site.rsplit_once(':').unwrap().0.to_owned().try_into().unwrap();
            let tls = TlsConnector::from(tls_config(ca, &["h2"])).connect(name, tcp).await.unwrap();
            let mut builder = h2::client::Builder::new();
            builder.initial_window_size(window);
            let (sender, driver) =
                builder.initial_connection_window_size(1 << 30).handshake(tls).await.unwrap();
            tokio::spawn(driver);
            sender
        });
        Self { sender, site }
    }

    /// Sends a head. Unless that `ends` the stream, the body is the test's to send.
    pub fn open(&self, method: &str, path: &str, headers: &[(&str, &str)], ends: bool) -> Stream {
        let url = if path.starts_with('/') {
            format!("https://{}{path}", self.site)
        } else {
            path.into()
        };
        let request = headers
            .iter()
            .fold(Request::builder(), |request, (name, value)| request.header(*name, *value));
        let request = request.method(method).uri(url).body(()).unwrap();
        let (response, body) =
            wait(self.sender.clone().ready()).unwrap().send_request(request, ends).unwrap();
        Stream { body, response }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Stream {
        let mut stream = self.open(method, path, headers, body.is_empty());
        if !body.is_empty() {
            stream.body.send_data(body.to_owned().into(), true).unwrap();
        }
        stream
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "").reply()
    }

    /// How many streams the proxy allows. It is known once a reply has come.
    pub fn most_streams(&self) -> usize {
        self.sender.current_max_send_streams()
    }
}

impl Stream {
    /// The reply's head, with its body still to be read.
    pub fn head(&mut self) -> Result<(Reply, RecvStream), h2::Error> {
        let (head, body) = wait(&mut self.response)?.into_parts();
        Ok((
            Reply {
                status: head.status.as_u16(),
                headers: pairs(&head.headers),
                body: String::new(),
            },
            body,
        ))
    }

    /// The whole reply, with its trailers after its headers.
    pub fn whole(&mut self) -> Result<Reply, h2::Error> {
        let (mut reply, mut body) = self.head()?;
        while let Some(data) = wait(body.data()).transpose()? {
            body.flow_control().release_capacity(data.len())?;
            reply.body += &String::from_utf8_lossy(&data);
        }
        reply.headers.extend(wait(body.trailers())?.iter().flat_map(pairs));
        Ok(reply)
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.whole().unwrap()
    }
}

fn pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect()
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async {
        tokio::time::timeout(EVENT_TIMEOUT, future).await.expect("gave up waiting for HTTP/2")
    })
}
