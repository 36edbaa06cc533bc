//! The work folder's own path, linked work trees, and `--mount`.

use hb_tests::{Project, Running};

use crate::backend::{Backend, make_writable, shell};

crate::cases![
    work_folder_is_at_its_own_path_and_workspace_leads_there_with_the_same_protections,
    work_folder_whose_path_the_sandbox_needs_is_only_at_workspace where Backend::is_own_bubblewrap,
    linked_work_tree_brings_its_repository_and_not_the_main_trees_files,
    git_file_that_a_sandbox_could_write_chooses_no_mount,
    mounts_have_the_work_folders_protections_also_inside_each_other,
    mount_of_the_home_folder_hides_keys_logins_and_hbs_state,
    mounted_file_is_protected_until_it_is_exposed_and_is_found_under_the_tilde,
    bad_mounts_are_refused_with_a_next_step where Backend::is_plain_bubblewrap,
];

pub const IDENTITY: &str = "mkdir -p me; git config --file me/.gitconfig user.name Tester
    git config --file me/.gitconfig user.email tester@shop.test; export HOME=$PWD/me\n";

/// Prints, for each argument, its content or `closed`, and then whether it can be written.
const TRY: &str = "try() { for f; do echo $(cat $f 2>/dev/null || echo closed) $( (: >>$f) 2>/dev/null && echo rw || echo ro); done; }\n";

fn project_with(script: &str) -> Project {
    let project = Project::new("");
    shell(&project, &format!("{IDENTITY}{script}"));
    make_writable(&project);
    project
}

fn work_folder_is_at_its_own_path_and_workspace_leads_there_with_the_same_protections(
    backend: Backend,
) {
    let project = project_with(
        "git init -q app; echo A=1 >app/.env; echo code >app/file; /usr/bin/python3 -m venv --without-pip app/.venv",
    );
    let script = format!(
        "{TRY}pwd; . .venv/bin/activate; python -c 'import sys; print(sys.prefix)'
         try /workspace/file .env /workspace/.env /workspace/.git/hooks/new"
    );
    let done = backend.run(&project, &["--work", "app:rw"], &script);
    let app = project.path("app").display().to_string();
    assert_eq!(
        done.stdout,
        format!("{app}\n{app}/.venv\ncode rw\nclosed ro\nclosed ro\nclosed ro\n"),
        "{done:?}"
    );
}

fn work_folder_whose_path_the_sandbox_needs_is_only_at_workspace(backend: Backend) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let done = backend.run(
        &Project::new(""),
        &["--work", folder.path().to_str().unwrap()],
        "pwd; ls /dev/shm",
    );
    done.assert_says(0, &["only at /workspace"]);
    assert_eq!(done.stdout, "/workspace\n");
}

fn linked_work_tree_brings_its_repository_and_not_the_main_trees_files(backend: Backend) {
    let project = project_with(
        "git init -q -b main main; cd main; echo 1 >file; git add file; git commit -qm one; echo private >untracked
         git remote add origin https://me:hunter2@shop.test/app; git worktree add -q ../linked; echo A=1 >../linked/.env",
    );
    let script = format!(
        "{TRY}set -e; echo 2 >file; git add -A; git commit -qm two; git gc -q; git show --format=%an --name-only
         git remote get-url origin; cd ../main; try untracked .git/HEAD .git/hooks/post-commit"
    );
    let done = backend.run(&project, &["--work", "linked:rw"], &script);
    let expected =
        "Tester\n\nfile\nhttps://shop.test/app\nclosed ro\nref: refs/heads/main ro\nclosed ro\n";
    assert_eq!(done.stdout.replace("closed rw", "closed ro"), expected, "{done:?}");
    let on_host = "cd main; git -c safe.directory='*' log --format=%s linked; cat untracked; ls .git/hooks .git/worktrees/linked | grep -c 'post-commit\\|locked' || true";
    assert_eq!(shell(&project, on_host), "two\none\nprivate\n0\n");
    let read_only =
        backend.run(&project, &["--work", "linked"], "git log -1 --format=%s; git branch new");
    assert_eq!((read_only.stdout.as_str(), read_only.status), ("two\n", 128));
}

fn git_file_that_a_sandbox_could_write_chooses_no_mount(backend: Backend) {
    let project = project_with(
        "git init -q other; git -C other commit -q --allow-empty -m secret; git -C other worktree add -q ../its-tree
         mkdir plain to-main to-tree; echo \"gitdir: $PWD/other/.git\" >to-main/.git; cp its-tree/.git to-tree/.git
         mkdir -p worktrees/x; echo $PWD/plain/.git >worktrees/x/gitdir; echo ../.. >worktrees/x/commondir
         echo \"gitdir: $PWD/worktrees/x\" >plain/.git
         git clone -q --bare other cache; git -C cache worktree add -q ../dressed-up",
    );
    for folder in ["to-main", "to-tree", "plain", "dressed-up"] {
        let done = backend.run(&project, &["--work", folder], "ls ..");
        done.assert_says(0, &["git will not work"]);
        assert_eq!(done.stdout, format!("{folder}\n"));
    }
}

