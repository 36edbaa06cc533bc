//! The sites and apps that a run uses, and where it may write without asking. Its card shows these.

use std::sync::{Arc, Mutex};

use hb_api::Feature;
use hb_api::record::Plan;
use hb_policy::{Keep, ListingKind, Tier, mask_url};
use hb_store::lock;

use crate::info::RunInfo;
use crate::log;

/// How many sites, and how many apps, a plan lists.
const MAX_LISTED: usize = 20;

pub struct PlanRecorder {
    info: Arc<RunInfo>,
    plan: Mutex<Plan>,
}

/// The host and port of `url`.
pub fn site_of(url: &str) -> String {
    mask_url(url, Keep::Origin).split('/').nth(2).unwrap_or("about:blank").into()
}

impl PlanRecorder {
    pub(crate) fn new(info: &Arc<RunInfo>) -> Arc<Self> {
        let profile = &info.profile;
        let start_url = profile.start_url.as_deref();
        let plan = Plan {
            sites: start_url.map(site_of).into_iter().collect(),
            apps: Vec::from_iter((profile.feature != Feature::Desktop).then(|| "Chromium".into())),
            unasked: Vec::new(),
            had_query: start_url.is_some_and(|url| mask_url(url, Keep::Names) != url),
            said: None,
        };
        Arc::new(Self { info: info.clone(), plan: Mutex::new(plan) })
    }

    pub(crate) fn add_site_of(&self, url: &str) {
        if add_new(&mut lock(&self.plan).sites, site_of(url)) {
            self.record();
        }
    }

    pub fn add_app(&self, app: String) {
        if add_new(&mut lock(&self.plan).apps, app) {
            self.record();
        }
    }

    /// Sets the plan that the model has stated. It is the only part that hb does not know to be true.
    pub fn set_stated(&self, text: String) {
        lock(&self.plan).said = Some(text.into());
        self.record();
    }

    pub(crate) fn record(&self) {
        let unasked = self.info.profile.unasked_writes.clone();
        let unasked = unasked.unwrap_or_else(|| self.writable_sites());
        let plan = Plan { unasked, ..lock(&self.plan).clone() };
        log::if_unrecorded(self.info.records().runs.set_plan(&self.info.id, plan));
        self.info.changes.notify();
    }

    /// It lists one more than a card shows, so that the card can tell that there are more.
    fn writable_sites(&self) -> Vec<String> {
        let now = jiff::Timestamp::now();
        let writable = self.info.policy().listings().into_iter().filter(|listing| {
            matches!(listing.kind, ListingKind::Tier(Tier::Writable) | ListingKind::AllowRule)
                && listing.is_live(now)
        });
        writable.map(|listing| listing.site).take(MAX_LISTED + 1).collect()
    }
}

/// Returns whether `item` was added.
fn add_new(list: &mut Vec<String>, item: String) -> bool {
    let is_added = list.len() < MAX_LISTED && !list.contains(&item);
    list.extend(is_added.then_some(item));
    is_added
}
