//! A request as the policy sees it, and what counts as a write.

use std::io::BufRead;
use std::sync::Arc;

use url::form_urlencoded;

use crate::body::{self, BodyFacts};
use crate::git::{GitBody, GitRequest};
use crate::host::Authority;
use crate::inert::quoted;
use crate::method::{
    MAX_OVERRIDES, WEBSOCKET, bare_name, is_http_token, is_method_field, is_read, methods_in,
};
use crate::path::Paths;
use crate::shape::Shape;
use crate::target::Target;
use crate::verdict::{Denial, Reason};
use crate::{graphql, inference};

/// Headers by which web frameworks let a request claim another method.
const OVERRIDE_HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

/// Headers by which some servers let a request claim another path.
const PATH_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// Headers that choose what a request does, in SOAP, WebDAV, Next.js and the APIs of AWS.
const OPERATION_HEADERS: [&str; 4] = ["soapaction", "destination", "next-action", "x-amz-target"];

/// Headers that a browser adds to a page's requests, and that a page cannot remove.
const PAGE_HEADERS: [&str; 2] = ["origin", "sec-fetch-site"];

/// The types of the pings and reports that a browser sends by itself.
const REPORT_TYPES: [&str; 3] = ["text/ping", "application/csp-report", "application/reports+json"];

