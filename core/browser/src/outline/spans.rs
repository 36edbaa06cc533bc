//! The `colspan` and `rowspan` of table cells, which the accessibility tree does not include.

use std::collections::HashMap;

use crate::cdp::types::{DomSnapshot, NodeId};

/// The limits in the HTML standard.
const MAX_COLUMNS: u32 = 1000;
const MAX_ROWS: u32 = 65_534;

#[derive(PartialEq, Eq)]
pub(crate) struct Span {
    columns: u32,
    /// 0 means all the remaining rows of the row group.
    rows: u32,
}

impl Span {
    const ONE_CELL: Self = Self { columns: 1, rows: 1 };

    pub(super) fn crosses_rows(&self) -> bool {
        self.rows != 1
    }

    pub(super) fn details(&self) -> String {
        let columns = match self.columns {
            0 | 1 => String::new(),
            count => format!(" [colspan={count}]"),
        };
        match self.rows {
            0 => columns + " [rowspan=rest]",
            1 => columns,
            count => format!("{columns} [rowspan={count}]"),
        }
    }
}

/// The span of each node that covers more than one cell.
pub(crate) fn cell_spans(dom: &DomSnapshot) -> HashMap<NodeId, Span> {
    let string = |index| dom.string(index);
    let mut spans = HashMap::new();
    for nodes in dom.documents.iter().map(|document| &document.nodes) {
        let rows = nodes.backend_node_id.iter().zip(&nodes.node_name).zip(&nodes.attributes);
        for ((id, tag), attributes) in rows.filter(|(_, attributes)| !attributes.is_empty()) {
            let is_cell = ["td", "th"].iter().any(|cell| string(tag).eq_ignore_ascii_case(cell));
            let number = |wanted: &str| {
                let mut pairs = attributes.as_chunks().0.iter();
                let [_, value] = pairs.find(|[name, _]| string(name) == wanted)?;
                leading_number(string(value))
            };
            let count =
                |html, aria| number(html).filter(|_| is_cell).or_else(|| number(aria)).unwrap_or(1);
            let columns = count("colspan", "aria-colspan").min(MAX_COLUMNS);
            let span = Span { columns, rows: count("rowspan", "aria-rowspan").min(MAX_ROWS) };
            spans.extend((span != Span::ONE_CELL).then_some((*id, span)));
        }
    }
    spans
}

/// HTML reads `2px` and ` +2` as 2.
fn leading_number(text: &str) -> Option<u32> {
    let text = text.trim_start().trim_start_matches('+');
    let digits = text.split(|character: char| !character.is_ascii_digit()).next()?;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
}
