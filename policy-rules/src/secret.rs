//! `[[secret]]`: a header that the proxy adds for one site. The policy names its value, and never holds it.

use crate::scheme::Scheme;
use crate::site::Site;
use crate::target::Target;

/// A header to add to the HTTPS requests for one site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Secret {
    pub(crate) site: Site,
    /// The header's name, in lower case.
    pub header: String,
    /// The text before the value, such as `Bearer `.
    pub prefix: String,
    /// Where the value is.
    pub source: SecretSource,
}

/// Where a token or a password is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    /// In the environment variable of this name.
    Env(String),
    /// In the file at this path, as the policy writes it.
    File(String),
}

impl Secret {
    /// Whether a request for `target` gets the header. Plain HTTP never does.
    pub fn applies_to(&self, target: &Target) -> bool {
        target.scheme() == Scheme::Https
            && *target.host() == self.site.host
            && target.authority().port == self.port()
    }

    /// Whether both go to the same host and port.
    pub fn has_site_of(&self, other: &Self) -> bool {
        self.site.host == other.site.host && self.port() == other.port()
    }

    pub(crate) fn port(&self) -> u16 {
        self.site.port.unwrap_or(Scheme::Https.default_port())
    }
}
