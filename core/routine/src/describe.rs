//! Describes a routine's step in English or Japanese.

use hb_api::browser::{Button, Direction, Hop, Motion, Point};
use hb_api::{Language, clip};

use crate::step::{Inputs, RoutineStep, StepAction};

/// ARIA roles with their everyday names in English and Japanese.
const ROLE_NAMES: [(&str, &str, &str); 19] = [
    ("", "text", "文字列"),
    ("button", "button", "ボタン"),
    ("link", "link", "リンク"),
    ("textbox", "field", "入力欄"),
    ("searchbox", "search field", "検索欄"),
    ("spinbutton", "number field", "数値欄"),
    ("date", "date field", "日付欄"),
    ("combobox", "list", "リスト"),
    ("listbox", "list", "リスト"),
    ("option", "option", "選択肢"),
    ("checkbox", "checkbox", "チェックボックス"),
    ("radio", "radio button", "ラジオボタン"),
    ("menuitem", "menu item", "メニュー項目"),
    ("listitem", "list item", "項目"),
    ("row", "row", "行"),
    ("form", "form", "フォーム"),
    ("dialog", "dialog", "ダイアログ"),
    ("tab", "tab", "タブ"),
    ("iframe", "frame", "フレーム"),
];

/// Describes an element by its role, its name and what contains it.
pub fn describe_element(locator: &[Hop], language: Language) -> String {
    Phrasebook(language).element(locator)
}

/// One or more sentences on what the step does with the `given` inputs, and what it sends.
pub fn describe_step(step: &RoutineStep, language: Language, given: &Inputs) -> String {
    let phrases = Phrasebook(language);
    let mut text = String::new();
    let tab = step.tab.saturating_add(1);
    if tab > 1 && step.needs_tab() {
        text += &phrases.pick(format!("In tab {tab}: "), format!("タブ {tab} で、"));
    }
    text += &phrases.action(step, &step.action_with(given));
    text += phrases.pick(".", "。");
    let (optional, required): (Vec<_>, Vec<_>) =
        step.writes.iter().partition(|write| write.optional);
    let labels = [("Sends", "残る変更"), ("The page may send", "ページからの送信")];
    for (writes, (english, japanese)) in [required, optional].iter().zip(labels) {
        let requests =
            writes.iter().map(|write| clip(&format!("{} {}", write.method, write.place), 300));
        let list = requests.collect::<Vec<_>>().join(", ");
        if !list.is_empty() {
            text += &phrases.pick(format!(" {english}: {list}."), format!("{japanese}: {list}。"));
        }
    }
    text
}

#[derive(Clone, Copy)]
struct Phrasebook(Language);

impl Phrasebook {
    fn pick<T>(self, english: T, japanese: T) -> T {
        match self.0 {
            Language::En => english,
            Language::Ja => japanese,
        }
    }

    fn quoted(self, text: &str) -> String {
        let text = clip(text, 300);
        self.pick(format!("\"{text}\""), format!("「{text}」"))
    }

    fn point(self, [x, y]: Point) -> String {
        self.pick(format!("the point {x:.0}, {y:.0}"), format!("位置 {x:.0}, {y:.0} "))
    }

    fn element(self, locator: &[Hop]) -> String {
        let outermost_first = locator.iter().map(|hop| self.hop(hop));
        match self.0 {
            Language::En => outermost_first.rev().collect::<Vec<_>>().join(" in "),
            Language::Ja => outermost_first.collect::<Vec<_>>().join("の中の"),
        }
    }

