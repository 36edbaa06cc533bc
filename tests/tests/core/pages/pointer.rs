//! The mouse does what a person's would.

use super::{open, title};
use crate::{assert_has, text};

#[test]
fn browser_has_a_mouse_and_a_clipboard() {
    let agent = open(
        "<style>#menu { display: none; position: absolute; left: 200px } @media (hover: hover) and (pointer: fine) { div:hover #menu { display: block } }</style>
        <div><button>More</button><p id=menu>Opened</p></div>
        <button onclick='navigator.clipboard.writeText(\"a\").then(() => this.after(\"Copied\"))'>Copy</button>",
    );
    agent.ok(&["hover", &agent.at_line("More")]);
    agent.sees("Opened");
    agent.click("Copy");
    agent.sees("Copied");
}

#[test]
fn card_is_dragged_to_another_list_and_a_routine_repeats_that() {
    for options in ["", "forceFallback: true,"] {
        let agent = open(&format!(
            "<style>section {{ float: left; width: 200px; min-height: 200px }} section div {{ cursor: grab; padding: 9px }}</style>
            <section aria-label=Todo><div>Wash</div><div>Cook</div></section><section aria-label=Done></section>
            <script src=/files/debian/sortable/Sortable.js></script><script>
            for (const list of document.querySelectorAll('section')) new Sortable(list, {{ {options} group: 'a',
              onAdd: (event) => fetch('/hooks/moved', {{ method: 'POST', body: event.item.innerText + ' to ' + list.ariaLabel }}) }})</script>"
        ));
        agent.ok(&["drag", &agent.at_line("Cook"), &agent.at_line("Done")]);
        assert_eq!(agent.writes(), ["POST /hooks/moved Cook to Done"], "{options}");
        agent.ok(&["close"]);
        let saved = agent.op("ok", &["routine", "save", "default", "move"]);
        assert_has(&saved.to_string(), &["Drag", "Cook", "Done"]);
        agent.op("ok", &["routine", "run", "move"]);
        assert_eq!(agent.writes(), ["POST /hooks/moved Cook to Done"; 2]);
    }
}

#[test]
fn drag_whose_destination_goes_away_drops_and_clicks_nothing() {
    for start in ["draggable=true ondragstart", "style=cursor:grab onmousedown"] {
        let agent = open(&format!(
            "<title>None</title><body ondragover='return false' ondrop='document.title = \"Drop\"'>
            <div {start}='bin.remove()' onclick='document.title = \"Click\"'>Card</div><button id=bin>Bin</button>"
        ));
        agent.fails("stale-ref", &["drag", &agent.at_line("[draggable]"), &agent.at_line("Bin")]);
        assert_eq!(title(&agent), "None", "{start}");
    }
}

#[test]
fn routine_keeps_the_point_of_a_click_on_a_bar() {
    let agent = open(
        "<body style=margin:0><div style='width: 400px; height: 40px'
          onclick='fetch(\"/hooks/seek\", { method: \"POST\", body: event.offsetX })'></div>",
    );
    agent.ok(&["click", "--at", "30,20"]);
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "seek"]);
    agent.op("ok", &["routine", "run", "seek"]);
    assert_eq!(agent.writes(), ["POST /hooks/seek 30"; 2]);
}

#[test]
fn routine_finds_its_button_among_copies_that_only_the_eye_sees() {
    let button = "<button onclick='fetch(\"/hooks/add\", { method: \"POST\", body: this.id })' id=real>Add</button>";
    let agent = open(button);
    agent.click("Add");
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "add"]);
    let copy = button.replace("real", "copy");
    agent
        .project
        .shop
        .set_page(&format!("<!doctype html><div aria-hidden=true>{copy}</div>{button}"));
    agent.op("ok", &["routine", "run", "add"]);
    assert_eq!(agent.writes(), ["POST /hooks/add real"; 2]);
}

#[test]
fn click_at_a_point_goes_by_the_last_screenshot() {
    let agent = open(
        "<body style='margin: 0; height: 3000px' onclick='document.title = [event.pageX, event.pageY]'>
        <canvas aria-label=Map style='position: absolute; left: 100px; top: 1000px'></canvas>",
    );
    let click = |point: &str| {
        agent.ok(&["click", "--at", point]);
        title(&agent)
    };
    agent.ok(&["screenshot"]);
    assert_eq!(click("30,40"), "30,40");
    agent.ok(&["scroll", "down", "--pixels", "50"]);
    assert_has(
        text(&agent.fails("stale-ref", &["click", "--at", "30,40"])["error"]),
        &["scrolled"],
    );
    agent.ok(&["screenshot", "--full-page"]);
    agent.fails("usage", &["click", "--at", "30,2900"]);
    agent.ok(&["scroll", "bottom"]);
    assert_eq!(click("30, 2900"), "30,2900");
    agent.ok(&["screenshot", &agent.at_line("Map")]);
    assert_eq!(click("5,7"), "105,1007");
    agent.ok(&["refresh"]);
    assert_has(
        text(&agent.fails("stale-ref", &["click", "--at", "5,7"])["error"]),
        &["earlier page"],
    );
    agent.run(&["browser", "click", "--at", "5"]).assert_says(2, &["120,45"]);
}

