//! `hb op desktop`, on a real desktop, with a stand-in for the model.

mod takeover;
mod tiers;
mod work;

use std::io::BufRead;
use std::path::Path;
use std::process::Command;

use hb_tests::{Agent, Control, Model, Running};
use serde_json::{Value, json};

use crate::text;

/// The middle of the screen, where the first window opens.
const MIDDLE: [u32; 2] = [640, 360];

fn agent(apps: &str) -> Agent {
    let agent = Agent::new(&format!("{}\n[apps]\n{apps}", Agent::POLICY));
    agent.set("backend = 'bubblewrap'\nmax_steps = 200");
    agent.at_terminal(&["policy", "trust"], &["y"]);
    agent.at_terminal(&["op", "consent", "desktop"], &["y"]);
    agent
}

/// One turn for each call, so that a refusal does not keep the next from being tried.
fn one_by_one(calls: Value) -> Value {
    let turn =
        |call: &Value| if call.is_object() { call.clone() } else { json!({ "says": [call] }) };
    calls.as_array().unwrap().iter().map(turn).collect()
}

fn open(app: &str) -> Value {
    json!(["open_app", { "app": app }])
}

fn key(keys: &str) -> Value {
    json!(["key", { "text": keys }])
}

fn write(text: &str) -> Value {
    json!(["type", { "text": text }])
}

/// A turn in which the model takes screenshots until the list of windows has these words.
fn until(words: &str) -> Value {
    json!({ "until": words })
}

/// A call that makes the run wait until `resume`.
fn pause() -> Value {
    json!(["ask_person", { "reason": "instruction", "note": "A pause" }])
}

fn resume(agent: &Agent) {
    agent.at_terminal(&["op", "holds"], &["y"]);
}

/// Runs a script in the sandbox, which no model can do, and waits for its first line of output.
fn start_in_sandbox(run: &Value, script: &str) {
    let control = Control::connect(&Path::new(text(&run["folder"])).join("control.sock"));
    let mut process = control.into_stream("exec", json!({ "argv": ["sh", "-c", script] }));
    assert_ne!(process.read_line(&mut String::new()).unwrap(), 0);
}

/// The calls that save the editor's text as /downloads/note.txt.
fn save() -> [Value; 4] {
    [
        key("ctrl+s"),
        until("keyboard): Save As"),
        write("note.txt\n"),
        until("keyboard): /downloads/note.txt"),
    ]
}

#[track_caller]
fn saved_note(run: &Value) -> String {
    std::fs::read_to_string(Path::new(text(&run["folder"])).join("downloads/note.txt")).unwrap()
}

/// The names of the calls that have failed, each with its text.
fn failures(model: &Model) -> Vec<(String, String)> {
    model.results().into_iter().filter(|(name, _)| name.ends_with('!')).collect()
}

/// The red, green and blue at a point of the last picture that the model received.
fn colour(model: &Model, [across, down]: [u32; 2]) -> Vec<u32> {
    let script = format!(
        "base64 -d | ffmpeg -v error -i - -vf format=rgb24,crop=1:1:{across}:{down} -f rawvideo - | od -An -tu1"
    );
    let mut decoder = Running::start(Command::new("sh").args(["-c", &script]));
    decoder.write(text(&model.requests().pop().unwrap()["picture"]));
    decoder.finish().stdout.split_whitespace().map(|value| value.parse().unwrap()).collect()
}

/// The input events that the shop's page `inputs` has reported.
fn received_inputs(agent: &Agent) -> String {
    let reports = agent
        .project
        .shop
        .log()
        .into_iter()
        .filter_map(|line| Some(line.split_once("/items?felt=")?.1.trim().to_owned()));
    let longest = reports.max_by_key(String::len).unwrap_or_default();
    percent_encoding::percent_decode_str(&longest).decode_utf8_lossy().into()
}
