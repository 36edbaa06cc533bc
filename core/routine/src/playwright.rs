//! Exports a routine as Playwright code.
//!
//! Text from a page or a user appears only in string literals, or escaped in comments, so it cannot become code.

use hb_api::Language;
use hb_api::browser::{Button, Direction, Hop, Motion, Point, chord};
use serde::Serialize;

use crate::describe::describe_step;
use crate::step::{Inputs, RoutineStep, StepAction};

/// Chromium's roles for the fields that have none in ARIA, each with the `type` of its `<input>`.
const INPUT_TYPES: [(&str, &str); 4] =
    [("date", "date"), ("time", "time"), ("datetime", "datetime-local"), ("colorwell", "color")];

/// Four fifths of the default window's height, which is how far `scroll` goes.
const DEFAULT_SCROLL_PIXELS: u32 = 576;

const TAB_HELPER: &str = include_str!("tab.js");

pub(crate) fn module(steps: &[RoutineStep]) -> String {
    let (helpers, defaults, body) = (helpers(steps), defaults(steps), body(steps));
    format!(
        "{helpers}export const defaults = {defaults};

export async function run(page, given = {{}}) {{
  const inputs = {{ ...defaults, ...given }};
{body}  return page;
}}
"
    )
}

/// `last_page` has the lines of the ARIA snapshot that the test expects at its end.
pub(crate) fn test_file(name: &str, steps: &[RoutineStep], last_page: &[String]) -> String {
    let (helpers, defaults, mut body) = (helpers(steps), defaults(steps), body(steps));
    if !last_page.is_empty() {
        body += "  await expect(page.locator(\"body\")).toMatchAriaSnapshot(`\n";
        for line in last_page {
            let escaped = hb_policy::inert(line)
                .replace('\\', r"\\")
                .replace('`', r"\`")
                .replace("${", r"\${");
            body += &format!("    {escaped}\n");
        }
        body += "  `);\n";
    }
    let name = literal(name);
    format!(
        "import {{ expect, test }} from \"@playwright/test\";

{helpers}const inputs = {defaults};

test({name}, async ({{ page }}) => {{
{body}}});
"
    )
}

/// A JavaScript literal. Strings, lists of them and unit variants always serialize.
fn literal(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default()
}

fn changes_tabs(step: &RoutineStep) -> bool {
    matches!(step.action, StepAction::Open { new_tab: true, .. } | StepAction::CloseTab)
}

fn is_dialog(step: &RoutineStep) -> bool {
    matches!(step.action, StepAction::Dialog { .. })
}

fn helpers(steps: &[RoutineStep]) -> String {
    if !steps.iter().any(|step| step.tab > 0 || changes_tabs(step)) {
        return String::new();
    }
    let lines: Vec<_> = TAB_HELPER.lines().filter(|line| !line.contains("eslint")).collect();
    lines.join("\n") + "\n\n"
}

/// An object literal with the default of each input.
fn defaults(steps: &[RoutineStep]) -> String {
    let property = |(name, default): (&str, Option<&str>)| match default {
        Some(value) => format!("  {}: {},\n", literal(name), literal(value)),
        None => format!(
            "  {}: undefined, // Give this. It may hold a secret, and was not stored.\n",
            literal(name)
        ),
    };
    let properties = steps.iter().filter_map(RoutineStep::input_with_default).map(property);
    format!("{{\n{}}}", properties.collect::<String>())
}

fn body(steps: &[RoutineStep]) -> String {
    let mut lines = Vec::new();
    let mut current_tab = Some(0);
    for (step, number) in steps.iter().zip(1..) {
        lines.push(format!("// {number}. {}", describe_step(step, Language::En, &Inputs::new())));
        if step.needs_tab() && current_tab.replace(step.tab) != Some(step.tab) {
            lines.push(format!("page = await tab(page, {});", step.tab));
        }
        // Playwright needs the answers before the step that opens the dialogs.
        let dialogs = steps.iter().skip(number).take_while(|later| is_dialog(later));
        match &*dialogs.map(dialog_handler).collect::<Vec<_>>() {
            _ if is_dialog(step) => {}
            [] => {}
            [handler] => lines.push(format!("page.once(\"dialog\", {handler});")),
            handlers => lines.push(format!(
                "page.on(\"dialog\", ((answers) => (dialog) => answers.shift()?.(dialog))([{}]));",
                handlers.join(", ")
            )),
        }
        lines.extend(statements(step));
        if changes_tabs(step) {
            current_tab = None;
        }
    }
    lines.iter().map(|line| format!("  {line}\n")).collect()
}

