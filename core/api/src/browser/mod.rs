//! The browser's commands and their results.

mod command;
mod journal;
mod key;
mod locator;
mod mouse;
mod output;
mod page;
mod popup;
pub mod scheme;
mod user_input;

pub use self::command::{Answer, Command, Direction, Need, Property, Ref, Since};
pub use self::journal::{JournalEntry, JournalItem, JournalPage, LoggedRequest};
pub use self::key::{Key, chord, modifier_bits};
pub use self::locator::{Hop, Locator, escape_refs, quoted};
pub use self::mouse::{Button, Motion, PicturePoint, Point};
pub use self::output::{
    Evaluated, Fetched, Found, FrameInfo, Inexact, InexactValue, Output, PropertyValue, Screenshot,
    ScrollPosition, Snapshot, View,
};
pub use self::page::{
    BrowserWindow, Dialog, Download, DownloadState, PageDialog, PageState, Refusal, TabInfo,
    WindowTab,
};
pub use self::popup::{ChosenFile, Picker, PickerOption, Popup, PopupAnswer, PopupKind};
pub use self::user_input::{Input, Transition};
use crate::text::{Render, Text};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Renders each item, or says that there are no such `things`.
fn render_list(things: &str, items: &[impl Render], text: &mut Text) {
    if items.is_empty() {
        text.fenced(|_| format!("No {things}."));
    }
    items.iter().for_each(|item| item.render(text));
}
