//! Parses GraphQL to distinguish queries from mutations and subscriptions. A request that two
//! servers might interpret differently never counts as a query.

use std::io::Read;

use apollo_parser::cst::{Definition, Document, OperationDefinition, Selection};
use apollo_parser::{Lexer, Parser, TokenKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// The maximum size of a document that is parsed.
const MAX_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 50_000;
const MAX_DEPTH: usize = 100;

/// A request in JSON. Any other key may name a persisted query, and serde refuses one given twice.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Envelope {
    query: String,
    operation_name: Option<String>,
    #[serde(rename = "variables")]
    _variables: Option<IgnoredAny>,
    #[serde(rename = "extensions")]
    _extensions: Option<Extensions>,
}

/// Apollo Client names itself here.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extensions {
    #[serde(rename = "clientLibrary")]
    _client_library: Option<IgnoredAny>,
}

/// A summary of a document.
pub(crate) struct Outline {
    /// Its tokens, with a placeholder for each string and number.
    pub(crate) without_literals: String,
    /// Each operation with its top fields, as in `mutation Leave { deleteUser }`.
    pub(crate) operations: Vec<String>,
    /// `None` if it has anything but queries and fragments.
    pub(crate) queries: Option<Queries>,
}

/// The operation names of a document that has only queries and fragments. An anonymous query's is empty.
#[derive(Clone, Debug)]
pub(crate) struct Queries(Vec<String>);

impl Queries {
    fn of(document: &Document) -> Option<Self> {
        let mut names = Vec::new();
        for definition in document.definitions() {
            match definition {
                Definition::FragmentDefinition(_) => {}
                Definition::OperationDefinition(operation)
                    if operation
                        .operation_type()
                        .is_none_or(|kind| kind.query_token().is_some()) =>
                {
                    let name = operation.name().map(|name| name.text().to_string());
                    names.push(name.unwrap_or_default());
                }
                _ => return None,
            }
        }
        Some(Self(names))
    }

    /// A name that the document lacks might select an operation that the server has stored.
    fn includes(&self, operation_name: Option<&str>) -> bool {
        let wanted = operation_name.filter(|name| !name.is_empty());
        self.0.iter().any(|name| wanted.is_none_or(|wanted| name == wanted))
    }
}

/// Returns `None` unless `text` is a valid GraphQL document with an operation.
pub(crate) fn outline(text: &str) -> Option<Outline> {
    let operation = |definition| match definition {
        Definition::OperationDefinition(operation) => Some(describe(&operation)),
        _ => None,
    };
    let document = parse(text)?;
    let operations: Vec<_> = document.definitions().filter_map(operation).collect();
    let mut without_literals = String::new();
    for token in Lexer::new(text).flatten() {
        let kept = match token.kind() {
            TokenKind::Whitespace | TokenKind::Comment | TokenKind::Comma => continue,
            TokenKind::StringValue | TokenKind::Int | TokenKind::Float => "?",
            _ => token.data(),
        };
        without_literals.extend([kept, " "]);
    }
    let queries = Queries::of(&document);
    (!operations.is_empty()).then_some(Outline { without_literals, operations, queries })
}

fn describe(operation: &OperationDefinition) -> String {
    let kind = match operation.operation_type() {
        Some(kind) if kind.mutation_token().is_some() => "mutation",
        Some(kind) if kind.subscription_token().is_some() => "subscription",
        _ => "query",
    };
    let name = operation.name().map(|name| format!(" {:.80}", name.text().as_str()));
    let selections = operation.selection_set().into_iter().flat_map(|set| set.selections());
    let fields = selections.map(|selection| match selection {
        Selection::Field(field) => field.name().map(|name| name.text().to_string()),
        _ => None,
    });
    let fields: Vec<_> = fields.map(|name| name.unwrap_or_else(|| "...".into())).collect();
    format!("{kind}{} {{ {:.200} }}", name.unwrap_or_default(), fields.join(" "))
}

/// Whether the body of a POST, with these URL parameters, holds nothing but queries.
///
/// `parsed` is the result for the body's document, if the caller has parsed that already.
pub(crate) fn body_is_queries(
    content_type: &str,
    body: impl Read,
    parameters: &[(String, String)],
    parsed: Option<&Queries>,
) -> bool {
    // Clients add these for the logs. Any other parameter might take the body's place.
    let labels_only = parameters
        .iter()
        .all(|(name, _)| matches!(name.as_str(), "operationName" | "op" | "opname"));
    let read_text = || {
        let mut text = String::new();
        let size = body.take(MAX_BYTES as u64 + 1).read_to_string(&mut text).ok()?;
        (size <= MAX_BYTES).then_some(text)
    };
    let check = |document: &str, operation_name: Option<&str>| match parsed {
        Some(queries) => queries.includes(operation_name),
        None => is_queries(document, operation_name),
    };
    let content_type = content_type.to_ascii_lowercase().replace([' ', '"'], "");
    match content_type.strip_suffix(";charset=utf-8").unwrap_or(&content_type) {
        _ if !labels_only => false,
        "application/graphql" => read_text().is_some_and(|text| check(&text, None)),
        "application/json" => read_text()
            // serde would also fill a struct from a list, and a list is a batch.
            .filter(|text| text.trim_start().starts_with('{'))
            .and_then(|text| serde_json::from_str::<Envelope>(&text).ok())
            .is_some_and(|envelope| check(&envelope.query, envelope.operation_name.as_deref())),
        _ => false,
    }
}

/// Whether the parameters of a GET hold nothing but queries. True if there are none.
pub(crate) fn parameters_are_queries(parameters: &[(String, String)]) -> bool {
    let values = |wanted: &'static str| {
        parameters.iter().filter(move |(name, _)| name == wanted).map(|pair| &*pair.1)
    };
    let known = ["query", "operationName", "variables"].map(|name| values(name).count());
    let operation = values("operationName").next();
    parameters.is_empty()
        || known.iter().sum::<usize>() == parameters.len()
            && known.iter().all(|count| *count <= 1)
            && values("query").any(|query| is_queries(query, operation))
}

/// Whether a server might find a mutation in a `query` parameter. A search for the plain word
/// "mutation" does not count.
pub(crate) fn might_mutate(text: &str) -> bool {
    let after_keyword = text
        .to_ascii_lowercase()
        .split_once("mutation")
        .is_some_and(|(_, rest)| rest.contains('{'));
    after_keyword && !is_queries(text, None)
}

fn parse(text: &str) -> Option<Document> {
    // Parsers disagree on whether these end a comment.
    let odd = |c: char| {
        c.is_control() && !matches!(c, '\t' | '\n' | '\r') || matches!(c, '\u{2028}' | '\u{2029}')
    };
    if text.len() > MAX_BYTES || text.contains(odd) || text.replace("\r\n", "").contains('\r') {
        return None;
    }
    let tree = Parser::new(text).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    (tree.errors().len() == 0).then(|| tree.document())
}

fn is_queries(text: &str, operation_name: Option<&str>) -> bool {
    let queries = parse(text).and_then(|document| Queries::of(&document));
    queries.is_some_and(|queries| queries.includes(operation_name))
}