fn statements(step: &RoutineStep) -> Vec<String> {
    let target = step.target.as_deref().map(locator);
    let element = target.as_deref().unwrap_or("page.locator(\"body\")");
    let value = value(step);
    let calls = match &step.action {
        StepAction::Open { new_tab, account, .. } => {
            let login = account
                .is_some()
                .then(|| "// Give the context this login, as by storageState.".into());
            let new_page = new_tab.then(|| "page = await page.context().newPage();".into());
            let goto = Some(format!("await page.goto({value});"));
            return [login, new_page, goto].into_iter().flatten().collect();
        }
        StepAction::CloseTab => {
            return vec![
                "await page.close();".into(),
                "page = page.context().pages().at(-1);".into(),
            ];
        }
        StepAction::Back => vec!["page.goBack()".into()],
        StepAction::Forward => vec!["page.goForward()".into()],
        StepAction::Refresh => vec!["page.reload()".into()],
        StepAction::Mouse { at, motion } => mouse(target, at.unwrap_or_default(), motion),
        StepAction::Drag { onto } => vec![format!("{element}.dragTo({})", locator(onto))],
        StepAction::Fill { .. } => vec![format!("{element}.fill({value})")],
        StepAction::Type { .. } => vec![
            format!("{element}.press(\"ControlOrMeta+End\")"),
            format!("page.keyboard.type({value})"),
        ],
        StepAction::Write { .. } if target.is_some() => {
            vec![format!("{element}.pressSequentially({value})")]
        }
        StepAction::Write { .. } => vec![format!("page.keyboard.type({value})")],
        StepAction::Check { on: true } => vec![format!("{element}.check()")],
        StepAction::Check { on: false } => vec![format!("{element}.uncheck()")],
        StepAction::Select { options } if step.input.is_none() => {
            vec![format!("{element}.selectOption({})", literal(options))]
        }
        StepAction::Select { .. } => vec![format!("{element}.selectOption({value})")],
        StepAction::Keys { keys, seconds } => {
            let focus = target.map(|element| format!("{element}.focus()"));
            focus.into_iter().chain(keys.iter().map(|key| press(key, *seconds))).collect()
        }
        StepAction::Scroll { direction, pixels } => {
            let far = i64::from(pixels.unwrap_or(DEFAULT_SCROLL_PIXELS));
            let (across, down) = match direction {
                Direction::To => return vec![format!("await {element}.scrollIntoViewIfNeeded();")],
                Direction::Left => (-far, 0),
                Direction::Right => (far, 0),
                Direction::Up => (0, -far),
                Direction::Down => (0, far),
                Direction::Top => (0, -1_000_000),
                Direction::Bottom => (0, 1_000_000),
            };
            vec![
                hover(target.as_deref(), [640.0, 360.0]),
                format!("page.mouse.wheel({across}, {down})"),
            ]
        }
        StepAction::Wait { text, gone, url } => {
            let for_text = |text: &String, options: &str| {
                format!("page.getByText({}).first().waitFor({options})", literal(text))
            };
            let for_url =
                |part| format!("page.waitForURL((url) => url.href.includes({}))", literal(part));
            let waits = [
                url.as_ref().map(for_url),
                text.as_ref().map(|text| for_text(text, "")),
                gone.as_ref().map(|text| for_text(text, "{ state: \"hidden\" }")),
            ];
            waits.into_iter().flatten().collect()
        }
        StepAction::Dialog { .. } => Vec::new(),
        StepAction::Upload { files } => {
            let files = literal(files);
            let choose = format!(
                "page.waitForEvent(\"filechooser\").then((chooser) => chooser.setFiles({files}))"
            );
            vec![format!("Promise.all([{choose}, {element}.click()])")]
        }
        StepAction::Eval { script } => vec![format!("page.evaluate({})", literal(script))],
        StepAction::Handover { .. } => vec!["page.pause()".into()],
    };
    calls.into_iter().map(|call| format!("await {call};")).collect()
}

fn press(key: &str, seconds: f64) -> String {
    let name = literal(chord(key).map_or(key.into(), |keys| keys.join("+")));
    match seconds > 0.0 {
        true => format!("page.keyboard.press({name}, {{ delay: {} }})", seconds * 1000.0),
        false => format!("page.keyboard.press({name})"),
    }
}

