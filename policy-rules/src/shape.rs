//! What makes two writes the same in kind, so that one yes may cover both.

use std::fmt;

/// A request without the values of its fields.
///
/// It has the site, method, path, query and content type, any method or path that the request claims, the
/// names of its form or JSON fields, and its operation: a GraphQL document without its literals, or the
/// value of a field such as `action`. It displays as text that is equal for equal shapes, and that has
/// the URL unmasked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape(pub(crate) String);

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
