//! Reduces an accessibility tree to the items that tell an agent something.

pub(super) use hb_api::browser::{quoted, unmarked};
use std::sync::Arc;

use hb_policy::inert;
use serde_json::{Number, Value};
use url::{Position, Url};

use super::spans::Span;
use super::tree::{Node, Tree};
use crate::fault::clip;
use crate::secret::HIDDEN;

/// Chromium's own parser nests elements no deeper than 512.
const MAX_DEPTH: usize = 300;

/// From here on, 32 bits do not hold each integer.
const FIRST_ROUNDED_INTEGER: f32 = 16_777_216.0;

/// A group of rows, a row, and a cell.
const LEVELS_TO_CELLS: usize = 3;

const TOO_DEEP: &str = "nested too deeply to show";

const CONTROLS: &str = "button link textbox searchbox checkbox radio combobox listbox option \
    slider spinbutton switch tab menuitem menuitemcheckbox menuitemradio treeitem \
    disclosuretriangle colorwell date datetime inputtime video audio canvas";

/// These get a ref so that a snapshot can be scoped to them.
const PARTS: &str = "main navigation banner contentinfo complementary search form region article \
    dialog alertdialog table grid treegrid tree menu tabpanel iframe";

/// These are left out, and their text runs on.
const INLINE: &str = "strong emphasis code mark time superscript subscript abbr insertion ruby";

/// These are left out too, but end a line.
const BLOCKS: &str = "generic none paragraph labeltext legend rowgroup section sectionheader \
    sectionfooter rootwebarea menulistpopup layouttable \
    descriptionlist figcaption pre details";

#[derive(Default)]
pub(super) struct Item {
    /// Empty for plain text.
    pub(super) role: String,
    pub(super) name: String,
    /// Its state and value, ready to print.
    pub(super) marks: String,
    /// Its frame, that frame's document, and its node.
    pub(super) node: (Arc<str>, u64, i64),
    pub(super) is_control: bool,
    pub(super) needs_ref: bool,
    pub(super) children: Vec<Item>,
    /// Whether text that follows goes on in it.
    is_open: bool,
}

/// The items of a tree, or of the part below its DOM node `scope`.
pub(super) fn outline(tree: Tree, scope: Option<i64>) -> Option<Vec<Item>> {
    let root = match scope {
        Some(dom) => tree.nodes.iter().find(|(_, node)| node.dom == dom)?.0.clone(),
        None => tree.root.clone(),
    };
    Some(Walk::new(tree).items(&[root], 0))
}

struct Walk {
    tree: Tree,
    frame: Arc<str>,
    base: Option<Url>,
    is_in_popup: bool,
    /// Whether the nearest table for layout has a cell that spans rows, which then must all show.
    keeps_rows: bool,
}

impl Walk {
    fn new(tree: Tree) -> Self {
        let (frame, base) = (tree.frame.as_str().into(), Url::parse(&tree.url).ok());
        Self { tree, frame, base, is_in_popup: false, keeps_rows: false }
    }

    fn items(&mut self, ids: &[String], depth: usize) -> Vec<Item> {
        let mut items = Vec::new();
        ids.iter().for_each(|id| self.visit(id, depth, &mut items));
        items.iter_mut().filter(|item| item.is_text()).for_each(|it| it.name = tidy(&it.name));
        items.retain(|item| !item.is_text() || !item.name.is_empty());
        // A label's text is its control's name too.
        items.dedup_by(|second, first| {
            let repeats = first.name == second.name
                && (first.is_text() && second.is_control || second.is_text() && first.is_control);
            if repeats && first.is_text() {
                std::mem::swap(first, second);
            }
            repeats
        });
        items
    }

