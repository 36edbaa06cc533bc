//! Notes each step in the form in which a routine would repeat it.

use hb_browser::{Attempt, Command};
use hb_routine::Action;
use serde_json::json;

use super::step::Step;
use super::{Run, without_query};
use crate::daemon::report;
use crate::reply::Reply;
use crate::routine::making::{Note, mark};

/// A longer fragment that is no path may be a key.
const MAX_ANCHOR_CHARS: usize = 20;

impl Run {
    pub(super) fn note_for_routine(&self, step: &Step, reply: &Reply) {
        // The page has felt an action that it did not finish with in time.
        let was_done = reply.text("status") == "ok"
            || reply.text("code") == "timeout"
                && step.attempt.get().is_some_and(Attempt::has_acted);
        let was_astray =
            matches!(step.command, Command::Open { new_tab: false, account: None, .. })
                && reply.get("http_status").as_u64().is_some_and(|status| status >= 400);
        let page_error = self.browser_now().and_then(|it| it.page_error());
        if let Some(note) = note(step, page_error).filter(|_| was_done && !was_astray) {
            report(self.records().set_replay(&self.id, step.number, &json!(note)));
        }
    }
}

fn note(step: &Step, page_error: Option<u64>) -> Option<Note> {
    if let Command::Fetch { method, body, .. } = &step.command {
        let reads = body.is_none()
            && method.as_ref().is_none_or(|it| ["GET", "HEAD"].contains(&&*it.to_uppercase()));
        return (!reads).then(|| {
            Note::Bar("wrote with `fetch`, whose body and headers are not recorded".into())
        });
    }
    let (mut action, trace) =
        (Action::of(step.command.clone())?, step.trace.get().cloned().unwrap_or_default());
    let (mut query, mut route) = (None, String::new());
    match &mut action {
        _ if step.command.target().is_some() && trace.target.is_none() => {
            return Some(Note::Bar(
                "acted on an element that cannot be found again by role and name".into(),
            ));
        }
        Action::Mouse { at, .. } if trace.target.is_some() => *at = None,
        Action::Open { url, is_cut, .. } => {
            let (_, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
            // A fragment with a value may hold a token.
            *is_cut = fragment.contains('=')
                || !fragment.contains('/') && fragment.chars().count() > MAX_ANCHOR_CHARS;
            route = if *is_cut { String::new() } else { fragment.into() };
            query = mark(url);
            *url = without_query(url);
        }
        _ => {}
    }
    Some(Note::Repeat {
        step: hb_routine::Step {
            page_error,
            ..hb_routine::Step::new(action, trace.tab, trace.target)
        }
        .into(),
        query,
        route,
    })
}
