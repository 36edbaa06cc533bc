//! Filling in, checking, selecting and uploading.

use std::time::Duration;

use hb_api::browser::{Motion, Output, Ref};
use hb_api::{Code, Fault, Result, Untrusted};

use super::fill::Fill;
use super::keyboard::{Keyboard, MAX_TYPED_CHARS};
use super::mouse::Mouse;
use crate::acting::remember_field;
use crate::attempt::Attempt;
use crate::cdp::methods::SetFileInputFiles;
use crate::dom::{Caret, Dom, FocusedField, Node};
use crate::guards::Secrets;
use crate::performed::Performed;
use crate::state::State;

const FILE_CHOOSER_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Forms<'a>(pub(crate) &'a Attempt);

impl Forms<'_> {
    /// Replaces the text of a field.
    pub(crate) async fn fill(&self, target: Ref, text: &str) -> Result<Performed> {
        let (field, focused) = self.focus_field(target, Caret::SelectAll).await?;
        Secrets(&self.0.page).refuse_focused_field().await?;
        if focused.is_picker {
            self.0.mark_acted();
            return field.set_picker_value(text).await.map(Into::into);
        }
        field.require_valid_text(text).await?;
        let fill = Fill { attempt: self.0, field: &field, text };
        let remarks =
            if focused.is_editor { fill.in_editor().await } else { fill.in_field().await }?;
        Ok(Performed { remarks, ..Performed::default() })
    }

    /// Types key by key at the end of a field.
    pub(crate) async fn append(&self, target: Ref, text: &str) -> Result<()> {
        if text.chars().count() > MAX_TYPED_CHARS {
            let message = format!("`type` takes at most {MAX_TYPED_CHARS} characters.");
            return Err(Fault::new(Code::Usage, message, "Use `fill` for a long text."));
        }
        if self.focus_field(target, Caret::AtEnd).await?.1.is_editor {
            Keyboard(self.0).press_chord("Control+End").await?;
        }
        Keyboard(self.0).type_keys(text).await
    }

    async fn focus_field(&self, target: Ref, caret: Caret) -> Result<(Node, FocusedField)> {
        let field = Dom(&self.0.page).control(target).await?;
        Secrets(&self.0.page).refuse_field(&field).await?;
        remember_field(&self.0.page, &field).await;
        let focused = self.0.when_ready(|_| field.focus_field(caret)).await?;
        Ok((field, focused))
    }

    pub(crate) async fn set_checked(&self, target: Ref, checked: bool) -> Result<Output> {
        let control = Dom(&self.0.page).control(target).await?;
        if control.is_checked(checked).await? != checked {
            self.click(target).await?;
            let changing = self.0.when_ready(|_| async {
                // An error counts as a change, since the click may have replaced the element.
                if control.is_checked(checked).await.unwrap_or(checked) == checked {
                    return Ok(());
                }
                let message = format!("@{target} was clicked, and did not change.");
                Err(Fault::new(Code::NotReady, message, "Take a snapshot to see why."))
            });
            changing.await?;
        }
        Ok(Output::Checked { checked })
    }

    pub(crate) async fn select(&self, target: Ref, options: &[String]) -> Result<Output> {
        let select = Dom(&self.0.page).control(target).await?;
        self.0.when_ready(|_| select.require_options(options)).await?;
        remember_field(&self.0.page, &select).await;
        self.0.mark_acted();
        let labels = select.select_options(options).await?;
        Ok(Output::Selected { selected: labels.into_iter().map(Untrusted::new).collect() })
    }

    /// `files` are paths in the sandbox.
    pub(crate) async fn upload(&self, target: Ref, files: &[String]) -> Result<()> {
        self.0.require_bound_document()?;
        let mut input = Dom(&self.0.page).control(target).await?;
        if !input.is_file_input().await? {
            input = self.open_file_chooser(target, &input).await?;
        }
        input.require_file_count(files.len()).await?;
        let backend_node_id = input.describe().await?.backend_node_id;
        self.0.mark_acted();
        input.announce_input().await?;
        input.session.call(SetFileInputFiles { backend_node_id, files }).await.map(drop)
    }

    /// Clicks a button, and returns the file input whose chooser that opened.
    async fn open_file_chooser(&self, target: Ref, button: &Node) -> Result<Node> {
        let page = &self.0.page;
        page.with_tab(|tab| tab.file_chooser = None)?;
        self.click(target).await?;
        let is_open =
            |state: &mut State| page.tab(state).is_ok_and(|tab| tab.file_chooser.is_some());
        page.state.within(FILE_CHOOSER_TIMEOUT, is_open).await;
        let chooser = page.with_tab(|tab| tab.file_chooser.take())?;
        // The user approved the upload for the button's document, and for no other.
        let Some(chooser) = chooser.filter(|chooser| chooser.frame == button.frame) else {
            let message = format!("@{target} was clicked, and opened no file chooser.");
            let next = "Give the ref of a file field, or of the button that chooses a file.";
            return Err(Fault::new(Code::WrongTarget, message, next));
        };
        self.0.require_bound_document()?;
        Dom(page).by_id(&chooser.frame, chooser.node).await
    }

    async fn click(&self, target: Ref) -> Result<()> {
        Mouse(self.0).on_element(target, &Motion::LEFT_CLICK).await
    }
}
