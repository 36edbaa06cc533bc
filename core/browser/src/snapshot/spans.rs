//! The columns and rows that each cell of a table takes, which the accessibility tree does not give.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use crate::Browser;
use crate::fault::Result;

/// HTML's own bounds.
const MAX_COLUMNS: u32 = 1000;
const MAX_ROWS: u32 = 65_534;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Span {
    columns: u32,
    /// 0 stands for all that follow in its group.
    rows: u32,
}

/// The protocol's snapshot of the DOM. Each name and value is a place in `strings`.
#[derive(Deserialize)]
struct Captured {
    documents: Vec<Document>,
    strings: Vec<String>,
}

#[derive(Deserialize)]
struct Document {
    nodes: Nodes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Nodes {
    backend_node_id: Vec<i64>,
    node_name: Vec<i64>,
    attributes: Vec<Vec<i64>>,
}

impl Span {
    const ONE_CELL: Self = Self { columns: 1, rows: 1 };

    pub(super) fn crosses_rows(self) -> bool {
        self.rows != 1
    }

    pub(super) fn marks(self) -> String {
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

impl Browser {
    /// The span of each DOM node of a session that has one. One call serves all tables, in closed shadow roots too.
    pub(super) async fn spans(&self, session: &str) -> Result<HashMap<i64, Span>> {
        let params = json!({ "computedStyles": [] });
        let Captured { documents, strings } =
            self.cdp.ask(session, "DOMSnapshot.captureSnapshot", params).await?;
        let string = |at: &i64| {
            usize::try_from(*at).ok().and_then(|at| strings.get(at)).map_or("", String::as_str)
        };
        let mut spans = HashMap::new();
        for Document { nodes } in &documents {
            let described =
                nodes.backend_node_id.iter().zip(&nodes.node_name).zip(&nodes.attributes);
            for ((id, name), attributes) in
                described.filter(|(_, attributes)| !attributes.is_empty())
            {
                let is_cell =
                    ["td", "th"].iter().any(|cell| string(name).eq_ignore_ascii_case(cell));
                let count = |wanted: &str| {
                    let mut pairs = attributes.as_chunks().0.iter();
                    pairs
                        .find(|[name, _]| string(name) == wanted)
                        .and_then(|[_, value]| leading_number(string(value)))
                };
                let span =
                    |own, aria| count(own).filter(|_| is_cell).or_else(|| count(aria)).unwrap_or(1);
                let columns = span("colspan", "aria-colspan").min(MAX_COLUMNS);
                let span = Span { columns, rows: span("rowspan", "aria-rowspan").min(MAX_ROWS) };
                spans.extend((span != Span::ONE_CELL).then_some((*id, span)));
            }
        }
        Ok(spans)
    }
}

/// HTML reads `2px` and ` +2` as 2.
fn leading_number(text: &str) -> Option<u32> {
    let text = text.trim_start().trim_start_matches('+');
    let digits = text.split(|character: char| !character.is_ascii_digit()).next()?;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
}
