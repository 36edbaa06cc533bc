//! Tracks when the user operates the client by hand, and guards the logins that they may have made then.
//!
//! A URL can carry data that an agent has read behind a login. So once the user may have logged in, their earlier
//! approval of another site no longer covers opening a page there. The guard is for a browser that hb does not
//! drive, and knows only by its requests.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use hb_policy::{Request, Target};
use hyper::header::{HeaderMap, REFERER, UPGRADE_INSECURE_REQUESTS};

use crate::lock;

const MAX_LOGIN_DOMAINS: usize = 1000;

#[derive(Default)]
pub(crate) struct Takeover {
    is_active: AtomicBool,
    /// `None` until the login guard is turned on.
    logins: Mutex<Option<LoginDomains>>,
}

/// The registrable domains that the user may be logged in to.
#[derive(Default)]
struct LoginDomains {
    written_to: HashSet<String>,
    last_opened: Option<String>,
}

impl Takeover {
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(SeqCst)
    }

    pub(crate) fn set_active(&self, is_active: bool) {
        self.is_active.store(is_active, SeqCst);
    }

    pub(crate) fn guard_logins(&self) {
        lock(&self.logins).get_or_insert_default();
    }

    /// Notes a request that began during a takeover.
    pub(crate) fn note_user_request(&self, request: &Request, headers: &HeaderMap) {
        let Some(logins) = &mut *lock(&self.logins) else { return };
        if request.is_write() && logins.written_to.len() < MAX_LOGIN_DOMAINS {
            logins.written_to.insert(domain(request.target()));
        }
        if opens_page(headers) {
            logins.last_opened = Some(domain(request.target()));
        }
    }

    /// Whether the request opens a page on a domain with no login, coming from another domain or the address bar.
    pub(crate) fn leaves_login(&self, request: &Request, headers: &HeaderMap) -> bool {
        let Some(logins) = &*lock(&self.logins) else { return false };
        let destination = domain(request.target());
        let referrer = headers.get(REFERER).and_then(|url| Target::parse(url.to_str().ok()?).ok());
        opens_page(headers)
            && !logins.written_to.contains(&destination)
            && logins.last_opened.as_ref() != Some(&destination)
            && referrer.is_none_or(|page| domain(&page) != destination)
    }
}

/// Over plain HTTP a browser sends no `Sec-Fetch-Dest`, so there a frame counts as a page too.
fn opens_page(headers: &HeaderMap) -> bool {
    match headers.get("sec-fetch-dest") {
        Some(destination) => destination == "document",
        None => headers.contains_key(UPGRADE_INSECURE_REQUESTS),
    }
}

fn domain(target: &Target) -> String {
    target.host().registrable()
}
