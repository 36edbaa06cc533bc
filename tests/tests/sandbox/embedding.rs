//! The examples of the manual start a run, relay its stdio and answer its holds.

use std::process::Command;

use hb_tests::{Project, Running, binary};

use crate::backend::Backend;

crate::cases![rust_example_works where runs_as_is, python_example_works where runs_as_is];

/// The examples start the supervisor as the user who runs the tests.
fn runs_as_is(backend: Backend) -> bool {
    !(backend.is_plain_bubblewrap() && crate::backend::is_root())
}

fn rust_example_works(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let example = std::env::current_exe().unwrap().with_file_name("../examples/embed");
    order_twice(backend, &project, project.command(example));
}

fn python_example_works(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let mut python = project.command("/usr/bin/python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../supervisor/examples/embed.py"));
    order_twice(backend, &project, python);
}

fn order_twice(backend: Backend, project: &Project, mut example: Command) {
    let folder = binary("hb-supervisor").with_file_name("");
    example.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).args(Project::FLAGS);
    backend.point_at(&mut example).args(backend.flags());
    let url = project.shop.https("/order");
    let script = format!("while read -r item; do curl -sS -d item=$item {url}; done; exit 3");
    let mut run = Running::start(example.args(["--", "sh", "-c", &script]));
    run.write("42\n");
    run.stdout.wait_for("order placed\n");
    run.write("43\n");
    let done = run.finish();
    done.assert_says(3, &[&format!("allowing POST {url}"), "denying POST"]);
    assert!(done.stdout.contains(r#""reason":"denied""#), "{done:?}");
    assert_eq!(project.shop.log(), ["POST /order item=42"]);
}
