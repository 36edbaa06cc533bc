//! `hb-proxy serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::approvers::http::{ApprovalOptions, ApprovalServer, Links};
use crate::approvers::webhook::{Receiver, Webhook, WebhookOptions};
use crate::clients::ClientOptions;
use crate::error::Error;
use crate::http::client::Route;
use crate::inbound::access::{ClientAddresses, parse_range};
use crate::inbound::ca::CaFiles;
use crate::inbound::listener::{Accepted, accept, listen, parse_listen};
use crate::notices::LogFormat;
use crate::options::Options;
use crate::proxy::{Proxy, Role};
use crate::{monitor, state};

/// With the 5 of `stop_seconds`, this stays below the 30 after which Kubernetes kills a process.
const DRAIN_SECONDS: u32 = 20;

const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Where to listen. Port 0 picks a free one. Beyond loopback, give --clients, --client-auth or --client-ca
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3128", value_parser = parse_listen)]
    listen: SocketAddr,
    /// Serve only clients in this range of addresses. Repeat it for more
    #[arg(long, value_name = "RANGE", value_parser = parse_range, value_delimiter = ',')]
    clients: Vec<IpNet>,
    #[command(flatten)]
    identities: ClientOptions,
    #[command(flatten)]
    approvals: ApprovalOptions,
    #[command(flatten)]
    webhook: WebhookOptions,
    /// At a stop, give the holds that wait this long for their answers [default: 20 with --approvals, or else 0]
    #[arg(long, value_name = "SECONDS")]
    drain_seconds: Option<u32>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    approvals: Option<SocketAddr>,
}

impl Serve {
    pub(super) async fn run(mut self) -> Result<ExitCode, Error> {
        self.options.policy.heed_nearby(&[Path::new(".")]);
        self.check_exposure()?;
        self.publish_ca.iter().try_for_each(|path| self.ca.check_not_at(path))?;
        let receiver = self.webhook.read()?;
        super::raise_file_limit();
        let (listener, address) = listen(self.listen, "--listen")?;
        let (monitor, metrics) =
            self.metrics.map(|at| listen(at, "--metrics")).transpose()?.unzip();
        let approval_server = ApprovalServer::bind(self.approvals)?;
        let approvals = approval_server.as_ref().map(|server| server.address);
        let links = approval_server.as_ref().map(|server| server.links.clone());
        let policy = &mut self.options.policy;
        policy.blocked_for_all.extend(links.as_ref().map(Links::site));
        if self.identities.policies.is_some() {
            policy.blocked_for_all.extend_from_slice(&policy.blocked);
        }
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
        let role = Role::Service {
            ports: metrics
                .iter()
                .chain(&approvals)
                .chain([&address])
                .map(SocketAddr::port)
                .collect(),
            clients: self.identities,
            ca: self.ca,
            has_approval_page: approvals.is_some(),
        };
        let proxy = Proxy::start_as(role, &self.options)?;
        if let Some(path) = &self.publish_ca {
            let written = std::fs::write(path, proxy.ca_pem());
            written
                .map_err(|error| Error::file("publish the CA at", path, error, "--publish-ca"))?;
        }
        let server = &proxy.server;
        let webhook =
            receiver.map(|receiver| start_webhook(&proxy, &self.options, receiver, links));
        let webhook = webhook.transpose()?;
        if let Some(approval_server) = approval_server {
            tokio::spawn(approval_server.serve(server.clients.clone(), self.clients.clone()));
        }
        if let Some(monitor) = monitor {
            tokio::spawn(monitor::serve(server.clone(), monitor, self.metrics_clients));
        }
        let ca = state::ca_path(proxy.state_folder()).to_string_lossy().into();
        super::print(serde_json::json!(Ready { listen: address, ca, metrics, approvals }))?;
        // The log may be on stdout too, where that line must be the first.
        server.clients.start_logging(server.admission.audit.clone());
        tell_systemd([NotifyState::Ready]);
        let reloads = async {
            while hangup.recv().await.is_some() {
                tell_systemd(
                    [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()),
                );
                match server.clients.reload().await {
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
                match addresses.admit(peer.ip(), proxy.settings().limits.client_connections) {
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
        let drain_seconds = self.drain_seconds.unwrap_or(approvals.map_or(0, |_| DRAIN_SECONDS));
        tokio::select! {
            () = drain(&proxy, Duration::from_secs(drain_seconds.into())) => {}
            () = told_to_stop() => {}
        }
        proxy.shutdown().await;
        if let Some(webhook) = webhook {
            webhook.finish().await;
        }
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
        if !is_local(self.listen) && self.clients.is_empty() && !self.identities.are_named() {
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

fn start_webhook(
    proxy: &Proxy,
    options: &Options,
    receiver: Receiver,
    links: Option<Links>,
) -> Result<Arc<Webhook>, Error> {
    let settings = proxy.settings();
    let route = Route { extra_ca: options.upstream_ca.as_deref(), settings: Some(&settings) };
    let webhook = Webhook::new(receiver, route, links, proxy.server.metrics.clone())?;
    let announcer = webhook.clone();
    proxy.server.clients.board().observe(move |status| announcer.announce(status));
    Ok(webhook)
}

/// Takes no more holds, and waits `for_answers` to those that there are. Then lets the requests under way finish.
async fn drain(proxy: &Proxy, for_answers: Duration) {
    let began = tokio::time::Instant::now();
    while !proxy.server.clients.board().drain() && began.elapsed() < for_answers {
        tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
    }
    proxy.server.lifecycle.drain(proxy.settings().limits.stop_time).await;
}

/// Does nothing unless systemd has asked to be told.
fn tell_systemd(states: impl IntoIterator<Item = NotifyState<'static>>) {
    if let Err(error) = sd_notify::notify(&Vec::from_iter(states)) {
        tracing::warn!("cannot write to NOTIFY_SOCKET: {error}");
    }
}
