//! Naming an element by role and name, so that it is found again in another run, by hb or by Playwright.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::outline::{Item, quoted};

/// The roles whose name is their own text, by which a row or a list item can be told from the others.
const TEXTS: [&str; 6] = ["", "cell", "gridcell", "rowheader", "link", "heading"];

/// The texts of one container that are tried.
const MAX_TEXTS: usize = 6;

/// From the outside in: frames, what holds the element if that is needed, and the element. Routines store this.
pub type Locator = Vec<Hop>;

/// One part of a locator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hop {
    /// As a snapshot has it. Plain text has none.
    pub role: String,
    /// The whole name. With none, any will do.
    #[serde(default)]
    pub name: String,
    /// A whole text that is inside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with: Option<String>,
    /// If nothing else tells it from the others, its place among them, from 0, and their number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nth: Option<(usize, usize)>,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.role.is_empty() { "text" } else { &self.role })?;
        if !self.name.is_empty() {
            write!(f, " {}", quoted(&self.name))?;
        }
        self.with.as_ref().map_or(Ok(()), |text| write!(f, " with {}", quoted(text)))
    }
}

/// The items below `scope` that are in its own frame, in order.
pub(super) fn within(scope: &[Item]) -> Vec<&Item> {
    let (mut all, mut stack) = (Vec::new(), scope.iter().rev().collect::<Vec<_>>());
    while let Some(item) = stack.pop() {
        all.push(item);
        stack.extend(item.children.iter().rev().filter(|_| item.role != "iframe"));
    }
    all
}

/// The one item that a locator names. The error says what was there instead.
pub(super) fn resolve<'a>(mut scope: &'a [Item], locator: &[Hop]) -> Result<&'a Item, String> {
    let mut found = Err("the step names no element".into());
    for hop in locator {
        let fitting = matches(scope, hop);
        let (place, count) = hop.nth.unwrap_or((0, 1));
        let item = match fitting.get(place).filter(|_| fitting.len() == count) {
            Some(item) => *item,
            None if fitting.is_empty() => {
                return Err(format!("there is no {hop}{}", instead(scope, hop)));
            }
            None => {
                return Err(format!(
                    "{} elements fit {hop}, where there were {count}",
                    fitting.len()
                ));
            }
        };
        (scope, found) = (&item.children, Ok(item));
    }
    found
}

/// The locator of the first item that `is_it`.
pub(super) fn of(items: &[Item], is_it: &dyn Fn(&Item) -> bool) -> Option<Locator> {
    let (mut path, mut scope, mut locator) = (Vec::new(), items, Vec::new());
    find_path(items, is_it, &mut path).then_some(())?;
    for part in path.split_inclusive(|item| item.role == "iframe") {
        let (target, around) = part.split_last()?;
        locator.extend(hops(scope, target, around));
        scope = &target.children;
    }
    Some(locator)
}

fn find_path<'a>(
    items: &'a [Item],
    is_it: &dyn Fn(&Item) -> bool,
    path: &mut Vec<&'a Item>,
) -> bool {
    items.iter().any(|item| {
        path.push(item);
        is_it(item) || find_path(&item.children, is_it, path) || path.pop().is_none()
    })
}

/// A place among equals changes whenever a list does, so it is the last resort.
fn hops(scope: &[Item], target: &Item, around: &[&Item]) -> Vec<Hop> {
    let plain =
        |item: &Item| Hop { role: item.role.clone(), name: item.name.clone(), ..Hop::default() };
    let equals = matches(scope, &plain(target));
    if equals.len() == 1 {
        return vec![plain(target)];
    }
    let naming = |holder: &&Item| {
        let mut texts: Vec<_> =
            within(&holder.children).into_iter().filter(|it| is_text(it)).collect();
        // A row's number or price changes more often than its words do.
        texts.sort_by_key(|it| !it.name.contains(char::is_alphabetic));
        let by_text = texts
            .into_iter()
            .take(MAX_TEXTS)
            .map(|it| Hop { with: Some(it.name.clone()), ..plain(holder) });
        let by_name = (!holder.name.is_empty() || holder.needs_ref).then(|| plain(holder));
        by_name.into_iter().chain(by_text).find(|hop| matches(scope, hop).len() == 1)
    };
    let holds_one = |it: &&&Item| matches(&it.children, &plain(target)).len() == 1;
    match around
        .iter()
        .rev()
        .take_while(holds_one)
        .filter(|it| it.role != "generic")
        .find_map(naming)
    {
        Some(holder) => vec![holder, plain(target)],
        None => {
            let place = equals.iter().position(|it| std::ptr::eq(*it, target)).unwrap_or_default();
            vec![Hop { nth: Some((place, equals.len())), ..plain(target) }]
        }
    }
}

fn matches<'a>(scope: &'a [Item], hop: &Hop) -> Vec<&'a Item> {
    let has = |item: &Item, text: &str| {
        within(&item.children).iter().any(|it| is_text(it) && it.name == text)
    };
    let mut all = within(scope);
    all.retain(|item| {
        item.role == hop.role
            && (hop.name.is_empty() || item.name == hop.name)
            && hop.with.as_ref().is_none_or(|text| has(item, text))
    });
    all
}

fn is_text(item: &Item) -> bool {
    TEXTS.contains(&&*item.role) && (1..200).contains(&item.name.len())
}

/// The nearest of the same role.
fn instead(scope: &[Item], hop: &Hop) -> String {
    let mut others = matches(scope, &Hop { role: hop.role.clone(), ..Hop::default() });
    others.retain(|it| (1..100).contains(&it.name.len()));
    others.sort_by_cached_key(|it| strsim::levenshtein(&it.name, &hop.name));
    others.dedup_by_key(|it| &it.name);
    let names: Vec<_> = others.iter().take(5).map(|it| quoted(&it.name)).collect();
    if names.is_empty() { String::new() } else { format!(", only {}", names.join(", ")) }
}
