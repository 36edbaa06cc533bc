//! Pins what programs read: the JSON of `hb`, and the control messages. `HB_BLESS=1` rewrites the files.

use std::path::Path;

use hb_tests::{Agent, Model, Project, Running, binary};
use serde_json::{Value, json};

/// These differ from run to run, so only their type is pinned.
const VARYING: &str = "run from_run id expires_at screenshot folder file path project started ended seq pid version time shape digest";

fn normalized(key: &str, value: &Value) -> Value {
    let varies = VARYING.split(' ').any(|name| name == key);
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), normalized(key, field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| normalized("", item)).collect(),
        Value::String(_) if varies => "TEXT".into(),
        Value::Number(_) if varies => "NUMBER".into(),
        other => other.clone(),
    }
}

#[track_caller]
fn assert_golden(name: &str, project: &Project, said: &[(String, Value)]) {
    let lines = said.iter().map(|(asked, reply)| format!("> {asked}\n{}\n", normalized("", reply)));
    let made = lines.collect::<String>().replace(&format!(":{}", project.shop.tls_port), ":PORT");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("golden").join(name);
    if std::env::var_os("HB_BLESS").is_some() {
        std::fs::write(&path, &made).unwrap();
    }
    let kept = std::fs::read_to_string(&path).unwrap();
    for (kept, made) in kept.lines().zip(made.lines()) {
        assert_eq!(made, kept, "{name} differs. If that is meant, set HB_BLESS=1");
    }
    assert_eq!(made.lines().count(), kept.lines().count());
}

#[test]
fn json_of_the_commands() {
    let agent = Agent::trusted(&format!("{}\n{}", Agent::POLICY, Agent::ALL_TOOLS));
    let script = format!(
        "browser snapshot; browser open {}; browser snapshot; browser snapshot -i @e1; \
         browser find cast-iron; browser get title; browser fill @e6 Ada; browser select @e9 Green; \
         browser check @e10; browser scroll top; browser click @e99; browser open file:///; \
         browser tabs; browser frames; browser downloads; browser screenshot; browser fetch /items; \
         browser network --since last_action; browser console; browser eval 6*7; ANSWER; browser wait; \
         browser click @e11; op holds; op status; ANSWER; browser wait; browser close; op runs; \
         op stop; daemon status; daemon stop",
        agent.url("order")
    );
    let mut said = Vec::new();
    for line in script.split("; ") {
        match line {
            "ANSWER" => drop(agent.at_terminal(&["op", "holds"], &["y"])),
            _ => said.push((line.into(), agent.json(&line.split(' ').collect::<Vec<_>>()))),
        }
    }
    assert_golden("commands.txt", &agent.project, &said);
}

#[test]
fn json_of_the_adapters() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.add_examples();
    agent.project.write("home/sites/bad.js", "");
    let script = "list; search orders; info shop/search; run shop/search; run shop/search tea 1; ANSWER; wait; \
        recommend; run shop/orders; ANSWER; wait; update";
    let mut said = Vec::new();
    for line in script.split("; ") {
        let words: Vec<_> = ["site"].into_iter().chain(line.split(' ')).collect();
        match line {
            "ANSWER" => drop(agent.at_terminal(&["op", "holds"], &["y"])),
            _ => said.push((words.join(" "), agent.json(&words))),
        }
    }
    // These follow from the shop's port, or the run's id.
    for (_, reply) in &mut said {
        for place in ["/sha256", "/hold/sha256", "/hold/size", "/next"] {
            reply.pointer_mut(place).map(Value::take);
        }
    }
    assert_golden("adapters.txt", &agent.project, &said);
}

#[test]
fn json_of_tasks_and_routines() {
    let agent = Agent::trusted(crate::routines::WRITABLE);
    let _model = Model::start(&agent, crate::tasks::ordering());
    let script = "browse Order; routine save task tea; routine list; routine run tea; routine run tea -i x=y; schedule list";
    let ask = |line: &str| {
        (
            format!("op {line}"),
            agent.json(&["op"].into_iter().chain(line.split(' ')).collect::<Vec<_>>()),
        )
    };
    assert_golden("routines.txt", &agent.project, &script.split("; ").map(ask).collect::<Vec<_>>());
}

#[test]
fn control_messages() {
    let project = Project::new(Project::READ_ONLY);
    let mut run = project.command(binary("hb-supervisor"));
    run.arg("run").args(Project::FLAGS).args(["--control", "control.sock", "--", "sh", "-c"]);
    let _run =
        Running::start(run.arg(format!("curl -sd item=42 {}; cat", project.shop.https("/order"))));
    let mut control = project.control();
    let hold = control.next("hold");
    let mut said = vec![("hold".into(), hold.clone())];
    let yes = json!({ "id": hold["id"], "allow": true, "scope": "run" });
    for (method, params) in [
        ("holds", json!({})),
        ("answer", yes.clone()),
        ("answer", yes),
        ("answers", json!({})),
        ("reload", json!({})),
    ] {
        said.push((method.into(), json!(control.call(method, params))));
    }
    said.push(("settled".into(), control.next("settled")));
    said.push(("stop".into(), json!(control.call("stop", json!({})))));
    assert_golden("control.txt", &project, &said);
}
