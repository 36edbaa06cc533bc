//! Tables, screenshots and lists.

use std::io::Read;

use hb_tests::{Agent, Model};
use serde_json::{Value, json};

use super::at_page;
use crate::{assert_has, text};

const RED: [u8; 3] = [255, 0, 0];
const BLUE: [u8; 3] = [0, 0, 255];
const WHITE: [u8; 3] = [255; 3];

/// The width of a screenshot, and the colour and the height of each stripe along its left edge.
fn left_edge(reply: &Value) -> (usize, Vec<([u8; 3], usize)>) {
    let png = std::fs::read(text(&reply["path"])).unwrap();
    let number = |at: usize| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()) as usize;
    let mut packed = Vec::new();
    let mut at = 8;
    while at < png.len() {
        if png[at + 4..].starts_with(b"IDAT") {
            packed.extend(&png[at + 8..][..number(at)]);
        }
        at += number(at) + 12;
    }
    let width = number(16);
    let has_alpha = png[25] == 6;
    let mut rows = flate2::read::ZlibDecoder::new(&packed[..]);
    let mut row = vec![0; 1 + width * (3 + usize::from(has_alpha))];
    let mut above = [0_u8; 3];
    let first_pixel = |_| {
        rows.read_exact(&mut row).unwrap();
        // With nothing to the left, each of PNG's filters predicts 0, half of the pixel above, or that.
        let predicted = |above: u8| [0, 0, above, above / 2, above][usize::from(row[0])];
        above = [0, 1, 2].map(|channel| row[1 + channel].wrapping_add(predicted(above[channel])));
        above
    };
    let edge: Vec<_> = (0..number(20)).map(first_pixel).collect();
    (width, edge.chunk_by(PartialEq::eq).map(|stripe| (stripe[0], stripe.len())).collect())
}

fn striped(width: u32, height: u32) -> String {
    let middle = height - 20;
    format!(
        "<body style='margin:0;width:{width}px'><div style='height:10px;background:red'></div>\
        <div style='height:{middle}px'></div><div style='height:10px;background:blue'></div>"
    )
}

#[test]
fn tall_page_fits_in_one_screenshot() {
    let agent = at_page(&striped(1280, 44_000));
    let reply = agent.ok(&["screenshot", "--full-page", "--timeout", "55"]);
    assert_eq!([&reply["cut"], &reply["next_offset"]], [&Value::Null; 2]);
    assert_eq!(left_edge(&reply), (1280, vec![(RED, 10), (WHITE, 43_980), (BLUE, 10)]));
}

#[test]
fn page_too_large_for_one_screenshot_says_so_and_continues_at_an_offset() {
    let agent = at_page(&format!(
        "<div role=region aria-label=Strip style='width:20px'>{}</div>",
        striped(20, 61_000)
    ));
    let strip = agent.at_line("Strip");
    let first = agent.ok(&["screenshot", &strip]);
    assert_has(text(&first["cut"]), &["20 by 60000 of 20 by 61000 pixels"]);
    let second = agent.ok(&["screenshot", &strip, "--offset", &first["next_offset"].to_string()]);
    assert_eq!([&second["cut"], &second["next_offset"]], [&Value::Null; 2]);
    assert_eq!(left_edge(&first).1, [(RED, 10), (WHITE, 59_990)]);
    assert_eq!(left_edge(&second).1, [(WHITE, 990), (BLUE, 10)]);
    agent.fails("usage", &["screenshot", &strip, "--offset", "61000"]);

    agent.project.shop.set_page(&striped(5000, 720));
    agent.ok(&["refresh"]);
    assert_eq!(left_edge(&agent.ok(&["screenshot", "--full-page"])).0, 5000);
}

#[test]
fn recorded_thumbnail_does_not_corrupt_the_screenshot_that_follows_it() {
    let agent = at_page(&striped(1280, 2000));
    for _ in 0..5 {
        agent.ok(&["press", "Shift"]);
        agent.snapshot(&[]);
        let stripes = left_edge(&agent.ok(&["screenshot", "--full-page"])).1;
        assert_eq!(stripes, [(RED, 10), (WHITE, 1980), (BLUE, 10)]);
    }
}

#[test]
fn screenshot_says_when_a_scroll_container_hides_content() {
    let strip = "<div role=region aria-label=NAME style='height:3000px;background:red'></div>";
    let agent = at_page(&format!(
        "<body style='margin:0'><main style='height:400px;overflow:auto'>{}</main>
        <iframe style='border:0;height:200px' srcdoc=\"<body style='margin:0'>{}\"></iframe><button>Whole</button>",
        strip.replace("NAME", "Scrolled"),
        strip.replace("NAME", "Framed"),
    ));
    agent.sees("Framed");
    for (name, height) in [("Scrolled", 400), ("Framed", 200), ("- main", 400)] {
        let reply = agent.ok(&["screenshot", &agent.at_line(name)]);
        assert_has(text(&reply["cut"]), &["hides more"]);
        assert_eq!(left_edge(&reply).1, [(RED, height)], "{name}");
    }
    assert_has(text(&agent.ok(&["screenshot", "--full-page"])["cut"]), &["hides more"]);
    assert_eq!(agent.ok(&["screenshot", &agent.at_line("Whole")])["cut"], Value::Null);
}

