//! The windows on the screen at one moment, each with its app and its tier.

use hb_policy::{AppRuling, AppUse};

use crate::screen::Point;

/// How many windows the description of a screenshot lists.
const MAX_LISTED: usize = 20;

pub(crate) struct Scene {
    /// In stacking order, from the bottom up.
    pub(crate) windows: Vec<Window>,
    /// The X window that has the keyboard focus.
    pub(crate) focus: u32,
}

/// A child of the root window, together with everything inside it.
pub(crate) struct Window {
    pub(crate) id: u32,
    /// Left, top, right and bottom.
    pub(crate) edges: [i32; 4],
    /// False for an input-only window.
    pub(crate) is_drawn: bool,
    /// Whether it has no frame, like a menu or a tooltip.
    pub(crate) is_popup: bool,
    /// The X windows of apps in it, the outermost first.
    pub(crate) inner: Vec<u32>,
    /// The X client that created the first of `inner`.
    pub(crate) client: Option<u32>,
    /// The name of its most restricted app. `None` for the window manager's own windows.
    pub(crate) app: Option<String>,
    pub(crate) title: String,
    pub(crate) ruling: AppRuling,
    /// The window of which it is a dialog or a menu.
    pub(crate) parent: Option<u32>,
}

impl Scene {
    /// A dialog or a menu lacks its parent's title, by which a rule may match. So it gets at least its parent's tier.
    pub(crate) fn new(windows: Vec<Window>, focus: u32) -> Self {
        let mut scene = Self { windows, focus };
        // Each window is above its parent, so one pass from the bottom handles a whole chain.
        for index in 0..scene.windows.len() {
            let parent = scene.windows.get(index).and_then(|window| scene.parent_of(window));
            let inherited = parent.map(|parent| parent.ruling.clone());
            if let Some((ruling, window)) = inherited.zip(scene.windows.get_mut(index)) {
                window.ruling = window.ruling.clone().or_stricter(ruling);
            }
        }
        scene
    }

    pub(crate) fn focused(&self) -> Option<&Window> {
        self.containing(self.focus)
    }

    /// The id of each framed window of an app, and whether it has the focus. This changes when an app opens.
    pub(crate) fn app_windows(&self) -> Vec<(u32, bool)> {
        let framed = self.windows.iter().filter(|window| !window.is_popup && window.app.is_some());
        framed.map(|window| (window.id, window.contains(self.focus))).collect()
    }

    /// A line for each framed window, the topmost first. The title of an off-limits window is withheld.
    pub(crate) fn describe(&self) -> Vec<String> {
        let line = |window: &Window| {
            let tier = window.ruling.tier;
            let title = if tier.allows(AppUse::View) { &window.title } else { "(grey)" };
            let focus = if window.contains(self.focus) { ", has the keyboard" } else { "" };
            Some(format!("{} ({}{focus}): {title}", window.app.as_ref()?, tier.code()))
        };
        let mut lines =
            self.windows.iter().rev().filter(|window| !window.is_popup).filter_map(line);
        let mut listed: Vec<_> = lines.by_ref().take(MAX_LISTED).collect();
        let unlisted = lines.count();
        listed.extend((unlisted > 0).then(|| format!("[And {unlisted} more behind these.]")));
        listed
    }

    fn containing(&self, id: u32) -> Option<&Window> {
        self.windows.iter().find(|window| window.contains(id))
    }

    /// A popup that names no parent belongs to the focused window, if one client created both.
    fn parent_of(&self, window: &Window) -> Option<&Window> {
        match window.parent.and_then(|id| self.containing(id)) {
            None if window.is_popup => {
                self.focused().filter(|focused| focused.client == window.client)
            }
            parent => parent,
        }
    }
}

impl Window {
    pub(crate) fn covers(&self, [x, y]: Point) -> bool {
        let [left, top, right, bottom] = self.edges;
        (left..right).contains(&x.into()) && (top..bottom).contains(&y.into())
    }

    fn contains(&self, id: u32) -> bool {
        self.id == id || self.inner.contains(&id)
    }
}

#[cfg(test)]
mod tests {
    use hb_policy::AppTier;

    use super::*;

    fn window(id: u32, client: u32, tier: AppTier) -> Window {
        Window {
            id,
            edges: [0; 4],
            is_drawn: true,
            is_popup: false,
            inner: Vec::new(),
            client: Some(client),
            app: Some("app".into()),
            title: format!("title {id}"),
            ruling: AppRuling { tier, why: String::new() },
            parent: None,
        }
    }

    #[test]
    fn dialogs_and_menus_inherit_a_stricter_tier_and_hide_their_titles() {
        let windows = vec![
            window(1, 1, AppTier::OffLimits),
            Window { parent: Some(1), ..window(2, 1, AppTier::Full) },
            Window { parent: Some(2), ..window(3, 2, AppTier::Full) },
            Window { is_popup: true, ..window(4, 1, AppTier::Full) },
            Window { is_popup: true, ..window(5, 3, AppTier::Full) },
            window(6, 1, AppTier::Full),
        ];
        let scene = Scene::new(windows, 1);
        let usable = scene.windows.iter().filter(|window| window.ruling.tier == AppTier::Full);
        assert_eq!(usable.map(|window| window.id).collect::<Vec<_>>(), [5, 6]);
        let description = scene.describe().join("\n");
        assert!(description.contains("title 6") && description.matches("title").count() == 1);
    }
}
