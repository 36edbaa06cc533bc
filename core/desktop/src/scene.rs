//! The windows on the screen, whose they are, and their tiers.

use std::collections::hash_map::{Entry, HashMap};

use hb_browser::{Result, clip};
use hb_policy::{App, AppRuling, AppTier, AppUse};
use x11rb_protocol::protocol::res::{ClientIdMask, ClientIdSpec, QueryClientIdsRequest};
use x11rb_protocol::protocol::xproto::{
    AtomEnum, GetGeometryRequest, GetInputFocusRequest, GetPropertyReply, GetPropertyRequest,
    GetWindowAttributesRequest, MapState, QueryTreeRequest, WindowClass,
};

use crate::action::Point;
use crate::catalog::{base_name, program_name};
use crate::x::X;
use crate::{Desktop, broken};

/// With more than this, no action is judged, and so none is done.
const MAX_WINDOWS: usize = 2000;
const MAX_DEPTH: usize = 32;
const MAX_CLIENTS: usize = 256;

const MAX_LISTED: usize = 20;

/// The kernel gives the first line. The process can change the rest.
const READ_PROCESS: &str =
    r#"printf '%s\0' "$(readlink "/proc/$1/exe")"; head -c 4096 "/proc/$1/cmdline""#;

pub(crate) struct Scene {
    /// From the lowest up.
    pub(crate) windows: Vec<Window>,
    pub(crate) focus: u32,
}

/// A child of the root window, with all that is inside it.
pub(crate) struct Window {
    pub(crate) id: u32,
    /// Left, top, right and bottom.
    pub(crate) edges: [i32; 4],
    pub(crate) is_drawn: bool,
    /// Whether it has no frame, as a menu or a tooltip.
    pub(crate) is_popup: bool,
    /// The windows of apps in it, the outermost first.
    pub(crate) inner: Vec<u32>,
    /// The window manager's own have none.
    pub(crate) name: Option<String>,
    title: String,
    pub(crate) ruling: AppRuling,
    /// The window that it is a dialog or a menu of.
    parent: Option<u32>,
}

impl Desktop {
    pub(crate) async fn scene(&self, x: &mut X) -> Result<Scene> {
        let mut windows = on_screen(x, self.manager).await?;
        // The outermost window of each client in each, since one app can sit inside another.
        let mut faces = Vec::new();
        for (at, window) in windows.iter().enumerate() {
            let mut owners = Vec::new();
            for id in &window.inner {
                if !owners.contains(&x.owner(*id)) {
                    owners.push(x.owner(*id));
                    faces.push((at, *id));
                }
            }
        }
        let processes = self.processes_of(x, faces.iter().map(|it| it.1).collect()).await?;
        let [class, old_title, parent] =
            [AtomEnum::WM_CLASS, AtomEnum::WM_NAME, AtomEnum::WM_TRANSIENT_FOR].map(u32::from);
        let wanted = [class, x.names.role, x.names.title, old_title, parent];
        let requests: Vec<_> =
            faces.iter().flat_map(|(_, id)| wanted.map(|it| property(*id, it))).collect();
        let replies = x.all(requests).await?;
        for ((at, id), [class, role, title, old_title, parent]) in
            faces.into_iter().zip(replies.as_chunks().0)
        {
            let mut app = processes.get(&x.owner(id)).cloned().unwrap_or_default();
            let claims = [class, role].map(text).join("\0");
            app.claims.extend(
                claims.split('\0').filter(|it| !it.is_empty()).map(|it| it.replace('\n', " ")),
            );
            app.title = [title, old_title].map(text).join("\n");
            app.categories = self.catalog.categories(&app);
            let Some(window) = windows.get_mut(at) else { continue };
            let (name, ruling) = (
                app.programs.first().map_or("an unknown app".into(), |it| clip(it, 60)),
                self.policy.judge_app(&app),
            );
            if window.name.is_none() {
                window.title =
                    clip(app.title.lines().find(|it| !it.is_empty()).unwrap_or_default(), 200);
            }
            if window.name.is_none() || ruling.tier > window.ruling.tier {
                (window.name, window.ruling) = (Some(name), ruling);
            }
            window.parent = window.parent.or(number(parent));
        }
        let mut scene = Scene { windows, focus: x.one(GetInputFocusRequest).await?.focus };
        scene.pass_tiers_down(x);
        Ok(scene)
    }

