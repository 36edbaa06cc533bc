//! Makes and resolves locators, which name an element by role and name so that another run can find it.

use std::ptr;

use hb_api::browser::{Hop, Locator, quoted};

use super::item::{Item, items_in_frame};

/// The roles whose name is their visible text, which can tell a row or a list item from the others.
const TEXT_ROLES: [&str; 6] = ["", "cell", "gridcell", "rowheader", "link", "heading"];

/// The roles of containers that usually repeat, even if a page has only one at the moment.
const ENTRY_ROLES: [&str; 2] = ["row", "listitem"];

/// The most texts that identify one container.
const MAX_TEXTS: usize = 6;

/// The one item that a locator names. The error says what was found instead.
pub(crate) fn resolve<'a>(mut scope: &'a [Item], locator: &[Hop]) -> Result<&'a Item, String> {
    let mut found = Err("the step names no element".into());
    for hop in locator {
        let candidates = matches(scope, hop);
        let (index, expected) = hop.nth.unwrap_or((0, 1));
        let item = match (candidates.get(index), candidates.len()) {
            (Some(item), count) if count == expected => *item,
            (_, 0) => return Err(format!("there is no {hop}{}", alternatives(scope, hop))),
            (_, count) => {
                return Err(format!("{count} elements fit {hop}, where there were {expected}"));
            }
        };
        if !hop.near.is_empty() && hop.near != nearby_texts(scope, item) {
            let now = quoted_list(&nearby_texts(scope, item));
            let before = quoted_list(&hop.near);
            return Err(format!(
                "the {hop} in that place is now near {now}, and was near {before}"
            ));
        }
        scope = &item.children;
        found = Ok(item);
    }
    found
}

/// The locator of the first item that passes `is_target`.
pub(crate) fn create(items: &[Item], is_target: &dyn Fn(&Item) -> bool) -> Option<Locator> {
    let mut path = Vec::new();
    find_path(items, is_target, &mut path).then_some(())?;
    let mut scope = items;
    let mut locator = Vec::new();
    for path_in_frame in path.split_inclusive(|item| item.role == "iframe") {
        let (target, ancestors) = path_in_frame.split_last()?;
        locator.extend(hops_in_frame(scope, target, ancestors));
        scope = &target.children;
    }
    Some(locator)
}

fn find_path<'a>(
    items: &'a [Item],
    is_target: &dyn Fn(&Item) -> bool,
    path: &mut Vec<&'a Item>,
) -> bool {
    for item in items {
        path.push(item);
        if is_target(item) || find_path(&item.children, is_target, path) {
            return true;
        }
        path.pop();
    }
    false
}

/// Prefers a container to an index among the matches, because that changes whenever a list does.
fn hops_in_frame(scope: &[Item], target: &Item, ancestors: &[&Item]) -> Vec<Hop> {
    let own_hop = by_role_and_name(target);
    let candidates = matches(scope, &own_hop);
    let mut containers = (ancestors.iter().rev())
        .take_while(|ancestor| matches(&ancestor.children, &own_hop).len() == 1)
        .filter(|ancestor| ancestor.role != "generic");
    let container = match candidates.len() {
        1 => containers
            .find(|container| ENTRY_ROLES.contains(&&*container.role))
            // If the entry starts with the target, such as a link, the target already identifies it.
            .filter(|entry| texts_in(entry).first().is_some_and(|first| !ptr::eq(*first, target)))
            .and_then(|entry| container_hop(scope, entry, target)),
        _ => containers.find_map(|container| container_hop(scope, container, target)),
    };
    let index = candidates.iter().position(|item| ptr::eq(*item, target)).unwrap_or_default();
    let nth = (container.is_none() && candidates.len() > 1).then_some((index, candidates.len()));
    let needs_context = nth.is_some() && target.role != "iframe";
    let near = if needs_context { nearby_texts(scope, target) } else { Vec::new() };
    container.into_iter().chain([Hop { nth, near, ..own_hop }]).collect()
}

