//! Lays an outline out as lines of text, with refs.

use hb_api::browser::{Ref, escape_refs, quoted};
use hb_api::clip;

use super::item::{Item, all_items, normalize};

/// One line of a snapshot.
pub(crate) struct Line<'a> {
    depth: usize,
    item: &'a Item,
    /// The item's children, if they are on this line and not on lines of their own.
    inline: Option<&'a [Item]>,
}

pub(crate) fn lines(items: &[Item]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    add_lines(items, 0, &mut lines);
    lines
}

fn add_lines<'a>(items: &'a [Item], depth: usize, lines: &mut Vec<Line<'a>>) {
    for item in items {
        let fits_one_line = match (&*item.role, item.children.as_slice()) {
            ("row", _) => item.is_flat_row(),
            ("combobox", options) => {
                options.iter().all(|option| option.is_leaf() && !option.needs_ref)
            }
            (_, [only]) => only.is_leaf() && !item.needs_ref,
            _ => false,
        };
        lines.push(Line { depth, item, inline: fits_one_line.then_some(&item.children) });
        if !fits_one_line {
            add_lines(&item.children, depth + 1, lines);
        }
    }
}

impl Line<'_> {
    /// The roles, names and values on the line, normalized for searching.
    pub(crate) fn searchable_text(&self) -> String {
        self.text_with(|details| details)
    }

    /// The same without the URLs of links, which a person does not see.
    pub(crate) fn visible_text(&self) -> String {
        self.text_with(|details| details.rsplit_once(" -> ").map_or(details, |(start, _)| start))
    }

    fn text_with(&self, shown: fn(&str) -> &str) -> String {
        let items = std::iter::once(self.item).chain(all_items(self.inline.unwrap_or_default()));
        let parts = items.flat_map(|item| [&item.role, " ", &item.name, shown(&item.details), " "]);
        normalize(&parts.collect::<String>())
    }
}

/// Prints items. Its function gives an item's ref, and assigns one on first use.
pub(crate) struct Printer<'a>(pub(crate) &'a mut dyn FnMut(&Item) -> Option<Ref>);

/// Which items are printed with a ref.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WithRef {
    IfNeeded,
    Always,
}

impl Printer<'_> {
    pub(crate) fn page(&mut self, items: &[Item]) -> String {
        let indented = |line| self.indented(&line);
        lines(items).into_iter().map(indented).collect()
    }

    pub(crate) fn controls(&mut self, items: &[Item]) -> String {
        let controls = all_items(items).filter(|item| item.is_control);
        controls
            .map(|item| self.line(&Line { depth: 0, item, inline: None }, WithRef::IfNeeded))
            .collect()
    }

    /// A shortened line that has a ref even if it is plain text.
    pub(crate) fn search_result(&mut self, line: &Line<'_>) -> String {
        let line = self.line(line, WithRef::Always);
        // The ref follows the text, so the two are shortened separately.
        match line.rsplit_once(" [ref=") {
            Some((start, end)) => format!("{} [ref={}\n", clip(start, 600), clip(end.trim(), 300)),
            None => clip(line.trim_end(), 600) + "\n",
        }
    }

    fn indented(&mut self, line: &Line<'_>) -> String {
        " ".repeat(line.depth * 2) + &self.line(line, WithRef::IfNeeded)
    }

    fn line(&mut self, line: &Line<'_>, with_ref: WithRef) -> String {
        let Line { item, inline, .. } = *line;
        if item.role == "row" && inline.is_some() {
            let cells: String = item.children.iter().map(|cell| self.cell(cell)).collect();
            return format!("{cells}|{}{}\n", self.ref_tag(item, with_ref), item.details);
        }
        let prefix = if item.is_text() { "text: " } else { "" };
        let own = self.item(item, with_ref);
        let children = inline.unwrap_or_default().iter().map(|child| match &*item.role {
            "combobox" => quoted(&child.name) + &child.details,
            _ => self.item(child, WithRef::IfNeeded),
        });
        match children.collect::<Vec<_>>().as_slice() {
            [] => format!("- {prefix}{own}\n"),
            children => format!("- {prefix}{own}: {}\n", children.join(", ")),
        }
    }

    fn cell(&mut self, cell: &Item) -> String {
        let mut parts: Vec<_> =
            cell.children.iter().map(|child| self.item(child, WithRef::IfNeeded)).collect();
        if cell.is_leaf() {
            parts.push(escape_refs(&cell.name));
        }
        parts.extend(cell.details.strip_prefix(' ').map(String::from));
        parts.extend(cell.needs_ref.then(|| self.ref_tag(cell, WithRef::Always).trim().to_owned()));
        format!("| {} ", parts.join(" ").replace('|', r"\|"))
    }

    fn item(&mut self, item: &Item, with_ref: WithRef) -> String {
        format!("{}{}{}", item.label(), self.ref_tag(item, with_ref), item.details)
    }

    fn ref_tag(&mut self, item: &Item, with_ref: WithRef) -> String {
        let assigned = (item.needs_ref || with_ref == WithRef::Always).then(|| self.0(item));
        assigned.flatten().map(|assigned| format!(" [ref={assigned}]")).unwrap_or_default()
    }
}
