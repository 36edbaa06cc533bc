//! The types that several DevTools methods and events share. Field names are the protocol's own.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Real ids have about 32 characters. The limit bounds what a compromised browser can make hb keep.
const MAX_ID_BYTES: usize = 100;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(from = "String")]
        pub(crate) struct $name(String);

        impl From<String> for $name {
            fn from(mut id: String) -> Self {
                id.truncate(id.floor_char_boundary(MAX_ID_BYTES));
                id.shrink_to_fit();
                Self(id)
            }
        }
    )*};
}

ids! {
    /// The default, empty id is that of the browser's own session.
    SessionId;
    /// Also identifies a target, since a tab or an out-of-process frame has the id of its top frame.
    FrameId;
    /// The request of a document has the same id as that document's loader.
    RequestId;
    /// A profile of the browser.
    ContextId;
}

impl SessionId {
    pub(crate) fn is_browser(&self) -> bool {
        self.0.is_empty()
    }
}

/// The protocol's `BackendNodeId`, which identifies a DOM node within its process.
pub(crate) type NodeId = i64;

/// A reply whose fields hb does not read.
#[derive(Default, Deserialize)]
pub(crate) struct Empty {}

/// A JavaScript value: a primitive, a copy of an object, or a handle to one.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RemoteObject {
    pub(crate) r#type: String,
    subtype: String,
    pub(crate) value: Value,
    pub(crate) description: Option<String>,
    pub(crate) object_id: Option<String>,
    preview: ObjectPreview,
}

#[derive(Default, Deserialize)]
struct ObjectPreview {
    overflow: bool,
    properties: Vec<PropertyPreview>,
}

#[derive(Deserialize)]
struct PropertyPreview {
    name: String,
    value: String,
}

impl RemoteObject {
    /// The value as a console would print it.
    pub(crate) fn to_text(&self) -> String {
        let ObjectPreview { overflow, properties } = &self.preview;
        match (&self.value, &self.description) {
            (Value::String(text), _) | (Value::Number(_), Some(text)) => text.clone(),
            (value, _) if !value.is_null() || self.subtype == "null" => value.to_string(),
            _ if !properties.is_empty() && self.subtype != "error" => {
                let pairs = properties.iter().map(|pair| format!("{}: {}", pair.name, pair.value));
                let pairs: Vec<_> = pairs.chain(overflow.then(|| "…".into())).collect();
                format!("{{{}}}", pairs.join(", "))
            }
            (_, description) => description.as_ref().unwrap_or(&self.r#type).clone(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExceptionDetails {
    text: String,
    exception: Option<RemoteObject>,
    /// Counted from 0.
    pub(crate) line_number: u64,
}

impl ExceptionDetails {
    pub(crate) fn to_text(&self) -> String {
        self.exception.as_ref().map_or_else(|| self.text.clone(), RemoteObject::to_text)
    }
}

/// The outcome of running JavaScript.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Evaluation {
    pub(crate) result: RemoteObject,
    pub(crate) exception_details: Option<ExceptionDetails>,
}

/// The protocol's `DOM.Node`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeDescription {
    pub(crate) backend_node_id: NodeId,
    pub(crate) local_name: String,
    /// Names and values, alternating.
    pub(crate) attributes: Vec<String>,
    /// The frame that an `<iframe>` contains. A document element names its own frame.
    pub(crate) frame_id: Option<FrameId>,
    shadow_roots: Vec<ShadowRoot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShadowRoot {
    backend_node_id: NodeId,
    shadow_root_type: String,
}

impl NodeDescription {
    /// Describes an `<input>` that was found without the protocol.
    pub(crate) fn input(attributes: Vec<String>) -> Self {
        Self { local_name: "input".into(), attributes, ..Self::default() }
    }

    /// Describes an element that has no frame, and whose shadow roots do not matter.
    pub(crate) fn element(backend_node_id: NodeId, tag: &str, attributes: Vec<String>) -> Self {
        Self { backend_node_id, local_name: tag.into(), attributes, ..Self::default() }
    }

    /// The value of an attribute, which is empty if the node lacks it.
    pub(crate) fn attribute(&self, wanted: &str) -> &str {
        let mut pairs = self.attributes.as_chunks().0.iter();
        pairs.find(|[name, _]| name == wanted).map_or("", |[_, value]| value)
    }

    /// The shadow root that the page attached, open or closed. Built-in controls have others.
    pub(crate) fn author_shadow_root(&self) -> Option<NodeId> {
        let mut roots = self.shadow_roots.iter();
        roots.find(|root| root.shadow_root_type != "user-agent").map(|root| root.backend_node_id)
    }
}

/// What a page has put in a drag. Its `files` are left out, since only an upload may pass a file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DragData {
    items: Value,
    drag_operations_mask: i64,
}

/// A node of the accessibility tree.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AxNode {
    pub(crate) node_id: String,
    pub(crate) ignored: bool,
    pub(crate) role: AxValue,
    pub(crate) name: AxValue,
    pub(crate) value: AxValue,
    properties: Vec<AxProperty>,
    pub(crate) child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    pub(crate) dom_node: NodeId,
    #[serde(skip)]
    pub(crate) from_dom: DomHints,
}

