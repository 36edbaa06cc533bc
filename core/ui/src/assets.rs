//! The page's static files, embedded in the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

const FILES: &[(&str, &str)] = hb_card::embed!["../page":
    "action_summary.js",
    "adapters.js",
    "answer_key.js",
    "approval_card.js",
    "approval_queue.js",
    "browser_view.js",
    "cards.css",
    "daemon_client.js",
    "desktop_view.js",
    "en.js",
    "host_page.js",
    "image_mask.js",
    "index.html",
    "ja.js",
    "ja_phrases.js",
    "ja_refusals.js",
    "ja_sentences.js",
    "layout.css",
    "main.js",
    "popups.js",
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
    "test_results.js",
    "thumbnail.js",
    "translate.js",
    "unsent_writes.js",
    "user_input.js",
    "video_player.js",
];

pub(crate) async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    match hb_card::find(FILES, name) {
        Some((kind, content)) => ([(header::CONTENT_TYPE, kind)], content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
