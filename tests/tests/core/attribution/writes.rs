//! Which requests are the action's, and what becomes of the others.

use hb_tests::{Agent, eventually};
use serde_json::Value;

use super::{answer, holds, names, on_page, only_hold, set_page, withheld};
use crate::{assert_has, text};

/// Three ways to write a heartbeat. Each is so quick that some beats fall within any click.
const HEARTBEATS: &str = "<script>
    setInterval(() => post('interval'), 40);
    (async () => { for (;;) { await post('loop'); await new Promise((go) => setTimeout(go, 40)) } })();
    (function beat() {
        const request = new XMLHttpRequest();
        request.onloadend = () => setTimeout(beat, 40);
        request.open('POST', '/hooks/xhr');
        request.send()
    })()</script>";

const AUTOSAVE: &str = "<input aria-label=Note id=note oninput=\"clearTimeout(self.timer);
    self.timer = setTimeout(save, 200)\"><button onclick=save()>Save</button>
    <script>const save = () => post('save', new URLSearchParams({ note: note.value })).then((status) => say(note.value + ': ' + status))</script>";

#[test]
fn what_a_page_sends_on_load_gets_a_403_at_once_and_asks_nothing() {
    let agent = Agent::trusted(Agent::POLICY);
    set_page(&agent, "<script>post('load').then((status) => say('Got ' + status))</script>");
    let opened = agent.ok(&["open", &agent.project.shop.https("/page")]);
    assert_eq!(opened["refusals"], Value::Null);
    let write = withheld(&agent, opened, "/hooks/load");
    assert_eq!([&write["id"], &write["method"]], ["w1", "POST"]);
    agent.sees("Got 403");
    assert_eq!(agent.ok(&["wait"])["withheld"], Value::Null, "each is listed once");
    assert_eq!((holds(&agent).len(), agent.writes().len()), (0, 0));
    assert_eq!(agent.json(&["op", "status"])["state"], "running");
}

#[test]
fn click_is_asked_about_with_all_its_writes_and_none_of_the_heartbeats() {
    let buttons = "<button onclick=\"post('a'); post('b')\">Both</button><button onclick=say('Seen')>Look</button>";
    let agent = on_page(&format!("{HEARTBEATS}{buttons}"));
    assert_eq!(agent.click("Look")["status"], "ok");
    let held = agent.held(&["click", &agent.at_line("Both")]);
    let told = [&[held["hold"].clone()][..], held["waiting"].as_array().unwrap()].concat();
    assert_eq!(names(&told), ["a", "b"]);
    // Heartbeats go on meanwhile, and use up no connection.
    eventually("many beats", || {
        (withheld(&agent, Value::Null, "xhr")["count"].as_u64() > Some(20)).then_some(())
    });
    assert_has(text(&agent.ok(&["fetch", "/items"])["body"]), &["teapot"]);
    let asked = holds(&agent);
    assert_eq!(names(&asked), ["a", "b"]);
    assert_eq!(asked[0]["action"]["id"], asked[1]["action"]["id"]);

    agent.at_terminal(&["op", "holds"], &["y"]);
    agent.ok(&["wait"]);
    let mut writes = agent.writes();
    writes.sort();
    assert_eq!(writes, ["POST /hooks/a", "POST /hooks/b"]);
}

#[test]
fn write_that_comes_a_moment_after_its_action_is_held_with_it() {
    let agent = on_page(
        "<button onclick=\"setTimeout(() => post('soon'), 50)\">Soon</button>
        <button onclick=\"setTimeout(() => post('later'), 1200)\">Later</button>
        <button onclick=\"fetch('/items').then((reply) => reply.text()).then(() => setTimeout(() => post('checked'), 300))\">Checked</button>
        <button onclick=\"confirm('Sure?') && setTimeout(() => post('sure'), 50)\">Remove</button>
        <select aria-label=Size onchange=\"setTimeout(() => post('size'), 50)\"><option>S<option>L</select>
        <input aria-label=Chat onkeydown=\"event.key == 'Enter' && setTimeout(() => post('chat'), 50)\">",
    );
    let at = |words| agent.at_line(words);
    for (command, name, verb) in [
        (&["click", &at("Soon")][..], "soon", "click"),
        (&["click", &at("Later")], "later", "click"),
        (&["click", &at("Checked")], "checked", "click"),
        (&["dialog", "accept"], "sure", "accept"),
        (&["select", &at("Size"), "L"], "size", "select"),
        (&["press", "Enter", &at("Chat")], "chat", "press"),
        (&["type", &at("Chat"), "hello\n"], "chat", "press"),
    ] {
        if command[0] == "dialog" {
            agent.click("Remove");
        }
        let hold = agent.held(command)["hold"].clone();
        assert_eq!(
            (names(std::slice::from_ref(&hold)), text(&hold["action"]["verb"])),
            (vec![name], verb)
        );
        answer(&only_hold(&agent), false, None);
        agent.ok(&["wait"]);
    }
    assert_eq!(agent.writes(), [""; 0]);
}

