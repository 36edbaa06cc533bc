//! Asks who caused a write. One client of the control socket may offer to say: the program that drives the browser.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hb_control::{Action, Attribution, Cause, Unattributed};
use hb_policy::mask::is_secret;
use hb_policy::{MASK, inert};
use tokio::sync::{mpsc, oneshot};

use crate::lock;
use crate::preview::Focus;
use crate::redact::TextRedactor;

/// After this, the write is held as if there were no attributor.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

/// The questions that may wait for the attributor to read them.
const MAX_UNREAD: usize = 256;

const MAX_TEXT_CHARACTERS: usize = 500;
const MAX_CHANGES: usize = 50;
const MAX_TYPED_TEXTS: usize = 32;
const MAX_TYPED_CHARACTERS: usize = 1000;

/// A shorter text would be found in almost any body.
const MIN_TYPED_CHARACTERS: usize = 3;

#[derive(Default)]
pub(crate) struct Attributor {
    /// Closed once the client has gone.
    questions: Mutex<Option<mpsc::Sender<Unattributed>>>,
    waiting: Mutex<HashMap<String, oneshot::Sender<Attribution>>>,
    /// Thousands of waiting messages may have the same texts, so each shares those of the reply before it.
    latest: Mutex<Attributed>,
}

/// What came of asking about one write or message.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attributed {
    /// The id that the attributor knows it by, which its hold gets too.
    pub(super) id: String,
    /// `None` if the attributor did not reply.
    pub(crate) cause: Option<Cause>,
    /// Its texts are bounded, free of secrets and safe to print.
    pub(super) action: Option<Arc<Action>>,
    /// What the agent has typed. It is only searched for, and never shown.
    pub(super) typed: Arc<[String]>,
    pub(super) is_expected: bool,
    pub(super) is_incidental: bool,
    /// Whether it has used up an `ask`.
    pub(super) is_asked_for: bool,
}

/// Ends the wait for a reply, however the request ends.
struct Waiting<'a> {
    attributor: &'a Attributor,
    id: &'a str,
}

impl Attributor {
    /// Makes the holder of the receiver the attributor, in place of any other, until it drops that.
    pub(crate) fn appoint(&self) -> mpsc::Receiver<Unattributed> {
        let (questions, receiver) = mpsc::channel(MAX_UNREAD);
        *lock(&self.questions) = Some(questions);
        receiver
    }

    pub(crate) fn is_present(&self) -> bool {
        lock(&self.questions).as_ref().is_some_and(|questions| !questions.is_closed())
    }

    /// Waits until the attributor replies, leaves or runs out of time.
    pub(crate) async fn ask(&self, write: Unattributed, redactor: &TextRedactor) -> Attributed {
        let id = write.id.clone();
        let reply = tokio::time::timeout(REPLY_TIMEOUT, self.wait_for_reply(&id, write)).await;
        match reply.ok().flatten() {
            Some(attribution) => self.share_texts(Attributed::new(id, attribution, redactor)),
            None => Attributed { id, ..Attributed::default() },
        }
    }

    /// Passes on the attributor's reply. Returns whether a write with this id was waiting for it.
    pub(crate) fn reply(&self, id: &str, attribution: Attribution) -> bool {
        lock(&self.waiting).remove(id).is_some_and(|waiting| waiting.send(attribution).is_ok())
    }

    fn share_texts(&self, mut new: Attributed) -> Attributed {
        let mut latest = lock(&self.latest);
        if new.typed != latest.typed {
            latest.typed = new.typed.clone();
        }
        new.typed = latest.typed.clone();
        if new.action.is_some() {
            if new.action != latest.action {
                latest.action = new.action.clone();
            }
            new.action = latest.action.clone();
        }
        new
    }

    async fn wait_for_reply(&self, id: &str, write: Unattributed) -> Option<Attribution> {
        let questions = lock(&self.questions).clone()?;
        let (sender, reply) = oneshot::channel();
        lock(&self.waiting).insert(id.into(), sender);
        let _waiting = Waiting { attributor: self, id };
        questions.send(write).await.ok()?;
        tokio::select! {
            biased;
            reply = reply => reply.ok(),
            () = questions.closed() => None,
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        lock(&self.attributor.waiting).remove(self.id);
    }
}

impl Attributed {
    fn new(id: String, attribution: Attribution, redactor: &TextRedactor) -> Self {
        let Attribution { cause, action, typed, is_expected, is_incidental } = attribution;
        let typed = typed.iter().filter(|text| text.chars().count() >= MIN_TYPED_CHARACTERS);
        let typed =
            typed.take(MAX_TYPED_TEXTS).map(|text| format!("{text:.MAX_TYPED_CHARACTERS$}"));
        let has_actor = matches!(cause, Cause::Agent | Cause::User);
        let action = action.filter(|_| has_actor || is_expected);
        Self {
            id,
            cause: Some(cause),
            action: action.map(|action| fit_to_show(action, redactor).into()),
            typed: typed.collect(),
            is_expected,
            is_incidental,
            is_asked_for: false,
        }
    }

    /// Whether no action of an agent or the user is known to be behind it.
    pub(crate) fn is_pages_own(&self) -> bool {
        matches!(self.cause, Some(Cause::Page | Cause::Unknown))
    }

    /// What a preview is to show first.
    pub(super) fn focus(&self) -> Focus {
        let changes = self.action.iter().flat_map(|action| &action.changes);
        Focus::new(&self.typed, changes.filter_map(|change| change.name.as_deref()))
    }

    /// The `cause` of its hold.
    pub(super) fn shown_cause(&self) -> Option<Cause> {
        if self.is_asked_for { Some(Cause::Page) } else { self.cause }
    }
}

fn fit_to_show(mut action: Action, redactor: &TextRedactor) -> Action {
    // Cutting first could leave half of a secret, which would no longer be found.
    let fit = |text: &mut String| {
        let whole = redactor.redact(text);
        let start = format!("{whole:.MAX_TEXT_CHARACTERS$}");
        let mark = if start.len() < whole.len() { "…" } else { "" };
        *text = inert(&start) + mark;
    };
    action.changes.truncate(MAX_CHANGES);
    for change in &mut action.changes {
        if change.name.as_deref().is_some_and(is_secret) {
            let values = [&mut change.old, &mut change.new].into_iter();
            values.filter(|value| !value.is_empty()).for_each(|value| *value = MASK.into());
        }
    }
    fit(&mut action.id);
    action.texts_mut().for_each(fit);
    action
}
