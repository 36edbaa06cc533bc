//! `[apps]`: what a model may do with each app of a desktop.

mod lists;

use std::fmt;

use self::lists::matches_glob;
pub(crate) use self::lists::{AppList, LISTS};
use crate::inert::quoted;

/// What is known of a window, or of an app that is to be opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct App {
    /// The names of the program that its process runs. With none, it is off limits.
    pub programs: Vec<String>,
    /// The names that it gives itself. Like its title, they can only restrict it.
    pub claims: Vec<String>,
    /// The categories of its desktop entry.
    pub categories: Vec<String>,
    /// Its title.
    pub title: String,
}

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum AppTier {
    /// Every action passes.
    #[default]
    Full,
    /// Clicks pass, but no action that could enter text.
    ClickOnly,
    /// The app may be opened and seen, but not operated.
    ViewOnly,
    /// The app may not be opened, operated or seen.
    OffLimits,
}

/// An action on an app.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppUse {
    /// Opening it, or seeing it.
    View,
    /// Moving the pointer, a plain left click, or scrolling.
    Click,
    /// Keys. Also the other buttons and a drag, which can paste or drop text.
    Type,
}

/// An app's tier, and the reason for it.
#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppRuling {
    /// The tier.
    pub tier: AppTier,
    /// The reason, as a clause. It never quotes text from the window.
    pub why: String,
}

/// The `[apps]` table of one policy.
#[derive(Clone, Debug, Default)]
pub(crate) struct Apps {
    pub(crate) default: AppTier,
    pub(crate) entries: Vec<AppEntry>,
    /// The keys of the built-in lists that do not apply.
    pub(crate) unlocked: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub(crate) struct AppEntry {
    pub(crate) key: &'static str,
    pub(crate) tier: AppTier,
    pub(crate) name: Option<String>,
    pub(crate) title: Option<String>,
}

impl AppTier {
    pub(crate) const ALL: [Self; 4] =
        [Self::Full, Self::ClickOnly, Self::ViewOnly, Self::OffLimits];

    /// Whether this tier allows the action.
    pub fn allows(self, wanted: AppUse) -> bool {
        self <= match wanted {
            AppUse::View => Self::ViewOnly,
            AppUse::Click => Self::ClickOnly,
            AppUse::Type => Self::Full,
        }
    }

    /// The tier's name as a value of `default`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::ClickOnly => "click-only",
            Self::ViewOnly => "view-only",
            Self::OffLimits => "off-limits",
        }
    }
}

impl AppRuling {
    /// The stricter of the two.
    pub fn or_stricter(self, other: Self) -> Self {
        if other.tier > self.tier { other } else { self }
    }
}

impl App {
    fn runs(&self, name: &str) -> bool {
        self.programs.iter().any(|program| matches_glob(name, program))
    }

    /// `org.example.Name` is also called `Name`.
    fn is_called(&self, name: &str) -> bool {
        let has_name = |own: &String| {
            matches_glob(name, own)
                || own.rsplit_once('.').is_some_and(|(_, last)| matches_glob(name, last))
        };
        self.programs.iter().chain(&self.claims).any(has_name)
    }
}

impl Apps {
    /// The built-in list that keeps `app` off limits.
    pub(crate) fn blocking_list(&self, app: &App) -> Option<&'static AppList> {
        LISTS
            .iter()
            .find(|list| (list.is_fixed || !self.unlocked.contains(&list.key)) && list.covers(app))
    }

    pub(crate) fn judge(&self, app: &App) -> AppRuling {
        let closed = |why| AppRuling { tier: AppTier::OffLimits, why };
        if let Some(AppList { kind, is_fixed, key, .. }) = self.blocking_list(app) {
            return closed(match is_fixed {
                true => format!("it is {kind}, and no policy lifts that"),
                false => {
                    format!("it is {kind}, and `unlock` in the policy's [apps] lacks \"{key}\"")
                }
            });
        }
        if app.programs.is_empty() {
            return closed("hb cannot tell which program it belongs to".into());
        }
        let ruling = |entry: &AppEntry| AppRuling {
            tier: entry.tier,
            why: format!("the policy has {entry}"),
        };
        let names_program = |entry: &&AppEntry| {
            entry.title.is_none() && entry.name.as_ref().is_some_and(|name| app.runs(name))
        };
        let own = self.entries.iter().find(names_program).map(ruling).unwrap_or_else(|| {
            AppRuling { tier: self.default, why: "that is the policy's default for apps".into() }
        });
        let covers = |entry: &&AppEntry| {
            entry.name.as_ref().is_none_or(|name| app.is_called(name))
                && entry
                    .title
                    .as_ref()
                    .is_none_or(|title| matches_glob(&format!("*{title}*"), &app.title))
        };
        self.entries.iter().filter(covers).map(ruling).fold(own, AppRuling::or_stricter)
    }
}

impl fmt::Display for AppEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().map_or("any app".into(), quoted);
        let title =
            self.title.as_deref().map(|title| format!(" with {} in its title", quoted(title)));
        write!(f, "{name}{} in apps.{}", title.unwrap_or_default(), self.key)
    }
}
