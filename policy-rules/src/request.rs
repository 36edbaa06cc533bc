//! A request as the policy sees it, and what counts as a write.

use url::form_urlencoded;

use crate::graphql;
use crate::host::Authority;
use crate::inert::quoted;
use crate::path::Paths;
use crate::target::Target;
use crate::verdict::{Denial, Reason};

/// Headers by which web frameworks let a request claim another method.
const OVERRIDE_HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// A request is judged once under each method that it claims.
const MAX_OVERRIDES: usize = 4;

/// Headers by which some servers let a request claim another path.
const PATH_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// The types of the pings and reports that a browser sends by itself.
const REPORT_TYPES: [&str; 3] = ["text/ping", "application/csp-report", "application/reports+json"];

/// The method under which a WebSocket message is judged.
pub(crate) const WEBSOCKET: &str = "WEBSOCKET";

/// A well-formed request whose `Host` header agrees with its target.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    overrides: Vec<String>,
    has_body: bool,
    target: Target,
    claimed_paths: Vec<String>,
    /// Its `Content-Type` and `Content-Encoding` values, joined. Only a lone type can be GraphQL's.
    content: String,
    mutation_in_url: bool,
    /// Whether it says that it is a ping or a report. A client can lie, so this only ever refuses.
    pub(crate) is_report: bool,
    /// Whether the body is nothing but GraphQL queries, once it has been shown.
    body_is_queries: Option<bool>,
}

impl Request {
    /// Takes what the policy needs from a request's head.
    ///
    /// A `Content-Length` above zero or a `Transfer-Encoding` means a body, whatever `has_body` says.
    pub fn new<'a>(
        method: &str,
        target: Target,
        headers: impl IntoIterator<Item = (&'a str, &'a [u8])>,
        has_body: bool,
    ) -> Result<Self, Denial> {
        if !is_token(method) {
            return Err(Denial::new(
                Reason::Malformed,
                format!("{} is not an HTTP method.", quoted(method)),
                "Use one such as GET or POST.",
            ));
        }
        let mut request = Self {
            method: method.into(),
            overrides: Vec::new(),
            has_body,
            target,
            claimed_paths: Vec::new(),
            content: String::new(),
            mutation_in_url: false,
            is_report: false,
            body_is_queries: None,
        };
        let mut hosts = Vec::new();
        for (name, value) in headers {
            if name.eq_ignore_ascii_case("host") {
                hosts.push(value);
            } else if name.eq_ignore_ascii_case("content-length") {
                request.has_body |= value.trim_ascii().iter().any(|digit| *digit != b'0');
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                request.has_body = true;
            } else if is_header(name, "content-type") || is_header(name, "content-encoding") {
                let is_first_type = request.content.is_empty()
                    && name.eq_ignore_ascii_case("content-type")
                    && !value.is_empty();
                request.content += if is_first_type { "" } else { "," };
                request.content += &String::from_utf8_lossy(value);
            } else if name.eq_ignore_ascii_case("sec-fetch-dest") {
                request.is_report |= value.trim_ascii().eq_ignore_ascii_case(b"report");
            } else if PATH_HEADERS.iter().any(|known| is_header(name, known)) {
                request.claimed_paths.push(String::from_utf8_lossy(value.trim_ascii()).into());
            } else if OVERRIDE_HEADERS.iter().any(|known| is_header(name, known)) {
                request.overrides.extend(methods_in(&String::from_utf8_lossy(value)));
            }
        }
        let media_type = request.content.split([';', ',']).next().unwrap_or_default().trim();
        request.is_report |= REPORT_TYPES.iter().any(|kind| media_type.eq_ignore_ascii_case(kind));
        request.read_query();
        request.overrides.sort_unstable();
        request.overrides.dedup();
        if request.overrides.len() > MAX_OVERRIDES {
            let cause = format!("The request claims over {MAX_OVERRIDES} other methods.");
            return Err(Denial::new(Reason::Malformed, cause, "Claim one at most."));
        }
        check_host(&hosts, &request.target)?;
        Ok(request)
    }

    /// Shows the whole body, for a rule that [wants](crate::Cleared::wants_body) it.
    pub fn show_body(&mut self, body: &[u8]) {
        self.has_body |= !body.is_empty();
        self.body_is_queries =
            Some(graphql::body_is_queries(&self.content, body, &parameters(self.target.query())));
    }

    /// A data message from the client, on the WebSocket that this request opens.
    pub fn websocket_message(&self) -> Self {
        Self { method: WEBSOCKET.into(), overrides: Vec::new(), has_body: true, ..self.clone() }
    }

    /// The method on the request line.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Where it goes.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether it may change something on the site.
    pub fn is_write(&self) -> bool {
        self.methods().any(|method| self.writes_as(method))
    }

    /// The methods that it claims by a header or a `_method` parameter, in upper case.
    pub fn overrides(&self) -> &[String] {
        &self.overrides
    }

    /// Every method that the origin might take it for.
    pub(crate) fn methods(&self) -> impl Iterator<Item = &str> {
        let claimed = std::iter::once(&self.method).chain(&self.overrides).map(String::as_str);
        // GraphQL sends its mutations by POST, so one in a URL is judged as that too.
        claimed.chain(self.mutation_in_url.then_some("POST"))
    }

    pub(crate) fn writes_as(&self, method: &str) -> bool {
        self.has_body || !is_read(method)
    }

    pub(crate) fn paths(&self) -> Paths<'_> {
        Paths::new(self.target.path(), &self.claimed_paths)
    }

    /// Whether it is surely nothing but GraphQL queries.
    pub(crate) fn is_only_queries(&self) -> bool {
        if self.is_write() {
            self.is_plain_post() && self.body_is_queries == Some(true)
        } else {
            graphql::parameters_are_queries(&parameters(self.target.query()))
        }
    }

    /// Whether its body, which has not been shown, could prove it to be only queries.
    pub(crate) fn may_be_only_queries(&self) -> bool {
        self.is_plain_post() && self.body_is_queries.is_none()
    }

    fn is_plain_post(&self) -> bool {
        self.method == "POST" && self.overrides.is_empty() && !self.mutation_in_url
    }

    fn read_query(&mut self) {
        let query = self.target.query();
        // Some servers also split at `;`.
        let split_again = query.split(';').filter(|_| query.contains(';'));
        for (name, value) in
            split_again.chain([query]).flat_map(|part| form_urlencoded::parse(part.as_bytes()))
        {
            // PHP reads `.method` as `_method`, and `name[]` as a list.
            let name = name.trim().split(['[', '\0']).next().unwrap_or_default();
            if name.strip_prefix(['_', '.']).is_some_and(|rest| rest.eq_ignore_ascii_case("method"))
            {
                self.overrides.extend(methods_in(&value));
            } else if name.eq_ignore_ascii_case("query") {
                self.mutation_in_url |= graphql::might_mutate(&value);
            }
        }
    }
}