/// Moves the pointer to the element, or to the point if there is none.
fn hover(element: Option<&str>, [x, y]: Point) -> String {
    element.map_or(format!("page.mouse.move({x}, {y})"), |element| format!("{element}.hover()"))
}

fn mouse(target: Option<String>, [x, y]: Point, motion: &Motion) -> Vec<String> {
    let hover = hover(target.as_deref(), [x, y]);
    match motion {
        Motion::Click { button, count, modifiers } => {
            let keys: Vec<_> = modifiers.iter().filter_map(|name| chord(name)?.pop()).collect();
            let options = [
                (*button != Button::Left).then(|| format!("button: {}", literal(button))),
                (*count != 1).then(|| format!("clickCount: {count}")),
                (!keys.is_empty() && target.is_some())
                    .then(|| format!("modifiers: {}", literal(&keys))),
            ];
            let options = options.into_iter().flatten().collect::<Vec<_>>().join(", ");
            let each_key = |method: &str| {
                keys.iter().map(|key| format!("page.keyboard.{method}({})", literal(key))).collect()
            };
            match target {
                Some(element) if options.is_empty() => vec![format!("{element}.click()")],
                Some(element) => vec![format!("{element}.click({{ {options} }})")],
                None => {
                    let click = format!("page.mouse.click({x}, {y}, {{ {options} }})");
                    [each_key("down"), vec![click], each_key("up")].concat()
                }
            }
        }
        Motion::Move => vec![hover],
        Motion::Down => vec![hover, "page.mouse.down()".into()],
        Motion::Up => vec![hover, "page.mouse.up()".into()],
        Motion::Drag { from: [left, top] } => vec![
            format!("page.mouse.move({left}, {top})"),
            "page.mouse.down()".into(),
            format!("page.mouse.move({x}, {y}, {{ steps: 5 }})"),
            "page.mouse.up()".into(),
        ],
        Motion::Wheel { across, down } => {
            vec![hover, format!("page.mouse.wheel({across}, {down})")]
        }
    }
}

fn locator(hops: &[Hop]) -> String {
    let mut code = "page".to_owned();
    for (hop, number) in hops.iter().zip(1..) {
        code += &selector(hop);
        for text in hop.with.iter().map(literal) {
            let mut has = format!("page.getByText({text}, {{ exact: true }})");
            if hop.role != "row" {
                // Only the `text=` selector finds a text node that has no element of its own.
                has += &format!(".or(page.locator({}))", literal(format!("text={text}")));
            }
            code += &format!(".filter({{ has: {has} }})");
        }
        code.extend(hop.nth.map(|(index, _)| format!(".nth({index})")));
        if hop.role == "iframe" && number < hops.len() {
            code += ".contentFrame()";
        }
    }
    code
}

/// The call that finds elements with the hop's role and name.
fn selector(hop: &Hop) -> String {
    let (is_named, name) = (!hop.name.is_empty(), literal(&hop.name));
    let input_type = INPUT_TYPES.iter().find(|(role, _)| *role == hop.role);
    match (&*hop.role, input_type) {
        ("iframe", _) if is_named => {
            format!(
                ".locator({})",
                literal(format!("iframe:is([title={name}], [aria-label={name}])"))
            )
        }
        ("iframe", _) => ".locator(\"iframe\")".into(),
        ("" | "summary", _) => format!(".getByText({name}, {{ exact: true }})"),
        ("generic", _) | (_, Some(_)) if is_named => {
            format!(".getByLabel({name}, {{ exact: true }})")
        }
        (_, Some((_, input_type))) => format!(".locator(\"input[type={input_type}]\")"),
        (role, None) => {
            let role = literal(if role == "image" { "img" } else { role });
            match is_named {
                true => format!(".getByRole({role}, {{ name: {name}, exact: true }})"),
                false => format!(".getByRole({role})"),
            }
        }
    }
}

/// The expression for the step's text or URL.
fn value(step: &RoutineStep) -> String {
    match &step.input {
        Some(name) => format!("inputs[{}]", literal(name)),
        None => literal(step.action.stored_value()),
    }
}

fn dialog_handler(step: &RoutineStep) -> String {
    match &step.action {
        StepAction::Dialog { accept: true, text: Some(_) } => {
            format!("(dialog) => dialog.accept({})", value(step))
        }
        StepAction::Dialog { accept: true, .. } => "(dialog) => dialog.accept()".into(),
        _ => "(dialog) => dialog.dismiss()".into(),
    }
}
