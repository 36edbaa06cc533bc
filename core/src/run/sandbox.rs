//! The run's `hb-supervisor`, known only by its stdio and its control socket.

use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use hb_browser::{Code, Fault, Result, clip};
use hb_control::Client;
use hb_policy::SecretSource;
use rustix::process::{Pid, kill_process};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Run;
use crate::audit::AUDIT_LOG;
use crate::home::{Home, SocketPath, replace_file};
use crate::narrowing::WITHIN;
use crate::notice::Feature;
use crate::settings::Backend;
use crate::supervisors::{END_SIGNALS, FIRST_ARGUMENTS, KILL_TIMEOUT, STOP_KEYS};
use crate::wire::Environment;

pub(crate) const CONTROL_SOCKET: &str = "control.sock";
pub(super) const LOG: &str = "sandbox.log";

const SUPERVISOR: &str = "hb-supervisor";

/// The sandbox writes to the log, so what it writes past this is dropped.
const MAX_LOG_BYTES: u64 = 1 << 20;

pub(super) struct Sandbox {
    supervisor: Child,
    logging: JoinHandle<()>,
    /// The workload's stdin, if it is kept only so that the workload goes on.
    pub(super) input: Option<ChildStdin>,
    /// The image, or else `bubblewrap`.
    pub(super) kind: String,
}

