//! A routine as Playwright code. All that a page or a person chose stands in a string, or made inert in a comment.

use hb_browser::{Button, Direction, Hop, Motion, chord};
use serde_json::json;

use crate::{Action, Inputs, Language, Routine, Step};

/// The fields that have no role in ARIA.
const BY_LABEL: [&str; 4] = ["date", "time", "datetime", "colorwell"];

const TAB: &str = include_str!("tab.js");

impl Routine {
    /// A module that exports `defaults` and `run(page, inputs)`, which gives the page that it ends on.
    pub fn playwright(&self) -> String {
        let function = "export async function run(page, given = {}) {\n  const inputs = { ...defaults, ...given };";
        format!(
            "{}export {}\n{function}\n{}  return page;\n}}\n",
            self.helpers(),
            self.defaults("defaults"),
            self.body()
        )
    }

    /// A file for Playwright Test.
    pub fn playwright_test(&self, name: &str) -> String {
        let ending = match self.ending.is_empty() {
            true => String::new(),
            false => {
                let lines =
                    self.ending.iter().map(|line| hb_policy::inert(line).replace('\\', r"\\"));
                let lines = lines.map(|line| {
                    format!("    {}\n", line.replace('`', r"\`").replace("${", r"\${"))
                });
                format!(
                    "  await expect(page.locator(\"body\")).toMatchAriaSnapshot(`\n{}  `);\n",
                    lines.collect::<String>()
                )
            }
        };
        let (helpers, inputs, body) = (self.helpers(), self.defaults("inputs"), self.body());
        let head = "import { expect, test } from \"@playwright/test\";";
        format!(
            "{head}\n\n{helpers}{inputs}\ntest({}, async ({{ page }}) => {{\n{body}{ending}}});\n",
            json!(name)
        )
    }

    fn has_tabs(&self) -> bool {
        self.steps.iter().any(|it| {
            it.tab > 0 || matches!(it.action, Action::Open { new_tab: true, .. } | Action::CloseTab)
        })
    }

    fn helpers(&self) -> String {
        if self.has_tabs() {
            TAB.lines().filter(|it| !it.contains("eslint")).collect::<Vec<_>>().join("\n") + "\n\n"
        } else {
            String::new()
        }
    }

    fn defaults(&self, name: &str) -> String {
        let line = |(name, typed): (&str, Option<&str>)| match typed {
            Some(typed) => format!("  {}: {},\n", json!(name), json!(typed)),
            None => format!(
                "  {}: undefined, // Give this. It may hold a secret, and was not kept.\n",
                json!(name)
            ),
        };
        format!(
            "const {name} = {{\n{}}};\n",
            self.inputs().into_iter().map(line).collect::<String>()
        )
    }

    fn body(&self) -> String {
        let (mut lines, mut tab) = (Vec::new(), Some(0));
        for (at, step) in self.steps.iter().enumerate() {
            lines.push(format!("// {}. {}", at + 1, step.in_words(Language::En, &Inputs::new())));
            if step.needs_tab() && tab.replace(step.tab) != Some(step.tab) {
                lines.push(format!("page = await tab(page, {});", step.tab));
            }
            // Playwright must be told the answer before the dialog opens.
            let later = self
                .steps
                .iter()
                .skip(at + 1)
                .take_while(|it| matches!(it.action, Action::Dialog { .. }));
            let answers: Vec<_> = later.map(answer).collect();
            match (&step.action, &*answers) {
                (Action::Dialog { .. }, _) | (_, []) => {}
                (_, [one]) => lines.push(format!("page.once(\"dialog\", {one});")),
                _ => lines.push(format!(
                    "page.on(\"dialog\", ((answers) => (dialog) => answers.shift()?.(dialog))([{}]));",
                    answers.join(", ")
                )),
            }
            lines.extend(statements(step));
            if matches!(step.action, Action::Open { new_tab: true, .. } | Action::CloseTab) {
                tab = None;
            }
        }
        lines.iter().map(|line| format!("  {line}\n")).collect()
    }
}

