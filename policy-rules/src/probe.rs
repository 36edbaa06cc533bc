//! Hypothetical requests, for explanations, advice and a policy's own tests.

use std::net::IpAddr;

use crate::request::Request;
use crate::target::Target;
use crate::verdict::{Denial, Reason, Verdict};

/// A hypothetical request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Probe {
    /// The method.
    pub method: String,
    /// The URL, which is read as a browser reads it.
    pub url: String,
    /// The names and values of the headers.
    pub headers: Vec<(String, String)>,
    /// The body, if it is known.
    pub body: Option<Vec<u8>>,
    /// What the name would resolve to.
    pub addresses: Vec<IpAddr>,
}

/// A `[[test]]`.
#[derive(Clone, Debug)]
pub(crate) struct PolicyTest {
    pub(crate) probe: Probe,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Option<Reason>,
    pub(crate) line: usize,
}

impl Probe {
    /// A request with no headers and no body.
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.into(), url: url.into(), ..Self::default() }
    }

    pub(crate) fn request(&self, target: Target) -> Result<Request, Denial> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut request = Request::new(&self.method, target, headers, false)?;
        self.body.iter().for_each(|body| request.show_body(body));
        Ok(request)
    }

    /// The given addresses, and the one that the URL spells.
    pub(crate) fn all_addresses(&self, request: &Request) -> Vec<IpAddr> {
        self.addresses.iter().copied().chain(request.target().host().address()).collect()
    }
}
