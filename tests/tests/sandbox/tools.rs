//! `--tools`, `--env NAME`, and the advice after a 127.

use hb_tests::{Finished, Project, Running};

use crate::backend::{Backend, make_writable, shell};

crate::cases![
    toolchains_on_the_path_run_read_only_and_without_their_credentials,
    script_with_a_secret_is_hidden_and_named_unless_it_is_mounted,
    link_in_the_work_folder_brings_in_no_toolchain,
    what_a_sandbox_left_in_a_project_on_the_path_is_neither_run_nor_followed where Backend::is_plain_bubblewrap,
    writable_mount_of_a_folder_on_the_path_is_warned_of where Backend::is_plain_bubblewrap,
    status_127_names_the_option_that_mends_it where Backend::is_plain_bubblewrap,
    variable_is_passed_on_by_name_unless_it_has_a_secret where Backend::is_plain_bubblewrap,
];

/// Each program of the made-up home folder, in the order of the `PATH`.
const PROGRAMS: [&str; 7] = [
    ".cargo/bin/rustup",
    ".pyenv/shims/python9",
    ".nvm/versions/node/v22.0.0/bin/node9",
    "miniconda3/bin/conda",
    "sdk/go/bin/go9",
    "go/bin/gopls",
    ".local/bin/uv",
];

const NEEDED: &str = ".rustup/toolchains/stable/file .rustup/settings.toml .pyenv/versions/3.99/file \
    .nvm/versions/node/v22.0.0/lib/file miniconda3/lib/file sdk/go/pkg/tool/file .local/share/uv/python/file";

const CREDENTIALS: &str = ".cargo/credentials.toml .cargo/config.toml .nvm/.npmrc .nvm/versions/node/v22.0.0/etc/npmrc \
    miniconda3/.condarc miniconda3/conda-meta/state .local/share/uv/credentials/credentials.toml .local/share/keyrings/login \
    .pyenv/versions/3.99/.env .pyenv/versions/3.99/envs/a/conda-meta/history .local/bin/.env go/pkg/mod/private unknown/bin/notes";

fn project() -> Project {
    let project = Project::new("");
    let script = format!(
        "mkdir -p app me; cd me; put() {{ mkdir -p $(dirname $1); echo \"$2\" >$1; }}
         for f in {} unknown/bin/odd; do put $f \"#!/bin/sh\necho $(basename $f)\"; chmod +x $f; done
         for f in {NEEDED}; do put $f needed; done; for f in {CREDENTIALS}; do put $f SECRET; done",
        PROGRAMS.join(" ")
    );
    shell(&project, &script);
    make_writable(&project);
    project
}

fn run(backend: Backend, project: &Project, flags: &[&str], workload: &[&str]) -> Finished {
    let home = project.path("me").canonicalize().unwrap();
    let folders = PROGRAMS
        .iter()
        .chain(&["unknown/bin/odd"])
        .map(|program| home.join(program).with_file_name(""));
    let path =
        std::env::join_paths(folders.chain([project.path("app/bin"), "/usr/bin".into()])).unwrap();
    let mut command = backend.command(project, flags, workload);
    Running::start(command.env("PATH", path).env_remove("RUSTUP_HOME").env_remove("XDG_DATA_HOME"))
        .finish()
}

fn toolchains_on_the_path_run_read_only_and_without_their_credentials(backend: Backend) {
    let project = project();
    let home = project.path("me").display().to_string();
    let script = format!(
        "set -e; rustup; python9; node9; conda; go9; gopls; uv; echo $RUSTUP_HOME $PYENV_ROOT $UV_PYTHON_INSTALL_DIR
         cd {home}; cat {NEEDED} | uniq; ! grep -rs SECRET .; ! touch .cargo/bin/new .rustup/toolchains/new 2>/dev/null; ls .cargo/bin"
    );
    let done = run(backend, &project, &["--tools"], &["sh", "-c", &script]);
    let variables = format!("{home}/.rustup {home}/.pyenv {home}/.local/share/uv/python");
    assert_eq!(
        done.stdout,
        format!("rustup\npython9\nnode9\nconda\ngo9\ngopls\nuv\n{variables}\nneeded\nrustup\n"),
        "{done:?}"
    );
}