    fn hop(self, hop: &Hop) -> String {
        let mut text = match ROLE_NAMES.iter().find(|(role, ..)| *role == hop.role) {
            Some(&(_, english, japanese)) => self.pick(english, japanese).to_owned(),
            None => clip(&hop.role, 30),
        };
        if !hop.name.is_empty() {
            text = format!("{text}{}{}", self.pick(" ", ""), self.quoted(&hop.name));
        }
        if !hop.with.is_empty() {
            let contents: Vec<_> = hop.with.iter().map(|content| self.quoted(content)).collect();
            let contents = contents.join(self.pick(", ", "と"));
            text = self.pick(format!("{text} with {contents}"), format!("{contents}がある{text}"));
        }
        if let Some((index, count)) = hop.nth {
            let nth = index.saturating_add(1);
            text +=
                &self.pick(format!(" ({nth} of {count})"), format!("（{count} 個中 {nth} 番目）"));
        }
        if let Some(neighbour) = hop.near.first().map(|words| self.quoted(words)) {
            text =
                self.pick(format!("{text} near {neighbour}"), format!("{neighbour}の近くの{text}"));
        }
        self.pick(format!("the {text}"), text)
    }

    /// `action` is that of `step`, with the given input filled in.
    fn action(self, step: &RoutineStep, action: &StepAction) -> String {
        let target = match (&step.target, action) {
            (Some(locator), _) => self.element(locator),
            (None, StepAction::Mouse { at: Some(point), .. }) => self.point(*point),
            (None, _) => self.pick("the page", "ページ").into(),
        };
        let input = step.input.as_ref().map(|name| clip(name, 60));
        let input = input
            .map(|name| self.pick(format!(" (input {name})"), format!("（変数 {name}）")))
            .unwrap_or_default();
        let value = |text: &str| self.quoted(text) + &input;
        let (english, japanese) = match action {
            StepAction::Open { url, is_cut, new_tab, account } => {
                let lacks_query = *is_cut && !url.contains(hb_policy::MASK);
                let url = clip(url, 500) + if lacks_query { "?…" } else { "" } + &input;
                let (tab, in_tab) =
                    if *new_tab { (" in a new tab", "新しいタブで ") } else { ("", "") };
                let account = account.as_ref().map(|name| self.quoted(name));
                let [with, as_account] = account
                    .map(|name| {
                        [format!(" with the account {name}"), format!("アカウント{name}で ")]
                    })
                    .unwrap_or_default();
                (format!("Open {url}{tab}{with}"), format!("{as_account}{in_tab}{url} を開く"))
            }
            StepAction::Back => ("Go back".into(), "前のページに戻る".into()),
            StepAction::Forward => ("Go forward".into(), "次のページに進む".into()),
            StepAction::Refresh => ("Load the page again".into(), "ページを読み込み直す".into()),
            StepAction::Mouse { motion, .. } => return self.mouse(motion, &target),
            StepAction::Drag { onto } => {
                let onto = describe_element(onto, self.0);
                (format!("Drag {target} onto {onto}"), format!("{target}を{onto}までドラッグする"))
            }
            StepAction::Fill { text } if text.is_empty() => {
                (format!("Empty {target}"), format!("{target}を空にする"))
            }
            StepAction::Fill { text } => (
                format!("Fill {target} with {}", value(text)),
                format!("{target}に{}を入力する", value(text)),
            ),
            StepAction::Type { text } | StepAction::Write { text } => (
                format!("Type {} in {target}", value(text)),
                format!("{target}に{}と打つ", value(text)),
            ),
            StepAction::Check { on: true } => {
                (format!("Tick {target}"), format!("{target}をオンにする"))
            }
            StepAction::Check { on: false } => {
                (format!("Clear {target}"), format!("{target}をオフにする"))
            }
            StepAction::Select { options } => {
                let chosen = value(&options.join(", "));
                (format!("Choose {chosen} in {target}"), format!("{target}で{chosen}を選ぶ"))
            }
            StepAction::Keys { keys, seconds } => match clip(&keys.join(" "), 200) {
                keys if *seconds > 0.0 => (
                    format!("Hold {keys} for {seconds} seconds"),
                    format!("{keys} を {seconds} 秒間押す"),
                ),
                keys => (format!("Press {keys} in {target}"), format!("{target}で {keys} を押す")),
            },
            StepAction::Scroll { direction, .. } => {
                let (english, japanese) = direction_phrases(*direction);
                (
                    format!("Scroll {target} {english}"),
                    format!("{target}を{japanese}スクロールする"),
                )
            }
            StepAction::Wait { text, gone, url } => {
                let forms = [
                    ("the page has ", "が現れる"),
                    ("the page no longer has ", "が消える"),
                    ("the URL has ", "が URL に入る"),
                ];
                let conditions = [text, gone, url].into_iter().zip(forms).filter_map(
                    |(text, (before, after))| {
                        let text = self.quoted(text.as_ref()?);
                        Some(self.pick(format!("{before}{text}"), format!("{text}{after}")))
                    },
                );
                let conditions =
                    conditions.collect::<Vec<_>>().join(self.pick(" and ", "まで、そして"));
                (format!("Wait until {conditions}"), format!("{conditions}まで待つ"))
            }
            StepAction::CloseTab => ("Close the tab".into(), "タブを閉じる".into()),
            StepAction::Dialog { accept: false, .. } => {
                ("Dismiss the dialog".into(), "ダイアログをキャンセルする".into())
            }
            StepAction::Dialog { text: None, .. } => {
                ("Accept the dialog".into(), "ダイアログで OK を押す".into())
            }
            StepAction::Dialog { text: Some(text), .. } => (
                format!("Answer the dialog with {}", value(text)),
                format!("ダイアログに{}と答える", value(text)),
            ),
            StepAction::Upload { files } => {
                let files = self.quoted(&files.join(", "));
                (
                    format!("Give {files} to {target}, if you allow it"),
                    format!("許可があれば、{target}に{files}を渡す"),
                )
            }
            StepAction::Eval { script } => {
                let script = self.quoted(script);
                (
                    format!("Run the script {script}, if you allow it"),
                    format!("許可があれば、スクリプト{script}を実行する"),
                )
            }
            StepAction::Handover { reason } => (
                format!("Hand the page to you ({reason})"),
                format!("あなたに操作を代わってもらう（{reason}）"),
            ),
        };
        self.pick(english, japanese)
    }

