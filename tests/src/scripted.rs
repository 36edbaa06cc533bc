//! A server whose every byte a test writes itself.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::{ServerConnection, StreamOwned};

use crate::{EVENT_TIMEOUT, Shop};

pub type Tls = StreamOwned<ServerConnection, TcpStream>;

pub struct Scripted {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    /// `script` gets each connection, in a thread of its own, with the first head that came on it.
    pub fn start(script: impl Fn(&str, TcpStream) + Send + Sync + 'static) -> Self {
        Self::start_at(([127, 0, 0, 1], 0).into(), script)
    }

    pub fn start_at(
        address: SocketAddr,
        script: impl Fn(&str, TcpStream) + Send + Sync + 'static,
    ) -> Self {
        Self::listen(address, |tcp| tcp, script)
    }

    /// The same in TLS, with the certificate of `shop`.
    pub fn with_tls_of(shop: &Shop, script: impl Fn(&str, Tls) + Send + Sync + 'static) -> Self {
        let config = shop.tls.clone();
        let secure =
            move |tcp| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), tcp);
        Self::listen(([127, 0, 0, 1], 0).into(), secure, script)
    }

    fn listen<S: Read + Send + 'static>(
        address: SocketAddr,
        open: impl Fn(TcpStream) -> S + Send + 'static,
        script: impl Fn(&str, S) + Send + Sync + 'static,
    ) -> Self {
        assert!(address.ip().is_loopback());
        let listener = TcpListener::bind(address).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let (heads, script) = (server.heads.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                tcp.set_read_timeout(Some(EVENT_TIMEOUT)).unwrap();
                let (heads, script, mut stream) = (heads.clone(), script.clone(), open(tcp));
                std::thread::spawn(move || {
                    let (mut head, mut byte) = (String::new(), [0]);
                    while !head.ends_with("\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
                        head.push(byte[0].into());
                    }
                    heads.lock().unwrap().push(head.clone());
                    script(&head, stream);
                });
            }
        });
        server
    }

    /// Gives `reply` to each connection, and closes it.
    pub fn replying(reply: &'static str) -> Self {
        Self::start(move |_, mut tcp| drop(tcp.write_all(reply.as_bytes())))
    }

    /// One head for each connection so far.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://localhost:{}{path}", self.port)
    }

    /// A policy that has this server in `tier`.
    pub fn policy(&self, tier: &str) -> String {
        format!("{tier} = ['localhost:{}']\n", self.port)
    }
}

/// Ends a connection with a reset.
pub fn reset(tcp: TcpStream) {
    rustix::net::sockopt::set_socket_linger(&tcp, Some(std::time::Duration::ZERO)).unwrap();
}