/// A well-formed request whose `Host` header agrees with its target.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    overrides: Vec<String>,
    pub(crate) has_body: bool,
    target: Target,
    pub(crate) claimed_paths: Vec<String>,
    /// Its `Content-Type` values.
    content_types: Vec<String>,
    is_compressed: bool,
    pub(crate) operation_headers: Vec<String>,
    mutation_in_url: bool,
    /// Whether the headers mark it as a ping or a report. A client can lie, so this can only cause
    /// a denial.
    pub(crate) is_report: bool,
    is_from_page: bool,
    /// Whether the body is nothing but GraphQL queries, once it has been shown.
    body_is_queries: Option<bool>,
    /// What was extracted from the body, once it has been shown.
    facts: Option<Box<BodyFacts>>,
    /// What its shown body says, if it is one of git's.
    git_body: Option<Arc<GitBody>>,
    is_plain_inference: bool,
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
        if !is_http_token(method) {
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
            content_types: Vec::new(),
            is_compressed: false,
            operation_headers: Vec::new(),
            facts: None,
            mutation_in_url: false,
            is_report: false,
            is_from_page: false,
            body_is_queries: None,
            git_body: None,
            is_plain_inference: false,
        };
        let mut hosts = Vec::new();
        for (name, value) in headers {
            if name.eq_ignore_ascii_case("host") {
                hosts.push(value);
            } else if name.eq_ignore_ascii_case("content-length") {
                request.has_body |= value.trim_ascii().iter().any(|digit| *digit != b'0');
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                request.has_body = true;
            } else if is_header(name, "content-type") {
                // Only some servers take a header that is spelt otherwise, so it counts as a second.
                let is_misspelt = !name.eq_ignore_ascii_case("content-type");
                request.content_types.extend(is_misspelt.then(String::new));
                request.content_types.push(String::from_utf8_lossy(value).into());
            } else if is_header(name, "content-encoding") {
                request.is_compressed = true;
            } else if OPERATION_HEADERS.iter().any(|known| is_header(name, known)) {
                let value = String::from_utf8_lossy(value);
                request.operation_headers.push(format!("{}: {value}", name.to_ascii_lowercase()));
            } else if name.eq_ignore_ascii_case("sec-fetch-dest") {
                request.is_report |= value.trim_ascii().eq_ignore_ascii_case(b"report");
            } else if PAGE_HEADERS.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                request.is_from_page = true;
            } else if PATH_HEADERS.iter().any(|known| is_header(name, known)) {
                request.claimed_paths.push(String::from_utf8_lossy(value.trim_ascii()).into());
            } else if OVERRIDE_HEADERS.iter().any(|known| is_header(name, known)) {
                request.overrides.extend(methods_in(&String::from_utf8_lossy(value)));
            }
        }
        let first_type = request.content_types.first().map_or("", String::as_str);
        let media_type = first_type.split([';', ',']).next().unwrap_or_default().trim();
        request.is_report |= REPORT_TYPES.iter().any(|kind| media_type.eq_ignore_ascii_case(kind));
        request.read_query();
        request.overrides.sort_unstable();
        request.overrides.dedup();
        request.check_overrides()?;
        check_host(&hosts, &request.target)?;
        Ok(request)
    }

    /// Shows the whole body, for a rule that [wants](crate::Cleared::wants_body) it, and for its [shape](Self::shape).
    pub fn show_body(&mut self, body: &[u8]) {
        self.read_body(|| body);
    }

    /// Like [`show_body`](Self::show_body), for a body of any size. Each call of `open` must return
    /// a reader at the body's start.
    ///
    /// Read a compressed body both as it is and decompressed, since servers differ.
    pub fn read_body<R: BufRead>(&mut self, open: impl Fn() -> R) {
        self.has_body |= open().fill_buf().is_ok_and(|start| !start.is_empty());
        let facts = self.facts.get_or_insert_default();
        facts.may_hide_method |= self.content_types.len() > MAX_OVERRIDES;
        for content_type in types_to_try(&self.content_types).take(MAX_OVERRIDES) {
            facts.read(content_type, &open);
        }
        let claimed = facts.methods.iter().filter(|claimed| **claimed != self.method);
        self.overrides.extend(claimed.cloned());
        self.overrides.sort_unstable();
        self.overrides.dedup();
        // Most bodies are known by now to have no document of queries, and need no second look.
        let parsed = facts.queries.take();
        let may_be_queries = parsed.is_some() || facts.is_opaque;
        let is_queries = |content_type| {
            let parameters = parameters(self.target.query());
            graphql::body_is_queries(content_type, open(), &parameters, parsed.as_ref())
        };
        self.body_is_queries =
            Some(may_be_queries && self.unambiguous_type().is_some_and(is_queries));
        self.git_body =
            GitRequest::of(self).and_then(|kind| GitBody::read(kind, open())).map(Arc::new);
        self.is_plain_inference = self.may_be_inference() && inference::is_plain(open());
    }

    /// What its shown body says, if it is one of git's.
    #[doc(hidden)]
    pub fn git_body(&self) -> Option<&GitBody> {
        self.git_body.as_deref()
    }

    /// Its shape. There is none if it has a body that was not shown, or that hb cannot parse.
    pub fn shape(&self) -> Option<Shape> {
        let (content_type, outline) = match self.facts.as_deref() {
            Some(facts) => (self.unambiguous_type()?, facts.outline()?),
            None if self.has_body => return None,
            None => (self.unambiguous_type()?, Vec::new()),
        };
        let content_type = content_type.to_ascii_lowercase();
        let parts = content_type.split(';').map(str::trim);
        let content_type: Vec<_> = parts.filter(|part| !part.starts_with("boundary=")).collect();
        let claims = (&self.overrides, &self.claimed_paths, &self.operation_headers);
        Some(Shape(format!(
            "{} {} {:?}",
            self.method,
            self.target,
            (content_type, claims, outline)
        )))
    }

    /// The GraphQL operations in its URL and its shown body, as in `mutation Leave { deleteUser }`. Queries
    /// come last.
    pub fn operations(&self) -> Vec<String> {
        let in_url =
            parameters(self.target.query()).into_iter().filter(|(name, _)| name == "query");
        let in_url = in_url.filter_map(|(_, text)| graphql::outline(&text));
        let in_body = self.facts.iter().flat_map(|facts| facts.operations());
        let mut all: Vec<_> =
            in_url.flat_map(|document| document.operations).chain(in_body).collect();
        all.sort_by_key(|operation| operation.starts_with("query"));
        all
    }

    /// A data message from the client, on the WebSocket that this request opens.
    pub fn websocket_message(&self) -> Self {
        let method = WEBSOCKET.into();
        let bodiless =
            Self { facts: None, git_body: None, is_plain_inference: false, ..self.clone() };
        Self { method, overrides: Vec::new(), has_body: true, ..bodiless }
    }

    /// The method on the request line.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Where it goes.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether its headers say that a browser sent it.
    #[doc(hidden)]
    pub fn is_from_page(&self) -> bool {
        self.is_from_page
    }

    /// Whether it may change something on the site.
    pub fn is_write(&self) -> bool {
        self.methods().any(|method| self.writes_as(method))
    }

    /// Whether it asks the origin to take it for another method or path.
    #[doc(hidden)]
    pub fn has_claims(&self) -> bool {
        !self.overrides.is_empty()
            || !self.claimed_paths.is_empty()
            || !self.operation_headers.is_empty()
    }

    /// The methods that it claims by a header, or by a `_method` in its URL or its shown body, in upper case.
    pub fn overrides(&self) -> &[String] {
        &self.overrides
    }

    /// Every method that the origin might take it for.
    pub(crate) fn methods(&self) -> impl Iterator<Item = &str> {
        let claimed = std::iter::once(&self.method).chain(&self.overrides).map(String::as_str);
        // GraphQL sends its mutations by POST, so one in a URL is judged as that too.
        claimed.chain(self.mutation_in_url.then_some("POST"))
    }

    /// What its body says, if that was shown and every server would parse it alike.
    pub(crate) fn parsed_body(&self) -> Option<&BodyFacts> {
        self.facts.as_deref().filter(|facts| facts.is_parsed() && self.unambiguous_type().is_some())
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

    /// Whether the body has not been shown, and might have a `_method`. Frameworks honour that in a
    /// POST.
    pub(crate) fn may_claim_method_in_body(&self) -> bool {
        self.facts.is_none() && self.has_body && self.is_overridable()
    }

    /// Whether it has a body that is yet to be shown. That of a WebSocket message never is.
    pub(crate) fn has_unshown_body(&self) -> bool {
        self.has_body && self.facts.is_none() && self.method != WEBSOCKET
    }

    /// Whether its body was shown, and might have a `_method` where hb could not look.
    pub(crate) fn may_hide_method(&self) -> bool {
        self.facts.as_ref().is_some_and(|facts| facts.may_hide_method) && self.is_overridable()
    }

    pub(crate) fn check_overrides(&self) -> Result<(), Denial> {
        if self.overrides.len() <= MAX_OVERRIDES {
            return Ok(());
        }
        let cause = format!("The request claims over {MAX_OVERRIDES} other methods.");
        Err(Denial::new(Reason::Malformed, cause, "Claim one at most."))
    }

    fn is_overridable(&self) -> bool {
        self.method.eq_ignore_ascii_case("POST")
            && types_to_try(&self.content_types).any(body::may_claim_method)
    }

    /// The type of the body, which is empty if none is stated. `None` if servers may differ on how to read it.
    pub(crate) fn unambiguous_type(&self) -> Option<&str> {
        match self.content_types.as_slice() {
            _ if self.is_compressed => None,
            [] => Some(""),
            [only] if !only.contains(',') => Some(only),
            _ => None,
        }
    }

    /// Whether it has one `Content-Type`, which is `media_type`, in UTF-8 if it names a charset.
    pub(crate) fn states_type(&self, media_type: &str) -> bool {
        let [stated] = self.content_types.as_slice() else { return false };
        let (stated, parameter) = stated.split_once(';').unwrap_or((stated, "charset=utf-8"));
        stated.trim().eq_ignore_ascii_case(media_type)
            && parameter.trim().eq_ignore_ascii_case("charset=utf-8")
    }

    pub(crate) fn may_be_inference(&self) -> bool {
        self.is_plain_post() && self.states_type("application/json") && !self.is_compressed
    }

    /// Whether its shown body gives a model's server nothing to fetch or run.
    pub(crate) fn is_plain_inference(&self) -> bool {
        self.is_plain_inference
    }

    pub(crate) fn is_plain_post(&self) -> bool {
        self.method == "POST" && self.overrides.is_empty() && !self.mutation_in_url
    }

    fn read_query(&mut self) {
        let query = self.target.query();
        // Some servers also split at `;`.
        let split_again = query.split(';').filter(|_| query.contains(';'));
        for (name, value) in
            split_again.chain([query]).flat_map(|part| form_urlencoded::parse(part.as_bytes()))
        {
            if is_method_field(&name) {
                self.overrides.extend(methods_in(&value));
            } else if bare_name(&name).eq_ignore_ascii_case("query") {
                self.mutation_in_url |= graphql::might_mutate(&value);
            }
        }
    }
}