    fn visit(&mut self, id: &str, depth: usize, items: &mut Vec<Item>) {
        // Taking each node out ends any cycle.
        let Some(node) = self.tree.nodes.remove(id) else { return };
        // Chromium takes a small table with no headers for mere layout.
        let is_layout = matches!(node.role.text(), "LayoutTableRow" | "LayoutTableCell");
        let role = node.role.text().to_lowercase();
        let role = if is_layout { role.replace("layouttable", "") } else { role };
        let is_one_of = |roles: &str| roles.split(' ').any(|listed| listed == role);
        let place = (self.frame.clone(), self.tree.document, node.dom);
        if depth > MAX_DEPTH {
            return items.push(Item::note(TOO_DEEP, place));
        }
        match &*role {
            "inlinetextbox" => return,
            "listmarker" if !node.name.text().contains(char::is_alphanumeric) => return,
            "statictext" if matches!(node.name.text(), "• " | "◦ " | "■ ") => return,
            "linebreak" => return end_line(items),
            "statictext" | "listmarker" if !node.ignored => {
                return add_text(items, node.name.text(), &place);
            }
            "superscript" => add_text(items, "^", &place),
            "subscript" => add_text(items, "_", &place),
            _ => {}
        }
        let is_focusable = node.property("focusable") == true && role != "rootwebarea";
        let is_bare = node.name.text().is_empty() || role != "generic";
        let is_block = is_one_of(BLOCKS) && is_bare && !is_focusable;
        if node.ignored || is_block || is_one_of(INLINE) {
            let ends_line = is_block && !node.ignored;
            let was_in_popup = self.is_in_popup;
            self.is_in_popup |= role == "menulistpopup";
            let kept_rows = self.keeps_rows;
            if role == "layouttable" {
                self.keeps_rows = self.spans_rows(&node, LEVELS_TO_CELLS);
            }
            // What is ignored is mostly a box of its own, such as a flex item.
            let part = |items: &mut Vec<Item>| match items.last_mut().filter(|it| it.is_open) {
                Some(last) if ends_line => last.is_open = false,
                Some(last) if node.ignored => last.name.push(' '),
                _ => {}
            };
            part(items);
            node.child_ids.iter().for_each(|id| self.visit(id, depth + 1, items));
            part(items);
            self.is_in_popup = was_in_popup;
            self.keeps_rows = kept_rows;
            return;
        }
        let is_part = is_one_of(PARTS) || node.is_frame();
        let is_control = !self.is_in_popup && !is_part && (is_one_of(CONTROLS) || is_focusable);
        let mut item = Item {
            name: tidy(node.name.text()),
            marks: self.marks(&node),
            node: place,
            is_control,
            needs_ref: is_control || is_part,
            children: self.children(&node, &role, depth),
            role: shown_role(&node, role),
            is_open: false,
        };
        item.drop_repeats();
        let says_nothing =
            item.name.is_empty() && item.children.is_empty() && node.value.value.is_null();
        let is_loose_row = is_layout && item.role == "row" && !self.keeps_rows;
        if is_loose_row && (item.children.len() < 2 || !item.is_flat_row()) {
            end_line(items);
            let inner =
                |it: Item| if it.is_cell() && !it.needs_ref { it.children } else { vec![it] };
            items.extend(item.children.into_iter().flat_map(inner));
            end_line(items);
        } else if item.needs_ref || item.is_cell() || !says_nothing {
            items.push(item);
        }
    }

    /// Whether a cell at most so many `levels` below `node` spans rows.
    fn spans_rows(&self, node: &Node, levels: usize) -> bool {
        let mut children = node.child_ids.iter().filter_map(|id| self.tree.nodes.get(id));
        node.span.is_some_and(Span::crosses_rows)
            || levels > 0 && children.any(|child| self.spans_rows(child, levels - 1))
    }

    fn children(&mut self, node: &Node, role: &str, depth: usize) -> Vec<Item> {
        if node.is_frame() {
            return match self.tree.frames.remove(&node.dom) {
                Some(tree) => {
                    let root = tree.root.clone();
                    Self::new(tree).items(&[root], depth + 1)
                }
                None if self.tree.is_deepest => vec![Item::note(TOO_DEEP, Default::default())],
                None => vec![Item::note("not loaded yet", Default::default())],
            };
        }
        // The value says all that is in these.
        if node.is_field() || matches!(role, "date" | "datetime" | "inputtime" | "slider") {
            return Vec::new();
        }
        self.items(&node.child_ids, depth + 1)
    }

