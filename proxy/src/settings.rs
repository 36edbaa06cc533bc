//! The policy together with the secrets that it points to. A reload replaces all of it, or none.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_policy::{Limits, Policy, Secret, SecretSource, Target};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use crate::error::Error;
use crate::options::PolicyOptions;
use crate::redact::{MIN_SECRET_BYTES, Redactor};

const MAX_SECRET_BYTES: u64 = 64 << 10;

pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) has_uninspected_sites: bool,
    secrets: Vec<Injected>,
    /// Finds every secret here, the parent's password included.
    redactor: Option<Arc<Redactor>>,
    /// The `Proxy-Authorization` for the parent.
    pub(crate) parent_login: Option<HeaderValue>,
    /// The files that secrets were read from.
    pub(crate) secret_files: Vec<PathBuf>,
}

/// A `[[secret]]`, with its value.
struct Injected {
    secret: Secret,
    name: HeaderName,
    value: HeaderValue,
    /// Finds every secret of the same site.
    redactor: Option<Arc<Redactor>>,
}

impl Settings {
    pub(crate) fn load(options: &PolicyOptions) -> Result<Self, Error> {
        let policy = options.load()?;
        let beside = options.file.as_deref().filter(|file| file.is_file()).and_then(Path::parent);
        let mut secret_files = Vec::new();
        let mut value_of = |source: &SecretSource| match source {
            SecretSource::Env(name) => from_env(name),
            SecretSource::File(path) => from_file(secret_files.push_mut(locate(path, beside))),
        };
        let mut values = Vec::new();
        for secret in policy.secrets() {
            let value = value_of(&secret.source)?;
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
        let those = |is_wanted: &dyn Fn(&Secret) -> bool| -> Vec<_> {
            let wanted = values.iter().filter(|(secret, _)| is_wanted(secret));
            wanted.map(|(secret, value)| (secret.prefix.as_str(), value.as_str())).collect()
        };
        let mut secrets = Vec::new();
        for (secret, value) in &values {
            secrets.push(Injected {
                secret: Secret::clone(secret),
                name: HeaderName::try_from(&secret.header).map_err(|error| {
                    Error::usage(error, "check the `header` of each [[secret]]")
                })?,
                value: sensitive(format!("{}{value}", secret.prefix))?,
                redactor: Redactor::new(those(&|other| other.has_site_of(secret)).into_iter()),
            });
        }
        let mut pair = None;
        if let Some((user, password)) = policy.parent().and_then(|parent| parent.login.as_ref()) {
            pair = Some(BASE64_STANDARD.encode(format!("{user}:{}", value_of(password)?)));
        }
        let parent_login =
            pair.as_ref().map(|pair| sensitive(format!("Basic {pair}"))).transpose()?;
        let all = those(&|_| true).into_iter().chain(pair.as_deref().map(|pair| ("Basic ", pair)));
        let redactor = Redactor::new(all);
        Ok(Self {
            limits: policy.limits(),
            has_uninspected_sites: policy.has_uninspected_sites(),
            policy,
            secrets,
            redactor,
            parent_login,
            secret_files,
        })
    }

    /// The names of the headers that a request for `target` gets.
    pub(crate) fn secret_names(&self, target: &Target) -> Vec<String> {
        self.injected(target).map(|injected| injected.secret.header.clone()).collect()
    }

    /// Sets those headers, in place of any that the client sent under their names. Gives what finds
    /// them in the reply.
    pub(crate) fn add_secrets(
        &self,
        target: &Target,
        headers: &mut HeaderMap,
    ) -> Option<Arc<Redactor>> {
        let mut redactor = None;
        for injected in self.injected(target) {
            headers.insert(&injected.name, injected.value.clone());
            redactor.clone_from(&injected.redactor);
        }
        redactor
    }

    /// `text` with every secret here hidden, for a log or a hold.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.redactor.as_ref().map_or_else(|| text.into(), |redactor| redactor.text(text))
    }

    fn injected<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Injected> {
        self.secrets.iter().filter(move |injected| injected.secret.applies_to(target))
    }
}

/// The text of a small file of credentials, however it was saved. No error shows any of it.
pub(crate) fn read_credentials(path: &Path) -> Result<String, Error> {
    let unusable = |why: &dyn std::fmt::Display, next: &str| {
        Error::usage(format!("cannot use the secret in {}: {why}", path.display()), next)
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            unusable(&error, "check the path. One in a policy starts at the policy's folder")
        })?;
    if bytes.len() as u64 > MAX_SECRET_BYTES {
        return Err(unusable(&"it is over 64 KiB", "check that it is the right file"));
    }
    hb_policy::saved_text(&bytes).ok_or_else(|| unusable(&"it is not text", "save it as UTF-8"))
}

fn from_env(name: &str) -> Result<String, Error> {
    // A token that was pasted in place of a name is not printed.
    let is_usual = name.len() < 12 || name.contains('_') && !name.contains(char::is_lowercase);
    let shown = if is_usual { format!("${name}") } else { format!("the variable ${name:.4}…") };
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
            format!("the secret in {} has quotes round it, or NAME= before it", path.display());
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

/// A sensitive value is never indexed by HTTP/2, where a client's guesses could be compared with it.
fn sensitive(text: String) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| Error::usage("a secret cannot stand in a header", "check its value"))?;
    value.set_sensitive(true);
    Ok(value)
}
