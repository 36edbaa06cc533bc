//! Remembered answers: in memory for a socket or the run, and in a file for `always`.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use hb_audit::Approver;
use hb_control::{Cause, Kind, Remembered, Scope};
use hb_policy::{Request, inert};
use jiff::{SignedDuration, Timestamp};

use super::saved::SavedAnswers;
use super::topic::{Reuse, Subject, Topic};
use crate::{lock, state};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Answer {
    pub(crate) allow: bool,
    pub(crate) scope: Option<Scope>,
    pub(crate) by: Option<Approver>,
    pub(crate) at: Timestamp,
    /// The HMAC key of the hold that was answered, for the digests of later writes. It is never stored.
    pub(crate) digest_key: Option<String>,
    /// Who caused the request that was answered.
    pub(crate) cause: Option<Cause>,
}

impl Answer {
    /// Whether this answer, about one of the subjects of `topic`, applies to it.
    pub(super) fn applies_to(&self, topic: &Topic) -> bool {
        !self.allow || topic.accepts_approval(self.scope, self.cause)
    }
}

#[derive(Debug)]
pub(crate) struct Answers {
    client: Option<String>,
    in_memory: Mutex<HashMap<String, (Subject, Answer)>>,
    saved: Arc<SavedAnswers>,
    /// For a client, the state folder's own answers, which were given to no client in particular.
    inherited: Option<Arc<SavedAnswers>>,
    /// How long a saved approval counts. `None` means for ever.
    approval_lifetime: Option<SignedDuration>,
}

impl Answers {
    pub(crate) fn new(state: &Path, approval_days: Option<u16>) -> Self {
        let to_duration = |days| SignedDuration::from_hours(24 * i64::from(days));
        Self {
            client: None,
            in_memory: Mutex::default(),
            saved: SavedAnswers::new(state).into(),
            inherited: None,
            approval_lifetime: approval_days.map(to_duration),
        }
    }

    /// The answers of one client. It also has the saved ones of `self`, and can change none of those.
    pub(crate) fn for_client(&self, state: &Path, name: &str) -> Self {
        Self {
            client: Some(name.into()),
            in_memory: Mutex::default(),
            saved: SavedAnswers::new(&state::clients(state).entry(name)).into(),
            inherited: Some(self.saved.clone()),
            approval_lifetime: self.approval_lifetime,
        }
    }

    pub(crate) fn client(&self) -> Option<&str> {
        self.client.as_deref()
    }

    /// The remembered answer that applies to `topic`. A denial wins over an approval.
    pub(crate) fn covering(&self, topic: &Topic) -> Option<Answer> {
        let answers = topic.subjects().flat_map(|subject| self.about(subject));
        answers.filter(|answer| answer.applies_to(topic)).min_by_key(|answer| answer.allow)
    }

