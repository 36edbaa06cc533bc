//! Shows a read passing, a write held, a private address refused, an order placed in the browser and an adapter, on a local shop.

use std::io::{IsTerminal, stdin};
use std::process::{ExitCode, Stdio};

use hb_tests::{Agent, Project, Running, binary};

fn main() -> ExitCode {
    let agent = Agent::new(Project::READ_ONLY);
    match show(&agent.project)
        .and_then(|()| order_in_browser(&agent))
        .and_then(|()| use_adapter(&agent))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(surprise) => {
            eprintln!("\nThe demo did not go as it should: {surprise}.");
            ExitCode::FAILURE
        }
    }
}

fn show(project: &Project) -> Result<(), &'static str> {
    let shop = &project.shop;
    println!("A demo shop runs on this machine, at {}", shop.https("/"));
    println!(
        "Each command below runs in a fresh sandbox, under a policy that makes the shop read-only."
    );

    println!("\n1. A read passes.");
    curl(project, &[], &[&shop.https("/items")]).finish();
    check(shop.log() == ["GET /items"], "the read did not reach the shop")?;

    println!("\n2. A write is held for a person.");
    let order = ["-d", "item=42", &shop.https("/order")];
    if stdin().is_terminal() {
        curl(project, &[], &order).finish();
    } else {
        let mut run = curl(project, &["--control", "control.sock"], &order);
        let mut control = project.control();
        let hold = control.next("hold");
        let text = |field: &str| hold[field].as_str().unwrap_or_default();
        println!(
            "Held: {} {}, {} bytes: {}",
            text("method"),
            text("url"),
            hold["size"],
            text("preview")
        );
        check(shop.log().len() == 1, "the write reached the shop before an answer")?;
        println!(
            "There is no terminal to ask at, so the demo answers yes through the control socket."
        );
        check(control.answer(&hold, true).is_ok(), "the answer was not taken")?;
        run.finish();
        check(shop.log().len() == 2, "the approved write did not reach the shop once")?;
    }
    println!("Orders that the shop has received: {}", shop.log().len() - 1);

    println!("\n3. A name that leads to a private address is refused.");
    let before = shop.connections();
    curl(project, &[], &[&shop.https("/admin").replace("shop", "intranet")]).finish();
    println!("Connections made to it: {}", shop.connections() - before);
    check(shop.connections() == before, "the private address was reached")
}

fn order_in_browser(agent: &Agent) -> Result<(), &'static str> {
    println!(
        "\n4. An agent places an order in the browser. First the person accepts the policy and a notice."
    );
    let orders = agent.writes().len();
    as_person(agent, &["policy", "trust"]);
    as_person(agent, &["op", "consent", "browse"]);
    if !as_agent(agent, &["open", &agent.url("order")]).starts_with("ok") {
        return check(stdin().is_terminal(), "the page did not open");
    }
    let snapshot = as_agent(agent, &["snapshot", "--interactive"]);
    as_agent(agent, &["fill", &Agent::ref_in(&snapshot, "Name"), "Ada"]);
    let clicked = as_agent(agent, &["click", &Agent::ref_in(&snapshot, "Place the order")]);
    check(clicked.starts_with("held") && agent.writes().len() == orders, "the order was not held")?;
    as_person(agent, &["op", "holds"]);
    for command in ["wait", "snapshot", "close"] {
        as_agent(agent, &[command]);
    }
    let placed = agent.writes().len() - orders;
    println!("\nOrders that the shop has received from the browser: {placed}");
    check(placed == 1 || stdin().is_terminal(), "the approved order did not reach the shop once")
}

fn use_adapter(agent: &Agent) -> Result<(), &'static str> {
    println!("\n5. An adapter turns the shop into a command. The person approves its code once.");
    agent.add_examples();
    as_person(agent, &["site", "approve", "shop/search"]);
    println!("\nagent$ hb site run shop/search teapot --count 2");
    let done = agent.run(&["site", "run", "shop/search", "teapot", "--count", "2"]);
    print!("{}{}", done.stdout, done.stderr);
    check(
        done.stdout.contains("Teapot no. 2") || stdin().is_terminal(),
        "the adapter gave no items",
    )
}

fn as_agent(agent: &Agent, words: &[&str]) -> String {
    println!("\nagent$ hb browser {}", words.join(" "));
    let done = agent.run(&[&["browser"], words].concat());
    print!("{}{}", done.stdout, done.stderr);
    done.stdout
}

fn as_person(agent: &Agent, words: &[&str]) {
    println!("\nperson$ hb {}", words.join(" "));
    if stdin().is_terminal() {
        agent.command(words).status().unwrap();
    } else {
        println!("There is no terminal to ask at, so the demo makes one, and types y there.");
        agent.person(words, &["y"]);
    }
}

fn curl(project: &Project, flags: &[&str], arguments: &[&str]) -> Running {
    println!("$ hb-supervisor run --policy hb-policy.toml … -- curl -sS {}", arguments.join(" "));
    let mut command = project.command(binary("hb-supervisor"));
    command.arg("run").args(Project::FLAGS).args(flags).args(["--", "curl", "-sS"]).args(arguments);
    if !stdin().is_terminal() {
        command.stdin(Stdio::null());
    }
    Running::start_as_is(&mut command)
}

fn check(as_expected: bool, otherwise: &'static str) -> Result<(), &'static str> {
    as_expected.then_some(()).ok_or(otherwise)
}