/// What hb adds to a node, from its element.
#[derive(Default)]
pub(crate) struct DomHints {
    /// `clickable` or `draggable`, for a control whose role does not say that it is one.
    pub(crate) mark: Option<&'static str>,
    /// Such a control's text, which the tree may have hidden.
    pub(crate) text: String,
    /// For a control that has no text, words of its markup.
    pub(crate) icon: String,
}

/// A string, a number or a boolean, depending on the property.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AxValue {
    pub(crate) value: Value,
}

#[derive(Deserialize)]
struct AxProperty {
    name: String,
    value: AxValue,
}

impl AxValue {
    pub(crate) fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }
}

impl AxNode {
    pub(crate) fn property(&self, name: &str) -> &Value {
        let found = self.properties.iter().find(|property| property.name == name);
        found.map_or(&Value::Null, |property| &property.value.value)
    }

    pub(crate) fn set_property(&mut self, name: &str, is_on: bool) {
        self.properties
            .push(AxProperty { name: name.into(), value: AxValue { value: is_on.into() } });
    }

    pub(crate) fn is_frame(&self) -> bool {
        self.role.text().starts_with("Iframe")
    }

    pub(crate) fn is_text_field(&self) -> bool {
        matches!(self.role.text(), "textbox" | "searchbox" | "spinbutton")
            || !self.property("editable").is_null() && self.property("focusable") == true
    }
}

/// The DOM of a whole process. Each name and value in it is an index into `strings`.
#[derive(Deserialize)]
pub(crate) struct DomSnapshot {
    pub(crate) documents: Vec<DocumentSnapshot>,
    pub(crate) strings: Vec<String>,
}

impl DomSnapshot {
    /// The empty string has a negative index.
    pub(crate) fn string(&self, index: &i64) -> &str {
        let found = usize::try_from(*index).ok().and_then(|index| self.strings.get(index));
        found.map_or("", String::as_str)
    }
}

#[derive(Deserialize)]
pub(crate) struct DocumentSnapshot {
    pub(crate) nodes: NodeColumns,
    pub(crate) layout: LayoutColumns,
}

/// Parallel lists, with one entry for each box.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LayoutColumns {
    pub(crate) node_index: Vec<usize>,
    pub(crate) styles: Vec<Vec<i64>>,
    /// The left edge, top edge, width and height, in the page.
    pub(crate) bounds: Vec<[f64; 4]>,
}

/// The indices of the nodes for which something is true, in rising order.
#[derive(Default, Deserialize)]
pub(crate) struct NodeSet {
    pub(crate) index: Vec<usize>,
}

/// Parallel lists, with one entry for each node.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeColumns {
    pub(crate) backend_node_id: Vec<NodeId>,
    pub(crate) parent_index: Vec<i64>,
    pub(crate) node_name: Vec<i64>,
    pub(crate) node_value: Vec<i64>,
    pub(crate) is_clickable: NodeSet,
    pub(crate) input_checked: NodeSet,
    pub(crate) attributes: Vec<Vec<i64>>,
}

/// Declares structs that are read from the browser, with the protocol's camel-case field names.
macro_rules! incoming {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Default, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub(crate) $field: $type),* }
    )*};
}

pub(crate) use incoming;