fn statements(step: &Step) -> Vec<String> {
    let (target, value) = (step.target.as_deref().map(locator), value(step));
    let it = target.clone().unwrap_or("page.locator(\"body\")".into());
    let calls = match &step.action {
        Action::Open { new_tab, account, .. } => {
            let login = account
                .iter()
                .map(|_| "// Give the context this login, as by storageState.".into());
            let opening = new_tab.then(|| "page = await page.context().newPage();".into());
            return login.chain(opening).chain([format!("await page.goto({value});")]).collect();
        }
        Action::Back => vec!["page.goBack()".into()],
        Action::Forward => vec!["page.goForward()".into()],
        Action::Refresh => vec!["page.reload()".into()],
        Action::Mouse { at, motion } => mouse(target, at.unwrap_or_default(), motion),
        Action::Fill { .. } => vec![format!("{it}.fill({value})")],
        Action::Type { .. } => vec![
            format!("{it}.press(\"ControlOrMeta+End\")"),
            format!("page.keyboard.type({value})"),
        ],
        Action::Write { .. } => vec![target.map_or(format!("page.keyboard.type({value})"), |it| {
            format!("{it}.pressSequentially({value})")
        })],
        Action::Check { on } => vec![format!("{it}.{}()", if *on { "check" } else { "uncheck" })],
        Action::Select { options } if step.input.is_none() => {
            vec![format!("{it}.selectOption({})", json!(options))]
        }
        Action::Select { .. } => vec![format!("{it}.selectOption({value})")],
        Action::Keys { keys, seconds } => {
            let held = if *seconds > 0.0 {
                format!(", {{ delay: {} }}", seconds * 1000.0)
            } else {
                String::new()
            };
            let name =
                |key: &String| json!(chord(key).map_or(key.clone(), |parts| parts.join("+")));
            let presses =
                keys.iter().map(|key| format!("page.keyboard.press({}{held})", name(key)));
            target.map(|it| format!("{it}.focus()")).into_iter().chain(presses).collect()
        }
        Action::Scroll { direction: Direction::To, .. } => {
            vec![format!("{it}.scrollIntoViewIfNeeded()")]
        }
        Action::Scroll { direction, pixels } => {
            let far = i64::from(pixels.unwrap_or(576));
            let (across, down) = match direction {
                Direction::Left => (-far, 0),
                Direction::Right => (far, 0),
                Direction::Up => (0, -far),
                Direction::Top => (0, -1_000_000),
                Direction::Bottom => (0, 1_000_000),
                Direction::Down | Direction::To => (0, far),
            };
            let pointing =
                target.map_or("page.mouse.move(640, 360)".into(), |it| format!("{it}.hover()"));
            vec![pointing, format!("page.mouse.wheel({across}, {down})")]
        }
        Action::Wait { text, gone, url } => {
            let shown = |text: &String, how: &str| {
                format!("page.getByText({}).first().waitFor({how})", json!(text))
            };
            let url = url.iter().map(|part| {
                format!("page.waitForURL((url) => url.href.includes({}))", json!(part))
            });
            let gone = gone.iter().map(|it| shown(it, "{ state: \"hidden\" }"));
            url.chain(text.iter().map(|it| shown(it, ""))).chain(gone).collect()
        }
        Action::CloseTab => {
            return vec![
                "await page.close();".into(),
                "page = page.context().pages().at(-1);".into(),
            ];
        }
        Action::Dialog { .. } => Vec::new(),
        Action::Upload { files } => {
            let choosing = format!(
                "page.waitForEvent(\"filechooser\").then((it) => it.setFiles({}))",
                json!(files)
            );
            vec![format!("Promise.all([{choosing}, {it}.click()])")]
        }
        Action::Eval { script } => vec![format!("page.evaluate({})", json!(script))],
        Action::Handover { .. } => vec!["page.pause()".into()],
    };
    calls.into_iter().map(|call| format!("await {call};")).collect()
}

