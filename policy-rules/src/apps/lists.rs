//! The built-in kinds of app that are off limits, from the lists in `apps/`.
//!
//! An item is a name, a desktop entry's `category:`, or a `title:` that is one part of a window's title. `*` stands
//! for any text. `!name` takes an app out of the list's categories.

use super::App;

pub(crate) struct AppList {
    pub(crate) key: &'static str,
    /// A noun phrase for one of its apps, for messages.
    pub(crate) kind: &'static str,
    /// If true, no policy can unlock these apps.
    pub(crate) is_fixed: bool,
    text: &'static str,
}

macro_rules! list {
    ($key:literal, $kind:literal, $is_fixed:literal) => {
        AppList {
            key: $key,
            kind: $kind,
            is_fixed: $is_fixed,
            text: include_str!(concat!("../../apps/", $key, ".txt")),
        }
    };
}

pub(crate) static LISTS: [AppList; 10] = [
    list!("ai", "an AI app", true),
    list!("card", "hb's own card page", true),
    list!("secrets", "a password or key manager", true),
    list!("money", "a banking, trading or payment app", true),
    list!("permissions", "a system's permission prompt", true),
    list!("terminals", "a terminal or a command launcher", true),
    list!("medical", "a medical app", false),
    list!("legal", "a legal app", false),
    list!("government", "a government app", false),
    list!("send-screens", "a screen that sends mail or chat", false),
];

/// What programs put between the parts of a title.
const SEPARATORS: [&str; 5] = [" - ", " – ", " — ", " | ", " · "];

impl AppList {
    pub(crate) fn covers(&self, app: &App) -> bool {
        let is_excepted =
            self.items().filter_map(|item| item.strip_prefix('!')).any(|name| app.runs(name));
        let title = SEPARATORS
            .iter()
            .fold(app.title.clone(), |title, separator| title.replace(separator, "\n"));
        self.items().any(|item| match item.split_once(':') {
            Some(("category", wanted)) => {
                !is_excepted && app.categories.iter().any(|category| matches_glob(wanted, category))
            }
            Some((_, wanted)) => title.lines().any(|part| matches_glob(wanted, part)),
            None => app.is_called(item),
        })
    }

    fn items(&self) -> impl Iterator<Item = &'static str> {
        let lines = self.text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines.flat_map(|line| line.split(", "))
    }
}

/// Whether `text` matches `pattern`, in which `*` is any text. Case and outer spaces are ignored.
pub(super) fn matches_glob(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.trim().to_lowercase(), text.trim().to_lowercase());
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}
