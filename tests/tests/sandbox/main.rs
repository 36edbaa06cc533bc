//! Black-box tests of `hb-supervisor`. Each runs once for each back end.

mod any_program;
mod backend;
mod bad_input;
mod browser;
mod compose;
mod doctor;
mod embedding;
mod endings;
mod engines;
mod files;
mod hostile_guest;
mod images;
mod isolation;
mod lifecycle;
mod limits;
mod main_job;
mod repositories;
mod secret_files;
mod stdio;
mod streams;
mod terminal;

use libtest_mimic::{Arguments, Trial};

use crate::backend::{Backend, lacks_chromium};

pub struct Case {
    name: &'static str,
    run: fn(Backend),
    applies_to: fn(Backend) -> bool,
}

/// Lists test functions. `where` narrows the back ends.
#[macro_export]
macro_rules! cases {
    ($($test:ident $(where $applies:expr)?),* $(,)?) => {
        pub const CASES: &[$crate::Case] = &[$($crate::Case {
            name: concat!(module_path!(), "::", stringify!($test)),
            run: $test,
            applies_to: |_backend| true $(&& $applies(_backend))?,
        }),*];
    };
}

fn main() -> std::process::ExitCode {
    let arguments = Arguments::from_args();
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    let all = [
        main_job::CASES,
        browser::CASES,
        isolation::CASES,
        stdio::CASES,
        lifecycle::CASES,
        bad_input::CASES,
        compose::CASES,
        engines::CASES,
        any_program::CASES,
        limits::CASES,
        files::CASES,
        repositories::CASES,
        secret_files::CASES,
        endings::CASES,
        streams::CASES,
        terminal::CASES,
        hostile_guest::CASES,
        images::CASES,
        doctor::CASES,
        embedding::CASES,
    ];
    let mut trials = Vec::new();
    for backend in Backend::all() {
        let unusable = backend.lack();
        for case in all.into_iter().flatten().filter(|case| (case.applies_to)(backend)) {
            let name = case.name.replacen("sandbox", backend.name(), 1);
            let lack = unusable
                .or_else(|| name.contains("::browser::").then(|| lacks_chromium(backend))?);
            let trial = Trial::test(name, move || {
                lack.map_or(Ok(()), |lack| Err(format!("cannot run, because {lack}")))?;
                (case.run)(backend);
                Ok(())
            });
            let skipped = lack.filter(|_| !in_ci);
            if let Some(lack) =
                skipped.filter(|_| !arguments.list && !arguments.is_filtered_out(&trial))
            {
                eprintln!("SKIPPED {}: {lack}", trial.name());
            }
            trials.push(trial.with_ignored_flag(skipped.is_some()));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