    /// By client id. The server has each one's process from the kernel. One that came in over TCP has none.
    async fn processes_of(&self, x: &mut X, windows: Vec<u32>) -> Result<HashMap<u32, App>> {
        let mut owners: Vec<_> = windows.into_iter().map(|it| x.owner(it)).collect();
        owners.sort_unstable();
        owners.dedup();
        if owners.len() > MAX_CLIENTS {
            return Err(broken("too many apps are open"));
        }
        let ask = |client: &u32| {
            let spec = ClientIdSpec { client: *client, mask: ClientIdMask::LOCAL_CLIENT_PID };
            QueryClientIdsRequest { specs: vec![spec].into() }
        };
        let replies = x.all(owners.iter().map(ask).collect::<Vec<_>>()).await?;
        let pids = replies.into_iter().map(|it| it?.ids.first()?.value.first().copied());
        let open: Vec<_> =
            owners.into_iter().zip(pids).filter_map(|(owner, pid)| Some((owner, pid?))).collect();
        let mut known = self.processes.lock().await.clone();
        known.retain(|key, _| open.contains(key));
        for key in open {
            if let Entry::Vacant(new) = known.entry(key) {
                new.insert(process(
                    &self.session.output(READ_PROCESS, &[&key.1.to_string()]).await?,
                ));
            }
        }
        self.processes.lock().await.clone_from(&known);
        Ok(known.into_iter().map(|((owner, _), app)| (owner, app)).collect())
    }
}

impl Scene {
    /// The framed windows, each with whether it has the keyboard.
    pub(crate) fn outline(&self) -> Vec<(u32, bool)> {
        let framed = self.windows.iter().filter(|it| !it.is_popup && it.name.is_some());
        framed.map(|it| (it.id, it.has(self.focus))).collect()
    }

    /// A line for each framed window, the foremost first. One that is off limits keeps its title to itself.
    pub(crate) fn in_words(&self) -> Vec<String> {
        let line = |it: &Window| {
            let title = if it.ruling.tier.allows(AppUse::View) { &it.title } else { "(grey)" };
            let focus = if it.has(self.focus) { ", has the keyboard" } else { "" };
            Some(format!("{} ({}{focus}): {title}", it.name.as_ref()?, it.ruling.tier.code()))
        };
        let mut all = self.windows.iter().rev().filter(|it| !it.is_popup).filter_map(line);
        let mut listed: Vec<_> = all.by_ref().take(MAX_LISTED).collect();
        let behind = all.count();
        listed.extend((behind > 0).then(|| format!("[And {behind} more behind these.]")));
        listed
    }

    pub(crate) fn focused(&self) -> Option<&Window> {
        self.windows.iter().find(|it| it.has(self.focus))
    }

    /// A dialog or a menu lacks the title of its window, and is no more open than that.
    fn pass_tiers_down(&mut self, x: &X) {
        let owner = |it: &Window| it.inner.first().map(|id| x.owner(*id));
        // Each lies above its parent, so one pass serves a whole chain.
        for at in 0..self.windows.len() {
            let Some(own) = self.windows.get(at) else { continue };
            let parent = match own.parent.and_then(|id| self.windows.iter().find(|it| it.has(id))) {
                None if own.is_popup => self.focused().filter(|it| owner(it) == owner(own)),
                parent => parent,
            };
            if let Some((ruling, own)) =
                parent.map(|it| it.ruling.clone()).zip(self.windows.get_mut(at))
            {
                own.ruling = own.ruling.clone().or_stricter(ruling);
            }
        }
    }
}

impl Window {
    pub(crate) fn has(&self, id: u32) -> bool {
        self.id == id || self.inner.contains(&id)
    }

