//! Naming an element by role and name, so that it is found again in another run, by hb or by Playwright.

pub use hb_api::browser::{Hop, Locator};

use super::outline::{Item, quoted};

/// The roles whose name is their own text, by which a row or a list item can be told from the others.
const TEXTS: [&str; 6] = ["", "cell", "gridcell", "rowheader", "link", "heading"];

/// Those that stand for one of many things, even while it is the only one.
const ENTRIES: [&str; 2] = ["row", "listitem"];

/// The texts by which one container is named.
const MAX_TEXTS: usize = 6;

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
        if !hop.near.is_empty() && hop.near != near(scope, item) {
            let [was, is] = [hop.near.clone(), near(scope, item)]
                .map(|it| it.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", "));
            return Err(format!("the {hop} in that place is now near {is}, and was near {was}"));
        }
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
    let equals = matches(scope, &plain(target));
    let holds_one = |it: &&&Item| matches(&it.children, &plain(target)).len() == 1;
    let mut holders = around.iter().rev().take_while(holds_one).filter(|it| it.role != "generic");
    let holder = match equals.len() {
        1 => holders
            .find(|it| ENTRIES.contains(&&*it.role))
            // A link that an entry begins with is its name already.
            .filter(|it| texts_in(it).first().is_some_and(|first| !std::ptr::eq(*first, target)))
            .and_then(|it| naming(scope, it, target)),
        _ => holders.find_map(|it| naming(scope, it, target)),
    };
    let place = equals.iter().position(|it| std::ptr::eq(*it, target)).unwrap_or_default();
    let nth = (holder.is_none() && equals.len() > 1).then_some((place, equals.len()));
    let near =
        if nth.is_some() && target.role != "iframe" { near(scope, target) } else { Vec::new() };
    holder.into_iter().chain([Hop { nth, near, ..plain(target) }]).collect()
}

/// Nothing tells which text is a row's name and which its state. So it is named by its header, or else by all of its words.
/// Numbers and ages change while the row stays what it is, and so they come last.
fn naming(scope: &[Item], holder: &Item, target: &Item) -> Option<Hop> {
    let own = within(&target.children);
    let mut texts = texts_in(holder);
    texts.retain(|it| !std::ptr::eq(*it, target) && !own.iter().any(|own| std::ptr::eq(*own, *it)));
    let is_header = |it: &Item| ["rowheader", "heading"].contains(&&*it.role);
    let by_those = |is_such: &dyn Fn(&Item) -> bool| {
        let with: Vec<_> = texts
            .iter()
            .filter(|it| is_such(it))
            .take(MAX_TEXTS)
            .map(|it| it.name.clone())
            .collect();
        (!with.is_empty()).then(|| Hop { with, ..plain(holder) })
    };
    let is_entry = ENTRIES.contains(&&*holder.role);
    let by_name = (!holder.name.is_empty() || holder.needs_ref && !is_entry).then(|| plain(holder));
    let ways =
        [by_name, by_those(&is_header), by_those(&is_words), by_those(&|it| !is_age(&it.name))];
    ways.into_iter().flatten().find(|hop| matches(scope, hop).len() == 1)
}

/// The words before it, back to a heading, and the first after it. They stop at its equals.
fn near(scope: &[Item], target: &Item) -> Vec<String> {
    let (all, own) = (within(scope), within(&target.children).len());
    let (before, after) =
        all.split_at(all.iter().position(|it| std::ptr::eq(*it, target)).unwrap_or_default());
    let is_other = |it: &&&Item| (&it.role, &it.name) != (&target.role, &target.name);
    let is_fit = |it: &&&Item| is_text(it) && is_words(it) && it.name != target.name;
    let mut texts: Vec<_> =
        before.iter().rev().take_while(is_other).filter(is_fit).take(MAX_TEXTS / 2).collect();
    texts
        .truncate(texts.iter().position(|it| it.role == "heading").map_or(usize::MAX, |at| at + 1));
    texts.reverse();
    texts.extend(after.iter().skip(1 + own).take_while(is_other).find(is_fit));
    texts.into_iter().map(|it| it.name.clone()).collect()
}

fn is_words(item: &Item) -> bool {
    item.name.contains(char::is_alphabetic) && !is_age(&item.name)
}

fn is_age(text: &str) -> bool {
    text.ends_with(" ago") || text.starts_with(char::is_numeric) && text.ends_with('前')
}

fn plain(item: &Item) -> Hop {
    Hop { role: item.role.clone(), name: item.name.clone(), ..Hop::default() }
}

/// But for a cell that is named after what it holds.
fn texts_in(holder: &Item) -> Vec<&Item> {
    let mut texts = within(&holder.children);
    texts.retain(|it| is_text(it) && (it.children.is_empty() || !it.role.ends_with("cell")));
    texts
}

fn matches<'a>(scope: &'a [Item], hop: &Hop) -> Vec<&'a Item> {
    let has = |item: &Item, text: &str| {
        within(&item.children).iter().any(|it| is_text(it) && it.name == text)
    };
    let mut all = within(scope);
    all.retain(|item| {
        item.role == hop.role
            && (hop.name.is_empty() || item.name == hop.name)
            && hop.with.iter().all(|text| has(item, text))
    });
    all
}

fn is_text(item: &Item) -> bool {
    TEXTS.contains(&&*item.role) && (1..200).contains(&item.name.len())
}

/// The nearest of the same role.
fn instead(scope: &[Item], hop: &Hop) -> String {
    let mut others = matches(scope, &Hop { role: hop.role.clone(), ..Hop::default() });
    if let Some(text) = hop.with.last() {
        others = others.into_iter().flat_map(texts_in).collect();
        return nearest(others, text);
    }
    nearest(others, &hop.name)
}

fn nearest(mut others: Vec<&Item>, name: &str) -> String {
    others.retain(|it| (1..100).contains(&it.name.len()));
    others.sort_by_cached_key(|it| strsim::levenshtein(&it.name, name));
    others.dedup_by_key(|it| &it.name);
    let names: Vec<_> = others.iter().take(5).map(|it| quoted(&it.name)).collect();
    if names.is_empty() { String::new() } else { format!(", only {}", names.join(", ")) }
}
