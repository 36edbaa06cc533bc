//! Adds to an accessibility tree the controls that a person can see and operate, but that it lacks or takes
//! for plain content: a `div` that takes clicks, a card to drag, or a checkbox that only its label shows.

use std::collections::HashMap;

use super::elements::Elements;
use super::walk::is_control;
use crate::cdp::types::{AxNode, DomSnapshot, NodeId};

/// Bounds the work for a page in which everything can be clicked.
const MAX_ADDED: usize = 5000;

/// All that is inside one of these belongs to it.
const WHOLE_ROLES: [&str; 8] =
    ["button", "checkbox", "combobox", "link", "radio", "searchbox", "switch", "textbox"];

pub(crate) fn add_unmarked_controls(nodes: &mut Vec<AxNode>, dom: &DomSnapshot) {
    let Some(elements) = nodes.first().and_then(|root| Elements::of(dom, root.dom_node)) else {
        return;
    };
    let positions: HashMap<NodeId, usize> = elements.ids().iter().copied().zip(0..).collect();
    let (by_element, by_key, last_places) = Default::default();
    let mut graft = Graft { elements, nodes, by_element, by_key, last_places };
    for (index, node) in graft.nodes.iter().enumerate() {
        if let Some(&element) = positions.get(&node.dom_node) {
            graft.by_element.entry(element).or_insert(index);
            graft.by_key.insert(node.node_id.clone(), element);
        }
    }
    for (element, control) in graft.find().into_iter().rev().take(MAX_ADDED) {
        graft.add(element, control);
    }
    graft.describe_icons();
}

struct Graft<'a> {
    elements: Elements<'a>,
    nodes: &'a mut Vec<AxNode>,
    /// The index in `nodes` of each element that has one.
    by_element: HashMap<usize, usize>,
    /// The element of each accessibility node.
    by_key: HashMap<String, usize>,
    /// Where each node last got a child. Elements are added in order, so the next one comes after that.
    last_places: HashMap<usize, usize>,
}

#[derive(Clone, Copy)]
enum Unmarked {
    Clickable,
    Draggable,
    /// The label of this checkbox or radio button, which is itself hidden.
    Toggle(usize),
}

/// What is at or below an element.
#[derive(Clone, Copy, Default)]
struct Content {
    has_control: bool,
    /// Text that belongs to no control.
    has_free_text: bool,
}

