//! Keeps secrets out of a routine's steps, both in a run's record and in the saved routine.

use hb_policy::{Keep, MASK, mask_url};
use hb_routine::{Inputs, RoutineStep, StepAction};
use hb_store::mask::{mask_link, mask_part, mask_strings, mask_text, mask_typed};

const HAS_SECRET: &str =
    "has a secret in its script or in the name of its element, and hb stores no secrets";

/// The URL that `action` opens, or the part of a URL that it waits for.
pub(super) fn url_of(action: &StepAction) -> Option<&str> {
    match action {
        StepAction::Open { url, .. } | StepAction::Wait { url: Some(url), .. } => Some(url),
        _ => None,
    }
}

/// Whether a routine's file may contain this URL.
pub(super) fn is_storable_url(url: &str) -> bool {
    mask_part(url, Keep::PlainValues) == url
}

/// Puts back the URL that [`remove_secrets`] has cut.
pub(super) fn restore_url(action: &mut StepAction, whole: String) {
    match action {
        StepAction::Open { url, is_cut, .. } => (*url, *is_cut) = (whole, false),
        StepAction::Wait { url, .. } => *url = Some(whole),
        _ => {}
    }
}

/// Removes what may not be stored, so that it must be given as an input. `keep` applies to URLs.
///
/// It fails if the secret is somewhere that no input can replace.
pub(super) fn remove_secrets(step: &mut RoutineStep, keep: Keep) -> Result<(), &'static str> {
    match &mut step.action {
        StepAction::Open { url, is_cut, .. } if mask_link(url, keep) != *url => {
            *url = mask_url(url, keep).split('?').next().unwrap_or_default().into();
            *is_cut = true;
        }
        // The step then waits for the part before the secret.
        StepAction::Wait { url: Some(url), .. } => {
            let masked = mask_part(url, keep);
            let common =
                url.chars().zip(masked.chars()).take_while(|(whole, masked)| whole == masked);
            *url = common.map(|(character, _)| character).collect();
        }
        StepAction::Fill { text }
        | StepAction::Type { text }
        | StepAction::Write { text }
        | StepAction::Dialog { text: Some(text), .. }
            if mask_typed(text, Keep::PlainValues) != *text =>
        {
            *text = MASK.into();
        }
        _ => {}
    }
    // A link may be named after its URL, and a script may contain a token.
    let unchecked_action = url_of(&step.action).is_none().then_some(&step.action);
    let rest = serde_json::to_value((&step.target, unchecked_action)).map_err(|_| HAS_SECRET)?;
    let mut masked = rest.clone();
    mask_strings(&mut masked, &|text| mask_text(text, Keep::PlainValues));
    if masked == rest { Ok(()) } else { Err(HAS_SECRET) }
}

/// The inputs of a run, as its record may quote them.
pub(crate) fn masked_inputs(inputs: &Inputs) -> Inputs {
    inputs.iter().map(|(name, value)| (name.clone(), mask_typed(value, Keep::Names))).collect()
}
