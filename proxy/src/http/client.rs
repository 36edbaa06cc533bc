//! The client for the few calls that the user has asked hb itself to make: to a webhook, and to a gateway's API.

use std::path::Path;
use std::time::Duration;

use hb_policy::{Target, inert};
use reqwest::{Certificate, Client, Proxy, Url, redirect};

use crate::error::Error;
use crate::tenant::Settings;

const TIMEOUT: Duration = Duration::from_secs(20);

/// How a server is reached.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    /// A file of CAs to trust besides the system's.
    pub(crate) extra_ca: Option<&'a Path>,
    /// The settings whose parent proxy is used. With none, the usual variables name the proxy.
    pub(crate) settings: Option<&'a Settings>,
}

/// The error says what to write instead, and never quotes the URL.
pub(crate) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write it in full, like https://example.org/path")
}

/// A client for `url`. It follows no redirect, which would take a token or a held request elsewhere.
pub(crate) fn new(url: &Url, route: Route<'_>) -> Result<Client, Error> {
    let failed = |cause: String| {
        let next = "check the file of CAs, and that this machine has root certificates";
        Error::system(
            format!("cannot set up calls to {}: {cause}", url.host_str().unwrap_or_default()),
            next,
        )
    };
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut builder = Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
    if let Some(settings) = route.settings {
        builder = builder.no_proxy();
        let site = Target::parse(&url.origin().ascii_serialization()).ok();
        let carries = |parent: &&hb_policy::Parent| {
            site.as_ref().is_some_and(|site| parent.carries(site.authority(), None))
        };
        if let Some(parent) = settings.policy.parent().filter(carries) {
            let scheme = if parent.scheme == hb_policy::Scheme::Https { "https" } else { "http" };
            let proxy = Proxy::all(format!("{scheme}://{}", parent.site));
            let proxy = proxy.map_err(|error| failed(describe(error)))?;
            builder = builder.proxy(match settings.secrets.parent_login.clone() {
                Some(login) => proxy.custom_http_auth(login),
                None => proxy,
            });
        }
    }
    if let Some(path) = route.extra_ca {
        let given = hb_trust::read_certificates(path)
            .map_err(|error| failed(format!("{}: {error}", path.display())))?;
        let authorities = given.iter().filter(|given| hb_trust::is_authority(given));
        builder = builder.tls_certs_merge(authorities.flat_map(|der| Certificate::from_der(der)));
    }
    builder.build().map_err(|error| failed(describe(error)))
}

/// The error and its sources on one line. It leaves out the URL, which may be a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(error), |error| error.source());
    inert(&chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
