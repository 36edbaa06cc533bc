//! `hb-proxy serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ipnet::IpNet;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::error::Error;
use crate::inbound::access::{ClientAddresses, Logins, parse_range};
use crate::inbound::ca::CaFiles;
use crate::inbound::listener::{Accepted, accept, listen};
use crate::notices::LogFormat;
use crate::options::Options;
use crate::proxy::{Proxy, Role};
use crate::{monitor, state};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Where to listen. Port 0 picks a free one. Beyond loopback, give --clients or --client-auth
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3128", value_parser = parse_listen)]
    listen: SocketAddr,
    /// Serve only clients in this range of addresses. Repeat it for more
    #[arg(long, value_name = "RANGE", value_parser = parse_range, value_delimiter = ',')]
    clients: Vec<IpNet>,
    /// Serve only clients that log in with a user:password line of this file
    #[arg(long, value_name = "FILE")]
    client_auth: Option<PathBuf>,
    /// Serve /metrics, /healthz and /livez here
    #[arg(long, value_name = "ADDR", value_parser = parse_listen)]
    metrics: Option<SocketAddr>,
    /// Let this range read them too, besides loopback. It must not overlap --clients
    #[arg(long, value_name = "RANGE", value_parser = parse_range, value_delimiter = ',', requires = "metrics")]
    metrics_clients: Vec<IpNet>,
    /// Also leave the CA's certificate here, for clients that must not see the state folder
    #[arg(long, value_name = "FILE")]
    publish_ca: Option<PathBuf>,
    #[command(flatten)]
    ca: CaFiles,
    /// The form of the messages on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    /// Accepted for uniformity: the line on stdout is always JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

/// The line on stdout that says that the proxy is listening.
#[derive(serde::Serialize)]
struct Ready {
    listen: SocketAddr,
    ca: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<SocketAddr>,
}

impl Serve {
    pub(super) async fn run(mut self) -> Result<ExitCode, Error> {
        self.options.policy.heed_nearby(&[Path::new(".")]);
        self.check_exposure()?;
        self.publish_ca.iter().try_for_each(|path| self.ca.check_not_at(path))?;
        let logins = self.client_auth.as_deref().map(Logins::read).transpose()?;
        super::raise_file_limit();
        let (listener, address) = listen(self.listen, "--listen")?;
        let (monitor, metrics) =
            self.metrics.map(|at| listen(at, "--metrics")).transpose()?.unzip();
        let watch = |kind| {
            signal(kind).map_err(|error| {
                Error::system(format!("cannot watch signals: {error}"), "try again")
            })
        };
        let mut hangup = watch(SignalKind::hangup())?;
        let mut interrupt = watch(SignalKind::interrupt())?;
        let mut terminate = watch(SignalKind::terminate())?;
        let mut told_to_stop = async || {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let ports = metrics.iter().chain([&address]).map(SocketAddr::port).collect();
        let proxy = Proxy::start_as(Role::Service { ports, logins, ca: self.ca }, &self.options)?;
        if let Some(path) = &self.publish_ca {
            let written = std::fs::write(path, proxy.ca_pem());
            written
                .map_err(|error| Error::file("publish the CA at", path, error, "--publish-ca"))?;
        }
        let server = &proxy.server;
        let settings = &server.tenant.settings;
        if let Some(monitor) = monitor {
            tokio::spawn(monitor::serve(server.clone(), monitor, self.metrics_clients));
        }
        let ca = state::ca_path(proxy.state_folder()).to_string_lossy().into();
        super::print(serde_json::json!(Ready { listen: address, ca, metrics }))?;
        // The log may be on stdout too, where that line must be the first.
        settings.start_logging(server.admission.audit.clone(), proxy.run());
        tell_systemd([NotifyState::Ready]);
        let reloads = async {
            while hangup.recv().await.is_some() {
                tell_systemd(
                    [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()),
                );
                match settings.reload().await {
                    Ok(()) => tracing::info!("the policy was reloaded"),
                    Err(error) => tracing::error!("the old policy stays in force: {error}"),
                }
                tell_systemd([NotifyState::Ready]);
            }
        };
        let clients = async {
            let mut addresses = ClientAddresses::new(self.clients);
            loop {
                let (client, peer) = accept(&listener).await;
                match addresses.admit(peer.ip(), settings.current().limits.client_connections) {
                    Ok(counted) => {
                        proxy.serve(Accepted::new(client, server.metrics.clone(), counted))
                    }
                    Err(refusal) => server.turn_away(client, refusal),
                }
            }
        };
        tokio::select! {
            () = reloads => {}
            () = clients => {}
            () = told_to_stop() => {}
            () = proxy.stop_requested() => {}
        }
        tell_systemd([NotifyState::Stopping]);
        drop(listener);
        tokio::select! {
            () = server.lifecycle.drain(settings.current().limits.stop_time) => {}
            () = told_to_stop() => {}
        }
        proxy.shutdown().await;
        let head = server.admission.audit.head();
        tracing::info!(
            "stopped. The audit log has {} lines, and its head is {}",
            head.seq,
            head.hash
        );
        Ok(ExitCode::SUCCESS)
    }

    fn check_exposure(&self) -> Result<(), Error> {
        let is_local = |address: SocketAddr| address.ip().to_canonical().is_loopback();
        if !is_local(self.listen) && self.clients.is_empty() && self.client_auth.is_none() {
            return Err(Error::usage(
                format!("{} is beyond loopback, where anyone could use this proxy", self.listen),
                "say who may, with --clients RANGE or --client-auth FILE",
            ));
        }
        if self.metrics.is_some_and(|metrics| !is_local(metrics)) && self.metrics_clients.is_empty()
        {
            return Err(Error::usage(
                "--metrics is beyond loopback, where a workload could read it",
                "say who may, with --metrics-clients RANGE",
            ));
        }
        let overlaps = |range: &&IpNet| {
            self.clients.iter().any(|other| range.contains(other) || other.contains(*range))
        };
        match self.metrics_clients.iter().find(overlaps) {
            Some(range) => Err(Error::usage(
                format!(
                    "--metrics-clients {range} overlaps --clients, so a workload could read the metrics"
                ),
                "give the two different ranges",
            )),
            None => Ok(()),
        }
    }
}

/// Does nothing unless systemd has asked to be told.
fn tell_systemd(states: impl IntoIterator<Item = NotifyState<'static>>) {
    if let Err(error) = sd_notify::notify(&Vec::from_iter(states)) {
        tracing::warn!("cannot write to NOTIFY_SOCKET: {error}");
    }
}

fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| "write an address and a port, such as 127.0.0.1:3128")
}
