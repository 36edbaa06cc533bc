//! The card page in a real browser, with a test in the user's place.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};

use crate::{Agent, Running, python_with};

const CHROMIUM: &str = "/usr/lib/chromium/chromium-headless-shell";

pub struct Tab {
    driver: RefCell<Running>,
    asked: Cell<usize>,
}

impl Tab {
    /// Follows a link of `hb ui`, in English.
    pub fn open(agent: &Agent) -> Self {
        let tab = Self::blank("en-GB");
        tab.go(&agent.link());
        tab.sees("Your turn");
        tab
    }

    pub fn blank(locale: &str) -> Self {
        let mut python = std::process::Command::new(python_with("playwright-1.66.1"));
        python.args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/clients/card_driver.py"),
            CHROMIUM,
            locale,
        ]);
        Self { driver: Running::start(&mut python).into(), asked: 0.into() }
    }

    /// The value of a Python expression of `clients/card_driver.py`. The page must not have thrown.
    #[track_caller]
    pub fn ask(&self, python: &str) -> Value {
        let (mut driver, before) = (self.driver.borrow_mut(), self.asked.get());
        driver.write(format!("{}\n", json!(python)));
        self.asked.set(before + 1);
        let said = driver.stdout.wait_for_nth("\n", before + 1);
        let mut reply: Value = serde_json::from_str(said.lines().nth(before).unwrap()).unwrap();
        if let Some(error) = reply["error"].as_str() {
            panic!("{python}: {error}\n{}", reply["faults"]);
        }
        assert_eq!(reply["faults"], json!([]));
        reply["value"].take()
    }

    #[track_caller]
    pub fn script(&self, javascript: &str) -> Value {
        self.ask(&format!("page.evaluate({})", json!(javascript)))
    }

    #[track_caller]
    pub fn go(&self, url: &str) {
        self.ask(&format!("page.goto({url:?})"));
    }

    /// Clicks a button, once it takes a click.
    #[track_caller]
    pub fn click(&self, name: &str) {
        self.ask(&format!("button({name:?}).click()"));
    }

    /// Chooses a tab of the first open card, and waits until it has `text`.
    #[track_caller]
    pub fn sees_under(&self, tab: &str, text: &str) {
        self.ask(&format!("page.get_by_role('tab', name={tab:?}).first.click()"));
        self.ask(&format!("expect(page.get_by_role('tabpanel').first).to_contain_text({text:?})"));
    }

    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) {
        self.ask(&format!("page.get_by_label({label:?}, exact=True).first.fill({text:?})"));
    }

    #[track_caller]
    pub fn press(&self, keys: &str) {
        self.ask(&format!("page.keyboard.press({keys:?})"));
    }

    /// Waits until `text` is on show.
    #[track_caller]
    pub fn sees(&self, text: &str) {
        self.ask(&format!("expect({}.first).to_be_visible()", on_show(text)));
    }

    /// Waits until it is not.
    #[track_caller]
    pub fn lacks(&self, text: &str) {
        self.ask(&format!("expect({}).to_have_count(0)", on_show(text)));
    }

    /// Waits until so many cards stand under "Your turn".
    #[track_caller]
    pub fn has_questions(&self, count: usize) {
        self.ask(&format!("expect(page.locator('.question')).to_have_count({count})"));
    }
}

fn on_show(text: &str) -> String {
    format!("page.locator('body > :not(.unseen)').get_by_text({text:?}).filter(visible=True)")
}

impl Drop for Tab {
    fn drop(&mut self) {
        // The driver closes its browser when its stdin ends.
        if !std::thread::panicking() {
            self.driver.get_mut().finish();
        }
    }
}
