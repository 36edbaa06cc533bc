//! One document of a DOM snapshot, whose nodes are known by their index. A parent comes before its children.

use std::ops::Range;

use crate::cdp::types::{DocumentSnapshot, DomSnapshot, NodeId};

/// The computed styles that the snapshot must have, in this order.
pub(crate) const STYLES: [&str; 4] = ["cursor", "visibility", "pointer-events", "opacity"];

/// A smaller box, in CSS pixels, is a way to hide something.
const MIN_SIDE: f64 = 3.0;

/// Bounds the work for one element's text or markup.
const MAX_READ_NODES: usize = 200;

pub(super) struct Elements<'a> {
    strings: &'a [String],
    document: &'a DocumentSnapshot,
    /// Each node's row in the layout's columns, if it has a box.
    boxes: Vec<Option<usize>>,
    /// The index after each node's last descendant.
    ends: Vec<usize>,
}

impl<'a> Elements<'a> {
    pub(super) fn of(dom: &'a DomSnapshot, root: NodeId) -> Option<Self> {
        let mut documents = dom.documents.iter();
        let document =
            documents.find(|document| document.nodes.backend_node_id.first() == Some(&root))?;
        let count = document.nodes.backend_node_id.len();
        let mut all = Self {
            strings: &dom.strings,
            document,
            boxes: vec![None; count],
            ends: (1..=count).collect(),
        };
        for (row, node) in document.layout.node_index.iter().enumerate() {
            all.boxes.get_mut(*node)?.get_or_insert(row);
        }
        for node in (0..count).rev() {
            if let Some(parent) = all.parent(node) {
                let end = all.descendants(node).end.max(all.descendants(parent).end);
                *all.ends.get_mut(parent)? = end;
            }
        }
        Some(all)
    }

    pub(super) fn ids(&self) -> &'a [NodeId] {
        &self.document.nodes.backend_node_id
    }

    pub(super) fn parent(&self, node: usize) -> Option<usize> {
        let parent = usize::try_from(*self.document.nodes.parent_index.get(node)?).ok();
        parent.filter(|parent| *parent < node)
    }

    pub(super) fn ancestors(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parent(node), |node| self.parent(*node))
    }

    pub(super) fn descendants(&self, node: usize) -> Range<usize> {
        node + 1..self.ends.get(node).copied().unwrap_or_default()
    }

    /// An element's tag is in upper case, unless it is SVG's. Any other node's name starts with `#` or `:`.
    pub(super) fn name(&self, node: usize) -> &'a str {
        self.string(self.document.nodes.node_name.get(node))
    }

    pub(super) fn attribute(&self, node: usize, wanted: &str) -> Option<&'a str> {
        let mut pairs = self.document.nodes.attributes.get(node)?.as_chunks().0.iter();
        pairs
            .find(|[name, _]| self.string(Some(name)) == wanted)
            .map(|[_, value]| self.string(Some(value)))
    }

    /// `name` is one of [`STYLES`]. It is empty for a node that has no box.
    pub(super) fn style(&self, node: usize, name: &str) -> &'a str {
        let styles = self.row(node).and_then(|row| self.document.layout.styles.get(row));
        let column = STYLES.iter().position(|known| *known == name);
        self.string(styles.zip(column).and_then(|(styles, column)| styles.get(column)))
    }

    /// Whether it has a box that a person could see and click, if nothing were in front of it.
    pub(super) fn is_in_reach(&self, node: usize) -> bool {
        let bounds = self.row(node).and_then(|row| self.document.layout.bounds.get(row));
        let is_on_page = bounds.is_some_and(|&[x, y, width, height]| {
            width >= MIN_SIDE && height >= MIN_SIDE && x + width > 0.0 && y + height > 0.0
        });
        let hides =
            |node| self.style(node, "opacity") == "0" || self.attribute(node, "inert").is_some();
        is_on_page
            && self.style(node, "visibility") == "visible"
            && self.style(node, "pointer-events") != "none"
            && !self.ancestors(node).chain([node]).any(hides)
    }

    /// Whether it has a listener for clicks, or handles them by its nature.
    pub(super) fn takes_clicks(&self, node: usize) -> bool {
        self.document.nodes.is_clickable.index.binary_search(&node).is_ok()
    }

    pub(super) fn is_checked(&self, node: usize) -> bool {
        self.document.nodes.input_checked.index.binary_search(&node).is_ok()
    }

    /// What a text node shows. It is empty for any other node.
    pub(super) fn own_text(&self, node: usize) -> &'a str {
        let is_shown = self.name(node) == "#text" && self.style(node, "visibility") == "visible";
        self.string(self.document.nodes.node_value.get(node).filter(|_| is_shown)).trim()
    }

    pub(super) fn text(&self, node: usize) -> String {
        let texts = self.descendants(node).take(MAX_READ_NODES).map(|inner| self.own_text(inner));
        texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The words of its markup that may say what an icon shows, such as `fa-trash`.
    pub(super) fn icon_words(&self, node: usize) -> String {
        let nodes = || std::iter::once(node).chain(self.descendants(node).take(MAX_READ_NODES));
        let classes = |node| self.attribute(node, "class").unwrap_or_default().split_whitespace();
        let picture = nodes().find_map(|node| {
            let url = match self.name(node) {
                "IMG" => self.attribute(node, "src"),
                "use" => self.attribute(node, "href").or(self.attribute(node, "xlink:href")),
                _ => None,
            };
            url.filter(|url| !url.starts_with("data:"))?
                .split('?')
                .next()?
                .rsplit(['/', '#'])
                .next()
        });
        let is_icon = |class: &&str| {
            class.contains("icon")
                || ["fa-", "bi-", "mdi-", "lucide-"].iter().any(|start| class.starts_with(start))
        };
        let mut words: Vec<_> =
            picture.into_iter().chain(nodes().flat_map(classes).filter(is_icon)).take(3).collect();
        if words.is_empty() {
            words.extend(self.attribute(node, "id").into_iter().chain(classes(node)).take(3));
        }
        words.join(" ")
    }

    fn row(&self, node: usize) -> Option<usize> {
        *self.boxes.get(node)?
    }

    fn string(&self, index: Option<&i64>) -> &'a str {
        let found = index.and_then(|index| self.strings.get(usize::try_from(*index).ok()?));
        found.map_or("", String::as_str)
    }
}
