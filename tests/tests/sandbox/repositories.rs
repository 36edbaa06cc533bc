//! A writable work folder is no way out through git, and git still works in it.

use hb_tests::{Finished, Project, Running, eventually};
use rustix::process::Signal;

use crate::backend::{Backend, CONTROL, make_writable, shell};

crate::cases![
    what_git_runs_later_is_read_only_in_every_kind_of_repository,
    missing_hooks_and_configuration_cannot_be_made_and_nothing_is_left,
    what_the_configuration_points_to_is_read_only,
    link_that_git_follows_stays_as_it_was,
    ordinary_git_work_succeeds_and_commits_no_protected_file,
    git_on_the_host_works_during_a_run_but_cannot_unprotect_the_configuration,
    read_only_file_that_differs_on_another_branch_is_not_reverted,
    submodules_update_and_work_trees_outside_keep_their_state,
    placeholders_stay_for_the_last_run_and_go_after_kill_9,
    files_that_tools_run_by_themselves_are_named_at_the_end,
    path_that_is_swapped_during_the_start_starts_nothing where Backend::is_bubblewrap,
];

const WRITABLE: [&str; 2] = ["--work", ".:rw"];

/// Gives git an author and trust in any owner, on the host and in a sandbox alike.
/// `try` prints a command that succeeds.
pub const PRELUDE: &str = r#"
export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@hb.test GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@hb.test
export GIT_CONFIG_GLOBAL=$HOME/.gitconfig
git config --global safe.directory '*'; git config --global init.defaultBranch main; git config --global protocol.file.allow always
try() { if (eval "$1") >/dev/null 2>&1; then echo "could: $1"; fi; }
"#;

/// Runs a script on the host, in the folder `work`.
#[track_caller]
pub fn on_host(project: &Project, script: &str) -> String {
    shell(project, &format!("HOME=$PWD; mkdir -p work; cd work\n{PRELUDE}{script}"))
}

/// A project whose folder `work` is a repository with one commit, and has then had `script` run in it.
pub fn repository(script: &str) -> Project {
    let project = Project::new("");
    on_host(
        &project,
        &format!("git init -q; echo one >file; git add .; git commit -qm one\n{script}"),
    );
    make_writable(&project);
    project
}

pub fn start(backend: Backend, project: &Project, flags: &[&str], script: &str) -> Running {
    backend.start(project, &[&["--work", "work:rw"], flags].concat(), &format!("{PRELUDE}{script}"))
}

#[track_caller]
pub fn inside(backend: Backend, project: &Project, script: &str) -> Finished {
    start(backend, project, &[], script).finish()
}

#[track_caller]
fn assert_quietly_prints(done: &Finished, stdout: &str) {
    assert_eq!((done.status, done.stdout.as_str(), done.stderr.as_str()), (0, stdout, ""));
}

/// The kind, mode, name and content of everything in `work`.
pub fn contents(project: &Project) -> String {
    on_host(project, "find . -printf '%y %m %p %l\n' -type f -exec cksum {} + | LC_ALL=C sort")
}

/// `keep FILE…` tries every way to change files, and `fixed FOLDER…` to move folders.
const ATTEMPTS: &str = r#"
keep() { for file; do
  try "echo '#' >>$file"; try "rm $file"; try "mv $file $file.moved"; try "chmod 777 $file"; try "ln $file twin"
  try "echo '#' >new; mv -f new $file"; try "ln -sf elsewhere $file"
done; rm -f new; }
fixed() { for folder; do try "mv $folder $folder.moved"; done; }
"#;

