//! The page's own files, built into the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

const FILES: [(&str, &str); 31] = [
    ("adapters.js", include_str!("../page/adapters.js")),
    ("ask.js", include_str!("../page/ask.js")),
    ("card.js", include_str!("../page/card.js")),
    ("cards.css", include_str!("../page/cards.css")),
    ("desktop.js", include_str!("../page/desktop.js")),
    ("dom.js", include_str!("../page/dom.js")),
    ("en.js", include_str!("../page/en.js")),
    ("hand.js", include_str!("../page/hand.js")),
    ("icon.svg", include_str!("../page/icon.svg")),
    ("index.html", include_str!("../page/index.html")),
    ("ja.js", include_str!("../page/ja.js")),
    ("link.js", include_str!("../page/link.js")),
    ("live.js", include_str!("../page/live.js")),
    ("main.js", include_str!("../page/main.js")),
    ("mask.js", include_str!("../page/mask.js")),
    ("picture.js", include_str!("../page/picture.js")),
    ("question.js", include_str!("../page/question.js")),
    ("record.js", include_str!("../page/record.js")),
    ("routines.js", include_str!("../page/routines.js")),
    ("tests.js", include_str!("../page/tests.js")),
    ("runs.js", include_str!("../page/runs.js")),
    ("schedule.js", include_str!("../page/schedule.js")),
    ("settings.js", include_str!("../page/settings.js")),
    ("share.js", include_str!("../page/share.js")),
    ("steady.js", include_str!("../page/steady.js")),
    ("style.css", include_str!("../page/style.css")),
    ("tabs.js", include_str!("../page/tabs.js")),
    ("tiers.js", include_str!("../page/tiers.js")),
    ("turn.js", include_str!("../page/turn.js")),
    ("video.js", include_str!("../page/video.js")),
    ("words.js", include_str!("../page/words.js")),
];

pub(crate) async fn serve(uri: Uri) -> Response {
    let wanted =
        uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((_, content)) = FILES.iter().find(|(name, _)| *name == wanted) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match wanted.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *content).into_response()
}
