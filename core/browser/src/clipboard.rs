//! The sandbox's clipboard, which all of its pages share.
//!
//! It is read and cleared in a blank page of hb's own, so that no site sees that or gets a permission.

use hb_api::{Fault, Result};

use crate::cdp::Session;
use crate::cdp::methods::{
    AttachToTarget, CloseTarget, CreateBrowserContext, CreateTargetIn, Evaluate, KeyEvent,
    KeyEventKind, Navigate, SetFocusEmulation,
};
use crate::cdp::types::FrameId;
use crate::page::Page;

const RECEIVE_PASTE: &str = r#"document.onpaste = (event) => { self.pasted = event.clipboardData.getData("text/plain") };
    document.body.appendChild(document.createElement("textarea")).focus()"#;

const COPY_NOTHING: &str = r#"document.oncopy = (event) => { event.clipboardData.setData("text/plain", ""); event.preventDefault() };
    document.execCommand("copy")"#;

const CONTROL_V: KeyEvent<'_> = KeyEvent {
    r#type: KeyEventKind::RawKeyDown,
    key: "v",
    code: "KeyV",
    text: "",
    windows_virtual_key_code: b'V' as u32,
    modifiers: 2,
};

/// A page that is closed when this is dropped, even if its work has failed or was cancelled.
pub(crate) struct TemporaryPage {
    pub(crate) browser: Session,
    pub(crate) target: FrameId,
}

pub(crate) struct Clipboard<'a>(pub(crate) &'a Page);

impl Clipboard<'_> {
    pub(crate) async fn text(&self) -> Result<String> {
        let (_page, session) = self.open_page().await?;
        paste(&session).await
    }

    pub(crate) async fn clear(&self) -> Result<()> {
        let (_page, session) = self.open_page().await?;
        let has_copied = session.call(evaluate(COPY_NOTHING)).await?.result.value == true;
        // A page that closes at once may lose what it has copied. A site may already have written again.
        paste(&session).await?;
        match has_copied {
            true => Ok(()),
            false => Err(Fault::browser("its clipboard was not cleared")),
        }
    }

    async fn open_page(&self) -> Result<(TemporaryPage, Session)> {
        let browser = self.0.cdp.browser();
        if self.0.state.lock().own_context.is_none() {
            let created = browser.call(CreateBrowserContext {}).await?;
            self.0.state.lock().own_context.get_or_insert(created.browser_context_id);
        }
        let browser_context_id = &self.0.state.lock().own_context.clone().unwrap_or_default();
        let created =
            browser.call(CreateTargetIn { url: "about:blank", browser_context_id }).await?;
        let page = TemporaryPage { browser, target: created.target_id };
        let attached =
            page.browser.call(AttachToTarget { target_id: &page.target, flatten: true }).await?;
        let session = self.0.cdp.session(&attached.session_id);
        // A new page may not have its document or the focus yet, and needs both to use the clipboard.
        session.call(Navigate { url: "about:blank" }).await?;
        session.call(SetFocusEmulation { enabled: true }).await?;
        Ok((page, session))
    }
}

impl Drop for TemporaryPage {
    fn drop(&mut self) {
        self.browser.send(CloseTarget { target_id: &self.target });
    }
}

async fn paste(session: &Session) -> Result<String> {
    session.call(evaluate(RECEIVE_PASTE)).await?;
    session.call(CONTROL_V).await?;
    let pasted = session.call(evaluate("self.pasted")).await?.result.value;
    Ok(pasted.as_str().unwrap_or_default().into())
}

fn evaluate(expression: &str) -> Evaluate<'_> {
    Evaluate { expression, user_gesture: true, ..Evaluate::default() }
}