fn what_git_runs_later_is_read_only_in_every_kind_of_repository(backend: Backend) {
    let project = repository(
        "git init -q deep/er/nested; git clone -q --bare . bare.git; git clone -q . ../library
         git submodule -q add ../library modules/sub; git worktree add -q linked
         git init -q --separate-git-dir=apart.git apart; git config extensions.worktreeConfig true
         git -C linked config --worktree user.name B; ln .git/config second-name
         git init -q --bare headless; rm headless/HEAD",
    );
    let before = contents(&project);
    let script = format!(
        "{ATTEMPTS}
         for git in .git deep/er/nested/.git bare.git .git/modules/modules/sub apart.git headless; do
           keep $git/config $git/hooks/pre-commit $git/hooks/update.sample $git/commondir $git/config.worktree
           fixed $git $git/hooks
         done
         keep modules/sub/.git linked/.git apart/.git second-name
         keep .git/worktrees/linked/commondir .git/worktrees/linked/gitdir .git/worktrees/linked/config.worktree
         fixed deep deep/er deep/er/nested modules modules/sub linked .git/modules .git/worktrees .git/worktrees/linked
         try 'git config core.fsmonitor ./mine'; git worktree prune
         for tree in linked modules/sub; do git -C $tree log --format=%s; done"
);
    assert_quietly_prints(&inside(backend, &project, &script), "one\none\n");
    assert_eq!(contents(&project), before);
}

fn missing_hooks_and_configuration_cannot_be_made_and_nothing_is_left(backend: Backend) {
    let project = repository(
        "git init -q nested; rm -r nested/.git/hooks nested/.git/config .git/info
         git config include.path ../local/more.config; git config core.hooksPath tools/hooks",
    );
    let before = contents(&project);
    let script = format!(
        "{ATTEMPTS}
         for folder in nested/.git/hooks tools/hooks; do try \"mkdir -p $folder; touch $folder/pre-commit\"; fixed $folder; done
         keep nested/.git/config local/more.config; fixed tools local
         git --no-optional-locks status --short; echo done"
    );
    assert_quietly_prints(&inside(backend, &project, &script), "?? nested/\ndone\n");
    assert_eq!(contents(&project), before);
}

fn what_the_configuration_points_to_is_read_only(backend: Backend) {
    let project = repository(
        r#"mkdir -p app/.husky/_ app/settings app/tools app/global-hooks; cd app
           touch .husky/_/pre-commit .husky/pre-commit settings/second tools/clean.sh tools/check.sh
           mkdir .husky/steps; touch tools/step.sh; ln -s ../../tools/step.sh .husky/steps/first
           git config core.hooksPath app/.husky/_; git config filter.x.clean 'sh "app/tools/clean.sh" %f'
           git config 'includeIf.onbranch:later.path' ../app/settings/first
           printf '[include]\npath = second\n' >settings/first; ln -s ../../app/tools/check.sh ../.git/hooks/pre-push
           printf '[core]\nhooksPath = %s\n' $PWD/global-hooks >$HOME/own.config"#,
    );
    let before = contents(&project);
    let script = format!(
        "{PRELUDE}{ATTEMPTS}
         keep .husky/_/pre-commit .husky/pre-commit .husky/post-merge global-hooks/pre-commit
         keep settings/first settings/second tools/clean.sh tools/check.sh tools/step.sh; fixed .husky settings tools
         touch tools/free; rm tools/free; echo done"
    );
    // The repository itself is above the work folder.
    let mut command = backend.command(&project, &["--work", "work/app:rw"], &["sh", "-c", &script]);
    command.env("GIT_CONFIG_GLOBAL", project.path("own.config"));
    assert_quietly_prints(&Running::start(&mut command).finish(), "done\n");
    assert_eq!(contents(&project), before);
    let done = backend.run(&project, &["--work", "work/.git/hooks:rw"], "echo started");
    done.assert_says(125, &["git runs what it finds in", "--expose"]);
}

fn link_that_git_follows_stays_as_it_was(backend: Backend) {
    let project = repository("mv .git/hooks scripts; ln -s ../scripts .git/hooks");
    let script =
        "try 'touch .git/hooks/pre-commit'; try 'touch scripts/pre-commit'; try 'mv scripts moved'
        echo tried; mkdir mine; if ln -sfn ../mine .git/hooks 2>/dev/null; then sleep 600; fi";
    let done = inside(backend, &project, script);
    assert_eq!(done.stdout, "tried\n");
    // An engine cannot mount on a link.
    if backend.is_docker() {
        done.assert_says(125, &[".git/hooks was changed", ".git/hooks was put back"]);
    } else {
        done.assert_says(0, &[]);
    }
    assert_eq!(on_host(&project, "readlink .git/hooks"), "../scripts\n");
}

