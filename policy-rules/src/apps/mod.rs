//! `[apps]`: what a model may do with each app of a desktop.

mod lists;

use std::fmt;

use self::lists::fits;
pub(crate) use self::lists::{LISTS, List};
use crate::inert::quoted;
use crate::policy::Policy;

/// What is known of a window, or of an app that is to be opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct App {
    /// The names of the program that its process runs. With none, it is off limits.
    pub programs: Vec<String>,
    /// The names that it gives itself. Like its title, they can only restrict it.
    pub claims: Vec<String>,
    /// Those of its desktop entry.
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
    /// Nothing that could put text in passes.
    ClickOnly,
    /// It is opened and seen, and no more.
    ViewOnly,
    /// It is not opened, not operated and not seen.
    OffLimits,
}

/// What is to be done with an app.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppUse {
    /// Opening it, or seeing it.
    View,
    /// Moving the pointer, a plain left click, or scrolling.
    Click,
    /// Keys. Also the other buttons and a drag, which can paste or drop text.
    Type,
}

/// An app's tier, and the cause of it.
#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppRuling {
    /// The tier.
    pub tier: AppTier,
    /// A clause on why. It never quotes the window.
    pub why: String,
}

/// One policy's table.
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

impl Policy {
    /// The strictest tier that this policy, or one that it is within, gives to `app`.
    pub fn judge_app(&self, app: &App) -> AppRuling {
        let within = self.within.iter().map(|layer| layer.apps.judge(app));
        within.fold(self.own.apps.judge(app), AppRuling::or_stricter)
    }
}

impl AppTier {
    pub(crate) const ALL: [Self; 4] =
        [Self::Full, Self::ClickOnly, Self::ViewOnly, Self::OffLimits];

    /// Whether an app of this tier may be used so.
    pub fn allows(self, wanted: AppUse) -> bool {
        self <= match wanted {
            AppUse::View => Self::ViewOnly,
            AppUse::Click => Self::ClickOnly,
            AppUse::Type => Self::Full,
        }
    }

    /// Its word in a policy's `default`.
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
        self.programs.iter().any(|it| fits(name, it))
    }

    /// `org.example.Name` is also called `Name`.
    fn is_called(&self, name: &str) -> bool {
        let is_it = |own: &String| {
            fits(name, own) || own.rsplit_once('.').is_some_and(|(_, last)| fits(name, last))
        };
        self.programs.iter().chain(&self.claims).any(is_it)
    }
}

impl Apps {
    /// The built-in list that keeps `app` off limits.
    pub(crate) fn lock_on(&self, app: &App) -> Option<&'static List> {
        LISTS.iter().find(|it| (it.is_fixed || !self.unlocked.contains(&it.key)) && it.covers(app))
    }

    fn judge(&self, app: &App) -> AppRuling {
        let closed = |why| AppRuling { tier: AppTier::OffLimits, why };
        if let Some(List { kind, is_fixed, key, .. }) = self.lock_on(app) {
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
        let ruling =
            |it: &AppEntry| AppRuling { tier: it.tier, why: format!("the policy has {it}") };
        let names_program = |it: &&AppEntry| {
            it.title.is_none() && it.name.as_ref().is_some_and(|name| app.runs(name))
        };
        let own = self.entries.iter().find(names_program).map(ruling).unwrap_or_else(|| {
            AppRuling { tier: self.default, why: "that is the policy's default for apps".into() }
        });
        let covers = |it: &&AppEntry| {
            it.name.as_ref().is_none_or(|name| app.is_called(name))
                && it.title.as_ref().is_none_or(|title| fits(&format!("*{title}*"), &app.title))
        };
        self.entries.iter().filter(covers).map(ruling).fold(own, AppRuling::or_stricter)
    }
}

impl fmt::Display for AppEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().map_or("any app".into(), quoted);
        let title = self.title.as_deref().map(|it| format!(" with {} in its title", quoted(it)));
        write!(f, "{name}{} in apps.{}", title.unwrap_or_default(), self.key)
    }
}
