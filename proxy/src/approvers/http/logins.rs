//! The file of `--approvers`: who may answer over HTTP, and for which clients.

use std::collections::HashMap;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hb_audit::Approver;
use hb_control::Hold;
use hb_policy::inert;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName};
use serde::Deserialize;

use crate::clients::MIN_PASSWORD_BYTES;
use crate::digest::sha256_hex;
use crate::error::Error;
use crate::tenant::read_credentials;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The name of the entry for whoever the login proxy names, and no other entry does.
const ANYONE: &str = "*";

const DEFAULT_USER_HEADER: &str = "x-forwarded-user";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    approver: Vec<Entry>,
    login_proxy: Option<LoginProxy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    token: Option<String>,
    clients: Option<Vec<String>>,
}

/// It is known by a token and not by its address, from which a client's request might come too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LoginProxy {
    token: String,
    header: Option<String>,
}

pub(super) struct ApproverLogins {
    /// By each token's hash, whose comparison reveals nothing about the token.
    holders: HashMap<String, Holder>,
    /// The clients of each approver. `None` means all.
    clients: HashMap<String, Option<Vec<String>>>,
}

enum Holder {
    Approver(String),
    /// It names the approver in this header.
    LoginProxy(HeaderName),
}

/// An approver who has logged in.
pub(super) struct LoggedIn {
    pub(super) approver: Approver,
    pub(super) clients: Option<Vec<String>>,
}

pub(super) enum LoginError {
    UnknownToken,
    /// The login proxy names nobody, or somebody who is no approver.
    NotAnApprover,
}

impl ApproverLogins {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let text = read_credentials(path, MAX_FILE_BYTES)?;
        let next = "write [[approver]] with name = \"…\" and token = \"…\". `openssl rand -hex 16` makes a token";
        let file = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            // A message about a value would quote it, and it may be a token.
            let (problem, expected) = (error.message().rsplit_once(", expected "))
                .map_or((error.message(), String::new()), |(problem, expected)| {
                    (problem, format!(", expected {expected}"))
                });
            let message = match problem.starts_with("missing field") {
                true => problem.into(),
                false => {
                    problem.split(['"', '`']).next().unwrap_or_default().trim_end().to_owned()
                        + &expected
                }
            };
            let line = before.matches('\n').count() + 1;
            Error::usage(format!("{}:{line}: {message}", path.display()), next)
        })?;
        Self::new(file).map_err(|fault| Error::usage(format!("{} {fault}", path.display()), next))
    }

    fn new(File { approver: entries, login_proxy }: File) -> Result<Self, String> {
        let mut logins = Self { holders: HashMap::new(), clients: HashMap::new() };
        for Entry { name, token, clients } in entries {
            if clients.iter().flatten().any(|client| client.trim_end_matches('*').contains('*')) {
                return Err(format!("has a * before the end of a client's name, for {name}"));
            }
            match token {
                _ if name.trim().is_empty() => return Err("has an empty name".into()),
                Some(_) if name == ANYONE => {
                    return Err("gives * a token, so no receipt could say who answered".into());
                }
                Some(token) => logins.add_token(&token, Holder::Approver(name.clone()), &name)?,
                None if login_proxy.is_none() => {
                    return Err(format!("has neither a token for {name} nor a [login_proxy]"));
                }
                None => {}
            }
            if logins.clients.insert(name.clone(), clients).is_some() {
                return Err(format!("has {name} twice"));
            }
        }
        if let Some(LoginProxy { token, header }) = login_proxy {
            let header = header.as_deref().unwrap_or(DEFAULT_USER_HEADER).parse();
            let header = header.map_err(|_| "has a `header` that is not a header's name")?;
            logins.add_token(&token, Holder::LoginProxy(header), "[login_proxy]")?;
        }
        if logins.clients.is_empty() { Err("has no approver".into()) } else { Ok(logins) }
    }

    fn add_token(&mut self, token: &str, holder: Holder, name: &str) -> Result<(), String> {
        let token = token.trim();
        if token.len() < MIN_PASSWORD_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!(
                "gives {name} a token that is not 16 or more ASCII characters with no space"
            ));
        }
        match self.holders.insert(sha256_hex(token.as_bytes()), holder) {
            Some(_) => Err(format!("gives {name} the token of another")),
            None => Ok(()),
        }
    }

    pub(super) fn log_in(&self, headers: &HeaderMap) -> Result<LoggedIn, LoginError> {
        let holder = token_in(headers).and_then(|token| self.holders.get(&sha256_hex(&token)));
        let (via, name) = match holder.ok_or(LoginError::UnknownToken)? {
            Holder::Approver(name) => ("token", name.as_str()),
            Holder::LoginProxy(header) => {
                // With two, the proxy has added its own to one that the browser sent.
                let [name] = Vec::from_iter(headers.get_all(header))[..] else {
                    return Err(LoginError::NotAnApprover);
                };
                let name = str::from_utf8(name.as_bytes()).ok().filter(|name| !name.is_empty());
                ("login-proxy", name.ok_or(LoginError::NotAnApprover)?)
            }
        };
        let clients = self.clients.get(name).or(self.clients.get(ANYONE));
        let name = Some(inert(&format!("{name:.100}")));
        Ok(LoggedIn {
            approver: Approver { via: via.into(), uid: None, pid: None, name },
            clients: clients.ok_or(LoginError::NotAnApprover)?.clone(),
        })
    }
}

impl LoggedIn {
    pub(super) fn may_answer(&self, hold: &Hold) -> bool {
        let Some(patterns) = &self.clients else { return true };
        let fits = |pattern: &String, client: &str| match pattern.strip_suffix('*') {
            Some(start) => client.starts_with(start),
            None => client == pattern,
        };
        hold.client
            .as_ref()
            .is_some_and(|client| patterns.iter().any(|pattern| fits(pattern, client)))
    }
}

/// A bearer token, or the password of Basic authentication, which is what oauth2-proxy sends.
fn token_in(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let login = BASE64_STANDARD.decode(value.trim()).ok()?;
            login.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}
