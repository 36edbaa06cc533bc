//! Describes text fields from a DOM snapshot, which saves asking the browser about each.

use std::collections::{HashMap, HashSet};

use crate::cdp::types::{AxNode, DomSnapshot, NodeDescription, NodeId};

/// The text fields among `nodes`, except those that left the page before `dom` was taken.
pub(crate) fn describe_fields(
    nodes: &[AxNode],
    dom: &DomSnapshot,
) -> HashMap<NodeId, NodeDescription> {
    let fields = nodes.iter().filter(|node| node.is_text_field());
    let fields: HashSet<_> = fields.map(|field| field.dom_node).collect();
    // No DOM snapshot has these, since they are Chromium's own. None of them is an `<input>`.
    let parts = parts_of_dates(nodes).into_iter();
    let mut described: HashMap<_, _> =
        parts.map(|part| (part, NodeDescription::element(part, "span", Vec::new()))).collect();
    for columns in dom.documents.iter().map(|document| &document.nodes) {
        let rows = columns.backend_node_id.iter().zip(&columns.node_name).zip(&columns.attributes);
        for ((id, tag), attributes) in rows.filter(|((id, _), _)| fields.contains(id)) {
            let without_prefix = dom.string(tag).rsplit(':').next().unwrap_or_default();
            let attributes = attributes.iter().map(|index| dom.string(index).into()).collect();
            let tag = without_prefix.to_lowercase();
            described.insert(*id, NodeDescription::element(*id, &tag, attributes));
        }
    }
    described
}

/// The day, the hour and so on of each date or time input.
fn parts_of_dates(nodes: &[AxNode]) -> Vec<NodeId> {
    let mut inside = HashSet::new();
    let mut parts = Vec::new();
    // A parent comes before its children.
    for node in nodes {
        let is_inside = inside.contains(&node.node_id);
        if is_inside && node.role.text() == "spinbutton" {
            parts.push(node.dom_node);
        } else if is_inside || matches!(node.role.text(), "Date" | "DateTime" | "InputTime") {
            inside.extend(&node.child_ids);
        }
    }
    parts
}
