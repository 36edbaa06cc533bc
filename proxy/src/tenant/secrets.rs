//! Loads the secrets that a policy refers to, and adds them to requests.

use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::{Policy, Request, Secret, SecretSource};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use super::secret_values::SecretStore;
use crate::error::Error;
use crate::http::remove_headers;
use crate::redact::{MIN_SECRET_BYTES, Redactor, TextRedactor};

/// The headers in which the APIs of models take a key.
const KEY_HEADERS: [&str; 3] = ["api-key", "authorization", "x-api-key"];

#[derive(Default)]
pub(crate) struct Secrets {
    headers: Vec<SecretHeader>,
    /// Hides every secret, including the parent proxy's password.
    pub(crate) redactor: TextRedactor,
    /// The `Proxy-Authorization` for the parent proxy.
    pub(crate) parent_login: Option<HeaderValue>,
    /// The files that secrets were read from.
    pub(crate) files: Vec<PathBuf>,
}

/// A `[[secret]]`, with its value.
struct SecretHeader {
    secret: Secret,
    name: HeaderName,
    value: HeaderValue,
    /// Finds every secret of the same site.
    redactor: Option<Arc<Redactor>>,
}

impl Secrets {
    /// A client of a gateway has the login for the parent from the secrets of that `gateway`.
    pub(super) fn load(
        policy: &Policy,
        store: &SecretStore<'_>,
        gateway: Option<&Self>,
    ) -> Result<Self, Error> {
        let mut files = Vec::new();
        let mut value_of = |source: &SecretSource| {
            files.extend(store.file_of(source));
            store.read(source)
        };
        let mut values = Vec::new();
        for secret in policy.secrets() {
            if let Some(preset) = secret.preset
                && let Some(absence) = store.absence(&secret.source)
            {
                tracing::warn!(
                    "{absence}, so the preset {preset} adds no key. The program needs a login of its own"
                );
                continue;
            }
            let mut value = value_of(&secret.source)?;
            if let Some(user) = &secret.user {
                value = BASE64_STANDARD.encode(format!("{user}:{value}"));
            }
            // A token is often copied together with its scheme.
            let value = value
                .strip_prefix(&secret.prefix)
                .filter(|_| secret.prefix.ends_with(' '))
                .unwrap_or(&value);
            if value.len() < MIN_SECRET_BYTES {
                tracing::warn!(
                    "the secret for the header {} is too short to be hidden in replies",
                    secret.header
                );
            }
            values.push((secret, value.to_owned()));
        }
        let prefixes_and_values = |is_wanted: &dyn Fn(&Secret) -> bool| -> Vec<_> {
            let wanted = values.iter().filter(|(secret, _)| is_wanted(secret));
            wanted.map(|(secret, value)| (secret.prefix.as_str(), value.as_str())).collect()
        };
        let mut headers = Vec::new();
        for (secret, value) in &values {
            headers.push(SecretHeader {
                secret: Secret::clone(secret),
                name: HeaderName::try_from(&secret.header).map_err(|error| {
                    Error::usage(error, "check the `header` of each [[secret]]")
                })?,
                value: sensitive(format!("{}{value}", secret.prefix))?,
                redactor: Redactor::new(&prefixes_and_values(&|other| other.has_site_of(secret))),
            });
        }
        let parent_login = match (gateway, policy.parent().and_then(|parent| parent.login.as_ref()))
        {
            (Some(gateway), _) => gateway.parent_login.clone(),
            (None, None) => None,
            (None, Some((user, password))) => {
                let login = BASE64_STANDARD.encode(format!("{user}:{}", value_of(password)?));
                Some(sensitive(format!("Basic {login}"))?)
            }
        };
        let mut all = prefixes_and_values(&|_| true);
        let login = parent_login.as_ref().and_then(|login| login.to_str().ok());
        all.extend(login.and_then(|login| login.split_at_checked("Basic ".len())));
        let redactor = TextRedactor::new(&all);
        Ok(Self { headers, redactor, parent_login, files })
    }

    /// The names of the headers that `request` gets.
    pub(crate) fn header_names(&self, request: &Request) -> Vec<String> {
        self.headers_for(request).iter().map(|header| header.secret.header.clone()).collect()
    }

    /// Sets those headers, replacing any of the same name. Returns the redactor for the reply.
    pub(crate) fn inject(
        &self,
        request: &Request,
        headers: &mut HeaderMap,
    ) -> Option<Arc<Redactor>> {
        let mut keys = self.headers.iter().filter(|header| header.secret.preset.is_some());
        if keys.any(|key| key.secret.applies_to(request.target())) {
            // With a key of its own, the client could choose whose account is used. That holds even if
            // the request is one that does not get the user's key.
            remove_headers(headers, |name| KEY_HEADERS.contains(&name.as_str()));
        }
        for header in self.headers_for(request) {
            headers.insert(&header.name, header.value.clone());
        }
        let of_site =
            self.headers.iter().find(|header| header.secret.is_for_site_of(request.target()));
        of_site?.redactor.clone()
    }

    /// The variables that stand in for secrets in a sandbox.
    pub(crate) fn placeholder_names(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().filter_map(|header| header.secret.placeholder.as_deref())
    }

    /// Of two secrets for one header, the earlier applies.
    fn headers_for(&self, request: &Request) -> Vec<&SecretHeader> {
        let mut added: Vec<&SecretHeader> = Vec::new();
        for header in self.headers.iter().filter(|header| header.secret.is_added_to(request)) {
            if added.iter().all(|earlier| earlier.name != header.name) {
                added.push(header);
            }
        }
        added
    }
}

/// HTTP/2 never indexes a sensitive value. Header compression would otherwise let a client test guesses at it.
fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::usage("a secret is not a valid header value", "check its value"))?;
    value.set_sensitive(true);
    Ok(value)
}
