//! An agent that uses `hb` in a project, and the user beside it.

use std::process::Command;
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{Finished, Model, Project, Pty, Running, binary};

pub struct Agent {
    pub project: Project,
    /// The address of the stand-in for the model.
    pub(crate) model: Mutex<Option<String>>,
    /// The browser to use in place of the headless shell.
    chromium: Option<&'static str>,
    is_on_cluster: bool,
}

impl Agent {
    /// The shop is read-only, as `shop.test` and as `localhost`. The intranet's address is closed.
    pub const POLICY: &str = "read_only = [SHOP, INTRANET, \"localhost:TLS\"]\nOPEN_SHOP";

    pub const ALL_TOOLS: &str =
        "[tools]\njavascript = true\nupload = true\nconsole = true\nnetwork = true";

    /// A project whose policy and notice the user has not seen yet.
    pub fn new(policy: &str) -> Self {
        let agent = Self {
            project: Project::new(policy),
            model: Mutex::default(),
            chromium: None,
            is_on_cluster: false,
        };
        std::fs::create_dir(agent.project.path("home")).unwrap();
        agent.set("backend = 'bubblewrap'");
        agent
    }

    /// The same, once they have accepted both.
    pub fn trusted(policy: &str) -> Self {
        let agent = Self::new(policy);
        agent.at_terminal(&["policy", "trust"], &["y"]);
        agent.at_terminal(&["op", "consent", "browse"], &["y"]);
        agent
    }

    /// The same, with a page of the store open and `more` in the policy.
    pub fn at(page: &str, more: &str) -> Self {
        let agent = Self::trusted(&format!("{}\n{more}", Self::POLICY));
        agent.ok(&["open", &agent.url(page)]);
        agent
    }

    pub fn with_full_chromium(mut self) -> Self {
        self.chromium = Some("/usr/lib/chromium/chromium");
        self
    }

    /// Has its runs go to the test cluster.
    pub fn on_cluster(mut self) -> Self {
        self.set("backend = 'kubernetes'");
        self.is_on_cluster = true;
        self
    }