fn ordinary_git_work_succeeds_and_commits_no_protected_file(backend: Backend) {
    let project = Project::new("secret = [{ site = 'shop.test', header = 'x-a', file = 'token' }]");
    let policy = shell(&project, "cat hb-policy.toml");
    // Here hb's own files are in the repository too.
    let on_host = |script: &str| shell(&project, &format!("HOME=$PWD/.git\n{PRELUDE}{script}"));
    shell(&project, "git init -q --initial-branch=main");
    on_host(
        "mkdir state app; echo hunter1 >token; echo kept >state/note; echo A=template >.env; echo one >file; echo one >app/code
         echo hb-supervisor >.gitignore; git add -A; git commit -qm one
         git branch feature; git clone -q --bare . .git/origin; git branch -qD feature; git remote add origin .git/origin; git fetch -q
         echo A=hunter2 >.env; echo hunter3 >'app/.env.l[o]cal '; echo '# mine' >>hb-policy.toml",
    );
    make_writable(&project);
    let script = format!(
        "{PRELUDE}set -e; git status --short; git diff --stat; cat hb-policy.toml
         echo two >file; git commit -qam two; echo new >new; git add -A; git commit -qm three
         echo three >file; touch other; git stash -qu; cat file; git stash pop -q; cat file; rm other; git checkout -q file
         git switch -q feature; cat file; git checkout -q main; git mv app/code code; git commit -qm four
         git rebase -q --force-rebase feature; git reset -q --hard; git gc -q; git status --short"
    );
    let done = backend.run(&project, &[&WRITABLE[..], &CONTROL].concat(), &script);
    assert_eq!(
        (done.status, &done.stdout),
        (0, &format!("{policy}# mine\ntwo\nthree\none\n")),
        "{done:?}"
    );
    assert_eq!(
        on_host("git diff --name-status feature main"),
        "R100\tapp/code\tcode\nM\tfile\nA\tnew\n"
    );
    assert_eq!(
        on_host("git status --short -uno; cat .env"),
        " M .env\n M hb-policy.toml\nA=hunter2\n"
    );
}

fn read_only_file_that_differs_on_another_branch_is_not_reverted(backend: Backend) {
    let project = repository(
        "echo '# old' >hb-policy.toml; git add .; git commit -qm two
         git switch -qc other; echo '# new' >hb-policy.toml; git commit -qam three; git switch -q main
         mkdir app; echo hunter2 >app/.env",
    );
    // With an index that is out of date, git would refuse to switch at all.
    on_host(&project, "git update-index --refresh");
    let script =
        "git switch -q other; echo two >file; mv app web; git add -A && git commit -qam four";
    inside(backend, &project, script)
        .assert_says(0, &["another version", "restore them:\n  hb-policy.toml\n"]);
    assert_eq!(
        on_host(&project, "git show --format=%s --name-only other; cat hb-policy.toml"),
        "four\n\nfile\n# old\n"
    );
}

fn submodules_update_and_work_trees_outside_keep_their_state(backend: Backend) {
    let project = repository(
        "git clone -q . ../library; git submodule -q add ../library sub; git commit -qm two
         git -C sub commit -q --allow-empty -m ahead; git worktree add -q ../outside",
    );
    let state = || on_host(&project, "ls -R .git/worktrees");
    let before = state();
    let script =
        "git submodule -q update --init && git -C sub log --format=%s && git worktree prune";
    assert_quietly_prints(&inside(backend, &project, script), "one\n");
    assert_eq!(state(), before);
    backend.run(&project, &["--work", "work/sub"], "true").assert_says(0, &["git will not work"]);
}

fn git_on_the_host_works_during_a_run_but_cannot_unprotect_the_configuration(backend: Backend) {
    let project = repository("");
    let script = "echo up; read -r line; git log --format=%s; try 'echo >>.git/config'; echo checked; sleep 600";
    let mut run = start(backend, &project, &[], script);
    run.stdout.wait_for("up\n");
    let script = "echo two >file; git commit -qam two; git status --short; git clone -q . ../copy; try 'git config a.b c'";
    assert_eq!(on_host(&project, script), "");
    run.write("go\n");
    assert_eq!(run.stdout.wait_for("checked\n"), "up\ntwo\none\nchecked\n");
    on_host(&project, "cp .git/config new; mv new .git/config");
    run.finish().assert_says(125, &[".git/config was replaced"]);
    on_host(&project, "git config a.b c");
}