#[test]
fn leaving_and_the_next_pages_load_are_not_the_clicks() {
    let agent = on_page(
        "<a href=/page?next>Next</a><div style=height:5000px></div><script>
        addEventListener('pagehide', () => navigator.sendBeacon('/hooks/left'));
        addEventListener('scroll', () => post('scrolled'));
        if (location.search) post('arrived')</script>",
    );
    withheld(&agent, agent.ok(&["scroll", "down"]), "scrolled");
    let reply = agent.ok(&["click", &agent.at_line("Next")]);
    let log = format!("{}/audit.jsonl", text(&agent.op("ok", &["status"])["folder"]));
    withheld(&agent, reply, "arrived");
    eventually("the beacon", || {
        std::fs::read_to_string(&log).unwrap().contains("/hooks/left").then_some(())
    });
    assert_eq!((holds(&agent).len(), agent.writes().len()), (0, 0));
}

#[test]
fn autosave_is_withheld_with_its_text_until_it_is_asked_for_and_is_never_replayed() {
    let agent = on_page(AUTOSAVE);
    let note = agent.at_line("Note");
    let write = withheld(&agent, agent.ok(&["fill", &note, "first draft"]), "save");
    assert_eq!(write["has_typed_text"], true);
    agent.sees("first draft: 403");
    agent.fails("usage", &["ask", "w99"]);

    agent.ok(&["ask", text(&write["id"])]);
    assert_eq!(holds(&agent).len(), 0);
    agent.ok(&["fill", &note, "second draft"]);
    let hold = only_hold(&agent);
    assert_eq!([&hold["cause"], &hold["preview"]], ["page", "note=second draft"]);
    answer(&hold, true, None);
    agent.sees("second draft: 200");

    agent.ok(&["fill", &note, "third draft"]);
    agent.sees("third draft: 403");
    assert_eq!(agent.writes(), ["POST /hooks/save note=second+draft"]);
}

#[test]
fn yes_for_the_run_to_an_autosave_does_not_cover_a_click_that_sends_the_same() {
    let agent = on_page(AUTOSAVE);
    let note = agent.at_line("Note");
    let write = withheld(&agent, agent.ok(&["fill", &note, "one"]), "save");
    agent.ok(&["ask", text(&write["id"])]);
    agent.ok(&["fill", &note, "two"]);
    answer(&only_hold(&agent), true, Some("run"));
    agent.sees("two: 200");
    agent.ok(&["fill", &note, "three"]);
    agent.sees("three: 200");

    assert_eq!(agent.held(&["click", &agent.at_line("\"Save\"")])["hold"]["cause"], "agent");
    assert_eq!(agent.writes(), ["POST /hooks/save note=two", "POST /hooks/save note=three"]);
}

#[test]
fn yes_for_the_run_does_not_cover_what_a_click_queues_for_the_pages_timer() {
    let agent = on_page(
        "<button onclick=\"next = 'delete'\">Delete</button><script>let next = 'idle';
        setInterval(() => {
            const change = next;
            next = 'idle';
            post('sync', new URLSearchParams({ change })).then((status) => change == 'idle' || say(change + ' ' + status))
        }, 300)</script>",
    );
    agent.ok(&["ask", text(&withheld(&agent, Value::Null, "sync")["id"])]);
    answer(&only_hold(&agent), true, Some("run"));
    eventually("the page's own", || (agent.writes().len() > 1).then_some(()));
    agent.click("Delete");
    agent.sees("delete 403");
    assert!(agent.writes().iter().all(|write| write.ends_with("idle")));
}

