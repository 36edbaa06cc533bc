//! Asks a parent proxy for a tunnel.

use std::net::SocketAddr;

use hb_policy::Authority;
use hyper::client::conn::http1;
use hyper::header::{self, HeaderValue};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;

use super::failure::Failure;
use crate::http::body::Body;
use crate::io::Io;

/// Where the tunnel is to lead.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    /// It has been judged, so the parent has no name to resolve.
    Address(SocketAddr),
    Name(&'a Authority),
}

/// No failure here names the address, because the client reads the text.
pub(super) async fn tunnel(
    io: Io,
    parent: &Authority,
    target: Target<'_>,
    login: Option<&HeaderValue>,
) -> Result<Io, Failure> {
    let broken = |error: &dyn std::fmt::Display| {
        Failure::Parent(
            format!("The parent proxy {parent} gave no usable reply: {error}."),
            "Ask the user to check the `url` under [parent].".into(),
        )
    };
    let (authority, port) = match target {
        Target::Address(address) => (address.to_string(), address.port()),
        Target::Name(site) => (site.to_string(), site.port()),
    };
    let mut request = Request::connect(&authority).header(header::HOST, &authority);
    if let Some(login) = login {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Body::default()).map_err(|error| broken(&error))?;
    let started = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(io)).await;
    let (mut sender, driver) = started.map_err(|error| broken(&error))?;
    tokio::spawn(driver.with_upgrades());
    let response = sender.send_request(request).await.map_err(|error| broken(&error))?;
    let next = match response.status() {
        status if status.is_success() => {
            let tunnel = hyper::upgrade::on(response).await.map_err(|error| broken(&error))?;
            return Ok(Box::new(TokioIo::new(tunnel)));
        }
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
            "Ask the user to check `user` and the password under [parent]. hb logs in with Basic."
        }
        status if status.is_server_error() => "Check that the site is up, then try again.",
        _ if matches!(target, Target::Name(_)) => "Ask the parent's owner to allow this site.",
        _ => {
            "The parent must allow CONNECT to an IP address on this port. If it judges names, ask the user to set connect = \"name\" under [parent]."
        }
    };
    let cause = format!(
        "The parent proxy {parent} answered {} to a CONNECT for port {port}.",
        response.status()
    );
    Err(Failure::Parent(cause, next.into()))
}
