//! The pattern of "this only reads". It lets writes pass unasked, so it leaves as little open as it can.

use serde::de::IgnoredAny;
use url::form_urlencoded;

use super::{HasSecret, Place, Selector, WritePattern, is_number, is_unfit_to_store};
use crate::body::{BodyFacts, is_selector};
use crate::mask::{Keep, MASK, is_secret_parameter, mask_url};
use crate::request::Request;

pub(super) const NUMBER: &str = "{n}";

impl WritePattern {
    /// The POSTs that differ from `request` only in the numbers of the URL and in what plain fields hold.
    ///
    /// Show the body first. There is no pattern unless hb has parsed it, nor for an override or a GraphQL mutation,
    /// nor if the pattern would have something that looks like a secret or that `has_secret` knows.
    pub fn to_read(request: &Request, has_secret: HasSecret<'_>) -> Option<Self> {
        let body = request.parsed_body().filter(|_| request.has_body)?;
        let query = BodyFacts::of_query(request.target().query());
        let only_reads = |operation: String| {
            operation.starts_with("query") || operation == BodyFacts::STORED_OPERATION
        };
        let is_plain = request.is_plain_post()
            && !request.may_hide_method()
            && request.paths().is_plain()
            && query.is_parsed()
            && body.operations().chain(query.operations()).all(only_reads);
        if !is_plain {
            return None;
        }
        let mut exact = Self::exactly(request);
        for (place, facts) in [(Place::Query, &query), (Place::Body, body)] {
            let unread = facts.fields.unread.iter().map(|name| (name.clone(), "{…}".into()));
            let switches = facts.fields.switches.iter().cloned().chain(unread);
            exact.selectors.extend(switches.map(|(name, value)| Selector { place, name, value }));
        }
        let is_pinnable = exact.selectors.iter().all(|selector| {
            let facts = if selector.place == Place::Query { &query } else { body };
            // Of a repeated field, some servers take the first and some the last.
            let is_ambiguous =
                facts.fields.is_repeated(&selector.name) && !selector.name.contains("[].");
            let is_fit = |text: &str| !is_unfit_to_store(text, has_secret);
            // The id of a stored GraphQL operation looks random, and is no secret.
            let is_id = BodyFacts::names_operation(&selector.name)
                && selector.value.len() <= 100
                && !has_secret(&selector.value);
            !is_ambiguous && is_fit(&selector.name) && (is_id || is_fit(&selector.value))
        });
        let mut names = exact.fields.iter().flatten();
        if !is_pinnable || names.any(|name| is_unfit_to_store(name, has_secret)) {
            return None;
        }
        let segments =
            exact.path.split('/').map(|segment| if is_number(segment) { NUMBER } else { segment });
        let path = segments.collect::<Vec<_>>().join("/");
        let parameters = request.target().query().split('&').filter(|pair| !pair.is_empty());
        let query: Vec<_> = parameters.map(with_any_numbers).collect::<Option<_>>()?;
        let url = format!("{path}?{}", query.join("&")).replace(NUMBER, "0");
        let masked = mask_url(&url, Keep::PlainValues);
        if masked.contains(MASK) || masked.ends_with('…') {
            return None;
        }
        if has_secret(&url) || has_secret(request.target().path_and_query()) {
            return None;
        }
        let media_type = request.unambiguous_type()?.split(';').next().unwrap_or_default();
        let media_type = Some(media_type.trim().to_ascii_lowercase());
        Some(Self { path, query: Some(query), media_type, ..exact })
    }
}

/// A parameter with its numbers left open. `None` if it is JSON that names a secret.
fn with_any_numbers(pair: &str) -> Option<String> {
    // Only a placeholder or JSON keeps these, so that no request can spell one.
    let literal = |text: &str| text.replace('{', "%7B").replace('[', "%5B");
    let Some((raw_name, raw_value)) = pair.split_once('=') else {
        return Some(if is_number(pair) { NUMBER.into() } else { literal(pair) });
    };
    let (name, value) = form_urlencoded::parse(pair.as_bytes()).next()?;
    let is_json =
        value.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(&value).is_ok();
    let value = if is_selector(&name) {
        literal(raw_value)
    } else if is_number(raw_value) {
        NUMBER.into()
    } else if is_json {
        json_with_any_numbers(&value)?
    } else {
        literal(raw_value)
    };
    Some(format!("{}={value}", literal(raw_name)))
}

/// `json` must be valid. It is not built, so that repeated keys and their order are kept.
fn json_with_any_numbers(json: &str) -> Option<String> {
    let mut open = String::new();
    let mut characters = json.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' => {
                let mut text = String::new();
                while let Some(inner) = characters.next().filter(|inner| *inner != '"') {
                    text.push(inner);
                    text.extend(characters.next_if(|_| inner == '\\'));
                }
                if is_secret_parameter(&text) {
                    return None;
                }
                open.extend(["\"", &text, "\""]);
            }
            '-' | '0'..='9' => {
                let in_number = |next: &char| next.is_ascii_digit() || "+-.eE".contains(*next);
                while characters.next_if(in_number).is_some() {}
                open += NUMBER;
            }
            other => open.push(other),
        }
    }
    Some(open)
}
