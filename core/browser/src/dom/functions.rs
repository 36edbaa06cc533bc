//! Typed bindings for the functions of this folder's scripts, which document what each does.

use hb_api::Result;
use hb_api::browser::{Direction, Picker, ScrollPosition};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::node::Node;
use crate::cdp::types::incoming;

/// Declares methods of [`Node`] as `name(arguments) -> Result = "nameInJavaScript";`.
macro_rules! bind {
    ($call:ident: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $function:literal;)*) => {$(
        pub(crate) async fn $name(&self, $($argument: $type),*) -> Result<$result> {
            self.$call($function, ($($argument,)*)).await
        }
    )*};
}

impl Node {
    bind! { call_for_node:
        control() -> Option<Node> = "control";
        parent() -> Option<Node> = "parent";
        element_at(point: Position) -> Option<Node> = "elementAt";
        focused_element() -> Option<Node> = "focusedElement";
        frame_to_scroll(direction: Direction) -> Option<Node> = "frameToScroll";
        open_picker() -> Option<Node> = "openPicker";
    }

    bind! { call_for_nodes:
        blocks_with(query: &str, limit: usize) -> Vec<Node> = "blocksWith";
    }

    bind! { call:
        text() -> Option<String> = "text";
        html() -> Option<String> = "html";
        value() -> Option<String> = "value";
        attribute(name: &str) -> Option<String> = "attribute";
        visible_inputs() -> Vec<VisibleInput> = "visibleInputs";

        pointer_target(purpose: PointerUse, tries: u32) -> PointerTarget = "pointerTarget";
        has_left(point: Position) -> bool = "hasLeft";
        point_into_frame(point: Position) -> Position = "pointIntoFrame";
        point_out_of_frame(point: Position) -> Position = "pointOutOfFrame";
        area() -> Area = "area";
        area_out_of_frame(area: Area) -> Area = "areaOutOfFrame";
        scroll(direction: Direction, pixels: Option<u32>) -> ScrollPosition = "scroll";

        shown_area() -> Option<[f64; 4]> = "shownArea";
        remember_value(keeps_others: bool) -> () = "rememberValue";
        changed_fields() -> Vec<ChangedField> = "changedFields";

        focus() -> () = "focus";
        focus_field(caret: Caret) -> FocusedField = "focusField";
        require_valid_text(text: &str) -> () = "requireValidText";
        paste(text: &str) -> bool = "paste";
        collapse_selection() -> () = "collapseSelection";
        holds_selection() -> bool = "holdsSelection";
        selected_text() -> Option<String> = "selectedText";
        field_text() -> Option<String> = "fieldText";
        set_picker_value(text: &str) -> () = "setPickerValue";
        is_checked(wanted: bool) -> bool = "isChecked";
        is_select() -> bool = "isSelect";
        require_options(wanted: &[String]) -> () = "requireOptions";
        select_options(wanted: &[String]) -> Vec<String> = "selectOptions";
        is_file_input() -> bool = "isFileInput";
        require_file_count(count: usize) -> () = "requireFileCount";

        describe_picker() -> Picker = "describePicker";
        is_picker_open() -> bool = "isPickerOpen";
        pick(value: &str) -> () = "pick";

        announce_input() -> () = "announceInput";
        run_queued_tasks() -> Timers = "runQueuedTasks";
        wait_for_paint() -> () = "waitForPaint";
        export_storage(origin: &str, room: usize, seconds: f64) -> Storage = "exportStorage";
        import_storage(origin: &str, local: Option<&Value>, databases: Option<&Vec<String>>) -> Imported = "importStorage";
        fetch(url: &str, init: &FetchInit<'_>, max_bytes: usize) -> FetchOutcome = "fetch";
    }
}

/// In CSS pixels, from the top left corner of a frame's viewport.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) x: f64,
    pub(crate) y: f64,
}

/// A rectangle, in the same coordinates as a [`Position`].
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Area {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) width: f64,
    pub(crate) height: f64,
    /// Whether a scrolling container hides some of the content.
    pub(crate) hides_content: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum PointerUse {
    /// The element must be enabled.
    Click,
    Other,
}

/// Where the caret goes when a field gets the focus.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Caret {
    SelectAll,
    AtEnd,
}

#[derive(Serialize)]
pub(crate) struct FetchInit<'a> {
    pub(crate) method: String,
    pub(crate) headers: Vec<[&'a str; 2]>,
    pub(crate) body: Option<&'a str>,
}

/// Whether the latest input has set timers that are due soon.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Timers {
    Pending,
    #[default]
    Done,
}

incoming! {
    PointerTarget {
        point: Position,
        /// The element's left edge, top edge, width and height.
        area: [f64; 4],
        has_scrolled: bool,
        /// Whether it is a checkbox, a radio button or a switch, or the label of one.
        is_toggle: bool,
    }
    ChangedField { label: String, name: String, old: String, new: String }
    FocusedField {
        /// Whether it is a date, colour or range input, whose value is set and not typed.
        is_picker: bool,
        /// Whether a script keeps its text, as in a rich-text or a code editor.
        is_editor: bool,
    }
    VisibleInput { attributes: Vec<String>, label: String }
    Storage {
        /// The keys and values of the local storage.
        local: Vec<Value>,
        /// Each IndexedDB database, as JSON.
        databases: Vec<String>,
        /// The names of the databases that cannot be saved.
        unsaved: Vec<String>,
        /// The bytes that are left for other origins' databases.
        room: usize,
    }
    Imported {
        /// The names of the databases that could not be written.
        failed: Vec<String>,
    }
    FetchOutcome {
        /// If this is set, there was no response and the other fields are empty.
        failure: Option<String>,
        status: u64,
        content_type: String,
        is_refusal: bool,
        base64: String,
    }
}
