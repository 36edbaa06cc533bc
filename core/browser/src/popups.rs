//! Finds the popups that the live view cannot show, and passes on the user's answers to them.

use hb_api::browser::{Picker, PopupKind};
use hb_api::{Code, Fault, Result, clip};
use hb_control::Verb;

use crate::acting::note_user_action;
use crate::cdp::methods::{KeyEvent, KeyEventKind, Navigate, Reload, SetFileInputFiles};
use crate::dom::{Dom, Node};
use crate::interception::Interceptor;
use crate::page::Page;
use crate::settle::wait_for_document;
use crate::state::{Control, OpenPopup};

const MAX_OPTIONS: usize = 10_000;
const MAX_LABEL_CHARS: usize = 200;

const ESCAPE: KeyEvent<'_> = KeyEvent {
    r#type: KeyEventKind::RawKeyDown,
    key: "Escape",
    code: "Escape",
    text: "",
    windows_virtual_key_code: 27,
    modifiers: 0,
};

/// The current tab's popup. Each answer names the popup by its id, and fails if that has closed.
pub struct Popups<'a> {
    pub(crate) page: &'a Page,
    pub(crate) interceptor: &'a Interceptor,
}

impl Popups<'_> {
    /// Loads the page again with this login, but sends no form again. The caller has turned interception on.
    pub async fn log_in(&self, id: u64, user: String, password: String) -> Result<()> {
        // Chromium reports the refusal before it shows that page, and refuses a reload in between.
        wait_for_document(self.page).await;
        let popup = self.take(id, |kind| *kind == PopupKind::Login)?;
        self.interceptor.offer_login(popup.shown.site.into_data(), user, password);
        note_user_action(self.page, Verb::Click);
        let session = self.page.session()?;
        if let Some(url) = &popup.posted_to {
            session.send(Navigate { url });
            return Ok(());
        }
        session.call(Reload {}).await.map(drop).inspect_err(|_| self.interceptor.withdraw_login())
    }

    /// `files` are paths in the sandbox.
    pub async fn choose_files(&self, id: u64, files: &[String]) -> Result<()> {
        let popup = self.take(id, |kind| matches!(kind, PopupKind::Files { .. }))?;
        let input = self.control_of(&popup).await?;
        let backend_node_id = input.describe().await?.backend_node_id;
        note_user_action(self.page, Verb::Upload);
        input.announce_input().await?;
        input.session.call(SetFileInputFiles { backend_node_id, files }).await.map(drop)
    }

    pub async fn pick(&self, id: u64, value: &str) -> Result<()> {
        let popup = self.take(id, |kind| matches!(kind, PopupKind::Picker(_)))?;
        let control = self.control_of(&popup).await?;
        // The answer is a place in the list that the user has seen.
        let picker = bounded(control.describe_picker().await?);
        if !has_options_of(&popup, &picker) {
            let shown = popup.control.ok_or_else(has_closed)?;
            self.page.state.lock().open_popup(shown, PopupKind::Picker(picker));
            self.page.state.notify();
            let message = "The page has changed the list, so nothing was chosen.";
            return Err(Fault::new(Code::StaleRef, message, "Choose again."));
        }
        close_picker(self.page, &control).await?;
        note_user_action(self.page, Verb::Select);
        control.pick(value).await
    }

    pub async fn cancel(&self, id: u64) -> Result<()> {
        let popup = self.take(id, |_| true)?;
        match self.control_of(&popup).await {
            Ok(control) => close_picker(self.page, &control).await,
            Err(_) => Ok(()),
        }
    }

    fn take(&self, id: u64, fits: impl FnOnce(&PopupKind) -> bool) -> Result<OpenPopup> {
        let is_meant = |popup: &mut OpenPopup| popup.shown.id == id && fits(&popup.shown.kind);
        let popup = self.page.with_tab(|tab| tab.popup.take_if(is_meant))?;
        self.page.state.notify();
        popup.ok_or_else(has_closed)
    }

    async fn control_of(&self, popup: &OpenPopup) -> Result<Node> {
        let Control { frame, node } = popup.control.as_ref().ok_or_else(has_closed)?;
        Dom(self.page).by_id(frame, *node).await
    }
}

/// Shows the user the picker that their last input has opened, or takes away the one that it has closed.
pub(crate) async fn look_for_picker(page: &Page) -> Result<()> {
    let mut found = None;
    for (node, _) in Dom(page).path_to(None).await? {
        if let Some(picker) = node.open_picker().await? {
            let control = Control {
                frame: picker.frame.clone(),
                node: picker.describe().await?.backend_node_id,
            };
            found = Some((control, bounded(picker.describe_picker().await?)));
        }
    }
    let state = &mut *page.state.lock();
    let shown = &mut page.tab(state)?.popup;
    match found {
        Some((control, picker))
            if shown.as_ref().is_some_and(|popup| {
                popup.control.as_ref() == Some(&control) && has_options_of(popup, &picker)
            }) => {}
        Some((control, picker)) => state.open_popup(control, PopupKind::Picker(picker)),
        None => drop(shown.take_if(|popup| matches!(popup.shown.kind, PopupKind::Picker(_)))),
    }
    page.state.notify();
    Ok(())
}

fn has_options_of(popup: &OpenPopup, picker: &Picker) -> bool {
    matches!(&popup.shown.kind, PopupKind::Picker(shown) if shown.options == picker.options)
}

fn bounded(mut picker: Picker) -> Picker {
    picker.options.truncate(MAX_OPTIONS);
    let Picker { r#type, value, min, max, step, options } = &mut picker;
    let of_options = options.iter_mut().flat_map(|option| [&mut option.value, &mut option.label]);
    for text in [r#type, value, min, max, step].into_iter().chain(of_options) {
        *text = clip(text.as_data(), MAX_LABEL_CHARS).into();
    }
    picker
}

/// Closes the popups that the user has left open, which would take the agent's keys. A login is asked for again.
pub(crate) async fn close_popup(page: &Page) -> Result<()> {
    let popup = page.with_tab(|tab| tab.popup.take_if(|popup| popup.control.is_some()))?;
    let Some(Control { frame, node }) = popup.and_then(|popup| popup.control) else {
        return Ok(());
    };
    close_picker(page, &Dom(page).by_id(&frame, node).await?).await
}

/// An open picker takes the key, so the page does not see it.
async fn close_picker(page: &Page, control: &Node) -> Result<()> {
    if control.is_picker_open().await? {
        page.session()?.call(ESCAPE).await?;
    }
    Ok(())
}

fn has_closed() -> Fault {
    Fault::new(
        Code::StaleRef,
        "The page no longer asks for that.",
        "Look at the page, and try again.",
    )
}
