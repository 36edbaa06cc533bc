//! Asks a parent proxy for a tunnel. It is given a judged address, so it has no name to resolve.

use std::net::SocketAddr;

use hb_policy::Authority;
use hyper::client::conn::http1;
use hyper::header::{self, HeaderValue};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;

use super::failure::Failure;
use crate::http::body::Body;
use crate::io::Io;

/// No failure here names the address, because the client reads the text.
pub(super) async fn tunnel(
    io: Io,
    parent: &Authority,
    address: SocketAddr,
    login: Option<&HeaderValue>,
) -> Result<Io, Failure> {
    let broken = |error: &dyn std::fmt::Display| {
        Failure::Parent(
            format!("The parent proxy {parent} gave no usable reply: {error}."),
            "Ask the user to check the `url` under [parent].".into(),
        )
    };
    let mut request =
        Request::connect(address.to_string()).header(header::HOST, address.to_string());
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
        _ => {
            "The parent must allow CONNECT to an IP address on this port, or the site be listed in `direct` under [parent]."
        }
    };
    let cause = format!(
        "The parent proxy {parent} answered {} to a CONNECT for port {}.",
        response.status(),
        address.port()
    );
    Err(Failure::Parent(cause, next.into()))
}
