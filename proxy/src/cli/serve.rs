//! `hb-proxy serve`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::Error;
use crate::options::Options;
use crate::proxy::{Proxy, Role};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// The loopback address to listen on. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3128", value_parser = parse_listen)]
    listen: SocketAddr,
    /// Accepted for uniformity: the line on stdout is always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub(super) async fn run(self) -> Result<ExitCode, Error> {
        super::raise_file_limit();
        let (listener, address) = listen(self.listen).map_err(|error| {
            let cause = format!("cannot listen on {}: {error}", self.listen);
            Error::system(cause, "choose another port with --listen, or port 0 for any free one")
        })?;
        let watch = |kind| {
            signal(kind).map_err(|error| {
                Error::system(format!("cannot watch signals: {error}"), "try again")
            })
        };
        let mut hangup = watch(SignalKind::hangup())?;
        let mut interrupt = watch(SignalKind::interrupt())?;
        let mut terminate = watch(SignalKind::terminate())?;
        let proxy = Proxy::start_as(Role::Service { port: address.port() }, &self.options)?;
        super::print(
            serde_json::json!({ "listen": address, "ca": proxy.ca_path().to_string_lossy() }),
        )?;
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((client, _)) => {
                        let _ = client.set_nodelay(true);
                        proxy.serve(client);
                    }
                    // Most likely there are no file descriptors left, and soon there will be.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                _ = hangup.recv() => match proxy.gateway.reload() {
                    Ok(()) => tracing::info!("the policy was reloaded"),
                    Err(error) => tracing::error!("the old policy stays in force: {error}"),
                },
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
                () = proxy.stop_requested() => break,
            }
        }
        drop(listener);
        proxy.shutdown().await;
        Ok(ExitCode::SUCCESS)
    }
}

fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(4096)?, address))
}

fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let address: SocketAddr = text
        .replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an address and a port, such as 127.0.0.1:3128")?;
    if !address.ip().is_loopback() {
        return Err(
            "the proxy does not authenticate clients, so it listens on loopback only: use 127.0.0.1",
        );
    }
    Ok(address)
}