impl Graft<'_> {
    fn node_of(&self, element: usize) -> Option<&AxNode> {
        self.nodes.get(*self.by_element.get(&element)?).filter(|node| !node.ignored)
    }

    fn is_marked(&self, element: usize) -> bool {
        self.node_of(element).is_some_and(is_control)
    }

    /// The last element comes first, so that each knows what it contains.
    fn find(&self) -> Vec<(usize, Unmarked)> {
        let count = self.elements.ids().len();
        let ids = (0..count).filter(|element| {
            matches!(self.elements.name(*element), "INPUT" | "SELECT" | "TEXTAREA")
        });
        let fields: HashMap<_, _> = ids
            .rev()
            .filter_map(|field| Some((self.elements.attribute(field, "id")?, field)))
            .collect();
        let dialogs: Vec<_> = (0..count)
            .filter(|element| {
                self.node_of(*element).is_some_and(|node| node.role.text().ends_with("dialog"))
            })
            .collect();
        let mut contents = vec![Content::default(); count];
        let mut found = Vec::new();
        for element in (0..count).rev() {
            let mut content = contents.get(element).copied().unwrap_or_default();
            content.has_free_text |= !self.elements.own_text(element).is_empty();
            let is_marked = self.is_marked(element);
            let kind = (!is_marked).then(|| self.kind_of(element, content, &fields)).flatten();
            let kind = kind.filter(|_| self.can_be_operated(element, &dialogs));
            found.extend(kind.map(|kind| (element, kind)));
            if is_marked || kind.is_some() {
                content = Content { has_control: true, has_free_text: false };
            }
            if let Some(parent) =
                self.elements.parent(element).and_then(|parent| contents.get_mut(parent))
            {
                parent.has_control |= content.has_control;
                parent.has_free_text |= content.has_free_text;
            }
        }
        found
    }

    fn kind_of(
        &self,
        element: usize,
        content: Content,
        fields: &HashMap<&str, usize>,
    ) -> Option<Unmarked> {
        let elements = &self.elements;
        let name = elements.name(element);
        if name.starts_with(['#', ':']) || matches!(name, "HTML" | "BODY" | "IFRAME") {
            return None;
        }
        // Only the tree knows a field's label, which may be all that marks it as secret.
        if self.role_by_tag(element) == "textbox" {
            return None;
        }
        if name == "LABEL" {
            let inner = || {
                elements
                    .descendants(element)
                    .find(|inner| matches!(elements.name(*inner), "INPUT" | "SELECT" | "TEXTAREA"))
            };
            match elements
                .attribute(element, "for")
                .map_or_else(inner, |id| fields.get(id).copied())
            {
                Some(field) if self.is_marked(field) || elements.is_in_reach(field) => return None,
                Some(field) if self.toggle_role(field).is_some() => {
                    return Some(Unmarked::Toggle(field));
                }
                _ => {}
            }
        }
        let cursor = elements.style(element, "cursor");
        let inherited = || {
            elements
                .ancestors(element)
                .map(|above| elements.style(above, "cursor"))
                .find(|cursor| !cursor.is_empty())
        };
        let shows = |cursors: &[&str]| cursors.contains(&cursor) && inherited() != Some(cursor);
        if elements.attribute(element, "draggable") == Some("true") || shows(&["grab", "move"]) {
            return Some(Unmarked::Draggable);
        }
        // A listener around other controls is mostly there for their sake.
        let takes_clicks = !content.has_control && elements.takes_clicks(element)
            || self.role_by_tag(element) != "generic";
        let has_own_content = !content.has_control || content.has_free_text;
        (takes_clicks || has_own_content && shows(&["pointer"])).then_some(Unmarked::Clickable)
    }

    fn can_be_operated(&self, element: usize, dialogs: &[usize]) -> bool {
        let is_whole =
            |node: &AxNode| WHOLE_ROLES.contains(&node.role.text()) || node.is_text_field();
        let is_label_of_control = |above: usize| {
            self.elements.name(above) == "LABEL" && self.elements.takes_clicks(above)
        };
        // A page hides from the tree all that its dialog covers.
        let is_behind_dialog = !dialogs.is_empty()
            && !self.elements.ancestors(element).any(|above| dialogs.contains(&above))
            && (dialogs.iter().any(|dialog| {
                self.node_of(*dialog).is_some_and(|node| node.property("modal") == true)
            }) || self
                .elements
                .ancestors(element)
                .any(|above| self.elements.attribute(above, "aria-hidden") == Some("true")));
        self.elements.is_in_reach(element)
            && !is_behind_dialog
            && !self.elements.ancestors(element).any(|above| {
                self.node_of(above).is_some_and(is_whole)
                    || is_label_of_control(above) && self.elements.name(element) != "INPUT"
            })
    }

    fn toggle_role(&self, field: usize) -> Option<&'static str> {
        let kind = self
            .elements
            .attribute(field, "type")
            .filter(|_| self.elements.name(field) == "INPUT")?;
        ["checkbox", "radio"].into_iter().find(|role| kind.eq_ignore_ascii_case(role))
    }

    /// The role of an element that the tree has hidden.
    fn role_by_tag(&self, element: usize) -> &'static str {
        let is_button = matches!(
            self.elements.attribute(element, "type"),
            Some("button" | "submit" | "reset" | "image" | "file")
        );
        self.toggle_role(element).unwrap_or(match self.elements.name(element) {
            "A" if self.elements.attribute(element, "href").is_some() => "link",
            "BUTTON" => "button",
            "INPUT" if is_button => "button",
            "INPUT" | "TEXTAREA" => "textbox",
            "SELECT" => "combobox",
            _ => "generic",
        })
    }

    fn add(&mut self, element: usize, kind: Unmarked) -> Option<()> {
        let control = if let Unmarked::Toggle(field) = kind { field } else { element };
        let role = self.role_by_tag(control);
        let keeps_role = control == element && self.node_of(element).is_some();
        let index = self.by_element.get(&element).copied().or_else(|| self.insert(element))?;
        let node = self.nodes.get_mut(index)?;
        node.from_dom.text = self.elements.text(element);
        if !keeps_role {
            (node.ignored, node.role.value, node.dom_node) =
                (false, role.into(), *self.elements.ids().get(control)?);
        }
        if keeps_role || role == "generic" {
            node.from_dom.mark =
                Some(if matches!(kind, Unmarked::Draggable) { "draggable" } else { "clickable" });
        } else {
            node.name.value = std::mem::take(&mut node.from_dom.text).into();
            node.set_property("checked", self.elements.is_checked(control));
            node.set_property("disabled", self.elements.attribute(control, "disabled").is_some());
        }
        Some(())
    }

    /// Makes a node for `element`, which takes its descendants over from the nearest node above it.
    fn insert(&mut self, element: usize) -> Option<usize> {
        let above =
            self.elements.ancestors(element).find_map(|above| self.by_element.get(&above))?;
        let siblings = &mut self.nodes.get_mut(*above)?.child_ids;
        let position = |key: &String| self.by_key.get(key).copied();
        let first_after = |from: usize, limit: usize| {
            let found = siblings.iter().skip(from).position(|key| position(key) > Some(limit));
            found.map_or(siblings.len(), |distance| from + distance)
        };
        let inside = self.elements.descendants(element);
        let place = first_after(self.last_places.get(above).copied().unwrap_or(0), element);
        let end = first_after(place, inside.end - 1);
        let child_ids = siblings
            .extract_if(place..end, |key| position(key).is_some_and(|at| inside.contains(&at)))
            .collect();
        self.last_places.insert(*above, place);
        let node_id = format!("dom-{element}");
        siblings.insert(place, node_id.clone());
        self.by_key.insert(node_id.clone(), element);
        self.by_element.insert(element, self.nodes.len());
        let mut node = AxNode::default();
        (node.node_id, node.child_ids, node.ignored) = (node_id, child_ids, true);
        self.nodes.push(node);
        Some(self.nodes.len() - 1)
    }

    fn describe_icons(&mut self) {
        for (element, index) in &self.by_element {
            let Some(node) = self.nodes.get_mut(*index) else { continue };
            let may_be_icon =
                node.from_dom.mark.is_some() || matches!(node.role.text(), "button" | "link");
            if may_be_icon
                && !node.name.text().contains(char::is_alphanumeric)
                && node.from_dom.text.is_empty()
            {
                node.from_dom.icon = self.elements.icon_words(*element);
            }
        }
    }
}