    fn mouse(self, motion: &Motion, target: &str) -> String {
        let (english, japanese) = match motion {
            Motion::Click { button, count, modifiers } => {
                let (english, japanese) = match (button, count) {
                    (Button::Right, _) => ("Right-click", "右クリック"),
                    (Button::Middle, _) => ("Middle-click", "中クリック"),
                    (_, 2) => ("Double-click", "ダブルクリック"),
                    (_, 3) => ("Triple-click", "トリプルクリック"),
                    _ => ("Click", "クリック"),
                };
                match clip(&modifiers.join("+"), 60) {
                    keys if keys.is_empty() => {
                        (format!("{english} {target}"), format!("{target}を{japanese}する"))
                    }
                    keys => (
                        format!("{english} {target} with {keys}"),
                        format!("{keys} を押しながら{target}を{japanese}する"),
                    ),
                }
            }
            Motion::Move => {
                (format!("Point at {target}"), format!("{target}にポインターを合わせる"))
            }
            Motion::Down => {
                (format!("Press the mouse at {target}"), format!("{target}でマウスを押す"))
            }
            Motion::Up => {
                (format!("Release the mouse at {target}"), format!("{target}でマウスを離す"))
            }
            Motion::Drag { from } => {
                let from = self.point(*from);
                (
                    format!("Drag from {from} to {target}"),
                    format!("{from}から{target}までドラッグする"),
                )
            }
            Motion::Wheel { .. } => {
                (format!("Turn the wheel at {target}"), format!("{target}でホイールを回す"))
            }
        };
        self.pick(english, japanese)
    }
}

fn direction_phrases(direction: Direction) -> (&'static str, &'static str) {
    match direction {
        Direction::Up => ("up", "上へ"),
        Direction::Down => ("down", "下へ"),
        Direction::Left => ("left", "左へ"),
        Direction::Right => ("right", "右へ"),
        Direction::Top => ("to the top", "先頭まで"),
        Direction::Bottom => ("to the bottom", "末尾まで"),
        Direction::To => ("into view", "見える位置まで"),
    }
}
