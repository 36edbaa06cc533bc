//! The `eval` command.

use hb_api::browser::{Evaluated, Output};
use hb_api::{Code, ExactJson, Fault, Remarks, Result, clip};

use super::result::{Returned, origin_guard, serialize};
use crate::attempt::Attempt;
use crate::cdp::methods::{Evaluate, ReleaseObjectGroup};
use crate::performed::{Attachment, AttachmentKind, Performed, truncate};

const OBJECT_GROUP: &str = "eval";

/// The field of the reply that has the result.
const FIELD: &str = "value";

/// Runs `script` in the attempt's bound document. A result that is too long is attached.
pub(crate) async fn eval(script: &str, attempt: &Attempt) -> Result<Performed> {
    let Returned { mut json, inexact } = run(script, attempt).await?;
    let text = json.as_string().unwrap_or_else(|| json.to_string());
    let mut remarks = Remarks::default();
    let start = truncate(FIELD, &text, &mut remarks);
    let mut attachment = None;
    if start.len() < text.len() {
        json = ExactJson::of_string(&start);
        attachment = Some(Attachment { kind: AttachmentKind::Text, bytes: text.into() });
    }
    let output = Output::Evaluated(Evaluated { value: json.into(), path: None, inexact });
    Ok(Performed { output, remarks, attachment })
}

async fn run(script: &str, attempt: &Attempt) -> Result<Returned> {
    let session = attempt.page.session()?;
    let expression = &format!("{} {script}", origin_guard(attempt)?);
    attempt.mark_acted();
    // REPL mode is the console's: `await` works at the top level, and a name can be declared again.
    let call = Evaluate {
        expression,
        context_id: None,
        object_group: Some(OBJECT_GROUP),
        repl_mode: true,
        user_gesture: false,
    };
    let mut evaluation = session.call(call).await?;
    let object_id = evaluation.result.object_id.take();
    if let (Some(object_id), None) = (&object_id, &evaluation.exception_details) {
        evaluation = session.call(serialize(object_id, None)).await?;
    }
    session.send(ReleaseObjectGroup { object_group: OBJECT_GROUP });
    if let Some(exception) = evaluation.exception_details {
        let message = format!("The script threw: {}", clip(&exception.to_text(), 1000));
        return Err(Fault::new(Code::Script, message, "Fix the script, and run it again."));
    }
    if object_id.is_none() {
        return Ok(Returned::from_primitive(&evaluation.result, FIELD));
    }
    Returned::from_serialized(evaluation.result, FIELD).map_err(|why| {
        let message = format!("The script ran, but its result is {why}.");
        Fault::new(Code::Script, message, "Make it return less, as plain data.")
    })
}
