//! The daemon's own errors, summaries and dates, on a page in Japanese.

use std::path::{Path, PathBuf};

use hb_tests::{Agent, Tab};
use proc_macro2::{TokenStream, TokenTree};
use serde_json::json;

/// The sources whose words can reach the page.
const SOURCES: [&str; 3] = ["core", "proxy/src", "policy-rules/src"];

/// Those among them that speak only to a terminal, a model or an agent, or have their own Japanese.
const NOT_FOR_THE_PAGE: &str = "core/src core/routine core/ui core/store/src/released_formats.rs
    core/api/src/browser/journal.rs core/api/src/browser/mod.rs core/api/src/browser/output.rs
    core/api/src/browser/page.rs core/api/src/daemon core/api/src/reply.rs core/api/src/routine.rs
    core/api/src/step/reply.rs core/api/src/text.rs core/api/src/workflow.rs
    core/daemon/src/web/protocol/typescript.rs core/model/src/call.rs core/model/src/tools core/run/src/recording/status.rs
    core/run/src/steps/reporter.rs core/workflows/src/task/browser.rs
    core/workflows/src/task/shortcuts.rs core/workflows/src/task/turns.rs
    proxy/src/cli proxy/src/audit/suggest.rs proxy/src/approvers proxy/src/clients
    proxy/src/inbound/identity.rs
    policy-rules/src/explain.rs policy-rules/src/lint.rs policy-rules/src/pattern/rule.rs";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        _ if ["tests.rs", "testing.rs"].iter().any(|end| path.to_str().unwrap().ends_with(end)) => {
            Vec::new()
        }
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The strings of a Rust file, without its tests and doc comments.
fn strings(file: &Path) -> Vec<String> {
    fn inside(tokens: TokenStream) -> Vec<String> {
        let of = |token| match token {
            TokenTree::Group(group) if !group.to_string().starts_with("[doc") => {
                inside(group.stream())
            }
            TokenTree::Literal(literal) => Vec::from_iter(
                syn::parse_str(&literal.to_string()).ok().as_ref().map(syn::LitStr::value),
            ),
            _ => Vec::new(),
        };
        tokens.into_iter().flat_map(of).collect()
    }
    let text = std::fs::read_to_string(file).unwrap();
    inside(text.split("#[cfg(test)]\nmod tests {").next().unwrap().parse().unwrap())
}

fn sources(extension: &str) -> impl Iterator<Item = PathBuf> {
    let all = SOURCES.into_iter().flat_map(|folder| files(root().join(folder)));
    all.filter(move |file| file.extension().is_some_and(|found| found == extension))
}

/// The English side of the page's catalogues.
fn translated() -> Vec<String> {
    let read = |name| std::fs::read_to_string(root().join(format!("core/ui/page/ja_{name}.js")));
    let catalogue = ["sentences", "refusals", "phrases"].map(|name| read(name).unwrap()).concat();
    let lines = catalogue.lines().filter(|line| line.starts_with("  ["));
    let pairs = lines.map(|line| serde_json::from_str(line.trim_end_matches(',')).unwrap());
    pairs.map(|[english, _]: [String; 2]| english).collect()
}

#[test]
fn each_translated_sentence_is_one_that_hb_says() {
    let scripts = sources("js").filter(|file| !file.starts_with(root().join("core/ui")));
    let scripts = scripts.map(|file| std::fs::read_to_string(file).unwrap());
    let said: String = sources("rs").flat_map(|file| strings(&file)).chain(scripts).collect();
    // The parts of a sentence such as "{} is disabled." may come from different places.
    let is_said = |english: &String| {
        let mut parts = english.split(['{', '}']).step_by(2);
        parts.all(|part| said.contains(part.trim_matches([' ', '.', ':'])))
    };
    let stale: Vec<_> = translated().into_iter().filter(|english| !is_said(english)).collect();
    assert!(stale.is_empty(), "{stale:#?}");
}

#[test]
fn each_sentence_that_can_reach_the_page_is_translated() {
    let mut translated = translated();
    translated.sort_by_key(|english| std::cmp::Reverse(english.len()));
    let is_for_the_page = |file: &PathBuf| {
        !NOT_FOR_THE_PAGE.split_whitespace().any(|path| file.starts_with(root().join(path)))
    };
    let strings = sources("rs").filter(is_for_the_page).flat_map(|file| strings(&file));
    let sentences: Vec<_> =
        strings.filter(|text| text.ends_with('.') && !text.starts_with("--")).collect();
    assert!(sentences.len() > 400);
    let has_english_left = |sentence: &&String| {
        let rest =
            translated.iter().fold(sentence.to_string(), |rest, known| rest.replace(known, ""));
        let mut outside_braces = rest.split(['{', '}']).step_by(2);
        outside_braces.any(|words| words.contains(' ') && words.contains(char::is_alphabetic))
    };
    let missing: Vec<_> = sentences.iter().filter(has_english_left).collect();
    assert!(missing.is_empty(), "{missing:#?}");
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
        ("Error: the page has closed", "Error: the page has closed"),
        ("Error: the button is disabled.", "Error: the button is disabled."),
        (
            "The script threw: No. The page has crashed.",
            "スクリプトの例外: No. The page has crashed.",
        ),
        (
            "What it found: The element is disabled.",
            "見つかったもの: その要素 は無効になっています。",
        ),
        ("Monday: hb was not running.", "Monday: hb が動いていませんでした。"),
        (
            "The policy /my files/p.toml has not been accepted yet, so no run starts under it.",
            "ポリシー /my files/p.toml はまだ承認されていないため、実行を開始できません。",
        ),
        (
            "2 passed, 1 failed, 0 flaky, 0 skipped, 3 not run.",
            "成功 2 件、失敗 1 件、不安定 0 件、スキップ 0 件、未実行 3 件。",
        ),
        (
            "Cannot read the account: it is larger than 32 MiB.",
            "処理に失敗しました（アカウントの読み込み）: 32 MiB を超えています。",
        ),
        (
            "a.test did not reply in time. The POST was sent once, and may have taken effect.",
            "a.test が時間内に応答しませんでした。POST は 1 回送信され、反映されている可能性があります。",
        ),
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