#[test]
fn scroll_moves_what_a_wheel_would() {
    let tall = "<div style=height:3000px></div>";
    let report = "onscroll='top.document.title = \"inner\"'";
    let backdrop = "<div style='position: fixed; inset: 0'></div>";
    for layer in [
        format!(
            "<dialog id=box style=height:300px {report}>{tall}</dialog><script>box.showModal()</script>"
        ),
        format!(
            "{backdrop}<div role=dialog style='position: fixed; inset: 0 0 0 80%; overflow: auto' {report}>{tall}</div>"
        ),
        format!(
            "<div role=dialog aria-modal=true style='position: fixed; inset: 0 0 0 80%; overflow: auto' {report}>{tall}</div>"
        ),
        format!(
            "<iframe style='position: fixed; inset: 0; width: 100%; height: 100%' srcdoc=\"<body {}>{tall}\"></iframe>",
            report.replace('"', "&quot;")
        ),
    ] {
        let agent = open(&format!("<body onscroll='document.title = \"page\"'>{tall}{layer}"));
        assert_eq!(agent.ok(&["scroll", "down", "--pixels", "100"])["scroll"]["y"], 100);
        hb_tests::eventually("a scroll", || {
            ["inner", "page"].contains(&&*title(&agent)).then_some(())
        });
        assert_eq!(title(&agent), "inner", "{layer}");
    }
}

#[test]
fn closing_a_tab_goes_back_to_the_one_that_opened_it() {
    let agent = open("<a href=/items target=_blank>Items</a>");
    agent.ok(&["open", "--new-tab", &agent.project.shop.https("/order")]);
    agent.ok(&["tab", "1"]);
    agent.click("Items");
    agent.ok(&["tab", "3"]);
    agent.ok(&["close-tab"]);
    assert_eq!(agent.ok(&["get", "url"])["value"], agent.project.shop.https("/page"));
}

#[test]
fn click_follows_an_element_that_moves_when_the_pointer_does() {
    let agent = open(
        "<title>None</title><style>nav p { display: none; height: 100px } nav:hover p { display: block }</style>
        <nav><button>Menu</button><p></nav><button onclick='document.title = \"Saved\"'>Save</button>
        <p><button onmouseover='style.marginLeft = `${offsetLeft + 100}px`'>Shy</button>",
    );
    agent.ok(&["hover", &agent.at_line("Menu")]);
    agent.click("Save");
    assert_eq!(title(&agent), "Saved");
    assert_has(
        text(&agent.fails("not-ready", &["click", &agent.at_line("Shy")])["error"]),
        &["moves away"],
    );
}

#[test]
fn click_follows_a_frame_that_moves_when_the_pointer_does() {
    let agent = open(
        "<title>None</title><style>nav p { display: none; height: 100px } nav:hover p { display: block }</style>
        <nav><button>Menu</button><p></nav>
        <iframe srcdoc=\"<button onclick='top.document.title = `Saved`'>Save</button>\"></iframe>",
    );
    agent.ok(&["hover", &agent.at_line("Menu")]);
    agent.click("Save");
    assert_eq!(title(&agent), "Saved");
}

#[test]
fn click_that_a_dialog_has_kept_from_being_made_says_so() {
    let agent = open("<button onmouseleave='alert(1)'>One</button><button>Two</button>");
    let two = agent.at_line("Two");
    agent.click("One");
    agent.fails("dialog-open", &["click", &two]);
}

#[test]
fn pointer_moves_on_the_element_that_it_leaves() {
    let agent = open(
        "<button>One</button><button onclick='document.title = path'>Two</button>
        <script>let path = []; onmousemove = ({ target }) => path.push(target.innerText); onmouseup = () => setTimeout(() => path = [])</script>",
    );
    agent.click("One");
    agent.click("Two");
    assert!(title(&agent).starts_with("One,Two"), "{}", title(&agent));
}
