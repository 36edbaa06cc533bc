//! Writes a pattern as a `[[rule]]`. A rule cannot say all that a pattern does, so comments say where it is wider.

use url::form_urlencoded;

use super::read::NUMBER;
use super::{Place, Selector, WritePattern};
use crate::body::is_selector;
use crate::field_values::FieldValues;
use crate::inert::inert;
use crate::policy::Policy;

impl WritePattern {
    /// The `path` of the narrowest rule that covers it.
    pub fn rule_path(&self) -> String {
        let segments = self
            .path
            .split('/')
            .map(|segment| if segment.contains('*') || segment == NUMBER { "*" } else { segment });
        segments.collect::<Vec<_>>().join("/").replace("/:", "/%3A")
    }

    /// TOML that loads: an `allow` rule for a pattern that only reads, and otherwise a `deny` rule.
    ///
    /// If the rule would not load, or would allow an operation that the pattern does not, it is commented out.
    pub fn to_rule(&self) -> String {
        let (fields, pins_operation) = self.rule_fields();
        let string = |text: &str| serde_json::Value::from(text).to_string();
        let site = self.origin.split_once("://").map_or("", |(_, site)| site);
        let path = self.rule_path();
        let (answer, action) = match self.is_for_reading() {
            true => ("Only reads", "allow"),
            false => ("Always refused", "deny"),
        };
        let mut table = vec![
            "[[rule]]".into(),
            format!("site = {}", string(site)),
            format!("methods = [{}]", string(&self.method)),
            format!("path = {}", string(&path)),
        ];
        table.extend((!fields.is_empty()).then(|| format!("fields = {fields}")));
        table.push(format!("action = \"{action}\""));
        let mut wider = vec!["whatever other fields the body has"];
        wider.extend(self.is_for_reading().then_some("whatever else the query has"));
        wider.extend(path.contains('*').then_some("to any segment in place of *"));
        wider.extend((!pins_operation).then_some("to other operations"));
        let mut comments = vec![
            format!("{answer}: {self}"),
            format!("This rule is wider than the answer. It applies {}.", wider.join(", and ")),
        ];
        let loads = table.iter().all(|line| inert(line) == *line)
            && Policy::parse(table.join("\n").as_bytes()).is_ok();
        if !loads {
            comments.push("It is commented out, because no rule can name this request.".into());
            comments.append(&mut table);
        } else if self.is_for_reading() && !pins_operation {
            comments.push("It is commented out, because a rule cannot pin this operation.".into());
            comments.append(&mut table);
        } else if self.is_for_reading()
            && !self.selectors.iter().any(|pinned| is_selector(&pinned.name))
        {
            comments.push("It is commented out, because it would let any body pass. If nothing at this path writes, remove the #s below.".into());
            comments.append(&mut table);
        }
        let comments = comments.iter().map(|comment| format!("# {}", inert(comment)));
        comments.chain(table).map(|line| line + "\n").collect()
    }

    /// What a rule can pin, and whether that is all that chooses the operation.
    fn rule_fields(&self) -> (FieldValues, bool) {
        let mut fields = FieldValues::default();
        let mut pins_operation = self.documents.is_empty();
        for Selector { place, name, value } in &self.selectors {
            pins_operation &= matches!(place, Place::Query | Place::Body)
                && !name.contains("[]")
                && ![name, value].iter().any(|text| *text == "*" || text.starts_with('{'))
                && fields.insert(name, value).is_ok();
        }
        let fixed = self.query.iter().flatten().filter(|pair| !pair.contains(NUMBER));
        for pair in fixed.filter(|pair| !pair.contains(['{', '['])) {
            for (name, value) in form_urlencoded::parse(pair.as_bytes()) {
                // A selector is there already. What else cannot be pinned is left to the comment.
                let _ = fields.insert(&name, &value);
            }
        }
        (fields, pins_operation)
    }
}
