//! The port of `--approvals`: an HTTP API for holds, and a page for each.

mod api;
mod logins;
mod page;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;

use reqwest::Url;

pub(crate) use self::server::ApprovalServer;
use crate::http::client::parse_url;
use crate::inbound::listener::parse_listen;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct ApprovalOptions {
    /// Take answers over HTTP here, from approvers who have logged in
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, requires = "approvers")]
    approvals: Option<SocketAddr>,
    /// The TOML file that says who they are
    #[arg(long, value_name = "FILE", requires = "approvals")]
    approvers: Option<PathBuf>,
    /// The URL at which approvers reach this very proxy. Links begin with it. Needed beyond loopback
    #[arg(long, value_name = "URL", value_parser = parse_base, requires = "approvals")]
    approvals_url: Option<Url>,
    /// Serve that port over TLS, with this certificate and its chain
    #[arg(long, value_name = "FILE", requires_all = ["approvals", "approvals_key"])]
    approvals_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "approvals_cert")]
    approvals_key: Option<PathBuf>,
}

/// Where approvers reach this proxy. Its path has no final slash.
#[derive(Clone)]
pub(crate) struct Links(Url);

impl Links {
    pub(crate) fn base(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    pub(crate) fn to_hold(&self, id: &str) -> String {
        format!("{}/holds/{id}", self.base())
    }

    /// The host and port, as a policy names them.
    pub(crate) fn site(&self) -> String {
        let port = self.0.port_or_known_default().unwrap_or_default();
        format!("{}:{port}", self.0.host_str().unwrap_or_default())
    }

    fn path_prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }
}

fn parse_base(text: &str) -> Result<Url, &'static str> {
    let is_bare = |url: &Url| {
        url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@')
    };
    Some(parse_url(text)?).filter(is_bare).ok_or("leave out the login, the query and the fragment")
}
