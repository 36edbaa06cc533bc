//! Finds out which client sends a request, and closes its connection once that client is removed.

use std::sync::{Arc, Mutex, OnceLock};

use hb_policy::Limits;
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use rustls::pki_types::CertificateDer;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::connection::ClientConnection;
use super::strangers::{Place, Strangers};
use crate::clients::Credential;
use crate::lock;
use crate::refusal::{Code, Refusal};
use crate::usage::Share;

/// The clients that one connection has proved to be. A proxy in front of this one may send the logins of several.
pub(super) struct Identities {
    /// If the connection has one, no login on it counts.
    certificate: OnceLock<Credential>,
    proved: Mutex<Vec<Proved>>,
    /// Until the first login.
    place: Mutex<Option<Place>>,
    evicted: CancellationToken,
}

struct Proved {
    credential: Credential,
    client: Arc<ClientConnection>,
    _counted: Share,
}

impl Identities {
    pub(super) fn new(strangers: &Strangers, limits: &Limits) -> Self {
        let evicted = CancellationToken::new();
        let place = Some(strangers.add(limits, evicted.clone())).into();
        Self { certificate: OnceLock::new(), proved: Mutex::default(), place, evicted }
    }

    pub(super) fn set_certificates(&self, chain: &[CertificateDer<'static>]) {
        let _ = self.certificate.set(Credential::Certificates(chain.into()));
    }

    /// The `connection` as the client that sends these headers has it.
    pub(super) fn identify(
        &self,
        connection: &ClientConnection,
        headers: &HeaderMap,
    ) -> Result<Arc<ClientConnection>, Refusal> {
        let login = || Some(Credential::login(headers.get(PROXY_AUTHORIZATION)?.as_bytes()));
        // Many clients try without a login first, so that is not worth a report.
        let credential = (self.certificate.get().cloned().or_else(login))
            .ok_or_else(|| needs_login("This proxy serves only clients that log in."))?;
        // This lock makes `until_revoked` see a credential that was checked just before a reload.
        let mut proved = lock(&self.proved);
        if let Some(known) = proved.iter().find(|known| known.credential == credential) {
            return Ok(known.client.clone());
        }
        let admitted = admit(connection, credential);
        let admitted =
            admitted.inspect_err(|refusal| connection.server.report_turned_away(refusal))?;
        lock(&self.place).take();
        Ok(proved.push_mut(admitted).client.clone())
    }

    /// Returns once the connection is to be closed.
    pub(super) async fn until_unwelcome(&self, server: &Server) {
        self.evicted.run_until_cancelled(self.until_revoked(server)).await;
    }

    /// Returns once a credential that this connection has used no longer counts.
    async fn until_revoked(&self, server: &Server) {
        let mut changes = server.clients.watch_access();
        let is_revoked = |proved: &Proved| {
            let tenant = server.clients.identify(&proved.credential);
            tenant.is_none_or(|tenant| !std::ptr::addr_eq(&*tenant, &*proved.client.tenant))
        };
        while changes.changed().await.is_ok() && !lock(&self.proved).iter().any(is_revoked) {}
    }
}

fn admit(connection: &ClientConnection, credential: Credential) -> Result<Proved, Refusal> {
    let Some(tenant) = connection.server.clients.identify(&credential) else {
        return Err(needs_login(match credential {
            Credential::Login(_) => "A client gave a login that this proxy does not know.",
            Credential::Certificates(_) => {
                "A client's certificate has no common name or DNS name of up to 64 bytes."
            }
        }));
    };
    let limit = tenant.settings.current().limits.connections;
    let counted = tenant.budget.connections.try_take_one(limit).ok_or_else(|| {
        let name = tenant.client().unwrap_or_default();
        Refusal::too_many_connections(&format!("The client {name} has its share of `connections`"))
    })?;
    Ok(Proved { credential, client: connection.for_tenant(tenant).into(), _counted: counted })
}

fn needs_login(cause: &str) -> Refusal {
    let next = "Give a login in the proxy's URL, as in http://USER:PASSWORD@ADDRESS. If you were given a \
        certificate, use that, with an https:// URL for the proxy.";
    Refusal::new(Code::ClientLogin, cause, next)
}