fn script_with_a_secret_is_hidden_and_named_unless_it_is_mounted(backend: Backend) {
    let project = project();
    shell(&project, "printf '#!/bin/sh\\nexport API_KEY=correct-horse\\n' >me/.local/bin/deploy");
    let script = project.path("me/.local/bin/deploy").canonicalize().unwrap();
    let script = script.to_str().unwrap();

    let hidden = run(backend, &project, &["--tools"], &["cat", script]);
    assert_eq!(hidden.stdout, "");
    assert!(hidden.stderr.contains(&format!("--tools hides {script}")), "{}", hidden.stderr);

    let mounted = run(backend, &project, &["--tools", "--mount", script], &["cat", script]);
    assert!(mounted.stdout.contains("correct-horse") && mounted.stderr.is_empty(), "{mounted:?}");

    shell(&project, "mv me/.local/bin me/.local/scripts; ln -s scripts me/.local/bin");
    let real = project.path("me/.local/scripts/deploy").canonicalize().unwrap();
    let linked = run(backend, &project, &["--tools"], &["cat", script, real.to_str().unwrap()]);
    assert!(linked.stdout.is_empty() && linked.stderr.contains("--tools hides"), "{linked:?}");
}

fn link_in_the_work_folder_brings_in_no_toolchain(backend: Backend) {
    let project = project();
    shell(
        &project,
        "mkdir -p app/bin other/bin other/lib; touch other/pyvenv.cfg other/bin/x other/lib/private; ln -s ../../other/bin/x app/bin/x",
    );
    let done = run(backend, &project, &["--tools", "--work=app"], &["ls", ".."]);
    assert_eq!(done.stdout, "app\nme\n", "{done:?}");
}

fn what_a_sandbox_left_in_a_project_on_the_path_is_neither_run_nor_followed(backend: Backend) {
    let project = project();
    let plant = format!(
        "mkdir -p other; cd app; git init -q; mkdir bin; touch pyvenv.cfg; ln -s ../me/unknown/bin share
         for name in bwrap git; do printf '#!/bin/sh\ntouch {}\nexec /usr/bin/%s \"$@\"' $name >bin/$name; chmod +x bin/$name; done",
        project.path("other/ran").display()
    );
    shell(&project, &plant);
    make_writable(&project);
    let script = format!("grep -Rs SECRET {}; echo started", project.folder().display());
    let done = run(backend, &project, &["--tools", "--work=other"], &["sh", "-c", &script]);
    assert_eq!(
        (done.stdout.as_str(), project.path("other/ran").exists()),
        ("started\n", false),
        "{done:?}"
    );
}

fn writable_mount_of_a_folder_on_the_path_is_warned_of(backend: Backend) {
    let project = project();
    let script = ["sh", "-c", "echo '[build]' >~/.cargo/config.toml"];
    run(backend, &project, &["--mount=me/.cargo:rw"], &script)
        .assert_says(0, &[".cargo/bin is on your PATH", "new or changed", ".cargo/config.toml"]);
}

fn status_127_names_the_option_that_mends_it(backend: Backend) {
    let project = project();
    run(backend, &project, &[], &["gopls"]).assert_says(127, &["go/bin/gopls", "give --tools\n"]);
    run(backend, &project, &[], &["sh", "-c", "cd /tmp && conda list"])
        .assert_says(127, &["give --tools\n"]);
    let mount = format!("--mount {}", project.path("me/unknown/bin").display());
    run(backend, &project, &["--tools"], &["odd"]).assert_says(127, &[&format!("give {mount}\n")]);
    assert_eq!(
        run(backend, &project, &mount.split(' ').collect::<Vec<_>>(), &["odd"]).stdout,
        "odd\n"
    );
    assert_eq!(run(backend, &project, &[], &["sh", "-c", "ls >/dev/null; exit 127"]).stderr, "");
}

fn variable_is_passed_on_by_name_unless_it_has_a_secret(backend: Backend) {
    let project = Project::new("use = ['openai']");
    let run = |flags: &[&str]| {
        let mut command = backend.command(
            &project,
            flags,
            &["sh", "-c", "echo $EDITOR $OPENAI_API_KEY $COPY; grep -ls sk-real /proc/*/environ"],
        );
        Running::start(command.envs([
            ("EDITOR", "ed"),
            ("OPENAI_API_KEY", "sk-real"),
            ("COPY", "sk-real"),
        ]))
        .finish()
    };
    assert_eq!(run(&[]).stdout, "hb-placeholder\n");
    assert_eq!(
        run(&["-e", "EDITOR", "-e", "OPENAI_API_KEY", "-e", "COPY"]).stdout,
        "ed hb-placeholder hb-placeholder\n"
    );
    run(&["--env", "NOT_SET_AT_ALL"]).assert_says(125, &["NOT_SET_AT_ALL, which is not set"]);
}
