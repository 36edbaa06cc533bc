//! The model's proposal for a broken step. It touches no page, and counts only once the person has accepted it.

use hb_browser::{Browser, Code, Fault, Locator, Motion, Result, clip};
use hb_model::{Api, Repair};
use hb_records::Records;
use hb_routine::{Action, Inputs, Language, Routine, Step, Wording};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::daemon::report;
use crate::home::unrecorded;
use crate::routine::Saved;
use crate::run::Run;
use crate::run::holds::Question;

const FILE_NAME: &str = "break.json";

/// What a run knew when its step could not find or use its element.
#[derive(Serialize, Deserialize)]
pub(crate) struct Break {
    /// The hash of the routine.
    sha256: String,
    /// From 0.
    step: usize,
    found: String,
    controls: Vec<Locator>,
    /// How many more controls the page had.
    #[serde(default)]
    unlisted: usize,
}

impl Break {
    /// The latest, if it is one of this version.
    pub(crate) fn last(records: &Records, saved: &Saved) -> Result<Self> {
        let path = format!("results/{FILE_NAME}");
        let run = records.last_with_file(&saved.name, &path).map_err(unrecorded)?;
        let kept = run.and_then(|it| {
            serde_json::from_slice::<Self>(&std::fs::read(records.folder(&it.run).join(path)).ok()?)
                .ok()
        });
        kept.filter(|it| it.sha256 == saved.sha256).ok_or_else(|| {
            let message =
                format!("No run of this version of {} has missed an element.", saved.name);
            Fault::new(
                Code::Usage,
                message,
                "Run it first. For any other fault, do the task again, and save that.",
            )
        })
    }

    /// The routine with the repair in it, and the steps that stand in the broken one's place.
    fn mend(
        &self,
        routine: &Routine,
        repair: &Repair,
    ) -> Option<(Routine, std::ops::Range<usize>)> {
        let control = |number: Option<usize>| {
            number.map_or(Some(None), |it| self.controls.get(it).cloned().map(Some))
        };
        let (old, mut mended) = (routine.steps.get(self.step)?, routine.clone());
        let click = Action::Mouse { at: None, motion: Motion::click(false, false) };
        let first =
            control(repair.click_first)?.map(|target| Step::new(click, old.tab, Some(target)));
        let own = Step { target: control(repair.control)?.or(old.target.clone()), ..old.clone() };
        let steps: Vec<_> = first.into_iter().chain((!repair.skip).then_some(own)).collect();
        let place = self.step..self.step + steps.len();
        mended.steps.splice(self.step..=self.step, steps);
        (mended != *routine).then_some((mended, place))
    }
}

impl Run {
    /// Says whether it is kept.
    pub(super) fn keep_break(
        &self,
        saved: &Saved,
        step: usize,
        fault: &Fault,
        browser: &Browser,
    ) -> bool {
        let (controls, unlisted) = browser.controls();
        let mut broken = json!({ "sha256": saved.sha256, "step": step, "found": fault.message, "controls": controls, "unlisted": unlisted });
        let mask = |text: &str| hb_records::mask_text(text, hb_policy::Keep::PlainValues);
        hb_records::mask_strings(&mut broken, &mask);
        report(self.records().save_file(
            &self.id,
            "results",
            FILE_NAME,
            broken.to_string().as_bytes(),
        ))
        .is_some()
    }

    pub(super) async fn repair(&self, saved: &Saved, broken: &Break, api: &Api) -> Result<String> {
        let (Saved { name, routine, .. }, none) = (saved, Inputs::new());
        let controls = broken
            .controls
            .iter()
            .enumerate()
            .map(|(number, it)| format!("{number}: {}\n", Language::En.locator(it)));
        let unlisted = (broken.unlisted > 0).then(|| format!("[And {} more.]\n", broken.unlisted));
        let facts = format!(
            "The steps:\n{}\n\nStep {} broke: {}\n\nThe controls:\n{}",
            routine.in_words(Language::En, &none).join("\n"),
            broken.step + 1,
            broken.found,
            controls.chain(unlisted).collect::<String>()
        );
        let mut conversation = hb_model::repairing(&super::as_data(&facts));
        let turn = self.consult(api, &mut conversation, &mut self.budget()).await?;
        let proposed = turn
            .calls
            .iter()
            .find_map(Repair::of)
            .and_then(|it| Some((broken.mend(routine, &it)?, it.why)));
        let ((mended, place), why) = proposed.ok_or_else(|| {
            let message =
                format!("The model proposed no repair that can be made. {}", clip(&turn.text, 600));
            Fault::new(
                Code::Model,
                message.trim(),
                "Do the task again, and save that as the next version.",
            )
        })?;
        let preview = |language| {
            let (old, new) = (routine.in_words(language, &none), mended.in_words(language, &none));
            let removed = old.get(broken.step).map(|line| format!("- {line}\n"));
            let added =
                new.get(place.clone()).unwrap_or_default().iter().map(|line| format!("+ {line}\n"));
            format!(
                "{name}\n{}“{}”",
                removed.into_iter().chain(added).collect::<String>(),
                clip(&why, 300)
            )
        };
        let asked = self.ask(Question::Repair, "", &preview(Language::En))?;
        self.change(|live| {
            live.holds.waiting.iter_mut().for_each(|it| it.japanese = Some(preview(Language::Ja)))
        });
        asked.await.map_err(|fault| {
            Fault::new(Code::Unfinished, format!("{} The routine is as it was.", fault.message), "")
        })?;
        if Saved::read(&self.daemon.home, name, None)?.sha256 != saved.sha256 {
            return Err(Fault::new(
                Code::Routine,
                "The routine has changed meanwhile, so the repair was not saved.",
                "Run it again.",
            ));
        }
        let version = Saved::add(&self.daemon.home, name, &mended)?.version;
        Ok(format!(
            "The repair is version {version} of the routine {name}. It has not been run yet."
        ))
    }
}
