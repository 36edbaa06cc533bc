//! What a proxy is started with. `hb-proxy serve` and `hb-supervisor run` share these flags.

use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use hb_audit::PolicyHashes;
use hb_policy::{Host, MAX_POLICY_BYTES, Policy, PolicyError, Tier, inert};

use crate::digest::sha256_hex;
use crate::error::Error;

/// The usual name of a policy file.
pub(crate) const POLICY_FILE: &str = "hb-policy.toml";

/// Where the policy comes from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct PolicyOptions {
    /// The policy file. With none, every site is asked about
    #[arg(long = "policy", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Refuse the policy file unless its content has this SHA-256, at the start and at each reload
    #[arg(long, value_name = "HEX", requires = "file")]
    pub policy_sha256: Option<String>,
    /// A second policy that can only narrow the first: the stricter verdict wins
    #[arg(long, value_name = "FILE")]
    pub within: Option<PathBuf>,
    /// Add a site where reads and writes pass
    #[arg(long, value_name = "SITE")]
    pub writable: Vec<String>,
    /// Add a site where reads pass and writes wait for you
    #[arg(long, value_name = "SITE")]
    pub read_only: Vec<String>,
    /// Block a site and the names below it
    #[arg(long, value_name = "SITE")]
    pub blocked: Vec<String>,
    /// Add a preset: github, gitlab, anthropic, openai, git=SITE or npm=SITE
    #[arg(long = "use", value_name = "PRESET")]
    pub presets: Vec<String>,
    /// The client is a browser, so leave out [[tcp]] and the keys of presets
    #[arg(long)]
    pub for_browser: bool,
    /// Policy files that were found in a parent folder. Only what they block is applied.
    #[arg(skip)]
    nearby: Vec<PathBuf>,
    /// Sites that are blocked for every client, whatever its policy.
    #[arg(skip)]
    pub(crate) blocked_for_all: Vec<String>,
}

/// Everything that a proxy needs, except its clients.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Options {
    /// The policy.
    #[command(flatten)]
    pub policy: PolicyOptions,
    /// The folder for remembered answers and logs [default: one for each project]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The audit log [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    pub audit: Option<PathBuf>,
    /// Start a new file of the audit log at this size [default: 67108864]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(1024..))]
    pub audit_bytes: Option<u64>,
    /// Delete all but this many of the log's earlier files [default: keep all]
    #[arg(long, value_name = "FILES")]
    pub audit_keep: Option<usize>,
    /// Refuse requests once this much has been written to the log [default: 1073741824 for a run with no --audit-keep]
    #[arg(long, value_name = "BYTES")]
    pub audit_max_bytes: Option<u64>,
    /// Delete the state folder's logs this long after their last line [default: 365]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u16).range(1..))]
    pub audit_days: Option<u16>,
    /// Also log the values of query parameters, except those that look like secrets
    #[arg(long)]
    pub audit_query_values: bool,
    /// Take answers on a Unix socket at this path
    #[arg(long, value_name = "PATH")]
    pub control: Option<PathBuf>,
    /// Give a name this address without asking DNS. The address is still judged
    #[arg(long, value_name = "HOST=IP", value_parser = parse_resolve)]
    pub resolve: Vec<(Host, IpAddr)>,
    /// Ask this DNS server instead of the system's
    #[arg(long, value_name = "IP:PORT", value_parser = parse_dns)]
    pub dns: Option<SocketAddr>,
    /// Also trust the CA certificates in this PEM file for origin servers
    #[arg(long, value_name = "FILE")]
    pub upstream_ca: Option<PathBuf>,
    /// A port of this machine that no policy can open
    #[arg(long, value_name = "PORT")]
    pub closed_port: Vec<u16>,
    /// Ask about a site again when its remembered approval is this old [default: never]
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u16).range(1..))]
    pub answer_days: Option<u16>,
}

impl PolicyOptions {
    /// With no `file`, also blocks what the nearest `hb-policy.toml` at or above each folder blocks.
    ///
    /// A cloned repository may have brought that file, so it opens nothing and adds no secret.
    pub fn heed_nearby(&mut self, folders: &[&Path]) {
        if self.file.is_some() {
            return;
        }
        for folder in folders.iter().filter_map(|folder| folder.canonicalize().ok()) {
            let mut files = folder.ancestors().map(|above| above.join(POLICY_FILE));
            let nearest = files.find(|file| file.is_file());
            if let Some(file) = nearest.filter(|file| !self.nearby.contains(file)) {
                tracing::warn!(
                    "{} can only block requests in this run. To use all of it, give it with --policy",
                    inert(&file.to_string_lossy())
                );
                self.nearby.push(file);
            }
        }
    }

