//! `[parent]`: another proxy, through which origins are reached.

use std::net::IpAddr;

use crate::host::{Authority, Host};
use crate::scheme::Scheme;
use crate::secret::SecretSource;
use crate::site::Site;

/// A proxy to send connections through.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parent {
    /// Whether to speak TLS to it.
    pub scheme: Scheme,
    /// Its host and port.
    pub site: Authority,
    /// The user's name, and where the password is.
    pub login: Option<(String, SecretSource)>,
    /// Whether it is asked for a site's name. Otherwise it is asked for an address that was judged.
    pub judges_names: bool,
    pub(crate) direct: Vec<Site>,
}

impl Parent {
    /// Whether `site` may go to the parent even if its name has no address here.
    pub fn resolves(&self, site: &Authority) -> bool {
        self.judges_names && self.carries(site, None)
    }

    /// Whether the connection to `site` goes through the parent. `address` is the site's, if it has one.
    pub fn carries(&self, site: &Authority, address: impl Into<Option<IpAddr>>) -> bool {
        let is_loopback = address.into().is_some_and(|address| address.is_loopback());
        let listed = |direct: &Site| {
            let below = site.host.domains().skip(1).any(|up| Some(up) == direct.host.name());
            (below || !direct.wildcard && direct.host == site.host)
                && direct.port.is_none_or(|port| port == site.port)
        };
        // The policy opened this machine's loopback. A parent on another machine would connect to
        // its own.
        let ours = is_local(&site.host) || is_loopback && !is_local(&self.site.host);
        !ours && !self.direct.iter().any(listed)
    }
}

fn is_local(host: &Host) -> bool {
    host.is_localhost()
        || host.address().is_some_and(|address| address.to_canonical().is_loopback())
}