/// Whether this header affects how a request is judged or framed.
pub fn is_judged_header(name: &str) -> bool {
    let framing =
        ["host", "content-length", "transfer-encoding", "content-type", "content-encoding"];
    framing.iter().chain(&PATH_HEADERS).chain(&OVERRIDE_HEADERS).any(|known| is_header(name, known))
}

/// CGI-style servers turn each punctuation mark in a header's name into an underscore.
fn is_header(name: &str, known: &str) -> bool {
    let fold =
        |byte: u8| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'-' };
    name.len() == known.len() && name.bytes().map(fold).eq(known.bytes())
}

/// The content types that a server might parse the body as. An empty one means that none is stated.
fn types_to_try(stated: &[String]) -> impl Iterator<Item = &str> {
    stated.iter().map(String::as_str).chain(stated.is_empty().then_some(""))
}

/// The parameters of a query. A `;`, which some servers split at, adds one that no server knows.
fn parameters(query: &str) -> Vec<(String, String)> {
    let unclear = query.contains(';').then(Default::default);
    form_urlencoded::parse(query.as_bytes()).into_owned().chain(unclear).collect()
}

fn check_host(hosts: &[&[u8]], target: &Target) -> Result<(), Denial> {
    let host = match hosts {
        [] => return Ok(()),
        // Nearly every client spells it so, and then it need not be parsed.
        [host] if *host == target.host_header().as_bytes() => return Ok(()),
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
