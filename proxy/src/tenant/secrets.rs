//! Loads the secrets that a policy refers to, and adds them to requests.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::{Policy, Request, Secret, SecretSource};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use crate::error::Error;
use crate::http::remove_headers;
use crate::redact::{MIN_SECRET_BYTES, Redactor, TextRedactor};

const MAX_SECRET_BYTES: u64 = 64 << 10;

/// The headers in which the APIs of models take a key.
const KEY_HEADERS: [&str; 3] = ["api-key", "authorization", "x-api-key"];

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
    /// Relative paths start at `folder`.
    pub(super) fn load(policy: &Policy, folder: Option<&Path>) -> Result<Self, Error> {
        let mut files = Vec::new();
        let mut value_of = |source: &SecretSource| match source {
            SecretSource::Env(name) => from_env(name),
            SecretSource::File(path) => from_file(files.push_mut(locate(path, folder))),
        };
        let mut values = Vec::new();
        for secret in policy.secrets() {
            if let (Some(preset), SecretSource::Env(name)) = (secret.preset, &secret.source)
                && std::env::var_os(name).is_none_or(|key| key.is_empty())
            {
                tracing::warn!(
                    "${name} is not set, so the preset {preset} adds no key. The program needs a login of its own"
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
        let mut login = None;
        if let Some((user, password)) = policy.parent().and_then(|parent| parent.login.as_ref()) {
            login = Some(BASE64_STANDARD.encode(format!("{user}:{}", value_of(password)?)));
        }
        let parent_login =
            login.as_ref().map(|login| sensitive(format!("Basic {login}"))).transpose()?;
        let mut all = prefixes_and_values(&|_| true);
        all.extend(login.as_deref().map(|login| ("Basic ", login)));
        Ok(Self { headers, redactor: TextRedactor::new(&all), parent_login, files })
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

/// Reads a small file of credentials, in UTF-8 or UTF-16. No error quotes its content.
pub(crate) fn read_credentials(path: &Path) -> Result<String, Error> {
    let unusable = |why: &dyn std::fmt::Display, next: &str| {
        Error::usage(format!("cannot use the secret in {}: {why}", path.display()), next)
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            unusable(
                &error,
                "check the path. A relative path in a policy starts at the policy's folder",
            )
        })?;
    if bytes.len() as u64 > MAX_SECRET_BYTES {
        return Err(unusable(&"it is over 64 KiB", "check that it is the right file"));
    }
    hb_policy::decode_text(&bytes).map_err(|error| unusable(&error, "save it as UTF-8"))
}

fn from_env(name: &str) -> Result<String, Error> {
    // The user may have pasted a token in place of the variable's name, and that must not be printed.
    let looks_like_name =
        name.len() < 12 || name.contains('_') && !name.contains(char::is_lowercase);
    let shown =
        if looks_like_name { format!("${name}") } else { format!("the variable ${name:.4}…") };
    let value = std::env::var(name).map_err(|error| {
        let why =
            if error == std::env::VarError::NotPresent { "is not set" } else { "is not UTF-8" };
        let next =
            "export it before you start hb. The policy takes a variable's name, never its value";
        Error::usage(format!("the policy takes a secret from {shown}, which {why}"), next)
    })?;
    one_line(&value, &shown)
}

fn from_file(path: &Path) -> Result<String, Error> {
    let value = one_line(&read_credentials(path)?, &path.to_string_lossy())?;
    let is_name = |name: &str| {
        name.contains('_') && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_uppercase())
    };
    let assignment = value.trim_start_matches("export ").split_once('=');
    let is_quoted =
        ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && value.ends_with(quote));
    if is_quoted
        || assignment
            .is_some_and(|(name, rest)| is_name(name) && !rest.trim_matches('=').is_empty())
    {
        let cause =
            format!("the secret in {} has quotes around it, or NAME= before it", path.display());
        return Err(Error::usage(
            cause,
            "put the value there alone. If that is the value, give it through `env`",
        ));
    }
    Ok(value)
}

fn one_line(text: &str, place: &str) -> Result<String, Error> {
    let fault = match text.trim() {
        "" => "is empty",
        value if value.contains(char::is_control) => "has several lines, or a control character",
        value => return Ok(value.into()),
    };
    Err(Error::usage(
        format!("the secret in {place} {fault}"),
        "put the value there alone, on one line",
    ))
}

fn locate(path: &str, folder: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.unwrap_or(Path::new("")).join(path),
    }
}

/// HTTP/2 never indexes a sensitive value. Header compression would otherwise let a client test guesses at it.
fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::usage("a secret is not a valid header value", "check its value"))?;
    value.set_sensitive(true);
    Ok(value)
}
