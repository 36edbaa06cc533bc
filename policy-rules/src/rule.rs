//! A `[[rule]]`, which refines a site by method, path and fields.

use crate::condition::Condition;
use crate::field_values::FieldValues;
use crate::path::{Paths, Pattern};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    /// In upper case and sorted. An empty list stands for all.
    pub(crate) methods: Vec<String>,
    pub(crate) path: Option<Pattern>,
    pub(crate) fields: FieldValues,
    pub(crate) condition: Option<Condition>,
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
    /// A rule that does not look at the body.
    pub(crate) fn new(methods: Vec<String>, path: Option<Pattern>, action: Action) -> Self {
        Self { methods, path, fields: FieldValues::default(), condition: None, action }
    }

    /// Whether it applies to every request for its site.
    pub(crate) fn is_unconditional(&self) -> bool {
        self.includes(&Self::new(Vec::new(), None, self.action))
    }

    pub(crate) fn reads_body(&self) -> bool {
        !self.fields.is_empty() || self.condition.is_some()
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
        let condition = self.condition.is_none() || self.condition == other.condition;
        methods && paths && condition && self.fields.includes(&other.fields)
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
        let condition = self.condition.as_ref().map(Condition::to_string);
        [methods, path, fields, condition, Some(action.into())].into_iter().flatten().collect()
    }
}
