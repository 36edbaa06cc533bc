//! A TCP server that counts its connections, and gives each to a test's function.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct TcpServer {
    pub port: u16,
    connections: Arc<AtomicUsize>,
}

impl TcpServer {
    pub fn start(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let (connections, serve) = (server.connections.clone(), Arc::new(serve));
        std::thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let serve = serve.clone();
                std::thread::spawn(move || serve(tcp));
            }
        });
        server
    }

    /// Speaks first, with `hello` and a line break, and then sends everything back.
    pub fn echo() -> Self {
        Self::start(|tcp| {
            let _ =
                std::io::copy(&mut std::io::Read::chain(b"hello\n".as_slice(), &tcp), &mut &tcp);
        })
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// The policy's tables that list it as `db.test`, with this action, and open its address.
    pub fn entry(&self, action: &str) -> String {
        let site = format!("site = 'db.test:{}'", self.port);
        format!(
            "[[tcp]]\n{site}\naction = '{action}'\n[[private]]\n{site}\naddresses = ['127.0.0.1']\n"
        )
    }
}
