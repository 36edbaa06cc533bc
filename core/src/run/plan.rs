//! What a run may do, for the top of its card. But for what the model has `said`, it comes from the policy.

use hb_policy::{Keep, mask_url};
use serde_json::json;

use super::Run;
use crate::daemon::report;
use crate::notice::Feature;

const MAX_SITES: usize = 20;

pub(super) fn site_of(url: &str) -> String {
    mask_url(url, Keep::Origin).split('/').nth(2).unwrap_or("about:blank").into()
}

impl Run {
    /// Adds the site of `url` to the plan.
    pub(super) fn plan_for(&self, url: &str) {
        let (site, mut sites) = (site_of(url), self.live.borrow().sites.clone());
        if sites.contains(&site) || sites.len() == MAX_SITES {
            return;
        }
        sites.push(site);
        self.change(|live| live.sites = sites);
        self.record_plan();
    }

    pub(super) fn plan_app(&self, app: String) {
        let is_new = |apps: &[String]| apps.len() < MAX_SITES && !apps.contains(&app);
        if is_new(&self.live.borrow().apps) {
            self.change(|live| live.apps.push(app));
            self.record_plan();
        }
    }

    pub(super) fn record_plan(&self) {
        let (sites, apps, said) = {
            let live = self.live.borrow();
            (live.sites.clone(), live.apps.clone(), live.pilot.plan.clone())
        };
        let apps = if self.feature() == Feature::Desktop { apps } else { vec!["Chromium".into()] };
        let now = jiff::Timestamp::now();
        let unasked =
            self.policy().listed_sites().into_iter().filter_map(|(site, key, expires)| {
                (matches!(key, "writable" | "allow") && expires.is_none_or(|end| end > now))
                    .then_some(site)
            });
        let granted = self.job.as_ref().and_then(|job| self.granted_writes(job));
        let unasked = granted.unwrap_or_else(|| unasked.take(MAX_SITES + 1).collect());
        let plan = json!({ "sites": sites, "apps": apps, "unasked": unasked, "had_query": self.had_query, "said": said });
        report(self.records().set_plan(&self.id, &plan));
        self.change(|_| ());
    }
}
