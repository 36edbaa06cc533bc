//! Black-box tests of `hb-supervisor`. Each runs once for each back end.

mod any_program;
mod backend;
mod bad_input;
mod browser;
mod chart;
mod cluster;
mod coding_agent;
mod compose;
mod copies;
mod doctor;
mod embedding;
mod endings;
mod engines;
mod exceptions;
mod files;
mod folders;
mod homes;
mod hostile_guest;
mod images;
mod isolation;
mod lifecycle;
mod limits;
mod main_job;
mod package_managers;
mod repositories;
mod secret_files;
mod stdio;
mod streams;
mod system_programs;
mod tcp;
mod terminal;
mod tools;
mod while_running;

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
    let mut arguments = Arguments::from_args();
    // The tests mostly wait for timers and for the engine, so one thread for each CPU is too few.
    let threads = std::env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(threads.unwrap_or(cpus + 2));
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    let all = [
        chart::CASES,
        copies::CASES,
        cluster::CASES,
        main_job::CASES,
        coding_agent::CASES,
        package_managers::CASES,
        folders::CASES,
        homes::CASES,
        tools::CASES,
        system_programs::CASES,
        tcp::CASES,
        while_running::CASES,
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
        let unusable = backend.missing_requirement();
        for case in all.into_iter().flatten().filter(|case| (case.applies_to)(backend)) {
            let name = case.name.replacen("sandbox", backend.name(), 1);
            if !exceptions::is_selected(backend, &name) {
                continue;
            }
            let missing_requirement = unusable
                .or_else(|| name.contains("::browser::").then(|| lacks_chromium(backend))?);
            let exception = exceptions::exception(backend, &name);
            let trial = Trial::test(name, move || {
                missing_requirement.map_or(Ok(()), |missing_requirement| {
                    Err(format!("cannot run, because {missing_requirement}"))
                })?;
                (case.run)(backend);
                Ok(())
            });
            let skipped = exception.or(missing_requirement.filter(|_| !in_ci));
            if let Some(missing_requirement) =
                skipped.filter(|_| !arguments.list && !arguments.is_filtered_out(&trial))
            {
                eprintln!("SKIPPED {}: {missing_requirement}", trial.name());
            }
            trials.push(trial.with_ignored_flag(skipped.is_some()));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
