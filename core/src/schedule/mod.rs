//! Schedules of routines, and what the person approves of one.

mod command;
mod unit;

use std::time::SystemTime;

pub(crate) use hb_api::request::schedule::{ScheduleCall, Terms, Wanted};
use hb_browser::merge;
use hb_policy::{Policy, Request, Ruling, Target};
use hb_routine::{Action, Language, Write};
use serde_json::{Value, json};

pub(crate) use self::command::{ScheduleCommand, carry_out};
use crate::narrowing::Narrowing;
use crate::routine::Saved;

/// The policy that an approval of this routine makes. Only its sites and its writes pass.
pub(crate) fn within(saved: &Saved, project: &Policy) -> String {
    let is_sound = |narrowing: Narrowing<'_>| {
        Policy::parse(narrowing.text(&Policy::default()).as_bytes()).is_ok()
    };
    let is_site = |site: &&str| {
        !site.contains('*') && is_sound(Narrowing { sites: vec![site], ..Narrowing::default() })
    };
    let (routine, writes) =
        (&saved.routine, saved.routine.steps.iter().flat_map(|step| &step.writes));
    // A path that no rule can name exactly is left to be held.
    let writes = writes.filter(|write| !write.is_masked() && !write.place.contains('*'));
    let writes = writes.map(|write| (&*write.method, &*write.place));
    let writes = writes
        .filter(|it| is_sound(Narrowing { writes: vec![*it], ..Narrowing::default() }))
        .collect();
    let [sites, blocked] = [&routine.sites, &routine.unread_sites]
        .map(|all| all.iter().map(String::as_str).filter(is_site).collect());
    Narrowing { reads_any: false, sites, blocked, writes }.text(project)
}

/// What the person is shown: the sites, the lasting steps, and what will wait for them all the same.
pub(crate) fn explain(terms: &Terms, saved: &Saved, project: &Policy, language: Language) -> Value {
    let mut narrowed = project.clone();
    narrowed.narrow(Policy::parse(within(saved, project).as_bytes()).unwrap_or_default());
    let passes = |Write { method, place, .. }: &Write| {
        let request = Target::parse(&format!("https://{place}"))
            .and_then(|it| Request::new(method, it, [], true));
        request.is_ok_and(|it| match narrowed.judge(&it, SystemTime::now()) {
            Ruling::Proceed(cleared) => !cleared.must_hold(),
            Ruling::Ask(_) | Ruling::Deny(_) => false,
        })
    };
    let (lines, steps) = (saved.routine.in_words(language, &terms.inputs), &saved.routine.steps);
    let those = |is_such: &dyn Fn(&hb_routine::Step) -> bool| -> Vec<_> {
        steps.iter().zip(&lines).filter(|(step, _)| is_such(step)).map(|(_, line)| line).collect()
    };
    let asks = |step: &hb_routine::Step| {
        !step.writes.iter().all(passes)
            || matches!(
                step.action,
                Action::Handover { .. } | Action::Upload { .. } | Action::Eval { .. }
            )
    };
    let accounts = steps.iter().filter_map(|step| {
        if let Action::Open { account, .. } = &step.action { account.as_ref() } else { None }
    });
    let now = jiff::Timestamp::now();
    merge(
        json!({ "terms": terms, "when": terms.timing.in_words(language), "next": terms.timing.next(now, now).map(|it| terms.timing.show(it)) }),
        json!({
            "lines": lines, "sites": saved.routine.sites, "accounts": accounts.collect::<std::collections::BTreeSet<_>>(),
            "lasting": those(&|step| !step.writes.is_empty()), "asking": those(&asks),
            "varying": those(&|step| step.writes.iter().any(|write| write.has_id() && !write.is_masked())),
            "masked": those(&|step| step.writes.iter().any(Write::is_masked)),
        }),
    )
}