#[test]
fn every_span_of_every_table_is_marked() {
    let pair = |n| format!("<tr><td rowspan=2>Tea {n}<td>S<td>1<tr><td>L<td>2");
    let agent = at_page(&format!(
        "<table><tr><th>Kind<th>Size<th>Price{}</table>
        <table><tr><th colspan=2px>Even<th>B<tr><td>C<td colspan=2>D</table>
        <table><tr><td rowspan=3>a<td>b<tr><td>c<tr><td>d<tr><td>e<td>f</table>
        <div><template shadowrootmode=closed><table><tr><th rowspan=0>Shut<th>E<tr><td>F</table></template></div>
        <div role=grid><div role=row><span role=gridcell aria-colspan=3>Wide</span><span role=gridcell colspan=4>Plain</span></div></div>",
        (1..=150).map(pair).collect::<String>()
    ));
    let snapshot = agent.snapshot(&[]);
    assert_eq!(snapshot.matches("[rowspan=2]").count(), 150, "{snapshot}");
    assert_has(
        &snapshot,
        &[
            "| Even [colspan=2] | B |",
            "| a [rowspan=3] | b |\n| c |\n| d |\n| e | f |",
            "| C | D [colspan=2] |",
            "Shut [rowspan=rest]",
            "| Wide [colspan=3] | Plain |",
        ],
    );
}

#[test]
fn numbers_of_controls_and_long_texts_are_as_the_page_has_them() {
    let words = "tea ".repeat(5000) + "end";
    let agent = at_page(&format!(
        "<input type=number aria-label=Id value=123456789012><input type=number aria-label=Cost value=1234567.89>
        <input type=range aria-label=Part min=0 max=1 step=0.1 value=0.3><progress value=0.7></progress>
        <div role=progressbar aria-valuemax=1e10 aria-valuenow=123456789></div><p>{words}</p>"
    ));
    let snapshot = agent.snapshot(&[]).replace('"', "");
    assert_has(
        &snapshot,
        &["= 123456789012\n", "= 1234567.89\n", "= 0.3\n", "= 0.7\n", "= about 1234567", &words],
    );
}

#[test]
fn truncated_list_says_how_much_is_missing() {
    let agent = Agent::trusted(&format!("default = 'blocked'\n{}", Agent::POLICY));
    let port = agent.project.shop.tls_port;
    // The refusals all come between two commands, however slow the machine is.
    let script = format!(
        "<script>const load = (n) => new Promise((failed) =>
           Object.assign(new Image(), {{ onerror: failed, src: `https://n${{n}}.shop.test:{port}/` }}));
         fetch('/slow').then((reply) => reply.text())
           .then(() => Promise.all([...Array(13).keys()].map(load)))
           .then(() => fetch('/items?done'))</script>"
    );
    let shop = &agent.project.shop;
    shop.set_page(&format!("{}{script}", "<p>Tea</p>".repeat(60)));
    agent.ok(&["open", &shop.https("/page")]);
    shop.release();
    hb_tests::eventually("the refusals", || shop.log().concat().contains("?done").then_some(()));
    let found = agent.ok(&["find", "tea"]);
    assert_eq!(found["cut"], "Only the 50 best lines are listed, of 60.");
    let count = |reply: &Value| {
        let listed = reply["refusals"].as_array().into_iter().flatten();
        listed
            .map(|row| &row["count"])
            .chain([&reply["unlisted_refusals"]])
            .filter_map(Value::as_u64)
            .sum::<u64>()
    };
    assert!(found["unlisted_refusals"].is_u64(), "{found}");
    assert_eq!(count(&found) + count(&agent.ok(&["find", "tea"])), 13);

    agent.project.shop.set_page(&"<iframe></iframe>".repeat(201));
    agent.ok(&["refresh"]);
    assert_has(
        &agent.run(&["browser", "frames"]).stdout,
        &["Only the 200 first frames are listed, of 201."],
    );
}

#[test]
fn long_answer_of_a_task_is_saved_whole() {
    let agent = Agent::trusted(Agent::POLICY);
    let answer = "茶".repeat(4500);
    let _model = Model::start(&agent, json!([{ "says": [answer] }]));
    let reply = agent.op("ok", &["browse", "x"]);
    assert_has(text(&reply["summary"]), &["[Cut: 500 more characters.]", "results/answer.txt"]);
    let whole = std::fs::read_to_string(format!("{}/results/answer.txt", text(&reply["folder"])));
    assert_eq!(whole.unwrap(), answer);
}
