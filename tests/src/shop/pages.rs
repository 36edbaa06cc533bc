//! What the shop answers on each path.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use tokio_util::io::SyncIoBridge;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use super::{Received, Seen};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) async fn answer(
    mut request: Request<Incoming>,
    seen: Arc<Seen>,
) -> io::Result<Response<Body>> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, mut body) = request.into_parts();
    let index = {
        let mut requests = seen.requests.lock().unwrap();
        requests.push(Received {
            method: head.method.to_string(),
            target: head.uri.path_and_query().unwrap().to_string(),
            version: head.version,
            headers: head.headers.clone(),
            ..Received::default()
        });
        requests.len() - 1
    };
    while let Some(frame) = body.frame().await {
        let (frame, received) =
            (frame.map_err(io::Error::other)?, &mut seen.requests.lock().unwrap()[index]);
        received.body.extend(frame.data_ref().map_or([].as_slice(), |data| data));
        received.trailers.extend(frame.into_trailers().unwrap_or_default());
    }
    seen.requests.lock().unwrap()[index].complete = true;
    if let Some(path) = head.uri.path().strip_prefix("/git") {
        let received = seen.requests.lock().unwrap()[index].clone();
        let (root, path) = (seen.git.path().to_owned(), path.to_owned());
        let reply = tokio::task::spawn_blocking(move || match path.split_once("/info/lfs") {
            Some((repository, rest)) => {
                super::lfs::answer(&root, &format!("/git{repository}/info/lfs"), rest, &received)
            }
            None => super::git::answer(&root, &path, &received),
        });
        return Ok(reply.await?.map(text));
    }
    if let Some(reply) = super::services::answer(seen.git.path(), head.uri.path()) {
        return Ok(reply.map(text));
    }
    let query = head.uri.query().unwrap_or_default();
    if let Some(name) = head.uri.path().strip_prefix("/store/") {
        return Ok(super::store::answer(name, query, &head.headers).map(text));
    }
    let reply = Response::builder();
    let reply = match head.uri.path() {
        "/" => reply.header("content-type", "text/html").body(text(include_str!("shop.html"))),
        "/busy" => reply.header("content-type", "text/html").body(text(include_str!("busy.html"))),
        "/busy.js" => {
            reply.header("content-type", "text/javascript").body(text(include_str!("busy.js")))
        }
        "/page" => {
            reply.header("content-type", "text/html").body(text(seen.page.lock().unwrap().clone()))
        }
        "/items" => reply.body(text("42: a teapot, in stock\n")),
        "/order" => reply.body(text("order placed\n")),
        path if path.starts_with("/hooks/") => reply.body(text("heard\n")),
        "/stall" => std::future::pending().await,
        "/die" => return Err(io::Error::other("no reply, on purpose")),
        "/redirect" => reply.status(302).header("location", query).body(text("")),
        "/status" => reply.status(query).header("etag", "\"1\"").body(text("")),
        "/range" => reply
            .status(206)
            .header("content-range", "bytes 2-4/10")
            .body(text(head.headers["range"].as_bytes().to_vec())),
        "/spoof" => reply
            .header("hb-reason", "denied")
            .header("set-cookie", "a=1")
            .header("set-cookie", "b=2")
            .body(text("")),
        "/bytes" => reply.body(text("x".repeat(query.parse().unwrap()))),
        "/large" => {
            let pieces = stream::repeat(Bytes::from_static(&[b'x'; 64 << 10])).take(1024);
            reply.body(StreamBody::new(pieces.map(|piece| Ok(Frame::data(piece)))).boxed_unsync())
        }
        "/trailers" => {
            let trailers = [("x-sum", "7"), ("hb-reason", "denied")];
            let trailers = HeaderMap::from_iter(
                trailers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())),
            );
            let frames =
                stream::iter([Frame::data("body".into()), Frame::trailers(trailers)].map(Ok));
            let reply = if query == "unannounced" {
                reply
            } else {
                reply.header("trailer", "x-sum, hb-reason")
            };
            reply.body(StreamBody::new(frames).boxed_unsync())
        }
        "/slow" => reply.body(in_two_parts(seen, Ok("second\n".into()))),
        "/cut" => reply.body(in_two_parts(seen, Err(io::Error::other("cut, on purpose")))),
        "/socket" if head.headers.contains_key("upgrade") => {
            tokio::spawn(async move {
                let io = SyncIoBridge::new(TokioIo::new(upgrade.await.ok()?));
                Some(std::thread::spawn(move || {
                    echo(WebSocket::from_raw_socket(io, Role::Server, None), &seen).ok()
                }))
            });
            let accept = tungstenite::handshake::derive_accept_key(
                head.headers["sec-websocket-key"].as_bytes(),
            );
            let reply =
                reply.status(101).header("connection", "upgrade").header("upgrade", "websocket");
            reply.header("sec-websocket-accept", accept).body(text(""))
        }
        _ => reply.status(404).body(text("no such page\n")),
    };
    Ok(reply.unwrap())
}

/// Greets, then sends each message back.
fn echo(mut socket: WebSocket<impl io::Read + io::Write>, seen: &Seen) -> tungstenite::Result<()> {
    socket.send("hello".into())?;
    loop {
        let message = socket.read()?;
        if message.is_text() || message.is_binary() {
            seen.messages.lock().unwrap().push(message.clone());
            socket.send(message)?;
        } else if message == Message::Ping("talk".into()) {
            socket.send("news".into())?;
        }
    }
}

fn text(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(io::Error::other).boxed_unsync()
}

fn in_two_parts(seen: Arc<Seen>, second: io::Result<Bytes>) -> Body {
    let later = stream::once(async move {
        seen.gate.acquire().await.unwrap().forget();
        second
    });
    let parts = stream::iter([Ok("first\n".into())]).chain(later);
    StreamBody::new(parts.map(|part| part.map(Frame::data))).boxed_unsync()
}
