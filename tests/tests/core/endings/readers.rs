//! Clients that stop reading, and a daemon of another version.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};

use hb_tests::{Agent, Running, eventually};
use rustix::process::Signal;
use serde_json::json;
use tungstenite::client::IntoClientRequest;

use crate::routines::{FORM, with_routine};

#[test]
fn stalled_clients_block_nothing_and_only_a_few_are_kept() {
    let agent = Agent::at("order", "");
    let connect = |_| {
        let mut client = UnixStream::connect(agent.project.path("home/daemon/socket")).unwrap();
        client.write_all(b"{\"op\":").unwrap();
        client.set_nonblocking(true).unwrap();
        client
    };
    let mut clients: Vec<_> = (0..200).map(connect).collect();
    agent.ok(&["snapshot"]);
    eventually("most to be dropped", || {
        clients.retain_mut(|client| client.read_to_end(&mut Vec::new()).is_err());
        (clients.len() <= 32).then_some(())
    });
    assert_eq!(clients.len(), 32, "the others are kept for a minute");
    assert_eq!(agent.op("ok", &["stop"])["runs"][0]["state"], "stopped");
}

#[test]
#[allow(
    clippy::disallowed_methods,
    reason = "it connects to the card page that the test has opened"
)]
fn card_page_that_reads_nothing_blocks_no_command() {
    let agent = Agent::trusted(Agent::POLICY);
    agent.project.shop.set_page(
        "<h1>Noise</h1><canvas width=640 height=360></canvas><script>
        const pen = document.querySelector('canvas').getContext('2d'), image = pen.createImageData(640, 360);
        setInterval(() => { image.data.set(image.data.map(() => Math.random() * 256)); pen.putImageData(image, 0, 0) }, 100)</script>",
    );
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    let link = agent.link();
    let (origin, token) = link.split_once("/#token=").unwrap();
    let mut curl = agent.project.command("curl");
    curl.args(["-s", "--noproxy", "*", "-H", &format!("origin: {origin}"), "-d", token]);
    let key = Running::start(curl.arg(format!("{origin}/key"))).finish().stdout;
    let address = origin.trim_start_matches("http://");
    let mut request = format!("ws://{address}/feed").into_client_request().unwrap();
    request.headers_mut().insert("origin", origin.parse().unwrap());
    let (mut feed, _) = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap();
    let watch =
        json!({ "type": "watch", "runs": [agent.op("ok", &["status"])["run"]], "ended": 0 });
    [key, watch.to_string()].into_iter().for_each(|text| feed.send(text.into()).unwrap());

    // The kernel lists what the daemon has sent and the page has not read.
    let port = format!(":{:04X} 01 ", feed.get_ref().local_addr().unwrap().port());
    eventually("the feed to back up", || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let queued = u32::from_str_radix(&sockets.split_once(&port)?.1[..8], 16).unwrap();
        (queued > 500_000).then_some(())
    });
    assert!(agent.snapshot(&[]).contains("Noise"));
    assert_eq!(agent.op("ok", &["stop"])["runs"][0]["state"], "stopped");
    assert_eq!(agent.json(&["daemon", "stop"])["running"], false);
}

#[test]
fn signal_stops_a_followed_run_whose_progress_nobody_reads() {
    let agent = with_routine(FORM);
    agent.project.shop.set_page(&format!("{FORM}<script src=/stall></script>"));
    let (_reader, mut full) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&full, true).unwrap();
    assert!((0..1000).any(|_| full.write(&[0; 4096]).is_err()));
    rustix::io::ioctl_fionbio(&full, false).unwrap();
    let follower =
        Running::start_as_is(agent.command(&["op", "routine", "run", "tea"]).stderr(full));
    eventually("its first step", || {
        agent.project.shop.log().contains(&"GET /stall".into()).then_some(())
    });
    follower.signal(Signal::TERM);
    assert_eq!(agent.awaits("stopped")["feature"], "routine");
}

#[test]
fn reply_that_cannot_be_written_is_a_failure() {
    let agent = Agent::new("");
    let mut command = agent.command(&["--json", "op", "runs"]);
    command.stdout(File::create("/dev/full").unwrap()).stderr(std::process::Stdio::piped());
    Running::start_as_is(&mut command).finish().assert_says(1, &["cannot be written", "No space"]);
}

#[test]
fn older_daemon_is_replaced_unless_it_has_an_open_run() {
    let agent = Agent::new("");
    std::fs::create_dir(agent.project.path("home/daemon")).unwrap();
    let socket = UnixListener::bind(agent.project.path("home/daemon/socket")).unwrap();
    // A stand-in for an earlier release. Its run has ended by the second command.
    let older = std::thread::spawn(move || {
        let answer = |open_runs: u32| {
            let mut client = BufReader::new(socket.accept().unwrap().0);
            let mut request = String::new();
            writeln!(client.get_mut(), "{}", json!({ "version": "0.0.1", "pid": 0 })).unwrap();
            client.read_line(&mut request).unwrap();
            let reply = json!({
                "status": "ok", "running": true, "pid": 0, "version": "0.0.1", "open_runs": open_runs,
            });
            writeln!(client.get_mut(), "{reply}").unwrap();
            request
        };
        [1, 0, 0].map(answer).concat()
    });
    agent.run(&["op", "runs"]).assert_says(1, &["hb 0.0.1", "hb daemon stop"]);
    assert_eq!(agent.op("ok", &["runs"])["runs"], json!([]));
    assert_eq!(older.join().unwrap(), "\"daemon-status\"\n\"daemon-status\"\n\"daemon-stop\"\n");
}
