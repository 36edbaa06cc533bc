//! HTTP methods, and the ways in which a request can claim another one.

/// A request is judged once under each method that it claims.
pub(crate) const MAX_OVERRIDES: usize = 4;

/// The method under which a WebSocket message is judged.
pub(crate) const WEBSOCKET: &str = "WEBSOCKET";

/// Methods are case-sensitive, so `get` is an unknown method, and unknown methods write.
pub(crate) fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS")
}

pub(crate) fn is_http_token(text: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(legal)
}

/// TRACK is Microsoft's name for TRACE.
pub(crate) fn reflects_request(method: &str) -> bool {
    method.eq_ignore_ascii_case("TRACE") || method.eq_ignore_ascii_case("TRACK")
}

/// PHP reads `name[]` as a list, and ends a name at a NUL.
pub(crate) fn bare_name(name: &str) -> &str {
    name.trim().split(['[', '\0']).next().unwrap_or_default()
}

/// PHP reads `.method` as `_method`, and older versions of Rack read `[_method]` so.
pub(crate) fn is_method_field(name: &str) -> bool {
    let name = bare_name(name.strip_prefix('[').unwrap_or(name)).trim_end_matches(']');
    name.strip_prefix(['_', '.']).is_some_and(|rest| rest.eq_ignore_ascii_case("method"))
}

pub(crate) fn methods_in(value: &str) -> Vec<String> {
    value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_uppercase).collect()
}
