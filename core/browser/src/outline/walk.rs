//! Reduces an accessibility tree to the items that tell an agent something.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use hb_api::browser::{escape_refs, quoted};
use hb_api::clip;
use serde_json::{Number, Value};
use url::{Position, Url};

use super::item::{Item, ItemSource, collapse_whitespace};
use super::spans::Span;
use crate::cdp::types::{AxNode, FrameId, NodeId};
use crate::secret::HIDDEN;

/// Bounds the recursion. Chromium's own parser nests elements no deeper than 512.
const MAX_DEPTH: usize = 300;

/// The first integer whose successor an `f32` cannot represent.
const FIRST_ROUNDED_INTEGER: f32 = 16_777_216.0;

/// The levels below a table: row group, row and cell.
const LEVELS_TO_CELLS: usize = 3;

const MAX_HINT_CHARS: usize = 60;

const TOO_DEEP: &str = "nested too deeply to show";

#[rustfmt::skip]
const CONTROL_ROLES: &[&str] = &[
    "button", "link", "textbox", "searchbox", "checkbox", "radio", "combobox", "listbox", "option",
    "slider", "spinbutton", "switch", "tab", "menuitem", "menuitemcheckbox", "menuitemradio",
    "treeitem", "disclosuretriangle", "colorwell", "date", "datetime", "inputtime", "video",
    "audio", "canvas",
];

/// These get a ref so that a snapshot can be scoped to them.
#[rustfmt::skip]
const REGION_ROLES: &[&str] = &[
    "main", "navigation", "banner", "contentinfo", "complementary", "search", "form", "region",
    "article", "dialog", "alertdialog", "table", "grid", "treegrid", "tree", "menu", "tabpanel",
    "iframe",
];

/// These get no item, and their text joins the text around them.
#[rustfmt::skip]
const INLINE_ROLES: &[&str] = &[
    "strong", "emphasis", "code", "mark", "time", "superscript", "subscript", "abbr", "insertion",
    "ruby",
];

/// These get no item either, but their text has a line of its own.
#[rustfmt::skip]
const BLOCK_ROLES: &[&str] = &[
    "generic", "none", "paragraph", "labeltext", "legend", "rowgroup", "section", "sectionheader",
    "sectionfooter", "rootwebarea", "menulistpopup", "layouttable", "descriptionlist", "figcaption",
    "pre", "details",
];

/// The accessibility tree of one frame, with what the DOM adds to it.
#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) frame: Arc<FrameId>,
    pub(crate) document: u64,
    pub(crate) url: Option<Url>,
    /// The root's key in `nodes`.
    pub(crate) root: String,
    pub(crate) nodes: HashMap<String, AxNode>,
    /// The keys of the nodes that are secret fields.
    pub(crate) secret_fields: HashSet<String>,
    pub(crate) spans: Arc<HashMap<NodeId, Span>>,
    /// The tree inside each `<iframe>` that could be read.
    pub(crate) subframes: HashMap<NodeId, Tree>,
    /// Whether the frames inside it were skipped because of the limit on nesting.
    pub(crate) is_at_depth_limit: bool,
    /// Whether it, or a frame inside it, did not answer in time.
    pub(crate) lacks_slow_frame: bool,
    /// The worst of this frame and of those inside it.
    pub(crate) coverage: Coverage,
}

/// How much a tree has of what was asked for, from best to worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coverage {
    #[default]
    Whole,
    /// All the accessibility nodes, but nothing of what the DOM adds.
    WithoutDom,
    /// Only some of those nodes.
    Cut,
}

/// The outline of a tree, or of the part under the DOM node `scope`. `None` if that is not in it.
pub(crate) fn outline(tree: Tree, scope: Option<NodeId>) -> Option<Vec<Item>> {
    let root = match scope {
        Some(scope) => tree.nodes.iter().find(|(_, node)| node.dom_node == scope)?.0.clone(),
        None => tree.root.clone(),
    };
    Some(Walk::new(tree).items(&[root], 0))
}

/// Whether the tree itself says that `node` can be operated.
pub(super) fn is_control(node: &AxNode) -> bool {
    let role = node.role.text();
    CONTROL_ROLES.iter().any(|listed| listed.eq_ignore_ascii_case(role))
        || node.property("focusable") == true && role != "RootWebArea"
}

struct Walk {
    tree: Tree,
    /// Whether the walk is among the options of a closed `<select>`, which cannot be clicked.
    is_in_popup: bool,
    /// Whether the nearest layout table has a cell that spans rows. Then all its rows must be shown.
    keeps_rows: bool,
}

impl Walk {
    fn new(tree: Tree) -> Self {
        Self { tree, is_in_popup: false, keeps_rows: false }
    }

