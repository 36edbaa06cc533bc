//! A Git LFS server, which keeps its objects in a folder.

use std::fs;
use std::path::Path;

use hyper::Response;
use serde_json::{Value, json};

use crate::Received;

/// `base` is the request's path up to and including `/info/lfs`, and `rest` what follows it.
pub(crate) fn answer(root: &Path, base: &str, rest: &str, request: &Received) -> Response<Vec<u8>> {
    let file = |oid: &str| root.join(format!("lfs-{oid}"));
    let reply = |status: u16, body: Vec<u8>| {
        Response::builder()
            .status(status)
            .header("content-type", "application/vnd.git-lfs+json")
            .body(body)
            .unwrap()
    };
    if root.join("needs-login").exists() && !request.headers.contains_key("authorization") {
        return reply(401, b"{}".into());
    }
    match (request.method.as_str(), rest) {
        ("POST", "/objects/batch") => {
            let batch: Value = serde_json::from_slice(&request.body).unwrap();
            let storage = fs::read_to_string(root.join("storage-url"));
            let storage = storage.unwrap_or_else(|_| {
                format!("https://{}{base}", request.headers["host"].to_str().unwrap())
            });
            let describe = |object: &Value| {
                let at = json!({ "href": format!("{storage}/content/{}", object["oid"].as_str().unwrap()), "header": { "X-Ticket": "given" } });
                let actions = match batch["operation"].as_str().unwrap() {
                    "upload" => {
                        json!({ "upload": at, "verify": { "href": format!("{storage}/verify") } })
                    }
                    _ => json!({ "download": at }),
                };
                json!({ "oid": object["oid"], "size": object["size"], "actions": actions })
            };
            let objects: Vec<_> =
                batch["objects"].as_array().unwrap().iter().map(describe).collect();
            reply(200, json!({ "objects": objects }).to_string().into())
        }
        ("POST", "/locks/verify") => reply(200, br#"{"ours": [], "theirs": []}"#.into()),
        ("POST", "/verify") => reply(200, b"{}".into()),
        ("PUT", _) => {
            fs::write(file(rest.trim_start_matches("/content/")), &request.body).unwrap();
            reply(200, Vec::new())
        }
        _ => fs::read(file(rest.trim_start_matches("/content/")))
            .map_or(reply(404, b"{}".into()), |content| reply(200, content)),
    }
}
