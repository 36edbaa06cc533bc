//! What the approval of a schedule permits, and what the user is shown of that.

use std::time::SystemTime;

use hb_api::request::schedule::Terms;
use hb_api::routine::ScheduleProposal;
use hb_api::{Language, Untrusted};
use hb_policy::{Policy, PolicyBuilder, Request, Ruling, Target, Tier, Unlisted};
use hb_routine::{RecordedWrite, Routine, RoutineStep, StepAction};

use crate::narrowing::allow_write;

/// The policy that narrows a scheduled run. Only the routine's own sites and writes pass without a question.
pub fn narrowing(routine: &Routine, project: &Policy) -> PolicyBuilder {
    let mut builder = PolicyBuilder::new(Unlisted::Ask);
    // A site or a path that no entry can name exactly gets no entry, so its requests are held.
    for (tier, sites) in [(Tier::ReadOnly, &routine.sites), (Tier::Blocked, &routine.unread_sites)]
    {
        for site in sites.iter().filter(|site| !site.contains('*')) {
            let _ = builder.list(tier, site);
        }
    }
    let writes = routine.steps.iter().flat_map(|step| &step.writes);
    for write in writes.filter(|write| !write.is_masked() && !write.place.contains('*')) {
        let _ = allow_write(&mut builder, &write.method, &write.place);
    }
    builder.open_addresses_of(project);
    builder
}

pub fn proposal(
    terms: Terms,
    routine: &Routine,
    project: &Policy,
    language: Language,
) -> ScheduleProposal {
    let mut narrowed = project.clone();
    narrowed.narrow(narrowing(routine, project).build());
    let lines: Vec<Untrusted> =
        routine.in_words(language, &terms.inputs).into_iter().map(Into::into).collect();
    let lines_where = |matches: &dyn Fn(&RoutineStep) -> bool| {
        let steps = routine.steps.iter().zip(&lines);
        steps.filter(|(step, _)| matches(step)).map(|(_, line)| line.clone()).collect()
    };
    let accounts = routine.steps.iter().filter_map(|step| match &step.action {
        StepAction::Open { account, .. } => account.clone(),
        _ => None,
    });
    let now = jiff::Timestamp::now();
    ScheduleProposal {
        when: terms.timing.in_words(language),
        next: terms.timing.next(now, now).map(|time| terms.timing.show(time)),
        sites: routine.sites.iter().cloned().collect(),
        accounts: accounts.collect(),
        writing: lines_where(&|step| !step.writes.is_empty()),
        asking: lines_where(&|step| needs_user(step, &narrowed)),
        varying: lines_where(&|step| {
            step.writes.iter().any(|write| write.has_id() && !write.is_masked())
        }),
        masked: lines_where(&|step| step.writes.iter().any(RecordedWrite::is_masked)),
        lines,
        terms,
    }
}

fn needs_user(step: &RoutineStep, policy: &Policy) -> bool {
    let passes = |RecordedWrite { method, place, .. }: &RecordedWrite| {
        let request = Target::parse(&format!("https://{place}"))
            .and_then(|target| Request::new(method, target, [], true));
        request.is_ok_and(|request| match policy.judge(&request, SystemTime::now()) {
            Ruling::Proceed(cleared) => !cleared.must_hold(),
            Ruling::Ask(_) | Ruling::Deny(_) => false,
        })
    };
    !step.writes.iter().all(passes)
        || matches!(
            step.action,
            StepAction::Handover { .. } | StepAction::Upload { .. } | StepAction::Eval { .. }
        )
}
