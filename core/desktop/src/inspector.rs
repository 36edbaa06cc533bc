//! Reads the windows from the X server, finds out which app owns each, and asks the policy for its tier.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use hb_api::{Result, clip};
use hb_policy::{App, AppRuling, AppTier, Policy};
use tokio::sync::Mutex;
use x11rb_protocol::protocol::res::{ClientIdMask, ClientIdSpec, QueryClientIdsRequest};
use x11rb_protocol::protocol::xproto::{
    AtomEnum, GetGeometryRequest, GetInputFocusRequest, GetWindowAttributesRequest, MapState,
    QueryTreeRequest, WindowClass,
};

use crate::catalog::{Catalog, base_name, program_name};
use crate::error::desktop_error;
use crate::scene::{Scene, Window};
use crate::session::Session;
use crate::x11::{Connection, property};

/// Beyond these limits there is no scene, and so no action is carried out.
const MAX_WINDOWS: usize = 2000;
const MAX_DEPTH: usize = 32;
const MAX_CLIENTS: usize = 256;

/// Prints a process's executable, which the kernel vouches for, and then its arguments, which it can change.
const READ_PROCESS: &str =
    r#"printf '%s\0' "$(readlink "/proc/$1/exe")"; head -c 4096 "/proc/$1/cmdline""#;

pub(crate) struct Inspector {
    session: Arc<Session>,
    pub(crate) policy: Policy,
    pub(crate) catalog: Catalog,
    /// The X client id of the window manager.
    manager: u32,
    /// What each client's process runs, by client id and process id.
    process_cache: Mutex<HashMap<(u32, u32), App>>,
}

impl Inspector {
    pub(crate) async fn new(
        x11: &mut Connection,
        session: Arc<Session>,
        policy: Policy,
        catalog: Catalog,
    ) -> Result<Self> {
        let reply = x11.call(property::request(x11.root, x11.ids.manager)).await?;
        let window =
            property::number(&reply).ok_or_else(|| desktop_error("it has no window manager"))?;
        let manager = x11.owner(window);
        Ok(Self { session, policy, catalog, manager, process_cache: Mutex::default() })
    }

    pub(crate) async fn scene(&self, x11: &mut Connection) -> Result<Scene> {
        let mut windows = self.top_level_windows(x11).await?;
        self.find_inner_windows(x11, &mut windows).await?;
        self.identify_apps(x11, &mut windows).await?;
        Ok(Scene::new(windows, x11.call(GetInputFocusRequest).await?.focus))
    }

    /// The visible children of the root window, from the bottom up.
    async fn top_level_windows(&self, x11: &mut Connection) -> Result<Vec<Window>> {
        let ids = x11.call(QueryTreeRequest { window: x11.root }).await?.children;
        if ids.len() > MAX_WINDOWS {
            return Err(desktop_error("too many windows are open"));
        }
        let requests: Vec<_> =
            ids.iter().map(|&window| GetWindowAttributesRequest { window }).collect();
        let mut visible = with_replies(ids, x11.batch(requests).await?);
        visible.retain(|(_, attributes)| attributes.map_state == MapState::VIEWABLE);
        let requests: Vec<_> =
            visible.iter().map(|&(drawable, _)| GetGeometryRequest { drawable }).collect();
        let mut windows = Vec::new();
        for ((id, attributes), geometry) in with_replies(visible, x11.batch(requests).await?) {
            let [left, top] = [geometry.x, geometry.y].map(i32::from);
            let [width, height] = [geometry.width, geometry.height]
                .map(|length| i32::from(length) + 2 * i32::from(geometry.border_width));
            // The window manager owns the frames, so any other top-level window is unframed.
            let is_popup = x11.owner(id) != self.manager;
            windows.push(Window {
                id,
                edges: [left, top, left + width, top + height],
                is_drawn: attributes.class != WindowClass::INPUT_ONLY,
                is_popup,
                inner: is_popup.then_some(id).into_iter().collect(),
                client: None,
                app: None,
                title: String::new(),
                ruling: AppRuling { tier: AppTier::Full, why: String::new() },
                parent: None,
            });
        }
        Ok(windows)
    }

    /// Walks down from all windows at once, with one round trip for each level.
    async fn find_inner_windows(&self, x11: &mut Connection, windows: &mut [Window]) -> Result<()> {
        // Each X window of this level, with the index of its top-level window.
        let mut level: Vec<_> = windows.iter().map(|window| window.id).enumerate().collect();
        let mut count = level.len();
        for _ in 0..MAX_DEPTH {
            let requests: Vec<_> =
                level.iter().map(|&(_, window)| QueryTreeRequest { window }).collect();
            level = with_replies(level, x11.batch(requests).await?)
                .into_iter()
                .flat_map(|((index, _), tree)| tree.children.into_iter().map(move |id| (index, id)))
                .filter(|(_, id)| x11.owner(*id) != self.manager)
                .collect();
            count += level.len();
            if count > MAX_WINDOWS {
                break;
            } else if level.is_empty() {
                return Ok(());
            }
            for &(index, id) in &level {
                if let Some(window) = windows.get_mut(index) {
                    window.inner.push(id);
                }
            }
        }
        Err(desktop_error("too many windows are open"))
    }