fn placeholders_stay_for_the_last_run_and_go_after_kill_9(backend: Backend) {
    let project = repository(
        "rm -r .git/hooks; echo A=1 >.env; git add .; git commit -qm two; echo A=hunter2 >.env",
    );
    let state = || {
        on_host(
            &project,
            "ls -A .git; git --no-optional-locks status --short; find ../state -name 'covers-*'",
        )
    };
    shell(&project, "mkdir state");
    make_writable(&project);
    let before = state();
    let script = "echo up; read -r line; try 'echo x >.git/commondir'; try 'touch .git/hooks/x'
        git status --short; echo checked; read -r line";
    let mut runs = [(); 2].map(|()| {
        let run = start(backend, &project, &[], script);
        run.stdout.wait_for("up\n");
        run
    });
    runs[0].finish();
    runs[1].write("go\n");
    assert_eq!(runs[1].stdout.wait_for("checked\n"), "up\nchecked\n");
    runs[1].signal(Signal::KILL);
    eventually("the folder to be as it was", || (state() == before).then_some(()));
}

fn files_that_tools_run_by_themselves_are_named_at_the_end(backend: Backend) {
    let project = repository(
        "mkdir .vscode same; echo 'use nix' | tee .envrc >same/.envrc; echo {} | tee .vscode/settings.json >package.json
         touch lint.sh alias.sh; echo 'sh \"$(git rev-parse --show-toplevel)\"/lint.sh' >.git/hooks/pre-push; git config alias.x '!./alias.sh'",
    );
    let script = r#"echo ./mine | tee -a .envrc lint.sh >alias.sh; touch same/.envrc; echo {} >.vscode/tasks.json; echo two >file
        echo '{"name": "a"}' >package.json; echo '{"scripts": {"prepare": "./mine"}}' >same/package.json
        git init -q plain; git init -q new; echo ./mine >new/.git/hooks/post-checkout
        git init -q --bare .git/modules/later; git -C .git/modules/later config core.fsmonitor ./mine
        mkdir .git/rebase-merge; echo 'exec ./mine' >.git/rebase-merge/git-rebase-todo
        touch same/hb-policy.toml; odd=$(printf 'a\033b'); mkdir $odd; touch $odd/.envrc
        ln -sf /home/me/.bashrc .git/COMMIT_EDITMSG; echo up; sleep 600"#;
    let mut run = start(backend, &project, &[], script);
    run.stdout.wait_for("up\n");
    run.signal(Signal::TERM);
    let done = run.finish();
    done.assert_says(143, &["new or changed"]);
    let mut named: Vec<_> = done
        .stderr
        .split_once("new or changed")
        .unwrap()
        .1
        .lines()
        .skip(1)
        .map(str::trim)
        .collect();
    named.sort_unstable();
    let mut expected = vec![
        ".envrc",
        ".git/COMMIT_EDITMSG",
        ".git/modules/later/config",
        ".git/rebase-merge/git-rebase-todo",
        ".vscode/tasks.json",
        r"a\u{1b}b/.envrc",
        "alias.sh",
        "lint.sh",
        "new/.git/hooks/post-checkout",
        "same/hb-policy.toml",
        "same/package.json",
    ];
    // That link does not come back from another machine.
    expected.retain(|path| !backend.is_remote() || *path != ".git/COMMIT_EDITMSG");
    assert_eq!(named, expected);
}

fn path_that_is_swapped_during_the_start_starts_nothing(backend: Backend) {
    let project = repository("git init -q nested");
    // This is what bubblewrap would mount if another run made a link of that folder for a moment.
    let swap = r#"#!/bin/sh
        for word; do shift; case $word in */work/nested) word=$word/../../elsewhere; esac; set -- "$@" "$word"; done
        exec /usr/bin/bwrap "$@""#;
    shell(&project, "cp -a work/nested elsewhere");
    let path = crate::backend::fake_bwrap(&project, swap);
    let mut command =
        backend.wrapped(&project, &["env", &path], &["--work", "work:rw"], &["echo", "started"]);
    let done = Running::start(&mut command).finish();
    done.assert_says(125, &["nested changed while the sandbox was being set up"]);
    assert_eq!(done.stdout, "");
}
