//! What the user reads before they approve an adapter.

use hb_api::clip;
use hb_api::review::AdapterReview;
use hb_prompt::Terminal;

use super::Question;

pub(crate) fn adapter_review(review: &AdapterReview, terminal: &Terminal) -> Question {
    let [name, source, file] =
        [&review.name, &review.source, &review.file].map(|text| clip(text, 4096));
    let (state, code) = match &review.changes {
        Some(changes) => (
            "has changed since you approved it, and approving it revokes any grants that it had",
            changes,
        ),
        None => ("is new", &review.code),
    };
    let quoted = terminal.quote(&code.as_data().replace('\t', "    "));
    let access = match (review.read_only, review.was_read_only) {
        (true, _) => "It is read-only: its writes and its other hosts wait for you.",
        (false, Some(true)) => {
            "It is NO LONGER read-only: it can write wherever the policy allows."
        }
        (false, _) => "It is not read-only: it can write wherever the policy allows.",
    };
    let domain = clip(review.domain.as_deref().unwrap_or("a blank page"), 300);
    // Long code scrolls out of view, so the facts come after it.
    Question::new(
        format!(
            "hb: the adapter {name} {state}\n{quoted}  From {source}: {file}\n  It runs on {domain}. {access}\n"
        ),
        format!("Review all {} quoted rows above. Approve {name}?", quoted.lines().count()),
    )
}
