//! A step in plain English or Japanese.

use hb_api::Language;
use hb_browser::{Button, Direction, Hop, Motion, Point, clip};

use crate::{Action, Inputs, Step};

/// Each role that has a plainer word, in both languages.
const ROLES: [(&str, &str, &str); 19] = [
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

pub trait Wording: Copy {
    fn of<T>(self, english: T, japanese: T) -> T;
    fn quoted(self, text: &str) -> String;
    fn point(self, point: Point) -> String;
    fn hop(self, hop: &Hop) -> String;
    fn locator(self, hops: &[Hop]) -> String;
}

impl Wording for Language {
    fn of<T>(self, english: T, japanese: T) -> T {
        if self == Self::En { english } else { japanese }
    }

    fn quoted(self, text: &str) -> String {
        self.of(format!("\"{}\"", clip(text, 300)), format!("「{}」", clip(text, 300)))
    }

    fn point(self, [x, y]: Point) -> String {
        self.of(format!("the point {x:.0}, {y:.0}"), format!("位置 {x:.0}, {y:.0} "))
    }

    fn hop(self, Hop { role, name, with, nth, near }: &Hop) -> String {
        let known = ROLES.iter().find(|it| it.0 == role).map(|it| self.of(it.1, it.2).to_owned());
        let (role, name) =
            (known.unwrap_or(clip(role, 30)), Some(name).filter(|it| !it.is_empty()));
        let name =
            name.map(|it| self.of(" ", "").to_owned() + &self.quoted(it)).unwrap_or_default();
        let with: Vec<_> = with.iter().map(|it| self.quoted(it)).collect();
        let with = Some(with.join(self.of(", ", "と"))).filter(|it| !it.is_empty());
        let with = with
            .map(|it| self.of(format!(" with {it}"), format!("{it}がある")))
            .unwrap_or_default();
        let nth = nth.map(|(at, of)| (at.saturating_add(1), of));
        let nth = nth.map(|(at, of)| {
            self.of(format!(" ({at} of {of})"), format!("（{of} 個中 {at} 番目）"))
        });
        let nth = nth.unwrap_or_default();
        let near = near.first().map(|it| self.quoted(it));
        let near = near
            .map(|it| self.of(format!(" near {it}"), format!("{it}の近くの")))
            .unwrap_or_default();
        self.of(
            format!("the {role}{name}{with}{nth}{near}"),
            format!("{near}{with}{role}{name}{nth}"),
        )
    }

    /// An element.
    fn locator(self, hops: &[Hop]) -> String {
        let parts = hops.iter().map(|hop| self.hop(hop));
        self.of(
            parts.clone().rev().collect::<Vec<_>>().join(" in "),
            parts.collect::<Vec<_>>().join("の中の"),
        )
    }
}

impl Step {
    pub fn in_words(&self, language: Language, given: &Inputs) -> String {
        let say = |english: String, japanese: String| language.of(english, japanese);
        let tab = self.tab.saturating_add(1);
        let tab = (tab > 1 && self.needs_tab())
            .then(|| say(format!("In tab {tab}: "), format!("タブ {tab} で、")));
        let those = |optional: bool| {
            let such = self.writes.iter().filter(|it| it.optional == optional);
            let all: Vec<_> =
                such.map(|it| clip(&format!("{} {}", it.method, it.place), 300)).collect();
            Some(all.join(", ")).filter(|it| !it.is_empty())
        };
        let lasting =
            those(false).map(|it| say(format!(" Lasting: {it}."), format!("残る変更: {it}。")));
        let optional = those(true).map(|it| {
            say(format!(" The page may send: {it}."), format!("ページからの送信: {it}。"))
        });
        let sentence = self.sentence(language, &self.action_with(given)) + language.of(".", "。");
        [tab, Some(sentence), lasting, optional].into_iter().flatten().collect()
    }

    fn sentence(&self, language: Language, action: &Action) -> String {
        let at = match (&self.target, action) {
            (Some(target), _) => language.locator(target),
            (None, Action::Mouse { at: Some(point), .. }) => language.point(*point),
            (None, _) => language.of("the page", "ページ").into(),
        };
        let input = self.input.as_ref().map(|name| clip(name, 60));
        let input = input
            .map(|it| language.of(format!(" (input {it})"), format!("（変数 {it}）")))
            .unwrap_or_default();
        let value = |text: &str| language.quoted(text) + &input;
        let (english, japanese) = match action {
            Action::Open { url, is_cut, new_tab, account } => {
                let lacks_query = *is_cut && !url.contains(hb_policy::MASK);
                let url = clip(url, 500) + if lacks_query { "?…" } else { "" } + &input;
                let (tab, in_tab) =
                    if *new_tab { (" in a new tab", "新しいタブで ") } else { ("", "") };
                let account = account.as_ref().map(|it| language.quoted(it));
                let [with, as_account] = account
                    .map(|it| [format!(" with the account {it}"), format!("アカウント{it}で ")])
                    .unwrap_or_default();
                (format!("Open {url}{tab}{with}"), format!("{as_account}{in_tab}{url} を開く"))
            }
            Action::Back => ("Go back".into(), "前のページに戻る".into()),
            Action::Forward => ("Go forward".into(), "次のページに進む".into()),
            Action::Refresh => ("Load the page again".into(), "ページを読み込み直す".into()),
            Action::Mouse { motion, .. } => return mouse(language, motion, &at),
            Action::Fill { text } if text.is_empty() => {
                (format!("Empty {at}"), format!("{at}を空にする"))
            }
            Action::Fill { text } => (
                format!("Fill {at} with {}", value(text)),
                format!("{at}に{}を入力する", value(text)),
            ),
            Action::Type { text } | Action::Write { text } => {
                (format!("Type {} in {at}", value(text)), format!("{at}に{}と打つ", value(text)))
            }
            Action::Check { on: true } => (format!("Tick {at}"), format!("{at}をオンにする")),
            Action::Check { on: false } => (format!("Clear {at}"), format!("{at}をオフにする")),
            Action::Select { options } => {
                let chosen = value(&options.join(", "));
                (format!("Choose {chosen} in {at}"), format!("{at}で{chosen}を選ぶ"))
            }
            Action::Keys { keys, seconds } => match clip(&keys.join(" "), 200) {
                keys if *seconds > 0.0 => (
                    format!("Hold {keys} for {seconds} seconds"),
                    format!("{keys} を {seconds} 秒間押す"),
                ),
                keys => (format!("Press {keys} in {at}"), format!("{at}で {keys} を押す")),
            },
            Action::Scroll { direction, .. } => {
                let (english, japanese) = way(*direction);
                (format!("Scroll {at} {english}"), format!("{at}を{japanese}スクロールする"))
            }
            Action::Wait { text, gone, url } => {
                let forms = [
                    ("the page has ", "が現れる"),
                    ("the page no longer has ", "が消える"),
                    ("the URL has ", "が URL に入る"),
                ];
                let said = [text, gone, url].into_iter().zip(forms).filter_map(
                    |(text, (before, after))| {
                        let text = language.quoted(text.as_ref()?);
                        Some(language.of(format!("{before}{text}"), format!("{text}{after}")))
                    },
                );
                let said = said.collect::<Vec<_>>().join(language.of(" and ", "まで、そして"));
                (format!("Wait until {said}"), format!("{said}まで待つ"))
            }
            Action::CloseTab => ("Close the tab".into(), "タブを閉じる".into()),
            Action::Dialog { accept: false, .. } => {
                ("Dismiss the dialog".into(), "ダイアログをキャンセルする".into())
            }
            Action::Dialog { text: None, .. } => {
                ("Accept the dialog".into(), "ダイアログで OK を押す".into())
            }
            Action::Dialog { text: Some(text), .. } => (
                format!("Answer the dialog with {}", value(text)),
                format!("ダイアログに{}と答える", value(text)),
            ),
            Action::Upload { files } => {
                let files = language.quoted(&files.join(", "));
                (
                    format!("Give {files} to {at}, if you allow it"),
                    format!("許可があれば、{at}に{files}を渡す"),
                )
            }
            Action::Eval { script } => {
                let script = language.quoted(script);
                (
                    format!("Run the script {script}, if you allow it"),
                    format!("許可があれば、スクリプト{script}を実行する"),
                )
            }
            Action::Handover { reason } => (
                format!("Hand the page to you ({reason})"),
                format!("あなたに操作を代わってもらう（{reason}）"),
            ),
        };
        language.of(english, japanese)
    }
}

fn mouse(language: Language, motion: &Motion, at: &str) -> String {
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
                    (format!("{english} {at}"), format!("{at}を{japanese}する"))
                }
                keys => (
                    format!("{english} {at} with {keys}"),
                    format!("{keys} を押しながら{at}を{japanese}する"),
                ),
            }
        }
        Motion::Move => (format!("Point at {at}"), format!("{at}にポインターを合わせる")),
        Motion::Down => (format!("Press the mouse at {at}"), format!("{at}でマウスを押す")),
        Motion::Up => (format!("Release the mouse at {at}"), format!("{at}でマウスを離す")),
        Motion::Drag { from } => {
            let from = language.point(*from);
            (format!("Drag from {from} to {at}"), format!("{from}から{at}までドラッグする"))
        }
        Motion::Wheel { .. } => {
            (format!("Turn the wheel at {at}"), format!("{at}でホイールを回す"))
        }
    };
    language.of(english, japanese)
}

fn way(direction: Direction) -> (&'static str, &'static str) {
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
