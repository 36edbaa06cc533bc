//! The daemon's own errors, summaries and dates, on a page in Japanese.

use std::path::Path;

use hb_tests::{Agent, Tab};
use serde_json::json;

/// The text of the core's sources, with each string on one line and its quotes unescaped.
fn sources(folder: &Path) -> String {
    let read = |path: std::path::PathBuf| match std::fs::read_to_string(&path) {
        _ if path.ends_with("ui/page") => String::new(),
        _ if path.is_dir() => sources(&path),
        text => text.unwrap_or_default().split("\\\n").map(str::trim_start).collect(),
    };
    let text: String =
        folder.read_dir().unwrap().map(|entry| read(entry.unwrap().path())).collect();
    text.replace("\\\"", "\"")
}

#[test]
fn each_translated_sentence_is_one_that_the_daemon_says() {
    let core = Path::new(env!("CARGO_MANIFEST_DIR")).join("../core");
    let sources = sources(&core);
    let catalogue = std::fs::read_to_string(core.join("ui/page/ja_sentences.js")).unwrap();
    let lines = catalogue.lines().filter(|line| line.starts_with("  ["));
    let pairs: Vec<[String; 2]> =
        lines.map(|line| serde_json::from_str(line.trim_end_matches(',')).unwrap()).collect();
    assert!(pairs.len() > 100);
    let stale: Vec<_> = pairs.iter().filter(|[english, _]| !sources.contains(english)).collect();
    assert!(stale.is_empty(), "{stale:#?}");
}

#[test]
fn errors_and_a_schedules_dates_are_in_japanese() {
    let agent = Agent::at("order", "");
    agent.ok(&["close"]);
    agent.op("ok", &["routine", "save", "default", "tea"]);
    let schedule =
        ["op", "schedule", "add", "tea", "--at", "09:00", "--on", "sat", "--zone", "Asia/Tokyo"];
    agent.at_terminal(&schedule, &["y"]);
    let tab = Tab::blank("ja-JP");
    tab.go(&agent.link());
    tab.click("ルーティン");
    tab.sees("日土曜日 9:00:00 Asia/Tokyo");
    tab.click("tea");
    tab.sees("毎週 土 09:00（Asia/Tokyo）");
    tab.click("一時停止");
    tab.sees("あなたが一時停止しました。");

    let call = "import('./daemon_client.js').then(({ call }) => call('give-back', { run: 'x' })).catch((error) => error.message)";
    assert_eq!(tab.script(call), "その実行は終了しています。その実行のカードを確認してください。");
    for (english, japanese) in [
        (
            "3 steps, starting at a.test. It was stopped. Approved writes sent: 2.",
            "a.test から 3 ステップ。停止されました。承認済みの書き込みを 2 件送信しました。",
        ),
        ("TypeError: Cannot read it: x is null.", "TypeError: Cannot read it: x is null."),
        (
            "The run r.1 cannot be saved: it did not succeed.",
            "実行 r.1 は保存できません: 成功していません。",
        ),
        (
            "\"$1 {2}\" has no schedule. Words of a page.",
            "「$1 {2}」にスケジュールはありません。Words of a page.",
        ),
    ] {
        let translated = tab.script(&format!(
            "import('./translate.js').then(({{ translate }}) => translate({}))",
            json!(english)
        ));
        assert_eq!(translated, japanese);
    }
}
