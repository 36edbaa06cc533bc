//! The shop as a package index, and as a model's API.

use std::path::Path;

use hyper::Response;
use serde_json::json;

/// `/files/…` is a file of `root`, or a folder's list of links. Other paths get `None`, unless they are an API's.
pub(crate) fn answer(root: &Path, path: &str) -> Option<Response<Vec<u8>>> {
    let reply = |content_type: &str, body: Vec<u8>| {
        Response::builder().header("content-type", content_type).body(body).ok()
    };
    if path.ends_with("/-/npm/v1/security/advisories/bulk") {
        return reply("application/json", b"{}".into());
    }
    if path.starts_with("/v1/") {
        let message = json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in", "stop_reason": "end_turn",
            "content": [{ "type": "text", "text": "hello from the model" }],
            "usage": { "input_tokens": 1, "output_tokens": 1 },
        });
        return reply("application/json", message.to_string().into());
    }
    let file = root.join(path.strip_prefix("/files/")?);
    let Ok(entries) = file.read_dir() else {
        let content_type = match file.extension().and_then(|extension| extension.to_str()) {
            Some("css") => "text/css",
            Some("js") => "text/javascript; charset=utf-8",
            _ => "application/octet-stream",
        };
        return reply(content_type, std::fs::read(file).ok()?);
    };
    let links = entries
        .map(|entry| format!("<a href=\"{0}\">{0}</a>\n", entry.unwrap().file_name().display()));
    reply("text/html", links.collect::<String>().into())
}