    /// The remembered answer about any of `subjects`, whatever the cause. A denial wins over an approval.
    pub(crate) fn recall<'a>(
        &self,
        subjects: impl IntoIterator<Item = &'a Subject>,
        reuse: Reuse,
    ) -> Option<Answer> {
        let answers = subjects.into_iter().flat_map(|subject| self.about(subject));
        let strictest = answers.min_by_key(|answer| answer.allow);
        strictest.filter(|answer| reuse == Reuse::AnyAnswer || !answer.allow)
    }

    /// Whether a lasting answer might cover this write, once its body is known.
    pub(crate) fn has_pattern_for(&self, write: &Request) -> bool {
        let might_cover = |(subject, _): &(Subject, Answer)| {
            subject.pattern.as_ref().is_some_and(|pattern| pattern.might_cover(write))
        };
        self.files().any(|file| file.read(|saved| saved.values().any(might_cover)))
            || lock(&self.in_memory).values().any(might_cover)
    }

    /// Whether an approval covers some body for this write's method and URL.
    pub(crate) fn has_approval_for_some_shape(&self, write: &Topic) -> bool {
        write.shape_prefix().is_some_and(|prefix| {
            let in_memory = lock(&self.in_memory);
            in_memory.iter().any(|(id, (_, answer))| answer.allow && id.starts_with(&prefix))
        })
    }

    pub(super) fn remember(&self, subject: &Subject, answer: &Answer) {
        let mut answer = answer.clone();
        match answer.scope {
            Some(Scope::Always) => {
                let Err(error) = self.saved.set(subject, &answer) else { return };
                tracing::warn!(
                    "the answer for {} applies to this run only: cannot write {}: {error}",
                    subject.label,
                    self.saved.path().display()
                );
                answer.scope = Some(Scope::Run);
            }
            Some(Scope::Run | Scope::Socket) => {}
            _ => return,
        }
        lock(&self.in_memory).insert(subject.id.clone(), (subject.clone(), answer));
    }

    /// Drops the answer about `subject` from memory.
    pub(crate) fn forget(&self, subject: &Subject) {
        lock(&self.in_memory).remove(&subject.id);
    }

    /// The same, unless that answer is a denial.
    pub(crate) fn forget_approval(&self, subject: &Subject) {
        lock(&self.in_memory).retain(|id, (_, answer)| *id != subject.id || !answer.allow);
    }

    /// All answers, oldest first.
    pub(crate) fn list(&self) -> Vec<Remembered> {
        let describe = |(subject, answer): (Subject, Answer)| {
            let mut listed = Remembered::default();
            listed.id = subject.listed_id().into();
            listed.client.clone_from(&self.client);
            listed.kind = subject.kind;
            listed.subject = inert(&subject.label);
            listed.rule = subject.pattern.map(|pattern| pattern.to_rule());
            listed.allow = answer.allow;
            listed.scope = answer.scope;
            listed.time = format!("{:.0}", answer.at);
            listed
        };
        self.all().into_iter().map(describe).collect()
    }

    /// Removes the answers that are listed with this id, and returns whether there were any.
    pub(crate) fn revoke(&self, id: &str) -> io::Result<bool> {
        let mut was_remembered = false;
        for (subject, _) in self.all().iter().filter(|(subject, _)| subject.listed_id() == id) {
            was_remembered |= lock(&self.in_memory).remove(&subject.id).is_some();
            let is_saved = self.saved.read(|saved| saved.contains_key(&subject.id));
            was_remembered |= is_saved && self.saved.remove(subject)?;
        }
        Ok(was_remembered)
    }

    /// Oldest first.
    fn all(&self) -> Vec<(Subject, Answer)> {
        let mut all: Vec<_> = self.saved.read(|saved| saved.values().cloned().collect());
        all.extend(lock(&self.in_memory).values().cloned());
        all.sort_by_key(|(subject, answer)| (answer.at, subject.id.clone()));
        all
    }

    fn files(&self) -> impl Iterator<Item = &Arc<SavedAnswers>> {
        std::iter::once(&self.saved).chain(&self.inherited)
    }

    fn about(&self, subject: &Subject) -> impl Iterator<Item = Answer> {
        let in_memory = lock(&self.in_memory).get(&subject.id).map(|(_, answer)| answer.clone());
        let saved = self.files().filter_map(|file| self.saved_answer(file, subject));
        in_memory.into_iter().chain(saved)
    }

    /// Only answers about sites and patterns are saved. A saved denial never expires.
    fn saved_answer(&self, file: &SavedAnswers, subject: &Subject) -> Option<Answer> {
        if subject.kind != Kind::FirstVisit && subject.pattern.is_none() {
            return None;
        }
        let answer = file.read(|saved| {
            let found = saved.get(&subject.id).filter(|(known, _)| known == subject);
            found.map(|(_, answer)| answer.clone())
        })?;
        let age = Timestamp::now().duration_since(answer.at);
        let has_expired = answer.allow && self.approval_lifetime.is_some_and(|limit| age >= limit);
        (!has_expired).then_some(answer)
    }
}
