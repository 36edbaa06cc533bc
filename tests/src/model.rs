//! A stand-in for the Messages API, which checks each request and replays a script. `clients/model.py` has the script's form.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::{Agent, Running, python_with};

pub struct Model {
    process: Running,
}

impl Model {
    pub const KEY: &str = "sk-test-4f1c9a7e";

    /// Starts it, and gives its key and its address to all that `agent` runs from now on.
    pub fn start(agent: &Agent, turns: Value) -> Self {
        Self::with_tls(agent, turns, None)
    }

    /// The same in TLS, if `pem` names a file with a certificate and its key.
    pub fn with_tls(agent: &Agent, turns: Value, pem: Option<PathBuf>) -> Self {
        let mut python = Command::new(python_with("anthropic-2.25.0"));
        let mut process = Running::start(
            python
                .args([concat!(env!("CARGO_MANIFEST_DIR"), "/clients/model.py"), Self::KEY])
                .args(pem),
        );
        process
            .write(format!("{turns}\n").replace("TLS", &agent.project.shop.tls_port.to_string()));
        *agent.model.lock().unwrap() = Some(process.stdout.wait_for("\n").trim().into());
        Self { process }
    }

    /// The requests so far, none of which may have broken a rule.
    #[track_caller]
    pub fn requests(&self) -> Vec<Value> {
        let text = self.process.stdout.text();
        let whole = text.split_inclusive('\n').skip(1).filter(|line| line.ends_with('\n'));
        let all: Vec<Value> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
        all.iter().for_each(|request| assert_eq!(request["fault"], Value::Null));
        all
    }

    /// Each result in the last request, as the call's name, `!` after a failure, and its content.
    #[track_caller]
    pub fn results(&self) -> Vec<(String, String)> {
        let last = self.requests().pop().unwrap();
        let blocks: Vec<_> = last["messages"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|message| message["content"].as_array().unwrap())
            .collect();
        let [calls, results] = ["tool_use", "tool_result"]
            .map(|kind| blocks.iter().filter(move |block| block["type"] == kind));
        let describe = |(call, result): (&&Value, &&Value)| {
            let content = result["content"].as_array().unwrap().iter();
            let content =
                content.map(|part| part["text"].as_str().map_or(part.to_string(), String::from));
            (
                call["name"].as_str().unwrap().to_owned()
                    + if result["is_error"] == true { "!" } else { "" },
                content.collect(),
            )
        };
        calls.zip(results).map(describe).collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = self.process.stdout.text();
            let last = serde_json::from_str::<Value>(text.lines().last().unwrap_or_default());
            eprintln!(
                "the model's last messages: {:.20000}",
                last.unwrap_or_default()["messages"].to_string()
            );
        }
    }
}
