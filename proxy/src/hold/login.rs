//! Keeps a login from travelling, for a browser that hb knows only by its requests.
//!
//! A URL can carry what an agent has read behind a login. So after a person may have logged in, their earlier
//! yes to a site no longer covers opening a page there from elsewhere.

use std::collections::HashSet;
use std::sync::Mutex;

use hb_policy::{Request, Target};
use hyper::header::{HeaderMap, REFERER, UPGRADE_INSECURE_REQUESTS};

use crate::lock;

/// The sites that are remembered as a login's.
const MAX_SITES: usize = 1000;

/// It is off until it is turned on.
#[derive(Default)]
pub(crate) struct LoginGuard(Mutex<Option<Login>>);

/// The registrable domains that the person may be logged in to.
#[derive(Default)]
struct Login {
    written_to: HashSet<String>,
    last_opened: Option<String>,
}

impl LoginGuard {
    pub(crate) fn turn_on(&self) {
        lock(&self.0).get_or_insert_default();
    }

    /// Notes a request that the person made by hand.
    pub(crate) fn note_by_hand(&self, request: &Request, headers: &HeaderMap) {
        let Some(login) = &mut *lock(&self.0) else { return };
        if request.is_write() && login.written_to.len() < MAX_SITES {
            login.written_to.insert(domain(request.target()));
        }
        if opens_page(headers) {
            login.last_opened = Some(domain(request.target()));
        }
    }

    /// Whether this request of the agent's opens a page on another site than the login's, from elsewhere.
    pub(crate) fn leaves_login(&self, request: &Request, headers: &HeaderMap) -> bool {
        let Some(login) = &*lock(&self.0) else { return false };
        let site = domain(request.target());
        let from = headers.get(REFERER).and_then(|page| Target::parse(page.to_str().ok()?).ok());
        opens_page(headers)
            && !login.written_to.contains(&site)
            && login.last_opened.as_ref() != Some(&site)
            && from.is_none_or(|page| domain(&page) != site)
    }
}

/// Over plain HTTP a browser does not say whether it is for a tab or a frame.
fn opens_page(headers: &HeaderMap) -> bool {
    match headers.get("sec-fetch-dest") {
        Some(purpose) => purpose == "document",
        None => headers.contains_key(UPGRADE_INSECURE_REQUESTS),
    }
}

fn domain(target: &Target) -> String {
    target.host().registrable()
}