    /// Calls one tool of `hb mcp` with the official client, and gives the result's text.
    #[track_caller]
    pub fn over_mcp(&self, tool: &str, arguments: &str) -> String {
        let mut command = self.project.command(crate::python_with("mcp-2.4.1"));
        command.envs(self.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/mcp_call.py")).arg(binary("hb"));
        let done = Running::start(command.args([tool, arguments])).finish();
        done.assert_says(0, &[]);
        done.stdout
    }

    /// Writes the settings that lead to the shop, and `more`.
    pub fn set(&self, more: &str) {
        let names = ["shop", "cdn.shop", "api.shop", "a", "b", "intranet"];
        let names = names.map(|name| format!("'{name}.test=127.0.0.1'")).join(", ");
        let text = format!("resolve = [{names}]\nupstream_ca = '../shop-ca.pem'\n{more}");
        self.project.write("home/settings.toml", &text);
    }

    /// Puts the example adapters among the user's own, with the shop's port.
    pub fn add_examples(&self) {
        std::fs::create_dir_all(self.project.path("home/sites/shop")).unwrap();
        let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/sites/shop");
        for file in std::fs::read_dir(examples).unwrap().map(Result::unwrap) {
            let domain = format!("\"shop.test:{}\"", self.project.shop.tls_port);
            let text =
                std::fs::read_to_string(file.path()).unwrap().replace("\"shop.test\"", &domain);
            self.project.write(&format!("home/sites/shop/{}", file.file_name().display()), &text);
        }
    }

    /// Writes a read-only adapter for the shop, with `more` in its meta. `TLS` stands for the shop's port.
    pub fn write_adapter(&self, name: &str, more: Value, body: &str) {
        let mut meta = json!({ "domain": "shop.test:TLS", "readOnly": true });
        meta.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let text = format!("/* @meta\n{meta}\n*/\nasync function(args) {{\n{body}\n}}\n");
        std::fs::create_dir_all(self.project.path("home/sites")).unwrap();
        let text = text.replace("TLS", &self.project.shop.tls_port.to_string());
        self.project.write(&format!("home/sites/{name}.js"), &text);
    }

    /// The same, which the user then approves.
    pub fn approved_adapter(&self, name: &str, more: Value, body: &str) {
        self.write_adapter(name, more, body);
        self.at_terminal(&["site", "approve", name], &["y"]);
    }

    /// `hb site …`, which must give this status, or fail with this code.
    #[track_caller]
    pub fn site(&self, expected: &str, words: &[&str]) -> Value {
        self.gives(expected, &[&["site"], words].concat())
    }

    /// The same for `hb op …`.
    #[track_caller]
    pub fn op(&self, expected: &str, words: &[&str]) -> Value {
        self.gives(expected, &[&["op"], words].concat())
    }

    #[track_caller]
    fn gives(&self, expected: &str, words: &[&str]) -> Value {
        let reply = self.json(words);
        assert_eq!(
            reply.get("code").unwrap_or(&reply["status"]),
            expected,
            "{words:?} gave {reply}"
        );
        reply
    }

    pub fn url(&self, page: &str) -> String {
        self.project.shop.https(&format!("/store/{page}"))
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.project.command(binary("hb"));
        command.env("HB_RUN", "default").args(words);
        command.envs(self.chromium.map(|path| ("HB_CHROMIUM", path)));
        if self.is_on_cluster {
            command.envs(crate::machines::cluster_variables()).env("HB_BROWSER_IMAGE", "hb-test:4");
        }
        // No test may open the browser, or use the key store, of the user who runs it.
        let bus = format!("unix:path={}", self.project.path("bus").display());
        command.envs([("BROWSER", ""), ("DISPLAY", ""), ("WAYLAND_DISPLAY", "")]);
        command.env("DBUS_SESSION_BUS_ADDRESS", bus);
        // Nor may it use their model, or write to their units.
        let model = self.model.lock().unwrap().clone();
        command.env("ANTHROPIC_API_KEY", if model.is_some() { Model::KEY } else { "" });
        command.envs(
            ["AUTH_TOKEN", "CUSTOM_HEADERS", "WORKSPACE_ID"]
                .map(|name| (format!("ANTHROPIC_{name}"), "")),
        );
        command.env("ANTHROPIC_BASE_URL", model.unwrap_or_default()).env("LC_ALL", "C.UTF-8");
        command.env("XDG_CONFIG_HOME", self.project.path("config")).env_remove("CI");
        command
    }

    pub fn run(&self, words: &[&str]) -> Finished {
        Running::start(&mut self.command(words)).finish()
    }

    /// The object of `hb --json …`, whose status must agree with the exit status.
    #[track_caller]
    pub fn json(&self, words: &[&str]) -> Value {
        let done = self.run(&[&["--json"], words].concat());
        let reply: Value =
            serde_json::from_str(&done.stdout).unwrap_or_else(|_| panic!("{done:?}"));
        let status = ["ok", "error", "error", "held"].get(done.status as usize).copied();
        assert_eq!(reply["status"].as_str(), status, "{done:?}");
        reply
    }

    #[track_caller]
    pub fn browser(&self, words: &[&str]) -> Value {
        self.json(&[&["browser"], words].concat())
    }

    #[track_caller]
    pub fn ok(&self, words: &[&str]) -> Value {
        self.expect("ok", words)
    }

    #[track_caller]
    pub fn held(&self, words: &[&str]) -> Value {
        self.expect("held", words)
    }

    /// A browser command that must fail with `code`.
    #[track_caller]
    pub fn fails(&self, code: &str, words: &[&str]) -> Value {
        let reply = self.expect("error", words);
        assert_eq!(reply["code"], code, "{words:?} gave {reply}");
        assert_ne!(reply["next"].as_str().unwrap(), "");
        reply
    }

    #[track_caller]
    pub fn snapshot(&self, more: &[&str]) -> String {
        self.ok(&[&["snapshot"], more].concat())["snapshot"].as_str().unwrap().into()
    }

    /// The ref on the first line of a new snapshot that has `words` and a ref.
    #[track_caller]
    pub fn at_line(&self, words: &str) -> String {
        Self::ref_in(&self.snapshot(&[]), words)
    }

    #[track_caller]
    pub fn ref_in(snapshot: &str, words: &str) -> String {
        let mut lines = snapshot.lines().filter(|line| line.contains(words));
        let found = lines.find_map(|line| line.split_once("[ref=")?.1.split_once(']'));
        format!("@{}", found.unwrap_or_else(|| panic!("no ref for {words:?} in:\n{snapshot}")).0)
    }

    #[track_caller]
    pub fn click(&self, words: &str) -> Value {
        self.browser(&["click", &self.at_line(words)])
    }

    /// Waits until the page has `text`.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        let reply = self.browser(&["wait", "--text", text]);
        assert_eq!(reply["status"], "ok", "no {text:?} in {}", self.browser(&["snapshot"]));
    }

