//! The page that a hold's link opens. It is the same for everyone and every hold, so fetching it tells and does nothing.

use axum::Router;
use axum::extract::Path;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use hyper::StatusCode;
use hyper::header::CONTENT_TYPE;

const HTML: Html<&str> = Html(include_str!("../../../page/index.html"));

const FILES: &[(&str, &str)] = hb_card::embed!["../../../page": "api.js", "en.js", "host_page.js", "ja.js", "main.js", "page.css"];

/// Every URL in the page is relative, so that it works below any path.
pub(super) fn router() -> Router {
    Router::new()
        .route("/", get(Redirect::temporary("holds/")))
        .route("/holds/", get(HTML))
        .route("/holds/{id}", get(HTML))
        .route("/page/{name}", get(file))
}

async fn file(Path(name): Path<String>) -> Response {
    match hb_card::find(FILES, &name) {
        Some((content_type, content)) => ([(CONTENT_TYPE, content_type)], content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
