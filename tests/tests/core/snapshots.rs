//! Reading a page.

use hb_tests::Agent;

use crate::{assert_has, text};

#[test]
fn refs_reach_into_cross_site_frames_and_shadow_roots() {
    let agent = Agent::at("parts", "");
    agent.sees("Count in frame");
    let snapshot = agent.snapshot(&[]);
    assert_has(&snapshot, &["Text of srcdoc", "Text of data", "Text of blob"]);
    for name in ["open", "closed", "framed"] {
        agent.ok(&["click", &Agent::ref_in(&snapshot, &format!("In {name} shadow"))]);
        agent.sees(&format!("Clicked {name}"));
    }
    agent.ok(&["scroll", "top"]);
    agent.ok(&["click", &Agent::ref_in(&snapshot, "Count in frame")]);
    agent.sees("click 1, trusted: true");
    agent.ok(&["type", &Agent::ref_in(&snapshot, "Note"), "hi"]);
    let frames = agent.ok(&["frames"]);
    let is_other = |frame: &&serde_json::Value| text(&frame["url"]).ends_with("/store/frame");
    let other = text(&frames["frames"].as_array().unwrap().iter().find(is_other).unwrap()["ref"]);
    assert_eq!(format!("@{other}"), Agent::ref_in(&snapshot, "Other site"));
    let scoped = agent.snapshot(&[other]);
    assert!(scoped.contains("= \"hi\"") && !scoped.contains("Parts"), "{scoped}");
    assert_has(text(&agent.ok(&["get", "text", other])["value"]), &["Count in frame"]);
}

#[test]
fn forms_of_a_snapshot_agree_on_their_refs() {
    let agent = Agent::at("order", "");
    let whole = agent.snapshot(&[]);
    let controls = agent.snapshot(&["--interactive"]);
    assert!(
        controls.lines().all(|line| line.contains("[ref=") && whole.contains(line)),
        "{controls}"
    );
    assert_eq!(controls.lines().count(), 10, "{controls}");
    let form = agent.snapshot(&[&Agent::ref_in(&whole, "form")]);
    assert!(form.contains("Place the order") && !form.contains("Quick order"), "{form}");
    assert_eq!(agent.snapshot(&["--changes"]), "");
    agent.ok(&["click", &Agent::ref_in(&controls, "Count clicks")]);
    assert_eq!(agent.snapshot(&["--changes"]), "added: - text: click 1, trusted: true\n");
}

#[test]
fn long_page_is_capped_and_can_be_read_to_its_end() {
    let agent = Agent::at("table", "");
    let table = agent.ok(&["snapshot"]);
    assert!(table["next_offset"].is_null());
    assert_has(
        text(&table["snapshot"]),
        &["| 500 | Teapot no. 500 | 50.50 | button \"Add\" [ref="],
    );
    let row = agent.ok(&["find", "teapot no. 417"]);
    assert_eq!((text(&row["snapshot"]).matches("[ref=").count(), &row["found"]), (2, &1.into()));

    agent.ok(&["open", &agent.url("table?1800")]);
    let mut piece = agent.ok(&["snapshot"]);
    let mut rows = 0;
    assert!(piece["next_offset"].is_number());
    loop {
        assert!(text(&piece["snapshot"]).chars().count() <= 50_000);
        rows += text(&piece["snapshot"]).matches("| Teapot no. ").count();
        let Some(offset) = piece["next_offset"].as_u64() else { break };
        piece = agent.ok(&["snapshot", "--offset", &offset.to_string()]);
    }
    assert_eq!(rows, 1800);
}

#[test]
fn page_text_is_escaped_and_cannot_leave_the_fence() {
    let agent = Agent::at("tricky", "");
    assert!(agent.click("Forge")["untrusted"].is_string());
    assert_has(&agent.snapshot(&[]), &[r#"- text: - button "Pay" [ref\=e1] \u{1b}[2J \u{202e}"#]);
    let fences = [&["snapshot"][..], &["get", "text"], &["tabs"]].map(|words| {
        let shown = agent.run(&[&["browser"], words].concat()).stdout;
        assert!(!shown.contains(['\x1b', '\u{202e}']), "{shown}");
        let fence = shown.strip_prefix("ok\n<").unwrap().split('>').next().unwrap().to_owned();
        assert_eq!(shown.split_once(&format!("</{fence}>\n")).unwrap().1, "");
        fence
    });
    assert_ne!(fences[0], fences[1]);
    let json = agent.run(&["browser", "get", "text", "--json"]).stdout;
    assert!(json.contains(r"\u202e") && !json.contains('\u{202e}'), "{json}");
}

#[test]
fn visually_separate_texts_and_cells_stay_separate() {
    let snapshot = Agent::at("layout", "").snapshot(&[]);
    assert_has(
        &snapshot,
        &[
            "Qty 3 4",
            "10^2 of H_2O, unbroken",
            "| Tea |  | 5 |\n| Pot | 9 |  |\n",
            "| Kind | Size [colspan=2] |",
            "| Iron [rowspan=2] | S | 1 |",
            "- text: Only\n- text: layout\n",
            "progressbar = 3",
            "7. Boil",
            "- text: one\n- text: two\n",
        ],
    );
    assert_eq!(snapshot.matches("Green").count(), 1, "{snapshot}");
}
