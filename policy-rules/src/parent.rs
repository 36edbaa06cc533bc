//! `[parent]`: another proxy, through which origins are reached.

use std::net::IpAddr;

use crate::host::{Authority, Host};
use crate::scheme::Scheme;
use crate::secret::SecretSource;
use crate::site::Site;

/// A proxy to send connections through. It is asked for judged addresses, never for names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parent {
    /// Whether to speak TLS to it.
    pub scheme: Scheme,
    /// Its host and port.
    pub site: Authority,
    /// The user's name, and where the password is.
    pub login: Option<(String, SecretSource)>,
    pub(crate) direct: Vec<Site>,
}

impl Parent {
    /// Whether the connection to `site` at `address` goes through the parent.
    pub fn carries(&self, site: &Authority, address: IpAddr) -> bool {
        let listed = |direct: &Site| {
            let below = site.host.domains().skip(1).any(|up| Some(up) == direct.host.name());
            (below || !direct.wildcard && direct.host == site.host)
                && direct.port.is_none_or(|port| port == site.port)
        };
        // The policy opened this machine's loopback. A parent on another machine would connect to
        // its own.
        let ours = is_local(&site.host) || address.is_loopback() && !is_local(&self.site.host);
        !ours && !self.direct.iter().any(listed)
    }
}

fn is_local(host: &Host) -> bool {
    host.is_localhost()
        || host.address().is_some_and(|address| address.to_canonical().is_loopback())
}
