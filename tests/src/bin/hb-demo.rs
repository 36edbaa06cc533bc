//! Demonstrates hb against a shop on loopback.
//!
//! With no argument, it walks through the main features. `shell` opens the shell that `docs/tutorial.md` is typed into.

use std::io::{self, IsTerminal, Write, stdin, stdout};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::{env, fs, thread};

use hb_tests::{Agent, Project, Running, binary};

/// Tells `hb-demo orders` where to reach the `hb-demo shell` that serves the shop.
const ORDERS_SOCKET_VARIABLE: &str = "HB_DEMO_ORDERS_SOCKET";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let result = match arguments.join(" ").as_str() {
        "" => walk_through().map_err(|problem| format!("The demo failed: {problem}.")),
        "shell" => open_shell().map_err(|error| format!("Cannot open the demo shell: {error}.")),
        "orders" => print_orders()
            .map_err(|error| format!("Cannot reach the shop of `scripts/demo shell`: {error}.")),
        _ => Err("Usage: hb-demo [shell | orders]".into()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

/// Serves the shop while the user works in a shell that has an empty folder and its own `HB_HOME`.
fn open_shell() -> io::Result<()> {
    let agent = Arc::new(Agent::new(""));
    let project = &agent.project;
    // The tutorial starts with no policy, and hb would find this one in the parent folder.
    fs::remove_file(project.path("hb-policy.toml"))?;
    let folder = project.path("tutorial");
    fs::create_dir(&folder)?;

    let socket = project.path("orders.sock");
    serve_orders(UnixListener::bind(&socket)?, &agent);

    let hb = binary("hb");
    let inherited_path = env::var_os("PATH").unwrap_or_default();
    let binaries = hb.parent().map(Into::into);
    let path = env::join_paths(binaries.into_iter().chain(env::split_paths(&inherited_path)))
        .map_err(io::Error::other)?;

    let port = project.shop.plain_port;
    println!("The demo shop is at http://localhost:{port}/store/order. $PORT is its port.");
    println!("Follow docs/tutorial.md. `exit` stops the shop and deletes this folder.");
    project
        .command("bash")
        .args(["--noprofile", "--norc", "-i"])
        .current_dir(folder)
        .env("PATH", path)
        .env("PORT", port.to_string())
        .env("no_proxy", "localhost")
        .env("PS1", "demo$ ")
        .env("HISTFILE", project.path("history"))
        .env(ORDERS_SOCKET_VARIABLE, socket)
        .env_remove("HB_RUN")
        .status()?;
    Ok(())
}

/// Answers each connection with the writes that have reached the shop.
fn serve_orders(listener: UnixListener, agent: &Arc<Agent>) {
    // This thread never ends. A strong reference would prevent the clean-up that dropping `Agent` does.
    let agent = Arc::downgrade(agent);
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Some(orders) = agent.upgrade().map(|agent| agent.writes()) else { break };
            let list: String = orders.iter().map(|order| format!("  {order}\n")).collect();
            // A client that has disconnected needs no answer.
            let _ = write!(client, "Orders received: {}\n{list}", orders.len());
        }
    });
}

fn print_orders() -> io::Result<()> {
    let socket = env::var_os(ORDERS_SOCKET_VARIABLE)
        .ok_or_else(|| io::Error::other("this is not the demo shell"))?;
    io::copy(&mut UnixStream::connect(socket)?, &mut stdout()).map(drop)
}

fn walk_through() -> Result<(), &'static str> {
    let agent = Agent::new(Project::READ_ONLY);
    use_curl(&agent.project)?;
    order_in_browser(&agent)?;
    use_adapter(&agent)
}

fn use_curl(project: &Project) -> Result<(), &'static str> {
    let shop = &project.shop;
    println!("A demo shop runs on this machine, at {}", shop.https("/"));
    println!(
        "Each command below runs in a fresh sandbox, under a policy that makes the shop read-only."
    );

    println!("\n1. A read passes.");
    curl(project, &[], &[&shop.https("/items")]).status().unwrap();
    check(shop.log() == ["GET /items"], "the read did not reach the shop")?;

    println!("\n2. A write is held until the user answers.");
    let order = ["-d", "item=42", &shop.https("/order")];
    if stdin().is_terminal() {
        // `Running` would give the user only a minute.
        curl(project, &[], &order).status().unwrap();
    } else {
        let mut run =
            Running::start_as_is(&mut curl(project, &["--control", "control.sock"], &order));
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
            "There is no terminal to ask at, so the demo approves it through the control socket."
        );
        check(control.answer(&hold, true).is_ok(), "the answer was not accepted")?;
        run.finish();
        check(shop.log().len() == 2, "the approved write did not reach the shop once")?;
    }
    println!("Orders that the shop has received: {}", shop.log().len() - 1);

    println!("\n3. A name that leads to a private address is refused.");
    let before = shop.connections();
    curl(project, &[], &[&shop.https("/admin").replace("shop", "intranet")]).status().unwrap();
    println!("Connections made to it: {}", shop.connections() - before);
    check(shop.connections() == before, "the private address was reached")
}

fn order_in_browser(agent: &Agent) -> Result<(), &'static str> {
    println!(
        "\n4. An agent places an order in the browser. First the user accepts the policy and a notice."
    );
    let orders = agent.writes().len();
    as_user(agent, &["policy", "trust"]);
    as_user(agent, &["op", "consent", "browse"]);
    if !as_agent(agent, &["open", &agent.url("order")]).starts_with("ok") {
        return check(stdin().is_terminal(), "the page did not open");
    }
    let snapshot = as_agent(agent, &["snapshot", "--interactive"]);
    as_agent(agent, &["fill", &Agent::ref_in(&snapshot, "Name"), "Ada"]);
    let clicked = as_agent(agent, &["click", &Agent::ref_in(&snapshot, "Place the order")]);
    check(clicked.starts_with("held") && agent.writes().len() == orders, "the order was not held")?;
    as_user(agent, &["op", "holds"]);
    for command in ["wait", "snapshot", "close"] {
        as_agent(agent, &[command]);
    }
    let placed = agent.writes().len() - orders;
    println!("\nOrders that the shop has received from the browser: {placed}");
    check(placed == 1 || stdin().is_terminal(), "the approved order did not reach the shop once")
}

fn use_adapter(agent: &Agent) -> Result<(), &'static str> {
    println!("\n5. An adapter turns the shop into a command. The user approves its code once.");
    agent.add_examples();
    as_user(agent, &["site", "approve", "shop/search"]);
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

fn as_user(agent: &Agent, words: &[&str]) {
    println!("\nuser$ hb {}", words.join(" "));
    if stdin().is_terminal() {
        agent.command(words).status().unwrap();
    } else {
        println!("There is no terminal to ask at, so the demo opens one and types y.");
        agent.at_terminal(words, &["y"]);
    }
}

fn curl(project: &Project, flags: &[&str], arguments: &[&str]) -> Command {
    println!("$ hb-supervisor run --policy hb-policy.toml … -- curl -sS {}", arguments.join(" "));
    let mut command = project.command(binary("hb-supervisor"));
    command.arg("run").args(Project::FLAGS).args(flags).args(["--", "curl", "-sS"]).args(arguments);
    if !stdin().is_terminal() {
        command.stdin(Stdio::null());
    }
    command
}

fn check(as_expected: bool, otherwise: &'static str) -> Result<(), &'static str> {
    as_expected.then_some(()).ok_or(otherwise)
}