    fn items(&mut self, ids: &[String], depth: usize) -> Vec<Item> {
        let mut items = Vec::new();
        ids.iter().for_each(|id| self.visit(id, depth, &mut items));
        for text in items.iter_mut().filter(|item| item.is_text()) {
            text.name = collapse_whitespace(&text.name);
        }
        items.retain(|item| !item.is_text() || !item.name.is_empty());
        // A label's text is also the name of the control beside it, so only the control is kept.
        items.dedup_by(|second, first| {
            let is_plain = |item: &Item| item.is_text() && !item.is_control;
            let repeats = first.name == second.name
                && (is_plain(first) && second.is_control || is_plain(second) && first.is_control);
            if repeats && is_plain(first) {
                std::mem::swap(first, second);
            }
            repeats
        });
        describe_by_neighbours(&mut items);
        items
    }

    fn visit(&mut self, id: &str, depth: usize, items: &mut Vec<Item>) {
        // Removing each node as it is visited breaks any cycle.
        let Some(node) = self.tree.nodes.remove(id) else { return };
        // Chromium takes a small table without headers for layout, even if it holds data.
        let is_layout = matches!(node.role.text(), "LayoutTableRow" | "LayoutTableCell");
        let role = node.role.text().to_lowercase();
        let role = if is_layout { role.replace("layouttable", "") } else { role };
        let is_one_of = |roles: &[&str]| roles.contains(&&*role);
        let frame = self.tree.frame.clone();
        let source = ItemSource { frame, document: self.tree.document, node: node.dom_node };
        if depth > MAX_DEPTH {
            return items.push(Item::placeholder(TOO_DEEP, source));
        }
        match &*role {
            "inlinetextbox" => return,
            "listmarker" if !node.name.text().contains(char::is_alphanumeric) => return,
            "statictext" if matches!(node.name.text(), "• " | "◦ " | "■ ") => return,
            "linebreak" => return end_line(items),
            "statictext" | "listmarker" if !node.ignored => {
                return add_text(items, node.name.text(), &source);
            }
            "superscript" => add_text(items, "^", &source),
            "subscript" => add_text(items, "_", &source),
            _ => {}
        }
        let is_marked = node.from_dom.mark.is_some();
        let is_focusable = node.property("focusable") == true && role != "rootwebarea";
        let is_named_generic = role == "generic" && !node.name.text().is_empty();
        let is_block = is_one_of(BLOCK_ROLES) && !is_named_generic && !is_focusable;
        let is_plain = is_block || is_one_of(INLINE_ROLES);
        if node.ignored || is_plain && !is_marked {
            let separate = |items: &mut Vec<Item>| match items.last_mut() {
                // An ignored node is usually a box of its own, such as a flex item.
                Some(last) if last.is_unfinished && node.ignored => last.name.push(' '),
                Some(last) if is_block => last.is_unfinished = false,
                _ => {}
            };
            separate(items);
            self.visit_children_in_place(&node, &role, depth, items);
            return separate(items);
        }
        let is_region = is_one_of(REGION_ROLES) || node.is_frame();
        let is_control = !self.is_in_popup && !is_region && (is_control(&node) || is_marked);
        let mut item = Item {
            name: collapse_whitespace(node.name.text()),
            details: self.details(id, &node),
            source,
            is_control,
            is_unmarked: is_marked,
            needs_ref: is_control || is_region,
            children: self.children(&node, &role, depth),
            role: if is_plain { "generic".into() } else { displayed_role(&node, role) },
            is_unfinished: false,
        };
        item.remove_repeated_text();
        if is_marked {
            item.show_as_text_if_possible(&node.from_dom.text);
        }
        let is_empty = item.name.is_empty() && item.is_leaf() && node.value.value.is_null();
        let is_optional_row = is_layout && item.role == "row" && !self.keeps_rows && !is_marked;
        if is_optional_row && (item.children.len() < 2 || !item.is_flat_row()) {
            let unwrap_cell = |child: Item| match child.is_cell() && !child.needs_ref {
                true => child.children,
                false => vec![child],
            };
            end_line(items);
            items.extend(item.children.into_iter().flat_map(unwrap_cell));
            end_line(items);
        } else if item.needs_ref || item.is_cell() || !is_empty {
            items.push(item);
        }
    }

    /// Adds the children of a node that gets no item of its own.
    fn visit_children_in_place(
        &mut self,
        node: &AxNode,
        role: &str,
        depth: usize,
        items: &mut Vec<Item>,
    ) {
        let was_in_popup = self.is_in_popup;
        let kept_rows = self.keeps_rows;
        self.is_in_popup |= role == "menulistpopup";
        if role == "layouttable" {
            self.keeps_rows = self.has_row_span(node, LEVELS_TO_CELLS);
        }
        node.child_ids.iter().for_each(|id| self.visit(id, depth + 1, items));
        self.is_in_popup = was_in_popup;
        self.keeps_rows = kept_rows;
    }

    /// Whether a cell at most `levels` below `node` spans rows.
    fn has_row_span(&self, node: &AxNode, levels: usize) -> bool {
        let mut children = node.child_ids.iter().filter_map(|id| self.tree.nodes.get(id));
        self.tree.spans.get(&node.dom_node).is_some_and(Span::crosses_rows)
            || levels > 0 && children.any(|child| self.has_row_span(child, levels - 1))
    }

