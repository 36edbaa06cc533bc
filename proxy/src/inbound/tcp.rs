//! Relays plain TCP to a site that the policy lists under `[[tcp]]`, and explains the attempts at others.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::BytesMut;
use hb_policy::{Authority, Host, Reason, tcp_entry_for};
use tokio::io::AsyncReadExt;

use super::connection::ClientConnection;
use crate::admission::{Gate, RawTunnel};
use crate::io::{Io, rewind};
use crate::refusal::{Code, Refusal};
use crate::tenant::Settings;

/// How much is read from a client while its connection is held, in order to notice that it has left.
const MAX_EARLY_BYTES: usize = 64 << 10;

/// No protocol is known, so a refusal only closes the connection. The user and the list of refusals get its cause.
pub(super) async fn relay(client: &ClientConnection, site: Authority, mut io: Io) {
    let mut early = BytesMut::new();
    let client_left = async {
        while early.len() < MAX_EARLY_BYTES {
            early.reserve(4096);
            let Ok(1..) = io.read_buf(&mut early).await else { return };
        }
        std::future::pending().await
    };
    let paused = client.idle_timer.pause();
    let Some(Ok(authorized)) = RawTunnel::authorize_tcp(&client.gate, site, client_left).await
    else {
        return;
    };
    let Ok(clearance) = authorized.record().await else { return };
    let Ok(origin) = client.outbound.open_tunnel(clearance).await else { return };
    drop(paused);
    tokio::select! {
        () = origin.relay(rewind(early.freeze(), io)) => {}
        () = client.idle_timer.idle_for(client.limits.idle_time) => {}
    }
}

/// Logs and reports an attempt at plain TCP that no entry lists. Its port may be unknown.
pub(crate) fn report_unlisted(
    gate: &Arc<Gate>,
    settings: &Settings,
    host: Host,
    port: Option<u16>,
) {
    let site = format!("{host}:{}", port.map_or("PORT".into(), |port| port.to_string()));
    let judged = port.map(|port| {
        settings.policy.judge_tcp(&Authority::new(host.clone(), port), SystemTime::now())
    });
    let refusal = match judged {
        Some(Err(denial)) if denial.reason != Reason::UnlistedSite => denial.into(),
        _ => {
            let place = if port.is_some() {
                site.clone()
            } else {
                format!("another port of {host} than 80 or 443")
            };
            Refusal::new(
                Code::Policy(Reason::UnlistedSite),
                format!("A program tried plain TCP to {place}, which the policy does not list."),
                format!(
                    "Ask the policy's owner to add {}, and to reload. For HTTP, have the program use $https_proxy.",
                    tcp_entry_for(&site)
                ),
            )
        }
    };
    gate.refuse_connection(&site, refusal);
}
