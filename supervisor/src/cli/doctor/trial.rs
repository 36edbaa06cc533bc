//! Real runs on one back end. Each blocks every site, so nothing leaves the machine.

use std::process::Stdio;

use hb_guest::browser::LAUNCHER;
use hb_guest::guest::PROBED_SITE;
use hb_guest::message::GUEST_PATH;
use hb_policy::{PolicyBuilder, Tier, Unlisted};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::failure::Failure;
use crate::process::current_exe;

pub(super) struct Trial {
    /// The flags that choose the back end and the image.
    backend: Vec<String>,
    state: TempDir,
}

impl Trial {
    pub(super) fn new(backend: Vec<String>) -> Result<Self, Failure> {
        let make = || {
            let state = tempfile::tempdir()?;
            let mut policy = PolicyBuilder::new(Unlisted::Blocked);
            policy.list(Tier::Blocked, PROBED_SITE).map_err(std::io::Error::other)?;
            std::fs::write(state.path().join("policy.toml"), policy.to_toml()).map(|()| state)
        };
        let state = make().map_err(|error| {
            Failure::new(
                format!("cannot make a temporary folder: {error}"),
                "set TMPDIR to a folder that you can write to",
            )
        })?;
        Ok(Self { backend, state })
    }

    /// `help` is the advice for a sandbox that runs, but lacks something.
    pub(super) async fn sandbox(&self, help: &str) -> Result<String, Failure> {
        let lacks = self.probe(&[]).await?;
        if lacks.is_empty() {
            return Ok(
                "a program ran, and met the policy with and without the proxy variables".into()
            );
        }
        let lacks = lacks.trim().replace('\n', ", and no ");
        Err(Failure::new(format!("a program ran, but the sandbox has no {lacks}"), help))
    }

    pub(super) async fn limits(&self) -> Result<String, Failure> {
        let mut lacking = Vec::new();
        let mut help = String::new();
        for limit @ [flag, _] in [["--memory", "256m"], ["--cpus", "0.9"], ["--pids", "64"]] {
            if let Err(Failure::Supervisor { help: advice, .. }) = self.probe(&limit).await {
                lacking.push(flag);
                help = advice;
            }
        }
        if lacking.is_empty() {
            return Ok("memory, CPU and processes can be limited".into());
        }
        Err(Failure::new(format!("{} cannot be enforced", lacking.join(" and ")), &help))
    }

    /// The name and version of the sandbox's Chromium.
    pub(super) async fn browser(&self) -> Result<String, Failure> {
        let ask = r#"{"id":1,"method":"Browser.getVersion"}"#;
        let reply = self.run(&[], &[LAUNCHER], Some(ask)).await?;
        let reply: serde_json::Value =
            serde_json::from_str(reply.trim_end_matches('\0')).unwrap_or_default();
        let product = reply.pointer("/result/product").and_then(serde_json::Value::as_str);
        let silent = || {
            Failure::new(
                "Chromium did not answer",
                "run `hb-browser` in a sandbox to see its error",
            )
        };
        Ok(product.ok_or_else(silent)?.into())
    }

    pub(super) async fn fonts(&self) -> Result<String, Failure> {
        for language in ["ja", "ko", "zh-cn"] {
            let listed = self.run(&[], &["fc-list", &format!(":lang={language}")], None).await;
            if listed.unwrap_or_default().is_empty() {
                let cause = "fc-list finds no font for Chinese, Japanese or Korean";
                return Err(Failure::new(
                    cause,
                    "install them (`apt install fontconfig fonts-noto-cjk`)",
                ));
            }
        }
        Ok("Chinese, Japanese and Korean can be drawn".into())
    }

    async fn probe(&self, flags: &[&str]) -> Result<String, Failure> {
        self.run(flags, &[GUEST_PATH, "probe"], None).await
    }

    /// Returns a run's stdout, or its failure. With a `question`, it sends that, and closes stdin
    /// after one reply.
    async fn run(
        &self,
        flags: &[&str],
        argv: &[&str],
        question: Option<&str>,
    ) -> Result<String, Failure> {
        let mut command = Command::new(current_exe()?);
        command.args(["run", "--timeout", "60", "--state"]).arg(self.state.path());
        command.arg("--policy").arg(self.state.path().join("policy.toml"));
        command.args(&self.backend).args(flags).arg("--").args(argv);
        command
            .env("HB_LOG", "error")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let running = async {
            let mut child = command.spawn()?;
            let mut reply = Vec::new();
            if let (Some(question), Some(to), Some(from)) =
                (question, &mut child.stdin, &mut child.stdout)
            {
                let _ = to.write_all(format!("{question}\0").as_bytes()).await;
                BufReader::new(from).read_until(0, &mut reply).await?;
            }
            child.wait_with_output().await.map(|output| (reply, output))
        };
        let (reply, output) = running.await.map_err(Failure::spawn)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(if question.is_some() {
                &reply
            } else {
                &output.stdout
            })
            .into());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let stderr =
            stderr.trim().trim_start_matches("hb-supervisor: ").trim_start_matches("hb-browser: ");
        let (cause, help) = stderr
            .split_once("\n  help: ")
            .unwrap_or((stderr, "fix the problem that it names, or a fault above"));
        Err(Failure::new(format!("{:.600}", cause.replace('\n', "; ")), help))
    }
}
