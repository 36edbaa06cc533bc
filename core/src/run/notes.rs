//! Notes each step in the form in which a routine would repeat it.

use hb_browser::{Attempt, Command};
use hb_routine::Action;
use serde_json::json;

use super::step::Step;
use super::{Run, without_query};
use crate::daemon::report;
use crate::reply::Reply;
use crate::routine::making::Note;

impl Run {
    pub(super) fn note_for_routine(&self, step: &Step, reply: &Reply) {
        // The page has felt an action that it did not finish with in time.
        let was_done = reply.text("status") == "ok"
            || reply.text("code") == "timeout"
                && step.attempt.get().is_some_and(Attempt::has_acted);
        let was_astray =
            matches!(step.command, Command::Open { new_tab: false, account: None, .. })
                && reply.get("http_status").as_u64().is_some_and(|status| status >= 400);
        if let Some(note) = note(step).filter(|_| was_done && !was_astray) {
            report(self.records().set_replay(&self.id, step.number, &json!(note)));
        }
    }
}

fn note(step: &Step) -> Option<Note> {
    if let Command::Fetch { method, body, .. } = &step.command {
        let reads = body.is_none()
            && method.as_ref().is_none_or(|it| ["GET", "HEAD"].contains(&&*it.to_uppercase()));
        return (!reads).then(|| {
            Note::Bar("wrote with `fetch`, whose body and headers are not recorded".into())
        });
    }
    let (mut action, trace) =
        (Action::of(step.command.clone())?, step.trace.get().cloned().unwrap_or_default());
    let (mut has_query, mut route) = (false, String::new());
    match &mut action {
        _ if step.command.target().is_some() && trace.target.is_none() => {
            return Some(Note::Bar(
                "acted on an element that cannot be found again by role and name".into(),
            ));
        }
        Action::Mouse { at, .. } if trace.target.is_some() => *at = None,
        Action::Open { url, is_cut, .. } => {
            let (page, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
            // A fragment with a value may hold a token. Of the others, only an application's route matters.
            *is_cut = fragment.contains('=');
            route =
                if !*is_cut && fragment.contains('/') { fragment.into() } else { String::new() };
            has_query = page.contains('?');
            *url = without_query(url);
        }
        _ => {}
    }
    Some(Note::Repeat {
        step: hb_routine::Step::new(action, trace.tab, trace.target).into(),
        has_query,
        route,
    })
}