/// Whether a header of this name has a say in how a request is judged or framed.
pub fn is_judged_header(name: &str) -> bool {
    let framing =
        ["host", "content-length", "transfer-encoding", "content-type", "content-encoding"];
    framing.iter().chain(&PATH_HEADERS).chain(&OVERRIDE_HEADERS).any(|known| is_header(name, known))
}

/// Methods are case-sensitive, so `get` is an unknown method, and unknown methods write.
pub(crate) fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

pub(crate) fn is_token(text: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(legal)
}

/// CGI and its heirs turn each punctuation mark in a header's name into an underscore.
fn is_header(name: &str, known: &str) -> bool {
    let fold =
        |byte: u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' };
    name.len() == known.len() && name.bytes().map(fold).eq(known.bytes())
}

fn methods_in(value: &str) -> Vec<String> {
    value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_uppercase).collect()
}

/// The parameters of a query. A `;`, which some servers split at, adds one that no server knows.
fn parameters(query: &str) -> Vec<(String, String)> {
    let unclear = query.contains(';').then(Default::default);
    form_urlencoded::parse(query.as_bytes()).into_owned().chain(unclear).collect()
}

fn check_host(hosts: &[&[u8]], target: &Target) -> Result<(), Denial> {
    let host = match hosts {
        [] => return Ok(()),
        [host] => String::from_utf8_lossy(host.trim_ascii()),
        _ => {
            let cause = "The request has more than one Host header.";
            return Err(Denial::new(Reason::Malformed, cause, "Send exactly one."));
        }
    };
    let named = Authority::parse(&host, Some(target.scheme().default_port()))?;
    if named == *target.authority() {
        return Ok(());
    }
    Err(Denial::new(
        Reason::HostMismatch,
        format!("The request goes to {}, but its Host header says {named}.", target.authority()),
        "Make the Host header name the same host and port as the URL.",
    ))
}