fn mouse(target: Option<String>, [x, y]: [f64; 2], motion: &Motion) -> Vec<String> {
    let moving =
        target.as_ref().map_or(format!("page.mouse.move({x}, {y})"), |it| format!("{it}.hover()"));
    match motion {
        Motion::Click { button, count, modifiers } => {
            let keys: Vec<_> = modifiers.iter().filter_map(|name| chord(name)?.pop()).collect();
            let options = [
                (*button != Button::Left).then(|| format!("button: {}", json!(button))),
                (*count != 1).then(|| format!("clickCount: {count}")),
                (!keys.is_empty() && target.is_some())
                    .then(|| format!("modifiers: {}", json!(keys))),
            ];
            let options = options.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let each = |verb: &str| {
                keys.iter().map(|key| format!("page.keyboard.{verb}({})", json!(key))).collect()
            };
            match target {
                Some(it) if options.is_empty() => vec![format!("{it}.click()")],
                Some(it) => vec![format!("{it}.click({{ {options} }})")],
                None => [
                    each("down"),
                    vec![format!("page.mouse.click({x}, {y}, {{ {options} }})")],
                    each("up"),
                ]
                .concat(),
            }
        }
        Motion::Move => vec![moving],
        Motion::Down => vec![moving, "page.mouse.down()".into()],
        Motion::Up => vec![moving, "page.mouse.up()".into()],
        Motion::Drag { from: [left, top] } => vec![
            format!("page.mouse.move({left}, {top})"),
            "page.mouse.down()".into(),
            format!("page.mouse.move({x}, {y}, {{ steps: 5 }})"),
            "page.mouse.up()".into(),
        ],
        Motion::Wheel { across, down } => {
            vec![moving, format!("page.mouse.wheel({across}, {down})")]
        }
    }
}

fn locator(hops: &[Hop]) -> String {
    let mut code = "page".to_owned();
    for (at, Hop { role, name, with, nth, .. }) in hops.iter().enumerate() {
        let (is_named, name) = (!name.is_empty(), json!(name));
        code += &match &**role {
            "iframe" if is_named => format!(
                ".locator({})",
                json!(format!("iframe:is([title={name}], [aria-label={name}])"))
            ),
            "iframe" => ".locator(\"iframe\")".into(),
            "" | "summary" => format!(".getByText({name}, {{ exact: true }})"),
            role if is_named && (role == "generic" || BY_LABEL.contains(&role)) => {
                format!(".getByLabel({name}, {{ exact: true }})")
            }
            role if BY_LABEL.contains(&role) => {
                let kind = role.replace("datetime", "datetime-local").replace("colorwell", "color");
                format!(".locator(\"input[type={kind}]\")")
            }
            role => {
                let role = json!(if role == "image" { "img" } else { role });
                if is_named {
                    format!(".getByRole({role}, {{ name: {name}, exact: true }})")
                } else {
                    format!(".getByRole({role})")
                }
            }
        };
        code.extend(with.iter().map(|text| {
            let whole = format!("page.getByText({}, {{ exact: true }})", json!(text));
            // Only this selector finds a text that has no element of its own.
            let bare = format!(".or(page.locator({}))", json!(format!("text={}", json!(text))));
            format!(".filter({{ has: {whole}{} }})", if role == "row" { "" } else { &bare })
        }));
        code.extend(nth.map(|(place, _)| format!(".nth({place})")));
        code.extend((role == "iframe" && at + 1 < hops.len()).then_some(".contentFrame()"));
    }
    code
}

fn value(step: &Step) -> String {
    step.input.as_ref().map_or_else(
        || json!(step.action.typed()).to_string(),
        |name| format!("inputs[{}]", json!(name)),
    )
}

fn answer(step: &Step) -> String {
    match &step.action {
        Action::Dialog { accept: true, text: Some(_) } => {
            format!("(dialog) => dialog.accept({})", value(step))
        }
        Action::Dialog { accept: true, .. } => "(dialog) => dialog.accept()".into(),
        _ => "(dialog) => dialog.dismiss()".into(),
    }
}
