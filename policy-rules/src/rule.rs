//! A `[[rule]]`, which refines a site by method, path and fields.

use crate::field_values::FieldValues;
use crate::method::WEBSOCKET;
use crate::path::{Paths, Pattern};
use crate::request::Request;
use crate::verdict::Verdict;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    /// In upper case and sorted. An empty list stands for all.
    pub(crate) methods: Vec<String>,
    pub(crate) path: Option<Pattern>,
    pub(crate) fields: FieldValues,
    pub(crate) action: Action,
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    Allow,
    /// `graphql = "query"`: allow what is nothing but queries, and hold the rest.
    AllowQueries,
    Hold,
    Deny,
}

impl Rule {
    /// A rule that does not look at fields.
    pub(crate) fn new(methods: Vec<String>, path: Option<Pattern>, action: Action) -> Self {
        Self { methods, path, fields: FieldValues::default(), action }
    }

    /// The rule's verdict if the origin treats `request` as `method`, or `None` if the rule does not apply.
    pub(crate) fn verdict(
        &self,
        request: &Request,
        method: &str,
        paths: &Paths<'_>,
    ) -> Option<Verdict> {
        // An `allow` applies only if it matches however the origin interprets the request. A
        // restriction applies if it matches under any interpretation.
        let fits = || {
            (self.methods.is_empty() || self.methods.iter().any(|named| named == method))
                && self.path.as_ref().is_none_or(|pattern| pattern.surely_matches(paths))
                && self.fields.surely_match(request)
        };
        let might_fit =
            || self.might_fit_head(request, method, paths) && self.fields.might_match(request);
        match self.action {
            Action::Allow => fits().then_some(Verdict::Allow),
            Action::AllowQueries if request.is_only_queries() => fits().then_some(Verdict::Allow),
            Action::AllowQueries | Action::Hold => might_fit().then_some(Verdict::Hold),
            // The body may yet show that the rule does not apply. Until then, nothing passes.
            Action::Deny if !self.fields.is_empty() && request.has_unshown_body() => {
                might_fit().then_some(Verdict::Hold)
            }
            Action::Deny => might_fit().then_some(Verdict::Deny),
        }
    }

    /// Whether it takes the fields of a body that has not been shown to tell if the rule applies.
    pub(crate) fn awaits_body(&self, request: &Request) -> bool {
        !self.fields.is_empty()
            && request.has_unshown_body()
            && request
                .methods()
                .any(|method| self.might_fit_head(request, method, &request.paths()))
    }

    fn might_fit_head(&self, request: &Request, method: &str, paths: &Paths<'_>) -> bool {
        let stands_for = |named: &str| {
            // Servers answer HEAD with their handler for GET, and GraphQL takes by GET what it takes by POST.
            named.eq_ignore_ascii_case(method)
                || named == "GET" && method.eq_ignore_ascii_case("HEAD")
                || named == "POST" && self.action == Action::AllowQueries && !request.is_write()
                // A site that takes a write by POST may well take it in a message too.
                || named == "POST" && method == WEBSOCKET
        };
        (self.methods.is_empty() || self.methods.iter().any(|named| stands_for(named)))
            && self.path.as_ref().is_none_or(|pattern| pattern.might_match(paths))
    }

    /// Whether a request on these paths might get a stricter verdict by claiming another method.
    pub(crate) fn depends_on_method(&self, paths: &Paths<'_>, writable: bool) -> bool {
        !self.methods.is_empty()
            && (self.action != Action::Allow || !writable)
            && self.path.as_ref().is_none_or(|pattern| pattern.might_match(paths))
    }

    /// Whether this rule applies to every request that `other` applies to.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let methods = self.methods.is_empty()
            || other.action != Action::AllowQueries
                && !other.methods.is_empty()
                && other.methods.iter().all(|method| self.methods.contains(method));
        let paths = match (&self.path, &other.path) {
            (Some(ours), Some(theirs)) => ours.includes(theirs),
            (ours, _) => ours.as_ref().is_none_or(Pattern::is_everything),
        };
        methods && paths && self.fields.includes(&other.fields)
    }

    /// The rule's TOML lines, except for `site`.
    pub(crate) fn keys(&self) -> Vec<String> {
        let methods = (!self.methods.is_empty()).then(|| format!("methods = {:?}", self.methods));
        let path = self.path.as_ref().map(|pattern| format!("path = \"{pattern}\""));
        let fields = (!self.fields.is_empty()).then(|| format!("fields = {}", self.fields));
        let action = match self.action {
            Action::Allow => "action = \"allow\"",
            Action::AllowQueries => "graphql = \"query\"",
            Action::Hold => "action = \"hold\"",
            Action::Deny => "action = \"deny\"",
        };
        methods.into_iter().chain(path).chain(fields).chain([action.to_owned()]).collect()
    }
}
