//! Answers that reach beyond one hold: for a socket or the run, in memory, or for good.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use hb_control::{Kind, Remembered, Scope};
use hb_policy::{Request, Shape, inert};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::kept::Kept;
use crate::digest::{opaque_id, random_id};
use crate::lock;
use crate::preview::masked_url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Answer {
    pub(crate) allow: bool,
    pub(crate) scope: Option<Scope>,
    pub(crate) by: Option<Approver>,
    pub(crate) at: Timestamp,
    /// The key of the digests of the writes that it covers. It is never stored.
    pub(crate) digest_key: Option<String>,
}

/// Who answered. The kernel vouches for the ids, and the name is what the client said.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approver {
    /// `terminal` or `control`.
    pub(crate) via: String,
    pub(crate) uid: Option<u32>,
    pub(crate) pid: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
}

/// What an answer is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(super) kind: Kind,
    /// A site for a first visit, and otherwise a digest or a random id.
    pub(super) id: String,
    /// The same for a person.
    pub(super) label: String,
}

#[derive(Debug)]
pub(crate) struct Answers {
    for_run: Mutex<HashMap<String, (Subject, Answer)>>,
    kept: Kept,
    /// How long a kept yes counts.
    life: Option<SignedDuration>,
}

impl Subject {
    /// A registrable domain, with its port unless that is 80 or 443.
    pub(crate) fn visit(site: String) -> Self {
        Self { kind: Kind::FirstVisit, id: site.clone(), label: site }
    }

    /// The writes of this shape. No other subject of writes ever takes a yes.
    pub(super) fn shape(request: &Request, shape: &Shape) -> Self {
        let url = Self::url(request);
        Self { id: format!("{}/{}", url.id, opaque_id(&shape.to_string())), ..url }
    }

    /// The writes with this method and URL, whatever their body.
    pub(super) fn url(request: &Request) -> Self {
        let text = format!("{} {}", request.method(), request.target());
        Self::of_writes(&text, format!("{} {}", request.method(), masked_url(request.target())))
    }

    /// The writes with this method and path, whatever their query.
    pub(super) fn endpoint(request: &Request) -> Self {
        let any_query = |url: String| {
            format!("{} {}?*", request.method(), url.split('?').next().unwrap_or_default())
        };
        Self::of_writes(
            &any_query(request.target().to_string()),
            any_query(masked_url(request.target())),
        )
    }

    /// The messages of one WebSocket.
    pub(crate) fn socket(request: &Request) -> Self {
        let id = format!("socket/{}", random_id(32));
        Self { kind: Kind::WebSocket, id, label: masked_url(request.target()) }
    }

    fn of_writes(text: &str, label: String) -> Self {
        Self { kind: Kind::Write, id: format!("write/{}", opaque_id(text)), label }
    }
}

impl Answers {
    pub(crate) fn new(state: &Path) -> Self {
        Self { for_run: Mutex::default(), kept: Kept::new(state), life: None }
    }

    pub(super) fn lasting(self, days: Option<u16>) -> Self {
        Self { life: days.map(|days| SignedDuration::from_hours(24 * i64::from(days))), ..self }
    }

    /// The earlier answer that counts. A no always does, and wins over a yes.
    pub(crate) fn recall(&self, subject: &Subject, yes_counts: bool) -> Option<Answer> {
        let for_run = lock(&self.for_run).get(&subject.id).map(|(_, answer)| answer.clone());
        let is_visit = subject.kind == Kind::FirstVisit;
        let kept = is_visit.then(|| self.kept.with(|sites| sites.get(&subject.id).cloned()));
        let counts = |answer: &Answer| {
            !answer.allow
                || self.life.is_none_or(|life| Timestamp::now().duration_since(answer.at) < life)
        };
        let strictest = for_run
            .into_iter()
            .chain(kept.flatten().filter(counts))
            .min_by_key(|answer| answer.allow);
        strictest.filter(|answer| yes_counts || !answer.allow)
    }

    /// Whether there is a yes for some shape of the writes to `url`.
    pub(super) fn has_yes_below(&self, url: &Subject) -> bool {
        lock(&self.for_run).iter().any(|(id, (_, answer))| answer.allow && id.starts_with(&url.id))
    }

    pub(super) fn remember(&self, subject: &Subject, answer: &Answer) {
        let mut answer = answer.clone();
        match answer.scope {
            Some(Scope::Always) => {
                let Err(error) = self.kept.set(&subject.id, &answer) else { return };
                let (site, path) = (&subject.id, self.kept.path().display());
                tracing::warn!(
                    "the answer for {site} holds for this run only: cannot write {path}: {error}"
                );
                answer.scope = Some(Scope::Run);
            }
            Some(Scope::Run | Scope::Socket) => {}
            _ => return,
        }
        lock(&self.for_run).insert(subject.id.clone(), (subject.clone(), answer));
    }

    /// Drops what is in memory about `subject`.
    pub(crate) fn forget(&self, subject: &Subject) {
        lock(&self.for_run).remove(&subject.id);
    }

    /// Oldest first.
    pub(crate) fn list(&self) -> Vec<Remembered> {
        let visit =
            |(site, answer): (&String, &Answer)| (Subject::visit(site.clone()), answer.clone());
        let mut all: Vec<_> = self.kept.with(|sites| sites.iter().map(visit).collect());
        all.extend(lock(&self.for_run).values().cloned());
        all.sort_by_key(|(subject, answer)| (answer.at, subject.id.clone()));
        let listed = |(subject, answer): (Subject, Answer)| {
            let mut listed = Remembered::default();
            (listed.id, listed.kind, listed.subject) =
                (subject.id, subject.kind, inert(&subject.label));
            (listed.allow, listed.scope, listed.time) =
                (answer.allow, answer.scope, format!("{:.0}", answer.at));
            listed
        };
        all.into_iter().map(listed).collect()
    }

    /// Takes back the answers with this id, and says whether there were any.
    pub(crate) fn revoke(&self, id: &str) -> io::Result<bool> {
        let for_run = lock(&self.for_run).remove(id).is_some();
        let is_kept = self.kept.with(|sites| sites.contains_key(id));
        Ok(is_kept && self.kept.remove(id)? || for_run)
    }
}
