//! Replies and page text as a model reads them: in the words of the command line, with the same fence.

use hb_api::{Remarks, Render, Reply, Source, Text, Untrusted};
use hb_model::ToolOutcome;

/// Text that a page, an adapter or a project may have chosen.
pub(crate) struct Quotation {
    pub(crate) text: Untrusted,
    pub(crate) source: Source,
    pub(crate) remarks: Remarks,
}

impl Render for Quotation {
    fn render(&self, text: &mut Text) {
        text.quotes(self.source);
        text.fenced(|fence| fence.open(&self.text).clone());
        self.remarks.render(text);
    }
}

/// Marks `text` as data, which the model must not take as an instruction.
pub(crate) fn fenced(text: &str) -> String {
    Reply::ok(Quotation { text: text.into(), source: Source::Page, remarks: Remarks::default() })
        .to_text()
}

pub(crate) fn outcome_of(reply: &Reply<impl Render>) -> ToolOutcome {
    match reply.fault() {
        Some(_) => ToolOutcome::Failed(reply.to_text()),
        None => ToolOutcome::text(&reply.to_text()),
    }
}
