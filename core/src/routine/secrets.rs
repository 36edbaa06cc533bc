//! Keeps secrets out of a routine's steps, both as the records note them and as they are saved.

use hb_policy::{Keep, MASK, mask_url};
use hb_records::{mask_link, mask_part, mask_strings, mask_text, mask_typed};
use hb_routine::{Action, Inputs, Step};
use serde_json::json;

/// The URL in `action`, or the part of one that it waits for.
pub(crate) fn url_of(action: &Action) -> Option<&str> {
    match action {
        Action::Open { url, .. } | Action::Wait { url: Some(url), .. } => Some(url),
        _ => None,
    }
}

/// Whether a routine's file may have this URL.
pub(crate) fn is_plain(url: &str) -> bool {
    mask_part(url, Keep::PlainValues) == url
}

/// Puts back the URL that `withhold` has cut.
pub(super) fn restore(action: &mut Action, whole: String) {
    match action {
        Action::Open { url, is_cut, .. } => (*url, *is_cut) = (whole, false),
        Action::Wait { url, .. } => *url = Some(whole),
        _ => {}
    }
}

/// Takes out what may not be stored, so that it must be given as an input. `keep` is for URLs.
///
/// The error says why the step is of no use without its secret.
pub(crate) fn withhold(step: &mut Step, keep: Keep) -> Result<(), &'static str> {
    match &mut step.action {
        Action::Open { url, is_cut, .. } if mask_link(url, keep) != *url => {
            let masked = mask_url(url, keep);
            (*url, *is_cut) = (masked.split('?').next().unwrap_or_default().into(), true);
        }
        // To wait for the start of the same text is the nearest thing.
        Action::Wait { url: Some(url), .. } => {
            let masked = mask_part(url, keep);
            let pairs = url.chars().zip(masked.chars());
            *url = pairs.take_while(|(own, kept)| own == kept).map(|(own, _)| own).collect();
        }
        Action::Fill { text }
        | Action::Type { text }
        | Action::Write { text }
        | Action::Dialog { text: Some(text), .. }
            if mask_typed(text, Keep::PlainValues) != *text =>
        {
            *text = MASK.into();
        }
        _ => {}
    }
    // A link may be named after its URL, and a script may have a token in it.
    let rest = json!([&step.target, url_of(&step.action).is_none().then_some(&step.action)]);
    let mut masked = rest.clone();
    mask_strings(&mut masked, &|text| mask_text(text, Keep::PlainValues));
    if masked == rest {
        Ok(())
    } else {
        Err("has a secret in its script, or in the words that it goes by, and hb stores none")
    }
}

/// The inputs of a run, as its record may quote them.
pub(crate) fn masked_inputs(inputs: &Inputs) -> Inputs {
    inputs.iter().map(|(name, value)| (name.clone(), mask_typed(value, Keep::Names))).collect()
}
