//! The page's static files, embedded in the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

macro_rules! page_files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = page_files![
    "action_summary.js",
    "adapters.js",
    "answer_key.js",
    "approval_card.js",
    "approval_queue.js",
    "browser_view.js",
    "card_parts.js",
    "cards.css",
    "click_guard.js",
    "daemon_client.js",
    "desktop_view.js",
    "dom.js",
    "en.js",
    "i18n.js",
    "icon.svg",
    "image_mask.js",
    "index.html",
    "ja.js",
    "ja_phrases.js",
    "ja_refusals.js",
    "ja_sentences.js",
    "main.js",
    "popups.js",
    "questions.css",
    "routines.js",
    "run_card.js",
    "run_list.js",
    "run_report.js",
    "run_tabs.js",
    "schedule.js",
    "settings.js",
    "share.js",
    "site_tiers.js",
    "start_run.js",
    "steady_layout.js",
    "style.css",
    "test_results.js",
    "thumbnail.js",
    "translate.js",
    "unsent_writes.js",
    "user_input.js",
    "video_player.js",
    "write_card.js",
];

pub(crate) async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, content_type)], *content).into_response()
}