    /// Runs a command at a terminal, answers its questions, and gives the screen.
    #[track_caller]
    pub fn at_terminal(&self, words: &[&str], answers: &[&str]) -> String {
        let mut terminal = Pty::start(&self.command(words));
        for (number, answer) in answers.iter().enumerate() {
            terminal.answer(number + 1, answer);
        }
        terminal.finish().1
    }

    /// A link to the card page, as the user gets it at a terminal.
    pub fn link(&self) -> String {
        let screen = self.at_terminal(&["ui", "--no-open"], &[]);
        let link = screen.split_whitespace().find(|word| word.contains("#token="));
        link.unwrap_or_else(|| panic!("no link in {screen}")).into()
    }

    /// Waits until the latest run is in this state, and gives its record.
    #[track_caller]
    pub fn awaits(&self, state: &str) -> Value {
        let record = || self.json(&["op", "status", "--details"]);
        crate::eventually(state, || Some(record()).filter(|record| record["state"] == state))
    }

    pub fn daemon_pid(&self) -> Pid {
        Pid::from_raw(self.json(&["daemon", "status"])["pid"].as_i64().unwrap() as i32).unwrap()
    }

    /// The process of the supervisor of the run with this status, if that is alive.
    pub fn supervisor_of(status: &Value) -> Option<Pid> {
        let folder = std::path::Path::new(status["folder"].as_str().unwrap());
        let supervisor = |process: std::fs::DirEntry| {
            let words = std::fs::read_to_string(process.path().join("cmdline")).ok()?;
            let is_it = process.path().join("cwd").read_link().ok()? == folder
                && words.contains("hb-supervisor\0run\0");
            Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|_| is_it)
        };
        std::fs::read_dir("/proc").unwrap().flatten().find_map(supervisor)
    }

    pub fn kill_daemon(&self) {
        kill_process(self.daemon_pid(), Signal::KILL).unwrap();
    }

    /// The writes that have reached the shop. A body that is still arriving gets two seconds to end.
    pub fn writes(&self) -> Vec<String> {
        let began = std::time::Instant::now();
        crate::eventually("the writes' bodies", || {
            let mut writes = self.project.shop.requests();
            writes.retain(|request| request.method != "GET");
            let is_final =
                writes.iter().all(|write| write.complete) || began.elapsed().as_secs() >= 2;
            is_final.then(|| writes.iter().map(crate::Received::line).collect())
        })
    }

    #[track_caller]
    fn expect(&self, status: &str, words: &[&str]) -> Value {
        let reply = self.browser(words);
        assert_eq!(reply["status"], status, "{words:?} gave {reply}");
        reply
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.command(&["daemon", "stop"]).output();
    }
}