/// A hop that matches only `container`.
///
/// Nothing shows which text of a row is its name and which is its status, so a row without a header
/// is identified by all its words. Numbers often change, so they are used only as a last resort.
fn container_hop(scope: &[Item], container: &Item, target: &Item) -> Option<Hop> {
    let own: Vec<_> = items_in_frame(&target.children).chain([target]).collect();
    let mut texts = texts_in(container);
    texts.retain(|text| !own.iter().any(|own| ptr::eq(*own, *text)));
    let by_texts = |is_usable: fn(&Item) -> bool| {
        let usable = texts.iter().filter(|text| is_usable(text)).take(MAX_TEXTS);
        let with: Vec<_> = usable.map(|text| text.name.clone()).collect();
        (!with.is_empty()).then(|| Hop { with, ..by_role_and_name(container) })
    };
    let is_region = container.needs_ref && !ENTRY_ROLES.contains(&&*container.role);
    let options = [
        (!container.name.is_empty() || is_region).then(|| by_role_and_name(container)),
        by_texts(|text| matches!(&*text.role, "rowheader" | "heading")),
        by_texts(has_stable_words),
        by_texts(|text| !is_relative_time(&text.name)),
    ];
    options.into_iter().flatten().find(|hop| matches(scope, hop).len() == 1)
}

/// The texts before `target`, back to a heading, and the first after it. Another match ends the search.
fn nearby_texts(scope: &[Item], target: &Item) -> Vec<String> {
    let all: Vec<_> = items_in_frame(scope).collect();
    let position = all.iter().position(|item| ptr::eq(*item, target)).unwrap_or_default();
    let differs = |item: &&&Item| (&item.role, &item.name) != (&target.role, &target.name);
    let is_usable =
        |item: &&&Item| is_usable_text(item) && has_stable_words(item) && item.name != target.name;
    let before = all.iter().take(position).rev().take_while(differs);
    let mut texts: Vec<_> = before.filter(is_usable).take(MAX_TEXTS / 2).collect();
    if let Some(heading) = texts.iter().position(|text| text.role == "heading") {
        texts.truncate(heading + 1);
    }
    texts.reverse();
    let after = all.iter().skip(position + 1 + items_in_frame(&target.children).count());
    texts.extend(after.take_while(differs).find(is_usable));
    texts.into_iter().map(|text| text.name.clone()).collect()
}

fn has_stable_words(item: &Item) -> bool {
    item.name.contains(char::is_alphabetic) && !is_relative_time(&item.name)
}

fn is_relative_time(text: &str) -> bool {
    text.ends_with(" ago") || text.starts_with(char::is_numeric) && text.ends_with('前')
}

fn is_usable_text(item: &Item) -> bool {
    TEXT_ROLES.contains(&&*item.role) && (1..200).contains(&item.name.len())
}

fn by_role_and_name(item: &Item) -> Hop {
    Hop { role: item.role.clone(), name: item.name.clone(), ..Hop::default() }
}

/// Leaves out cells that have children, whose names would repeat those of the children.
fn texts_in(container: &Item) -> Vec<&Item> {
    let texts = items_in_frame(&container.children).filter(|item| is_usable_text(item));
    texts.filter(|text| text.is_leaf() || !text.role.ends_with("cell")).collect()
}

fn matches<'a>(scope: &'a [Item], hop: &Hop) -> Vec<&'a Item> {
    let has_text = |item: &Item, text: &str| {
        items_in_frame(&item.children).any(|inner| is_usable_text(inner) && inner.name == text)
    };
    let is_match = |item: &&Item| {
        item.role == hop.role
            && (hop.name.is_empty() || item.name == hop.name)
            && hop.with.iter().all(|text| has_text(item, text))
    };
    items_in_frame(scope).filter(is_match).collect()
}

/// For an error message, the most similar names among the items that have the hop's role.
fn alternatives(scope: &[Item], hop: &Hop) -> String {
    let same_role = matches(scope, &Hop { role: hop.role.clone(), ..Hop::default() });
    let (mut others, wanted) = match hop.with.last() {
        Some(text) => (same_role.into_iter().flat_map(texts_in).collect(), text),
        None => (same_role, &hop.name),
    };
    others.retain(|item| (1..100).contains(&item.name.len()));
    others.sort_by_cached_key(|item| strsim::levenshtein(&item.name, wanted));
    others.dedup_by_key(|item| &item.name);
    let names: Vec<_> = others.iter().take(5).map(|item| item.name.clone()).collect();
    if names.is_empty() { String::new() } else { format!(", only {}", quoted_list(&names)) }
}

fn quoted_list(texts: &[String]) -> String {
    texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(", ")
}
