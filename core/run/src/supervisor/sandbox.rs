//! Turns what a workflow needs into the supervisor's command line, and keeps the facts of its sandbox.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use hb_api::model::SECRET_VARIABLES;
use hb_api::record::Versions;
use hb_api::request::{Environment, VERSION};
use hb_api::{Code, Fault, Feature, Result, clip};
use hb_desktop::Session;
use hb_policy::SecretSource;
use hb_store::narrowing;
use hb_store::settings::BackendChoice;
use hb_store::supervisors::{FIRST_ARGUMENTS, STOP_KEYS};
use hb_store::{lock, sha256};
use tokio::process::Command;

use super::control::Control;
use super::process::{Stdio, Supervisor, cannot_start, supervisor_command};
use crate::info::RunInfo;
use crate::lifecycle::{Lifecycle, Stage};
use crate::sandbox_log;

/// The sandbox that a workflow needs.
pub struct SandboxNeeds {
    pub workload: Workload,
    /// The text of a second policy, which a request must pass as well as the project's.
    pub narrowing: Option<String>,
}

pub enum Workload {
    Browser,
    Desktop,
    /// A command in the browser's image. The workflow gets its stdio from [`Sandbox::stdio`].
    Command {
        argv: &'static [&'static str],
        /// The folder that the command can read, with its `.env` files.
        work_folder: PathBuf,
        /// The variables of the client's environment that the command gets.
        passed_variables: &'static [&'static str],
    },
}

impl From<Workload> for SandboxNeeds {
    fn from(workload: Workload) -> Self {
        Self { workload, narrowing: None }
    }
}

pub struct Sandbox {
    info: Arc<RunInfo>,
    lifecycle: Arc<Lifecycle>,
    control: Control,
    /// Its image, or `bubblewrap`.
    kind: OnceLock<String>,
    /// The stdio of a [`Workload::Command`], until the workflow takes it.
    stdio: Mutex<Option<Stdio>>,
}

impl Sandbox {
    pub(crate) fn new(info: &Arc<RunInfo>, lifecycle: &Arc<Lifecycle>) -> Self {
        Self {
            info: info.clone(),
            lifecycle: lifecycle.clone(),
            control: Control::of(info),
            kind: OnceLock::new(),
            stdio: Mutex::default(),
        }
    }

    pub(crate) async fn start(
        &self,
        needs: &SandboxNeeds,
        env: &Environment,
        stop_keys: &[String],
    ) -> Result<(Supervisor, Stdio)> {
        let RunInfo { project, settings, services, .. } = &*self.info;
        let image = self.choose_image(&needs.workload, env).await?;
        let mut command = self.command(env);
        command.args(FIRST_ARGUMENTS).args(["--audit", hb_audit::FILE_NAME, "--for-browser"]);
        command.env(STOP_KEYS, stop_keys.join(" "));
        match project {
            Some(project) => {
                command.arg("--policy").arg(&project.file);
                command.args(["--policy-sha256", &sha256(&project.content)])
            }
            None => command.arg("--state").arg(services.home.state_without_policy()),
        };
        if let Some(policy) = &needs.narrowing {
            self.control.write_narrowing(policy)?;
            command.args(["--within", narrowing::FILE_NAME]);
        }
        command.args(settings.resolve.iter().map(|pair| format!("--resolve={pair}")));
        command.args(services.card_page.port().map(|port| format!("--closed-port={port}")));
        command.args(settings.answer_days.map(|days| format!("--answer-days={days}")));
        if let Some(file) = &settings.upstream_ca {
            command.arg("--upstream-ca").arg(file);
        }
        let pass_variable = |name: &&str| {
            let (_, value) = env.iter().find(|(key, _)| key == name)?;
            Some(format!("--env={name}={}", value.display()))
        };
        if settings.backend == BackendChoice::Kubernetes {
            command.arg("--backend=kubernetes");
        }
        match &image {
            Some(image) => command.arg(format!("--image={image}")),
            None => command.args(pass_variable(&"HB_CHROMIUM")),
        };
        match &needs.workload {
            Workload::Browser => {
                command.args(["--", "hb-browser", "--proxy-localhost"]).args(hb_browser::FLAGS);
                command.arg(format!("--accept-lang={}", super::languages::accepted_languages(env)));
                command.args(settings.user_agent.iter().map(|name| format!("--user-agent={name}")))
            }
            Workload::Desktop => command.args(self.desktop_session()?.arguments()),
            Workload::Command { argv, work_folder, passed_variables } => {
                command.args(passed_variables.iter().filter_map(pass_variable));
                // Without the dot, a folder's name that ends in `:rw` would be read as that option.
                command.arg("--expose-dotenv").arg("--work").arg(work_folder.join("."));
                command.arg("--").args(*argv)
            }
        };
        self.kind.get_or_init(|| image.unwrap_or("bubblewrap".into()));
        Supervisor::spawn(command, &self.info.folder())
    }

