//! Lays items out as lines, and gives out their refs.

use super::outline::{Item, quoted, unmarked};
use crate::command::Ref;
use crate::fault::clip;
use crate::state::{Element, State};

pub(super) struct Printer<'a>(pub(super) &'a mut State);

/// What one line shows.
pub(super) struct Line<'a> {
    depth: usize,
    item: &'a Item,
    /// Whether the item's children stand on this line too.
    is_whole: bool,
}

pub(super) fn lines<'a>(items: &'a [Item], depth: usize, all: &mut Vec<Line<'a>>) {
    for item in items {
        let is_leaf = |item: &Item| item.children.is_empty();
        let is_whole = match (&*item.role, item.children.as_slice()) {
            ("row", _) => item.is_flat_row(),
            ("combobox", options) => options.iter().all(|it| is_leaf(it) && !it.needs_ref),
            (_, [only]) => is_leaf(only) && !item.needs_ref,
            _ => false,
        };
        all.push(Line { depth, item, is_whole });
        if !is_whole {
            lines(&item.children, depth + 1, all);
        }
    }
}

/// Every item, wherever it stands.
pub(super) fn each<'a>(items: &'a [Item], visit: &mut impl FnMut(&'a Item)) {
    for item in items {
        visit(item);
        each(&item.children, visit);
    }
}

impl Line<'_> {
    /// The roles, names and values on it.
    pub(super) fn words(&self) -> String {
        let mut words = String::new();
        let mut add = |it: &Item| words.extend([&it.role, " ", &it.name, &it.marks, " "]);
        add(self.item);
        if self.is_whole {
            each(&self.item.children, &mut add);
        }
        words
    }
}

impl Printer<'_> {
    pub(super) fn indented(&mut self, line: &Line<'_>) -> String {
        " ".repeat(line.depth * 2) + &self.line(line, false)
    }

    /// With `forces_ref`, even plain text gets a ref.
    pub(super) fn line(&mut self, line: &Line<'_>, forces_ref: bool) -> String {
        let Line { item, is_whole, .. } = *line;
        let children = if is_whole { item.children.as_slice() } else { &[] };
        if item.role == "row" && is_whole {
            let mut row = String::new();
            for cell in children {
                let mut parts: Vec<_> =
                    cell.children.iter().map(|it| self.item(it, false)).collect();
                if cell.children.is_empty() {
                    parts.push(unmarked(&cell.name));
                }
                parts.extend(cell.marks.strip_prefix(' ').map(String::from));
                parts.extend(cell.needs_ref.then(|| self.mark(cell).trim().to_owned()));
                row += &format!("| {} ", parts.join(" ").replace('|', r"\|"));
            }
            let mark = if forces_ref || item.needs_ref { self.mark(item) } else { String::new() };
            return format!("{row}|{mark}{}\n", item.marks);
        }
        let mut text = self.item(item, forces_ref);
        if item.is_text() {
            text.insert_str(0, "text: ");
        }
        let option = |it: &Item| quoted(&it.name) + &it.marks;
        let inner: Vec<_> = match &*item.role {
            "combobox" => children.iter().map(option).collect(),
            _ => children.iter().map(|child| self.item(child, false)).collect(),
        };
        if !inner.is_empty() {
            text += &format!(": {}", inner.join(", "));
        }
        format!("- {text}\n")
    }

    pub(super) fn item(&mut self, item: &Item, forces_ref: bool) -> String {
        let mark = if item.needs_ref || forces_ref { self.mark(item) } else { String::new() };
        format!("{}{mark}{}", label(item), item.marks)
    }

    fn mark(&mut self, item: &Item) -> String {
        self.name(item).map(|name| format!(" [ref={name}]")).unwrap_or_default()
    }

    pub(super) fn name(&mut self, item: &Item) -> Option<Ref> {
        let (frame, document, node) = &item.node;
        let label = clip(&label(item), 100);
        self.0.name(*document, Element { frame: frame.to_string(), node: *node, label })
    }
}

fn label(item: &Item) -> String {
    match (&*item.role, &*item.name) {
        ("", text) => unmarked(text),
        (role, "") => role.into(),
        (role, name) => format!("{role} {}", quoted(name)),
    }
}
