//! What the user reads before they approve a schedule.

use hb_api::routine::ScheduleProposal;
use hb_api::{Untrusted, inert_lines};
use hb_prompt::Terminal;
use hb_store::disk::display_path;

use super::Question;

pub(crate) fn schedule_proposal(proposal: &ScheduleProposal, terminal: &Terminal) -> Question {
    let section = |heading: &str, lines: Vec<&String>| match lines.is_empty() {
        true => String::new(),
        false => {
            let lines: Vec<_> = lines.into_iter().map(|line| inert_lines(line)).collect();
            format!("{heading}:\n{}", terminal.quote(&lines.join("\n")))
        }
    };
    let steps = |heading, steps: &[Untrusted]| {
        section(heading, steps.iter().map(Untrusted::as_data).collect())
    };
    let writes = match proposal.writing.is_empty() {
        true => "No step may change anything.\n".into(),
        false => steps(
            "It may send only these methods and paths, but at any step, any number of times, with any query and body",
            &proposal.writing,
        ),
    };
    let terms = &proposal.terms;
    let policy = match &terms.project {
        Some(folder) => format!("the policy in {}", display_path(folder)),
        None => "no policy".into(),
    };
    let first = proposal.next.as_deref().unwrap_or_default();
    let card = [
        inert_lines(&format!(
            "hb: a schedule for the routine {}, version {}\n",
            terms.routine, terms.version
        )),
        steps("Its steps", &proposal.lines),
        section("The only sites that it may read", proposal.sites.iter().collect()),
        section("The accounts that it gets without asking", proposal.accounts.iter().collect()),
        writes,
        steps(
            "These will wait for you each time, since the policy holds them or they need you",
            &proposal.asking,
        ),
        steps(
            "These wait since hb has not stored a part of their path. To let one pass, put its whole path in routine.json",
            &proposal.masked,
        ),
        steps(
            "These have an id in a path. If the site changes it, the run waits for you",
            &proposal.varying,
        ),
        inert_lines(&format!("It runs under {policy}, {}, first on {first}.\n", proposal.when)),
    ];
    Question::new(card.concat(), "Let it run like this unattended?")
}
