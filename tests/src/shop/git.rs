//! Serves repositories with git's own CGI program.

use std::path::Path;
use std::process::Command;

use hyper::Response;

use crate::{Received, Running};

pub(crate) fn answer(root: &Path, path: &str, request: &Received) -> Response<Vec<u8>> {
    let header = |name: &str| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut backend = Running::start(
        Command::new("git").arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", "tester"),
            ("PATH_INFO", path),
            ("REQUEST_METHOD", &request.method),
            ("QUERY_STRING", request.target.split_once('?').map_or("", |(_, query)| query)),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ("GIT_PROTOCOL", header("git-protocol")),
        ]),
    );
    backend.write(&request.body);
    backend.finish();
    let output = backend.stdout.to_end();
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let fields =
        str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "));
    fields
        .fold(Response::builder(), |reply, (name, value)| reply.header(name, value))
        .body(output[end + 4..].into())
        .unwrap()
}