    /// One app can be embedded in another's window, so a window gets the strictest tier of the apps in it.
    async fn identify_apps(&self, x11: &mut Connection, windows: &mut [Window]) -> Result<()> {
        // The outermost X window of each client in each top-level window, with the index of the latter.
        let mut outermost = Vec::new();
        for (index, window) in windows.iter().enumerate() {
            let mut clients = Vec::new();
            for &id in &window.inner {
                if !clients.contains(&x11.owner(id)) {
                    clients.push(x11.owner(id));
                    outermost.push((index, id));
                }
            }
        }
        let clients = outermost.iter().map(|(_, id)| x11.owner(*id)).collect();
        let processes = self.processes_of(x11, clients).await?;
        let [class, legacy_title, parent] =
            [AtomEnum::WM_CLASS, AtomEnum::WM_NAME, AtomEnum::WM_TRANSIENT_FOR].map(u32::from);
        let atoms = [class, x11.ids.role, x11.ids.title, legacy_title, parent];
        let requests: Vec<_> = outermost
            .iter()
            .flat_map(|(_, id)| atoms.map(|atom| property::request(*id, atom)))
            .collect();
        let replies = x11.batch(requests).await?;
        for ((index, id), [class, role, title, legacy_title, parent]) in
            outermost.into_iter().zip(replies.as_chunks().0)
        {
            let Some(window) = windows.get_mut(index) else { continue };
            let mut app = processes.get(&x11.owner(id)).cloned().unwrap_or_default();
            let claims = [class, role].map(property::text).join("\0");
            let claims = claims.split('\0').filter(|claim| !claim.is_empty());
            app.claims.extend(claims.map(|claim| claim.replace('\n', " ")));
            app.title = [title, legacy_title].map(property::text).join("\n");
            app.categories = self.catalog.categories(&app);
            let ruling = self.policy.judge_app(&app);
            let is_first = window.app.is_none();
            if is_first {
                let title = app.title.lines().find(|line| !line.is_empty());
                window.title = clip(title.unwrap_or_default(), 200);
                window.client = Some(x11.owner(id));
            }
            if is_first || ruling.tier > window.ruling.tier {
                let name = app.programs.first().map_or("an unknown app", String::as_str);
                window.app = Some(clip(name, 60));
                window.ruling = ruling;
            }
            window.parent = window.parent.or(parent.as_ref().and_then(property::number));
        }
        Ok(())
    }

    /// What each client runs. The server learns a client's process id from the kernel, so one that connected over
    /// TCP has none, and is left out.
    async fn processes_of(
        &self,
        x11: &mut Connection,
        mut clients: Vec<u32>,
    ) -> Result<HashMap<u32, App>> {
        clients.sort_unstable();
        clients.dedup();
        if clients.len() > MAX_CLIENTS {
            return Err(desktop_error("too many apps are open"));
        }
        let query = |&client: &u32| {
            let spec = ClientIdSpec { client, mask: ClientIdMask::LOCAL_CLIENT_PID };
            QueryClientIdsRequest { specs: vec![spec].into() }
        };
        let replies = x11.batch(clients.iter().map(query).collect::<Vec<_>>()).await?;
        let running: Vec<_> = with_replies(clients, replies)
            .into_iter()
            .filter_map(|(client, reply)| Some((client, *reply.ids.first()?.value.first()?)))
            .collect();
        let mut processes = self.process_cache.lock().await.clone();
        processes.retain(|key, _| running.contains(key));
        for key @ (_, pid) in running {
            if let Entry::Vacant(entry) = processes.entry(key) {
                let output = self.session.output(READ_PROCESS, &[&pid.to_string()]).await?;
                entry.insert(parse_process(&output));
            }
        }
        self.process_cache.lock().await.clone_from(&processes);
        Ok(processes.into_iter().map(|((client, _), app)| (client, app)).collect())
    }
}

/// Pairs each item with its reply, and drops those whose request failed because their window is gone.
fn with_replies<T, R>(items: Vec<T>, replies: Vec<Option<R>>) -> Vec<(T, R)> {
    items.into_iter().zip(replies).filter_map(|(item, reply)| Some((item, reply?))).collect()
}

/// Parses the output of [`READ_PROCESS`].
fn parse_process(output: &str) -> App {
    let words: Vec<_> = output.split('\0').collect();
    let [executable, argv0, arguments @ ..] = &*words else { return App::default() };
    let program = program_name(executable.trim_end_matches(" (deleted)"), arguments);
    let claims = [base_name(executable), base_name(argv0.split(' ').next().unwrap_or_default())];
    App {
        programs: (!program.is_empty()).then(|| program.into()).into_iter().collect(),
        claims: claims.map(String::from).into(),
        ..App::default()
    }
}