    pub(crate) fn load(&self) -> Result<(Policy, PolicyHashes), Error> {
        let read = |path| read_pinned(path, self.policy_sha256.as_deref());
        let (policy, policy_sha256) = self.file.as_deref().map(read).transpose()?.unzip();
        let mut policy = policy.unwrap_or_default();
        let mut hashes = PolicyHashes { policy_sha256, within_sha256: None };
        for (flag, tier, sites) in [
            ("--writable", Tier::Writable, &self.writable),
            ("--read-only", Tier::ReadOnly, &self.read_only),
            ("--blocked", Tier::Blocked, &self.blocked),
        ] {
            for site in sites {
                policy
                    .add(tier, site)
                    .map_err(|error| Error::Policy { place: flag.into(), error })?;
            }
        }
        for preset in &self.presets {
            policy
                .add_preset(preset)
                .map_err(|error| Error::Policy { place: "--use".into(), error })?;
        }
        if self.for_browser {
            policy.restrict_for_browser();
        }
        if let Some(within) = &self.within {
            let (narrower, sha256) = read_pinned(within, None)?;
            hashes.within_sha256 = Some(sha256);
            let has_secret = narrower.secrets().iter().any(|secret| secret.preset.is_none());
            if has_secret || narrower.parent().is_some() {
                let cause = format!(
                    "{} has [[secret]] or [parent], but --within can only narrow",
                    within.display()
                );
                return Err(Error::usage(cause, "move them to the file of --policy"));
            }
            policy.narrow(narrower);
        }
        for file in &self.nearby {
            policy.add_blocks_of(read_policy(file)?);
        }
        if !self.blocked_for_all.is_empty() {
            let mut blocks = Policy::default();
            for site in &self.blocked_for_all {
                let added = blocks.add(Tier::Blocked, site);
                added.map_err(|error| Error::Policy { place: inert(site), error })?;
            }
            policy.add_blocks_of(blocks);
        }
        Ok((policy, hashes))
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.file.iter().chain(&self.within).chain(&self.nearby).map(PathBuf::as_path)
    }
}

pub(crate) fn read_policy(path: &Path) -> Result<Policy, Error> {
    Ok(read_pinned(path, None)?.0)
}

/// Also returns the file's hash.
pub(crate) fn read_pinned(path: &Path, sha256: Option<&str>) -> Result<(Policy, String), Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            let cause = format!("cannot read the policy {}: {error}", path.display());
            Error::usage(cause, "check the path. `hb-proxy init` writes a policy to start from")
        })?;
    let found = sha256_hex(&bytes);
    if sha256.is_some_and(|hash| !hash.trim().eq_ignore_ascii_case(&found)) {
        let cause =
            format!("the policy {} is not the one that --policy-sha256 names", path.display());
        return Err(Error::usage(
            cause,
            "read what has changed in it before you give its new hash",
        ));
    }
    Ok((Policy::parse(&bytes).map_err(|error| located(path, error))?, found))
}

fn located(path: &Path, error: PolicyError) -> Error {
    let position = error.position().map(|(line, column)| format!(":{line}:{column}"));
    let place = inert(&path.to_string_lossy()) + &position.unwrap_or_default();
    Error::Policy { place, error }
}

/// An IP address, with or without the brackets that a URL would give it.
pub(crate) fn parse_address(text: &str) -> Result<IpAddr, String> {
    let text = text.trim();
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| format!("\"{}\" is not an IP address, such as 192.0.2.1", inert(text)))
}

fn parse_resolve(text: &str) -> Result<(Host, IpAddr), String> {
    const FORM: &str = "write a name with no port, then = and its address: shop.test=127.0.0.1";
    let (host, address) = text.split_once('=').ok_or(FORM)?;
    let host = Host::parse(host.trim()).ok().filter(|host| host.name().is_some()).ok_or(FORM)?;
    Ok((host, parse_address(address)?))
}

fn parse_dns(text: &str) -> Result<SocketAddr, String> {
    text.parse().or_else(|_| Ok((parse_address(text)?, 53).into()))
}