fn mounts_have_the_work_folders_protections_also_inside_each_other(backend: Backend) {
    let project = project_with(
        "mkdir -p src/deep/app data shared/hooks; git init -q src/lib; git init -q src/deep/app; echo 1 >data/file; echo A=1 >data/.env
         echo 2 >src/file; echo 3 >src/deep/app/file; git -C src/deep/app config core.hooksPath $PWD/shared/hooks",
    );
    let flags = ["--work=src/deep/app", "--mount=src:rw", "--mount=data", "--mount=shared:rw"];
    let script = format!(
        "{TRY}try file; cd ../../..; try data/file data/.env src/file src/lib/.git/hooks/new shared/hooks/new
         mv src/deep src/moved 2>/dev/null || echo pinned; echo 'echo hi' >src/.envrc"
    );
    let done = backend.run(&project, &flags, &script);
    assert_eq!(
        done.stdout, "3 ro\n1 ro\nclosed ro\n2 rw\nclosed ro\nclosed ro\npinned\n",
        "{done:?}"
    );
    done.assert_says(0, &["data/.env", "src/.envrc"]);
}

fn mount_of_the_home_folder_hides_keys_logins_and_hbs_state(backend: Backend) {
    let secrets = ".ssh/work .mozilla/firefox/a/cookies.sqlite .bash_history .bashrc .netrc .config/gh/hosts.yml .local/share/hb/accounts/a .m2/settings.xml";
    let project = project_with(&format!(
        "cd me; for f in notes {secrets}; do mkdir -p $(dirname $f); echo SECRET-$f >$f; done; echo text >notes"
    ));
    let home = project.path("me").display().to_string();
    let done = backend.run(
        &project,
        &["--mount", "."],
        &format!("cat {home}/notes; grep -rs 'SECRET-\\|\"event\"' {home} {home}/../state"),
    );
    assert_eq!(done.stdout, "text\n", "{done:?}");
    let done = backend.run(
        &project,
        &["--mount=me/.mozilla/firefox", "--mount=me/.ssh", "--expose=me/.ssh/work"],
        &format!("grep -rsh SECRET- {home}"),
    );
    assert_eq!(done.stdout, "SECRET-.ssh/work\n", "{done:?}");
}

fn mounted_file_is_protected_until_it_is_exposed_and_is_found_under_the_tilde(backend: Backend) {
    let project = project_with(
        "echo token >me/.npmrc; echo plain >me/.vimrc; echo other >me/other; git config --global http.extraHeader 'Authorization: hunter2'",
    );
    let script = format!(
        "{TRY}cd; try .npmrc .vimrc; ls -A $(dirname $(readlink .vimrc)); grep -c hunter2 .gitconfig"
    );
    let flags = ["--mount=~/.npmrc", "--mount=me/.vimrc:rw", "--mount=me/.gitconfig"];
    let done = backend.run(&project, &flags, &script);
    assert_eq!(done.stdout, "closed ro\nplain rw\n.gitconfig\n.npmrc\n.vimrc\n0\n", "{done:?}");
    done.assert_says(1, &["--expose", ".npmrc"]);
    assert_eq!(
        backend.run(&project, &["--mount=me/.npmrc", "--expose=me/.npmrc"], "cat ~/.npmrc").stdout,
        "token\n"
    );
}

fn bad_mounts_are_refused_with_a_next_step(backend: Backend) {
    let project = project_with("mkdir app; ln -s ../me app/data; mkfifo pipe; mkdir -p state/runs");
    for (flags, words) in [
        (["--work=app", "--mount=app/data"], "a sandbox may have made that link"),
        (["--work=app", "--mount=app:rw"], "both with and without :rw"),
        (["--work=app", "--mount=missing"], "No such file"),
        (["--work=app", "--mount=pipe"], "neither a folder nor a regular file"),
        (["--work=app", "--mount=/etc"], "needs that path for itself"),
        (["--work=app", "--mount=state/runs"], "hb's state"),
        (["--work=app", "--expose=me/.gitconfig"], "give it to --mount too"),
    ] {
        backend.run(&project, &flags, "true").assert_says(125, &[words, "help:"]);
    }
    let mut in_app = backend.supervisor(&project, &[]);
    Running::start(in_app.args(["--work=data", "true"]).current_dir(project.path("app")))
        .finish()
        .assert_says(125, &["a sandbox may have made that link"]);
}