#[test]
fn debounced_bookkeeping_is_withheld_if_the_page_also_does_it_by_itself() {
    let agent = on_page(
        "<button onclick=\"setTimeout(() => navigator.sendBeacon('/hooks/log'), 600)\">Edit</button>
        <button onclick=save()>Save</button><script>
        const pause = () => new Promise((go) => setTimeout(go, 600));
        async function save() {
            await pause();
            await post('layout');
            say('Layout ' + await post('layout'));
            await post('next')
        }
        post('layout');
        navigator.sendBeacon('/hooks/log')</script>",
    );
    assert_eq!(agent.click("Edit")["status"], "ok");
    // The click's first write is asked about, however like the page's own it is.
    assert_eq!(agent.click("Save")["status"], "held");
    answer(&only_hold(&agent), true, None);
    agent.sees("Layout 403");
    assert_eq!(names(&[only_hold(&agent)]), ["next"]);
    assert_eq!(agent.writes(), ["POST /hooks/layout"]);
}

#[test]
fn countdown_is_the_clicks_and_a_frames_timer_is_waited_for() {
    let agent = on_page(
        "<script>self = null</script><button onclick=\"let left = 3; const timer = setInterval(() => {
            if (--left == 0) { clearInterval(timer); post('launch') } }, 400)\">Launch</button>
        <iframe srcdoc=\"<input aria-label=Inner onkeydown='event.key == `Enter` && setTimeout(() => fetch(`/order`, { method: `POST` }), 300)'>\"></iframe>",
    );
    agent.click("Launch");
    let hold = only_hold(&agent);
    assert_eq!(hold["action"]["target"], "Launch");
    answer(&hold, false, None);
    agent.ok(&["fill", &agent.at_line("Inner"), "tea"]);
    agent.held(&["press", "Enter"]);
}

#[test]
fn autosave_that_fires_during_a_click_stays_the_pages() {
    // The typing's timer waits until the button has been pressed.
    let agent = on_page(
        "<input aria-label=Note oninput=\"(function poll() { self.pressed ? post('draft') : setTimeout(poll, 100) })()\">
        <button onclick=\"self.pressed = true; setTimeout(() => post('publish'), 400)\">Publish</button>",
    );
    let (note, publish) = (agent.at_line("Note"), agent.at_line("Publish"));
    agent.ok(&["fill", &note, "news"]);
    let held = agent.held(&["click", &publish]);
    assert_eq!(names(&[held["hold"].clone()]), ["publish"]);
    withheld(&agent, held, "draft");
    assert_eq!(names(&holds(&agent)), ["publish"]);
}

#[test]
fn lasting_answers_carry_over_to_the_next_run_and_stay_narrow() {
    let agent = on_page(
        "<script>const call = (call) => post('ajax', new URLSearchParams({ call, q: 'tea' })).then((status) => say(call + ' ' + status))</script>
        <button onclick=\"call('search')\">Search</button><button onclick=\"call('delete')\">Delete</button>
        <button onclick=\"post('log/' + Date.now(), 'x').then((status) => say('log ' + status))\">Tab</button>",
    );
    for (button, allow) in [("Search", true), ("Tab", false)] {
        agent.click(button);
        answer(&only_hold(&agent), allow, Some("always"));
        agent.ok(&["wait"]);
    }
    agent.ok(&["close"]);
    agent.ok(&["open", &agent.project.shop.https("/page")]);
    for (button, said) in [("Search", "search 200"), ("Tab", "log 403")] {
        assert_eq!(agent.click(button)["status"], "ok");
        agent.sees(said);
    }
    assert_eq!(agent.click("Delete")["status"], "held");
    assert_eq!(agent.writes(), ["POST /hooks/ajax call=search&q=tea"; 2]);
}

#[test]
fn write_from_the_next_frame_is_in_the_result_of_its_click() {
    let agent =
        on_page("<button onclick=\"requestAnimationFrame(() => post('save'))\">Save</button>");
    let save = agent.at_line("Save");
    // Where a click falls between two frames is a matter of chance.
    for _ in 0..5 {
        agent.held(&["click", &save]);
        answer(&only_hold(&agent), true, None);
        agent.ok(&["wait"]);
    }
}
