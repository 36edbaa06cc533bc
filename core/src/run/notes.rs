//! Notes each step in the form in which a routine would repeat it.

use hb_browser::{Attempt, Command};
use hb_policy::Keep;
use hb_routine::Action;
use serde_json::json;

use super::Run;
use super::step::Step;
use crate::daemon::report;
use crate::reply::Reply;
use crate::routine::making::Note;
use crate::routine::secrets::{is_plain, url_of, withhold};

impl Run {
    pub(super) fn note_for_routine(&self, step: &Step, reply: &Reply) {
        // The page has felt an action that it did not finish with in time.
        let was_done = reply.text("status") == "ok"
            || reply.text("code") == "timeout"
                && step.attempt.get().is_some_and(Attempt::has_acted);
        let was_astray =
            matches!(step.command, Command::Open { new_tab: false, account: None, .. })
                && reply.get("http_status").as_u64().is_some_and(|status| status >= 400);
        if let Some(note) = (was_done && !was_astray).then(|| self.note(step)).flatten() {
            report(self.records().set_replay(&self.id, step.number, &json!(note)));
        }
    }

    fn note(&self, step: &Step) -> Option<Note> {
        if let Command::Fetch { method, body, .. } = &step.command {
            let reads = body.is_none()
                && method.as_ref().is_none_or(|it| ["GET", "HEAD"].contains(&&*it.to_uppercase()));
            return (!reads).then(|| {
                Note::Bar("wrote with `fetch`, whose body and headers are not recorded".into())
            });
        }
        let (mut action, trace) =
            (Action::of(step.command.clone())?, step.trace.get().cloned().unwrap_or_default());
        match &mut action {
            _ if step.command.target().is_some() && trace.target.is_none() => {
                return Some(Note::Bar(
                    "acted on an element that cannot be found again by role and name".into(),
                ));
            }
            Action::Mouse { at, .. } if trace.target.is_some() => *at = None,
            _ => {}
        }
        let whole = url_of(&action).filter(|url| is_plain(url)).map(String::from);
        let mut noted = Box::new(hb_routine::Step::new(action, trace.tab, trace.target));
        noted.page_error = self.browser_now().and_then(|browser| browser.page_error());
        if let Err(why) = withhold(&mut noted, Keep::Names) {
            return Some(Note::Bar(why.into()));
        }
        if let Some(whole) = whole.filter(|whole| url_of(&noted.action) != Some(whole)) {
            self.daemon.unstored.keep_url(&self.id, step.number, &whole);
        }
        Some(Note::Repeat { step: noted, query: None, route: String::new() })
    }
}
