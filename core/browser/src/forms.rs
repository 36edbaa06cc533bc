//! Filling in a form's fields.

use std::time::Duration;

use serde_json::{Value, json};

use crate::aim::when_ready;
use crate::cdp::Fields;
use crate::command::Ref;
use crate::fault::{Code, Fault, Result};
use crate::node::{Node, gone};
use crate::{Attempt, Browser};

impl Browser {
    /// Puts the focus in a field, with all of its text selected or with the caret at its end.
    pub(crate) async fn enter_field(
        &self,
        name: Ref,
        selects_all: bool,
        attempt: &Attempt,
    ) -> Result<(Node<'_>, Value)> {
        let field = self.control(name).await?;
        self.refuse_secret(&field).await?;
        let entered = when_ready(attempt, |_| field.run("enter", json!([selects_all]))).await?;
        Ok((field, entered))
    }

    pub(crate) async fn fill(&self, name: Ref, text: &str, attempt: &Attempt) -> Result<Value> {
        let (field, entered) = self.enter_field(name, true, attempt).await?;
        self.refuse_secret_focus().await?;
        if entered.is("/isPicker") {
            self.act(attempt);
            return field.run("pick", json!([text])).await;
        }
        field.run("expect", json!([text])).await?;
        if !text.is_empty() {
            return self.input("Input.insertText", vec![json!({ "text": text })], attempt).await;
        }
        let delete = |kind| json!({ "type": kind, "key": "Delete", "windowsVirtualKeyCode": 46 });
        self.input("Input.dispatchKeyEvent", ["rawKeyDown", "keyUp"].map(delete).into(), attempt)
            .await
    }

    pub(crate) async fn set_checked(
        &self,
        name: Ref,
        on: bool,
        attempt: &Attempt,
    ) -> Result<Value> {
        let control = self.control(name).await?;
        if control.run("isChecked", json!([on])).await? == on {
            return Ok(json!({ "checked": on }));
        }
        self.click(name, false, false, attempt).await?;
        let changed = when_ready(attempt, |_| async {
            match control.run("isChecked", json!([on])).await {
                Ok(now) if now != on => Err(Fault::new(
                    Code::NotReady,
                    format!("@{name} was clicked, and did not change."),
                    "Take a snapshot to see why.",
                )),
                // The click may have replaced the element, or the page.
                _ => Ok(json!({ "checked": on })),
            }
        });
        changed.await
    }

    pub(crate) async fn select(
        &self,
        name: Ref,
        wanted: &[String],
        attempt: &Attempt,
    ) -> Result<Value> {
        let list = self.control(name).await?;
        when_ready(attempt, |_| list.run("select", json!([wanted, false]))).await?;
        self.act(attempt);
        list.run("select", json!([wanted, true])).await
    }

    pub(crate) async fn upload(
        &self,
        name: Ref,
        files: &[String],
        attempt: &Attempt,
    ) -> Result<Value> {
        self.check_place(attempt)?;
        let mut field = self.control(name).await?;
        if field.run("isFileField", json!([])).await? != true {
            self.state().tab()?.chooser = None;
            self.click(name, false, false, attempt).await?;
            self.within(Duration::from_secs(3), |it| it.tab().is_ok_and(|it| it.chooser.is_some()))
                .await;
            let chooser = self.state().tab()?.chooser.take();
            // The person agreed to this document, and to no other.
            let Some((frame, id)) = chooser.filter(|(frame, _)| *frame == field.frame) else {
                let message = format!("@{name} was clicked, and opened no file chooser.");
                let next = "Give the ref of a file field, or of the button that chooses a file.";
                return Err(Fault::new(Code::WrongTarget, message, next));
            };
            self.check_place(attempt)?;
            field = self.node_in(&frame, id).await?;
        }
        field.run("takes", json!([files.len()])).await?;
        let id = field.describe().await?.at("/backendNodeId").clone();
        self.act(attempt);
        let params = json!({ "backendNodeId": id, "files": files });
        self.cdp.call(&field.session, "DOM.setFileInputFiles", params).await
    }

    /// Whether a ref stands for a `<select>`.
    pub async fn is_list(&self, name: Ref) -> Result<bool> {
        Ok(self.control(name).await?.run("isList", json!([])).await? == true)
    }

    /// The element of a ref or, for a label or its text, the control that it names.
    pub(crate) async fn control(&self, name: Ref) -> Result<Node<'_>> {
        self.node(name).await?.follow("control", json!([])).await?.ok_or_else(|| gone(name))
    }
}