    pub(crate) fn covers(&self, [across, down]: Point) -> bool {
        let [left, top, right, bottom] = self.edges;
        (left..right).contains(&across.into()) && (top..bottom).contains(&down.into())
    }
}

pub(crate) async fn manager(x: &mut X) -> Result<u32> {
    let reply = x.one(property(x.root, x.names.manager)).await?;
    number(&Some(reply)).map(|it| x.owner(it)).ok_or_else(|| broken("it has no window manager"))
}

async fn on_screen(x: &mut X, manager: u32) -> Result<Vec<Window>> {
    let too_many = || broken("too many windows are open");
    let ids = x.one(QueryTreeRequest { window: x.root }).await?.children;
    if ids.len() > MAX_WINDOWS {
        return Err(too_many());
    }
    let states = x
        .all(ids.iter().map(|&window| GetWindowAttributesRequest { window }).collect::<Vec<_>>())
        .await?;
    let mut shown: Vec<_> =
        ids.into_iter().zip(states).filter_map(|(id, state)| Some((id, state?))).collect();
    shown.retain(|(_, state)| state.map_state == MapState::VIEWABLE);
    let boxes = x
        .all(shown.iter().map(|it| GetGeometryRequest { drawable: it.0 }).collect::<Vec<_>>())
        .await?;
    let mut windows = Vec::new();
    for ((id, state), place) in
        shown.into_iter().zip(boxes).filter_map(|(it, place)| Some((it, place?)))
    {
        let (left, top, border) =
            (i32::from(place.x), i32::from(place.y), 2 * i32::from(place.border_width));
        let is_popup = x.owner(id) != manager;
        windows.push(Window {
            id,
            edges: [
                left,
                top,
                left + i32::from(place.width) + border,
                top + i32::from(place.height) + border,
            ],
            is_drawn: state.class != WindowClass::INPUT_ONLY,
            is_popup,
            inner: is_popup.then_some(id).into_iter().collect(),
            name: None,
            title: String::new(),
            ruling: AppRuling { tier: AppTier::Full, why: String::new() },
            parent: None,
        });
    }
    let mut level: Vec<_> = windows.iter().map(|it| it.id).enumerate().collect();
    let mut count = level.len();
    for _ in 0..MAX_DEPTH {
        let trees = x
            .all(level.iter().map(|it| QueryTreeRequest { window: it.1 }).collect::<Vec<_>>())
            .await?;
        let below =
            level.into_iter().zip(trees).filter_map(|((at, _), tree)| Some((at, tree?.children)));
        level = below
            .flat_map(|(at, ids)| ids.into_iter().map(move |id| (at, id)))
            .filter(|it| x.owner(it.1) != manager)
            .collect();
        count += level.len();
        if count > MAX_WINDOWS {
            break;
        } else if level.is_empty() {
            return Ok(windows);
        }
        level.iter().for_each(|(at, id)| {
            windows.get_mut(*at).into_iter().for_each(|it| it.inner.push(*id))
        });
    }
    Err(too_many())
}

fn process(said: &str) -> App {
    let words: Vec<_> = said.split('\0').collect();
    let [path, called, arguments @ ..] = &*words else { return App::default() };
    let own = Some(program_name(path.trim_end_matches(" (deleted)"), arguments))
        .filter(|it| !it.is_empty());
    let claims = [base_name(path), base_name(called.split(' ').next().unwrap_or_default())];
    App {
        programs: own.into_iter().map(String::from).collect(),
        claims: claims.map(String::from).into(),
        ..App::default()
    }
}

pub(crate) fn property(window: u32, property: u32) -> GetPropertyRequest {
    GetPropertyRequest { window, property, long_length: 4096, ..Default::default() }
}

fn text(reply: &Option<GetPropertyReply>) -> String {
    reply.as_ref().map(|it| String::from_utf8_lossy(&it.value).into()).unwrap_or_default()
}

pub(crate) fn number(reply: &Option<GetPropertyReply>) -> Option<u32> {
    reply.as_ref()?.value32()?.next()
}
