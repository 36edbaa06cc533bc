//! Which sites belong to a login, and which ones the user must be asked about.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use hb_policy::{Policy, Reason, Request, Ruling, Target};
use hb_store::lock;
use url::Url;

/// `None` until the run may have a login.
type HostSet = Arc<Mutex<Option<BTreeSet<String>>>>;

/// The hosts that a run may be logged in to.
///
/// A task's model sees what its child runs read, and can pass that on to other children. So a
/// child's login counts for its parent, and the parent's for each child.
#[derive(Default)]
pub(super) struct LoginHosts {
    own: HostSet,
    parent: Option<HostSet>,
}

impl LoginHosts {
    pub(super) fn for_child(&self) -> Self {
        Self { own: HostSet::default(), parent: Some(self.own.clone()) }
    }

    pub(super) fn add(&self, hosts: &[String]) {
        for set in self.parent.iter().chain([&self.own]) {
            lock(set).get_or_insert_default().extend(hosts.iter().cloned());
        }
    }

    pub(super) fn get(&self) -> Option<BTreeSet<String>> {
        let sets = self.parent.iter().chain([&self.own]).filter_map(|set| lock(set).clone());
        sets.reduce(|parents, own| &parents | &own)
    }
}

/// A site that the policy leaves to the user.
#[derive(Clone)]
pub(super) struct UnlistedSite {
    /// With its port, unless that is the default.
    pub(super) host: String,
    /// What the proxy asks about: the registrable domain, with that port.
    pub(super) subject: String,
    /// The same without the port, which cookies ignore.
    pub(super) domain: String,
}

impl UnlistedSite {
    pub(super) fn of(url: &str, policy: &Policy) -> Option<Self> {
        let origin = Url::parse(url).ok()?.origin().ascii_serialization();
        let target = Target::parse(&format!("{origin}/")).ok()?;
        let host = target.host_header();
        let port = target.authority().port();
        let request = Request::new("GET", target, [], false).ok()?;
        let subject = match policy.judge(&request, SystemTime::now()) {
            Ruling::Ask(question) => question.subject(),
            // A rule for the front page says nothing about the site's other paths.
            Ruling::Deny(denial) if denial.reason == Reason::Rule => host.clone(),
            Ruling::Deny(_) | Ruling::Proceed(_) => return None,
        };
        let domain = subject.strip_suffix(&format!(":{port}")).unwrap_or(&subject).to_owned();
        Some(Self { host, subject, domain })
    }

    pub(super) fn has_host(&self, host: &str) -> bool {
        format!(".{}", host.trim_end_matches('.')).ends_with(&format!(".{}", self.domain))
    }
}

pub(super) fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').into())
}
