//! Turns the result of a task, a routine, a repair or a mend into the end of its run.

use hb_api::{Code, Fault, Result, abridge};
use hb_policy::Keep;
use hb_run::{Ending, Run, log};
use hb_store::mask::mask_text;

const MAX_ANSWER_CHARS: usize = 4000;

/// A successful result is the text that the run's summary starts with.
///
/// An error with `Code::Unfinished`, such as a reached limit, stops the run. Any other fails it.
pub(crate) fn conclude(run: &Run, result: Result<String>) -> Ending {
    let (answer, ending) = match result {
        Ok(answer) => (answer, Ending::Closed),
        Err(fault) if fault.code == Code::Unfinished => (fault.message, Ending::Stopped),
        Err(fault) => {
            // A summary has no separate field for the next step.
            let message = format!("{} {}", fault.message, fault.next).trim().into();
            return Ending::Failed(Fault { message, ..fault });
        }
    };
    run.status.set_progress(fit_in_summary(run, answer));
    ending
}

/// Cuts an answer that is too long for a summary, and saves all of it in the run's folder.
pub(crate) fn fit_in_summary(run: &Run, answer: String) -> String {
    if answer.chars().nth(MAX_ANSWER_CHARS).is_none() {
        return answer;
    }
    let masked = mask_text(&answer, Keep::PlainValues);
    let saved = run.records().files.save(run.id(), "results", "answer.txt", masked.as_bytes());
    let pointer = log::if_unrecorded(saved)
        .map(|path| format!(" The whole answer is {path}, in the run's folder."));
    abridge(&answer, MAX_ANSWER_CHARS) + &pointer.unwrap_or_default()
}