    pub(crate) fn desktop_session(&self) -> Result<Session> {
        let socket = self.control.socket_path();
        let socket = socket.map_err(|error| Fault::system("open the run's folder", error))?;
        // An entry of the policy can expire but never begin, so the earliest time gives every port.
        Ok(Session::new(socket, &self.info.policy().loopback_ports(std::time::UNIX_EPOCH)))
    }

    pub(crate) fn offer_stdio(&self, stdio: Stdio) {
        *lock(&self.stdio) = Some(stdio);
        self.info.changes.notify();
    }

    /// Starts the sandbox of a [`Workload::Command`], and returns the command's stdio.
    pub async fn stdio(&self) -> Stdio {
        self.lifecycle.request_sandbox();
        self.info.changes.until_some(|| lock(&self.stdio).take()).await
    }

    /// Moves the run to `stage`, and records the `versions` of the programs in the sandbox.
    pub fn announce(&self, stage: Stage, versions: Versions) -> Result<()> {
        let RunInfo { id, project, profile, .. } = &*self.info;
        let versions = Versions {
            hb: VERSION.into(),
            sandbox: self.kind.get().cloned().unwrap_or_default(),
            policy: project.as_ref().map(|project| sha256(&project.content)),
            routine: profile.versions.routine,
            adapter: profile.versions.adapter.clone(),
            ..versions
        };
        self.info.records().runs.set_versions(id, &versions)?;
        self.lifecycle.set_stage(stage);
        Ok(())
    }

    /// Why the sandbox has ended by itself. Its log is quoted only if no page can have written to it.
    pub(crate) fn failure(&self) -> Fault {
        let has_shown_pages =
            matches!(self.lifecycle.stage(), Stage::Browser(_) | Stage::Desktop(_));
        let log =
            if has_shown_pages { String::new() } else { sandbox_log::read(&self.info.folder()) };
        let is_from_hb =
            |line: &&str| ["hb-", "  help:", "error:"].iter().any(|start| line.starts_with(start));
        let lines: Vec<_> = log.lines().filter(is_from_hb).map(str::trim).collect();
        let last_two = lines.get(lines.len().saturating_sub(2)..).unwrap_or_default().join(" ");
        let whose =
            if self.info.profile.feature == Feature::Desktop { "desktop" } else { "browser" };
        let message = format!("The {whose}'s sandbox has ended. {}", clip(&last_two, 600));
        let next = "Run `hb-supervisor doctor`, and see sandbox.log in the folder that `hb op status` gives.";
        Fault::new(Code::Browser, message.trim_end(), next)
    }

    /// `None` stands for bubblewrap.
    async fn choose_image(&self, workload: &Workload, env: &Environment) -> Result<Option<String>> {
        let settings = &self.info.settings;
        let (kind, configured) = match workload {
            Workload::Desktop => ("desktop", &settings.desktop_image),
            Workload::Browser | Workload::Command { .. } => ("browser", &settings.browser_image),
        };
        Ok(match settings.backend {
            BackendChoice::Bubblewrap => None,
            _ if configured.is_some() => configured.clone(),
            BackendChoice::Kubernetes => Some(kind.into()),
            BackendChoice::Auto => self.built_image(kind, env).await?,
            BackendChoice::Docker => self.built_image(kind, env).await?.or(Some(kind.into())),
        })
    }

    /// The name of the image of this kind, if the supervisor has built one.
    async fn built_image(&self, kind: &str, env: &Environment) -> Result<Option<String>> {
        let mut command = self.command(env);
        command.args(["image", "show", kind, "--json"]).stdin(std::process::Stdio::null());
        let output = command.output().await.map_err(cannot_start)?.stdout;
        let mut images: HashMap<String, Option<String>> =
            serde_json::from_slice(&output).unwrap_or_default();
        Ok(images.remove(kind).flatten())
    }

    fn command(&self, env: &Environment) -> Command {
        let mut command = supervisor_command(&self.info.services.home, env);
        command.current_dir(self.info.folder());
        // The supervisor has no use for the model's key, unless the policy injects it somewhere.
        for name in SECRET_VARIABLES {
            let source = SecretSource::Env(name.into());
            if !self.info.policy().secrets().iter().any(|secret| secret.source == source) {
                command.env_remove(name);
            }
        }
        command
    }
}
