//! `--home`.

use hb_tests::{Finished, Project, Running};

use crate::backend::{Backend, make_writable, shell};

crate::cases![
    home_lasts_between_a_projects_runs_and_no_other_gets_it,
    host_follows_no_link_in_a_home,
];

fn project() -> Project {
    let project = Project::new(Project::READ_ONLY);
    shell(
        &project,
        "mkdir app other outside me; echo mine >outside/file; echo settings >me/.vimrc",
    );
    make_writable(&project);
    project
}

fn home(backend: Backend, project: &Project, words: &[&str]) -> Finished {
    Running::start(backend.bare(project, &[]).arg("home").args(words)).finish()
}

fn home_lasts_between_a_projects_runs_and_no_other_gets_it(backend: Backend) {
    let project = project();
    let flags = ["--work=app", "--home=mine"];
    let mut first = backend.start(&project, &flags, "echo cached >~/file; echo ready; cat");
    first.stdout.wait_for("ready");
    // Each of two runs at once needs its own CA.
    let script = format!(
        "cat ~/file; cmp ~/.pki/nssdb/cert9.db /run/hb/nssdb/cert9.db; curl -sS {}",
        project.shop.https("/items")
    );
    assert_eq!(backend.run(&project, &flags, &script).stdout, "cached\n42: a teapot, in stock\n");
    home(backend, &project, &["remove", "mine"]).assert_says(1, &["in use"]);
    first.finish().assert_says(0, &[]);

    backend
        .run(&project, &["--work=other", "--home=mine"], "cat ~/file")
        .assert_says(125, &["belongs to the project in", "/app"]);
    backend.run(&project, &["--work=app"], "cat ~/file").assert_says(1, &["No such file"]);
    backend
        .run(&project, &["--home=../mine"], "true")
        .assert_says(125, &["a name, and not a path"]);
    assert_eq!(
        home(backend, &project, &["list"]).stdout,
        format!("mine  {}\n", project.path("app").display())
    );
    home(backend, &project, &["remove", "mine"]).assert_says(0, &[]);
    assert_eq!(home(backend, &project, &["list", "--json"]).stdout, "{\"homes\":[]}\n");
}

fn host_follows_no_link_in_a_home(backend: Backend) {
    let project = project();
    let flags = ["--work=app", "--home=mine", "--mount=me/.vimrc"];
    let outside = project.path("outside").display().to_string();
    let plant = format!(
        "cd; rm -r .pki Downloads .hb-links; for name in .pki Downloads link; do ln -s {outside} $name; done
         ln -s {outside}/file .hb-links; mkdir -p go/read-only; touch go/read-only/file; chmod -R a-w go; chmod 0 ."
    );
    backend.run(&project, &flags, &plant).assert_says(0, &[]);
    assert_eq!(backend.run(&project, &flags, "cat ~/.vimrc ~/link/file").stdout, "settings\n");
    // With no mount, the link to it is gone.
    backend.run(&project, &flags[..2], "test ! -L ~/.vimrc").assert_says(0, &[]);
    home(backend, &project, &["remove", "mine"]).assert_says(0, &[]);
    assert_eq!(
        shell(&project, "ls -A outside home/homes; cat outside/file"),
        "home/homes:\n\noutside:\nfile\nmine\n"
    );
}