    fn children(&mut self, node: &AxNode, role: &str, depth: usize) -> Vec<Item> {
        if node.is_frame() {
            let Some(tree) = self.tree.subframes.remove(&node.dom_node) else {
                let why = if self.tree.is_at_depth_limit { TOO_DEEP } else { "not loaded yet" };
                return vec![Item::placeholder(why, ItemSource::default())];
            };
            let root = tree.root.clone();
            return Self::new(tree).items(&[root], depth + 1);
        }
        // The children of these only repeat the value.
        if node.is_text_field() || matches!(role, "date" | "datetime" | "inputtime" | "slider") {
            return Vec::new();
        }
        self.items(&node.child_ids, depth + 1)
    }

    fn details(&self, id: &str, node: &AxNode) -> String {
        let mut details = String::new();
        if let (Value::Number(level), "heading") = (node.property("level"), node.role.text()) {
            details += &format!(" [level={level}]");
        }
        for state in ["checked", "pressed", "selected", "expanded", "disabled", "readonly"]
            .into_iter()
            .chain(["required", "invalid", "modal"])
        {
            match node.property(state) {
                value if value == true || value == "true" => details += &format!(" [{state}]"),
                value if value == "mixed" => details += &format!(" [{state}=mixed]"),
                value if value == false && state == "expanded" => details += " [collapsed]",
                _ => {}
            }
        }
        details.extend(node.from_dom.mark.map(|mark| format!(" [{mark}]")));
        if !node.from_dom.icon.is_empty() {
            details += &format!(" [markup={}]", quoted(&clip(&node.from_dom.icon, MAX_HINT_CHARS)));
        }
        details.extend(self.tree.spans.get(&node.dom_node).map(Span::details));
        match &node.value.value {
            _ if self.tree.secret_fields.contains(id) => {
                details += " [secret]";
                if !node.value.text().is_empty() {
                    details += &format!(" = {HIDDEN}");
                }
            }
            Value::String(text) if !text.is_empty() => {
                details += &format!(" = {}", quoted(&clip(text, 2000)));
            }
            Value::Number(number) => details += &format!(" = {}", displayed_number(node, number)),
            _ => {}
        }
        if let (Some(url), "link") = (node.property("url").as_str(), node.role.text())
            && let Ok(url) = Url::parse(url)
            && url.scheme() != "javascript"
        {
            let is_local = self.tree.url.as_ref().is_some_and(|own| own.origin() == url.origin());
            let shown = if is_local { &url[Position::BeforePath..] } else { url.as_str() };
            details += &format!(" -> {}", escape_refs(&clip(shown, 100)));
        }
        details
    }
}

/// Gives each control that has no name the text beside it. That follows a checkbox, and precedes any other.
fn describe_by_neighbours(items: &mut [Item]) {
    for index in 0..items.len() {
        let is_unnamed = |item: &&Item| {
            item.is_control && item.name.is_empty() && (item.is_leaf() || item.role == "combobox")
        };
        let Some(control) = items.get(index).filter(is_unnamed) else { continue };
        let [before, after] = [index.wrapping_sub(1), index + 1].map(|side| items.get(side));
        let sides = match &*control.role {
            "checkbox" | "radio" | "switch" => [after, before],
            // The text after a row of icons begins the next entry.
            _ if before.filter(is_unnamed).is_some() => [None, None],
            _ => [before, after],
        };
        let text =
            sides.into_iter().flatten().find(|item| item.is_text() || item.role == "heading");
        let hint =
            text.map(|text| format!(" [near={}]", quoted(&clip(&text.name, MAX_HINT_CHARS))));
        if let Some((control, hint)) = items.get_mut(index).zip(hint) {
            control.details.insert_str(0, &hint);
        }
    }
}

/// Chromium reports a control's number as an `f32`, so the control's own text is preferred.
fn displayed_number(node: &AxNode, number: &Number) -> String {
    let rounded = number.as_f64().unwrap_or_default() as f32;
    let own_text = node.property("valuetext").as_str().map(str::trim);
    match own_text.filter(|text| text.parse::<f32>().is_ok_and(f32::is_finite)) {
        Some(text) => clip(text, 2000),
        None if rounded.abs() >= FIRST_ROUNDED_INTEGER => format!("about {rounded}"),
        None => rounded.to_string(),
    }
}

fn displayed_role(node: &AxNode, role: String) -> String {
    match &*role {
        _ if node.is_frame() => "iframe".into(),
        "generic" if node.is_text_field() => "textbox".into(),
        "disclosuretriangle" => "summary".into(),
        "inputtime" => "time".into(),
        "" => "generic".into(),
        _ => clip(&role, 30),
    }
}

/// Continues the last run of text, or starts one. Only preformatted text contains line breaks.
fn add_text(items: &mut Vec<Item>, text: &str, source: &ItemSource) {
    for line in text.split_inclusive('\n') {
        if !items.last().is_some_and(|last| last.is_unfinished) {
            items.push(Item { source: source.clone(), ..Item::default() });
        }
        if let Some(last) = items.last_mut() {
            last.name += line;
            last.is_unfinished = !line.ends_with('\n');
        }
    }
}

fn end_line(items: &mut [Item]) {
    if let Some(last) = items.last_mut() {
        last.is_unfinished = false;
    }
}
