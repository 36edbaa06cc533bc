//! Matches a rule against a request.
//!
//! An `allow` needs each of its fields to be there exactly once, spelt as in the rule, in a request that every server
//! parses alike. A restriction applies if any server might find the value.

use crate::body::{BodyFacts, Field};
use crate::condition::Condition;
use crate::field_values::FieldValues;
use crate::method::WEBSOCKET;
use crate::path::Paths;
use crate::request::Request;
use crate::rule::{Action, Rule};
use crate::verdict::Verdict;

impl Rule {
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
                && self.condition.as_ref().is_none_or(|condition| condition.surely_holds(request))
        };
        let might_fit = || {
            self.might_fit_head(request, method, paths)
                && self.fields.might_match(request)
                && self
                    .condition
                    .as_ref()
                    .is_none_or(|condition| condition.might_hold(request, paths))
        };
        match self.action {
            Action::Allow => fits().then_some(Verdict::Allow),
            Action::AllowQueries if request.is_only_queries() => fits().then_some(Verdict::Allow),
            Action::AllowQueries | Action::Hold => might_fit().then_some(Verdict::Hold),
            // The body may yet show that the rule does not apply. Until then, nothing passes.
            Action::Deny if self.reads_body() && request.has_unshown_body() => {
                might_fit().then_some(Verdict::Hold)
            }
            Action::Deny => might_fit().then_some(Verdict::Deny),
        }
    }

    /// Whether it takes a body that has not been shown to tell if the rule applies.
    pub(crate) fn awaits_body(&self, request: &Request) -> bool {
        let paths = request.paths();
        let depends_on_body = |condition: &Condition| condition.depends_on_body(request, &paths);
        (!self.fields.is_empty() || self.condition.as_ref().is_some_and(depends_on_body))
            && request.has_unshown_body()
            && request.methods().any(|method| self.might_fit_head(request, method, &paths))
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
}

impl FieldValues {
    fn surely_match(&self, request: &Request) -> bool {
        self.holds_for_each(request, false, |places, name, value| {
            let mut aliases = aliases(places, name);
            let is_exact = |(spelt, field): (&str, &Field)| {
                spelt == name && field.value.as_deref() == Some(value)
            };
            // Of `{"params": {"name": "a"}, "params": {}}`, a server keeps only one object.
            let mut parents = name.match_indices('.').filter_map(|(at, _)| name.get(..at));
            aliases.next().is_some_and(is_exact)
                && aliases.next().is_none()
                && !parents
                    .any(|parent| places.iter().any(|place| place.fields.is_repeated(parent)))
        })
    }

    fn might_match(&self, request: &Request) -> bool {
        self.holds_for_each(request, true, |places, name, value| {
            let mut found = aliases(places, name).map(|(_, field)| field.value.as_deref());
            found.any(|found| found.is_none_or(|found| might_be_equal(found, value)))
                || places
                    .iter()
                    .flat_map(|place| &place.fields.unread)
                    .any(|unread| is_within(&fold_name(name), &fold_name(unread)))
        })
    }

    /// Puts each name and value to `test`, with the parsed query and body.
    fn holds_for_each(
        &self,
        request: &Request,
        if_unparsed: bool,
        test: impl Fn(&[&BodyFacts], &str, &str) -> bool,
    ) -> bool {
        if self.is_empty() {
            return true;
        }
        let query = BodyFacts::of_query(request.target().query());
        let body = request.parsed_body();
        if !query.is_parsed() || request.has_body && body.is_none() {
            return if_unparsed;
        }
        let places: Vec<_> = std::iter::once(&query).chain(body).collect();
        self.iter().all(|(name, value)| test(&places, name, value))
    }
}

/// The fields that some server might take for `name`, or for a part of it: `Call`, `call[]` or `[].call` for `call`.
fn aliases<'a>(
    places: &'a [&'a BodyFacts],
    name: &str,
) -> impl Iterator<Item = (&'a str, &'a Field)> + use<'a> {
    let wanted = fold_name(name);
    let fields = places.iter().flat_map(|place| place.fields.iter());
    fields.filter(move |(spelt, _)| is_within(&fold_name(spelt), &wanted))
}

/// Whether the field `inner` is `outer`, or a part of it. PHP reads a dot or a space in a name as `_`.
fn is_within(inner: &str, outer: &str) -> bool {
    let fold = |character: char| if ". [".contains(character) { '_' } else { character };
    let mut rest = inner.chars();
    outer.chars().all(|wanted| rest.next().map(fold) == Some(fold(wanted)))
        && rest.next().is_none_or(|next| "[.\0".contains(next))
}

/// Some servers ignore case.
fn fold_name(name: &str) -> String {
    let name = name.trim().trim_start_matches("[].").trim_start_matches('[');
    fold_case(name).replace("[]", "").replace(']', "")
}

fn fold_case(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

fn might_be_equal(found: &str, wanted: &str) -> bool {
    let found = found.split('\0').next().unwrap_or_default().trim();
    let wanted = wanted.trim();
    fold_case(found) == fold_case(wanted)
        || found.parse::<f64>().is_ok_and(|number| wanted.parse() == Ok(number))
}
