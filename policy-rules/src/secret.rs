//! `[[secret]]`: a header that the proxy adds for one site. The policy names its value, and never holds it.

use crate::path::{Paths, Pattern};
use crate::request::Request;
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
    /// With a user's name, the value is that user's password, and both are sent in Base64.
    pub user: Option<String>,
    /// The variable that gets a stand-in for the value in a sandbox, since an SDK refuses to run without one.
    pub placeholder: Option<String>,
    /// The preset that it comes from. Such a secret is a model's key, which the user may not have.
    pub preset: Option<&'static str>,
    /// If there are any, the header is added only on these paths.
    pub(crate) paths: Vec<Pattern>,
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
    /// Whether `request` gets the header.
    pub fn is_added_to(&self, request: &Request) -> bool {
        // A `GET` to a path of inference can list stored conversations.
        let may_have_key = || request.is_plain_post() && !request.is_from_page();
        self.is_for_site_of(request.target())
            && self.covers(&request.paths())
            && (self.preset.is_none() || may_have_key())
    }

    /// Whether its site and paths cover `target`. They never cover plain HTTP.
    pub fn applies_to(&self, target: &Target) -> bool {
        self.is_for_site_of(target) && self.covers(&Paths::new(target.path(), &[]))
    }

    /// Whether `target` is on its site, which then knows the value and might quote it on any path.
    pub fn is_for_site_of(&self, target: &Target) -> bool {
        target.scheme() == Scheme::Https
            && *target.host() == self.site.host
            && target.authority().port == self.port()
    }

    /// Whether both go to the same host and port.
    pub fn has_site_of(&self, other: &Self) -> bool {
        self.site.host == other.site.host && self.port() == other.port()
    }

    /// Whether both set the same header for the same site.
    pub(crate) fn sets_header_of(&self, other: &Self) -> bool {
        self.has_site_of(other) && self.header == other.header
    }

    fn covers(&self, paths: &Paths<'_>) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|pattern| pattern.surely_matches(paths))
    }

    pub(crate) fn port(&self) -> u16 {
        self.site.port.unwrap_or(Scheme::Https.default_port())
    }
}