impl Run {
    pub(super) async fn start_sandbox(
        &self,
        env: &Environment,
    ) -> Result<(Sandbox, ChildStdin, ChildStdout)> {
        let (kind, chosen) = match self.feature() {
            Feature::Desktop => ("desktop", &self.settings.desktop_image),
            _ => ("browser", &self.settings.browser_image),
        };
        let image = match self.settings.backend {
            Backend::Bubblewrap => None,
            _ if chosen.is_some() => chosen.clone(),
            Backend::Auto => self.image(kind, env).await?,
            Backend::Docker => self.image(kind, env).await?.or(Some(kind.into())),
        };
        let mut command = self.supervisor(env);
        command.args(FIRST_ARGUMENTS).args(["--audit", AUDIT_LOG]);
        command.env(STOP_KEYS, self.stop_keys().join(" "));
        match &self.project {
            Some(project) => command
                .arg("--policy")
                .arg(&project.file)
                .args(["--policy-sha256", &hb_records::sha256(&project.content)]),
            None => command.arg("--state").arg(self.daemon.home.state_without_policy()),
        };
        if let Some(job) = &self.job
            && self.write_within(job)?
        {
            command.args(["--within", WITHIN]);
        }
        if let Some(within) = self.scheduled() {
            replace_file(&self.folder().join(WITHIN), within.as_bytes())?;
            command.args(["--within", WITHIN]);
        }
        command.args(self.settings.resolve.iter().map(|pair| format!("--resolve={pair}")));
        command.args(self.daemon.page.port().map(|port| format!("--closed-port={port}")));
        command.args(self.settings.answer_days.map(|days| format!("--answer-days={days}")));
        if let Some(file) = &self.settings.upstream_ca {
            command.arg("--upstream-ca").arg(file);
        }
        command.args(image.iter().map(|image| format!("--image={image}")));
        let chromium = env.iter().find(|(name, _)| name == "HB_CHROMIUM" && image.is_none());
        command.args(chromium.map(|(_, path)| format!("--env=HB_CHROMIUM={}", path.display())));
        match self.suite() {
            Some(suite) => {
                // Settings of Playwright often depend on it.
                let ci = env.iter().find(|(name, _)| name == "CI");
                command.args(ci.map(|(_, value)| format!("--env=CI={}", value.display())));
                // Without the dot, a name that ends in `:rw` would be read as that option.
                command
                    .arg("--expose-dotenv")
                    .arg("--work")
                    .arg(suite.folder.join("."))
                    .arg("--")
                    .args(super::screen::COMMAND)
            }
            None if self.feature() == Feature::Desktop => command.args(self.session()?.arguments()),
            None => command.args(["--", "hb-browser"]).args(hb_browser::FLAGS),
        };
        let mut options = std::fs::File::options();
        let log = options.write(true).create_new(true).mode(0o600).open(self.folder().join(LOG));
        let mut log =
            tokio::fs::File::from_std(log.map_err(|it| Fault::system("make the run's log", it))?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut supervisor = command.spawn().map_err(no_supervisor)?;
        let (Some(input), Some(output), Some(mut errors)) =
            (supervisor.stdin.take(), supervisor.stdout.take(), supervisor.stderr.take())
        else {
            return Err(no_supervisor(std::io::ErrorKind::BrokenPipe.into()));
        };
        let logging = tokio::spawn(async move {
            let _ = super::log::copy_masked((&mut errors).take(MAX_LOG_BYTES), &mut log).await;
            if errors.read_u8().await.is_ok() {
                let _ = log
                    .write_all(b"\nhb: the log ends here, at 1 MiB. The rest was dropped.\n")
                    .await;
                let _ = log.flush().await;
            }
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
        });
        let kind = image.unwrap_or("bubblewrap".into());
        Ok((Sandbox { supervisor, logging, input: None, kind }, input, output))
    }

    /// A client of the control socket, once that is there.
    pub(super) async fn await_control(&self) -> Client {
        loop {
            if let Ok(client) = self.control().await {
                return client;
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// The stdio of a shell script in the sandbox. `arguments` reach it as `$1` and so on, never as code.
    pub(super) async fn exec(
        &self,
        script: &str,
        arguments: &[&str],
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>> {
        let argv = [&["sh", "-c", script, "sh"], arguments].concat();
        let started = async { self.control().await?.into_process(&argv).await };
        started.await.map_err(|error| Fault::system("reach into the sandbox", error))
    }

    /// Why the sandbox has ended by itself. Its log is quoted only if no page can have written to it.
    pub(super) fn sandbox_failure(&self) -> Fault {
        let is_up = self.browser_now().is_some() || self.desktop_now().is_some();
        let log = (!is_up).then(|| std::fs::read(self.folder().join(LOG)));
        let log = log.and_then(Result::ok).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let is_own = |line: &&str| {
            line.starts_with("hb-") || line.starts_with("  help:") || line.starts_with("error:")
        };
        let said: Vec<_> = log.lines().filter(is_own).map(str::trim).collect();
        let last = said.get(said.len().saturating_sub(2)..).unwrap_or_default().join(" ");
        let next = "Run `hb-supervisor doctor`, and see sandbox.log in the folder that `hb op status` gives.";
        let whose = if self.feature() == Feature::Desktop { "desktop" } else { "browser" };
        let message = format!("The {whose}'s sandbox has ended. {}", clip(&last, 600));
        Fault::new(Code::Browser, message.trim_end(), next)
    }

    pub(super) async fn control(&self) -> Result<Client, hb_control::Error> {
        Client::connect(&SocketPath::to(&self.folder().join(CONTROL_SOCKET))?).await
    }

    async fn image(&self, kind: &str, env: &Environment) -> Result<Option<String>> {
        let mut command = self.supervisor(env);
        let asked = command.args(["image", "show", kind, "--json"]).stdin(Stdio::null());
        let said = asked.output().await.map_err(no_supervisor)?.stdout;
        let said: serde_json::Value = serde_json::from_slice(&said).unwrap_or_default();
        Ok(said.get(kind).and_then(|name| name.as_str()).map(String::from))
    }

    fn supervisor(&self, env: &Environment) -> Command {
        let mut command = supervisor(&self.daemon.home, env);
        command.current_dir(self.folder());
        // The supervisor has no use for the model's key, unless the policy sends that somewhere.
        let is_key = |source: &SecretSource| matches!(source, SecretSource::Env(name) if name == hb_model::KEY);
        if !self.policy().secrets().iter().any(|it| is_key(&it.source)) {
            command.env_remove(hb_model::KEY);
        }
        command
    }
}

/// The one beside this program, or else the one on the `PATH` of `env`.
pub(crate) fn supervisor(home: &Home, env: &Environment) -> Command {
    let beside = std::env::current_exe().map(|this| this.with_file_name(SUPERVISOR));
    let mut command =
        Command::new(beside.ok().filter(|it| it.is_file()).unwrap_or(PathBuf::from(SUPERVISOR)));
    command.env_clear().envs(env.iter().cloned()).env("HB_HOME", home.path());
    command.env("HB_LOG", "error").kill_on_drop(true);
    command
}

impl Sandbox {
    /// Asks the supervisor to end, and after `grace` kills it. With it goes the only way out.
    pub(super) async fn end(&mut self, grace: Duration) {
        for signal in END_SIGNALS {
            if let Some(pid) =
                self.supervisor.id().and_then(|id| Pid::from_raw(id.try_into().ok()?))
            {
                let _ = kill_process(pid, signal);
            }
        }
        if timeout(grace, self.supervisor.wait()).await.is_err() {
            let _ = timeout(KILL_TIMEOUT, self.supervisor.kill()).await;
        }
        if !self.logging.is_finished() {
            let _ = timeout(Duration::from_millis(100), &mut self.logging).await;
        }
    }

    /// Waits until the supervisor has ended by itself.
    pub(super) async fn ended(&mut self) {
        let _ = self.supervisor.wait().await;
    }
}

fn no_supervisor(error: std::io::Error) -> Fault {
    let next = "Install it beside hb, or on the PATH: cargo install --locked --path supervisor";
    Fault::new(Code::System, format!("Cannot start {SUPERVISOR}: {error}."), next)
}