    fn marks(&self, node: &Node) -> String {
        let mut marks = String::new();
        if let (Value::Number(level), "heading") = (node.property("level"), node.role.text()) {
            marks += &format!(" [level={level}]");
        }
        for name in ["checked", "pressed", "selected", "expanded", "disabled", "readonly"]
            .into_iter()
            .chain(["required", "invalid", "modal"])
        {
            match node.property(name) {
                on if on == true || on == "true" => marks += &format!(" [{name}]"),
                mixed if mixed == "mixed" => marks += &format!(" [{name}=mixed]"),
                off if off == false && name == "expanded" => marks += " [collapsed]",
                _ => {}
            }
        }
        marks.extend(node.span.map(Span::marks));
        match &node.value.value {
            _ if node.is_secret => {
                marks += " [secret]";
                if !node.value.text().is_empty() {
                    marks += &format!(" = {HIDDEN}");
                }
            }
            Value::String(text) if !text.is_empty() => {
                marks += &format!(" = {}", quoted(&clip(text, 2000)));
            }
            Value::Number(number) => marks += &format!(" = {}", number_of(node, number)),
            _ => {}
        }
        if let (Some(url), "link") = (node.property("url").as_str(), node.role.text())
            && let Ok(url) = Url::parse(url)
            && url.scheme() != "javascript"
        {
            let is_near = self.base.as_ref().is_some_and(|base| base.origin() == url.origin());
            let shown = if is_near { &url[Position::BeforePath..] } else { url.as_str() };
            marks += &format!(" -> {}", unmarked(&clip(shown, 100)));
        }
        marks
    }
}

impl Item {
    fn note(what: &str, node: (Arc<str>, u64, i64)) -> Self {
        Self { role: format!("({what})"), node, ..Self::default() }
    }

    pub(super) fn is_text(&self) -> bool {
        self.role.is_empty()
    }

    pub(super) fn is_cell(&self) -> bool {
        matches!(&*self.role, "cell" | "gridcell" | "columnheader" | "rowheader")
    }

    /// Whether it is a row that fits on one line.
    pub(super) fn is_flat_row(&self) -> bool {
        let is_flat = |cell: &Self| cell.children.iter().all(|it| it.children.is_empty());
        self.role == "row" && self.children.iter().all(|it| it.is_cell() && is_flat(it))
    }

    /// A name is often made of the text inside, and one of the two is enough.
    fn drop_repeats(&mut self) {
        let is_plain = |child: &Self| child.children.is_empty() && !child.needs_ref;
        let name = self.name.clone();
        if (self.is_cell() || self.role == "row") && !self.children.is_empty() {
            self.name.clear();
        } else if !name.is_empty() && self.role != "combobox" {
            let is_wordy = self.is_control || self.role == "heading";
            let repeats = |it: &Self| it.name == name || is_wordy && name.contains(&it.name);
            self.children.retain(|child| !(is_plain(child) && repeats(child)));
        }
    }
}

/// Chromium keeps the number of a field or a slider in 32 bits, so the control's own text goes first.
fn number_of(node: &Node, number: &Number) -> String {
    let rounded = number.as_f64().unwrap_or_default() as f32;
    let own = node.property("valuetext").as_str().map(str::trim);
    match own.filter(|text| text.parse::<f32>().is_ok_and(f32::is_finite)) {
        Some(text) => clip(text, 2000),
        None if rounded.abs() >= FIRST_ROUNDED_INTEGER => format!("about {rounded}"),
        None => rounded.to_string(),
    }
}

fn shown_role(node: &Node, role: String) -> String {
    match &*role {
        _ if node.is_frame() => "iframe".into(),
        "generic" if node.is_field() => "textbox".into(),
        "disclosuretriangle" => "summary".into(),
        "inputtime" => "time".into(),
        "" => "generic".into(),
        _ => clip(&role, 30),
    }
}

/// Only preformatted text has line ends of its own.
fn add_text(items: &mut Vec<Item>, text: &str, place: &(Arc<str>, u64, i64)) {
    for line in text.split_inclusive('\n') {
        if !items.last().is_some_and(|last| last.is_open) {
            items.push(Item { node: place.clone(), ..Item::default() });
        }
        if let Some(last) = items.last_mut() {
            last.name += line;
            last.is_open = !line.ends_with('\n');
        }
    }
}

fn end_line(items: &mut [Item]) {
    if let Some(last) = items.last_mut() {
        last.is_open = false;
    }
}

/// `text` on one line, with nothing in it that a terminal would act on.
pub(super) fn tidy(text: &str) -> String {
    inert(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}
