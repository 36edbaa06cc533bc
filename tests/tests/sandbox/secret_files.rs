//! The files of a work folder that are hidden from the workload, and `--expose`.

use hb_tests::{Project, Running, binary};

use crate::backend::{Backend, make_writable, shell};
use crate::repositories::{PRELUDE, contents, inside, on_host, repository, start};

crate::cases![
    secret_files_give_a_read_error_and_are_named_once,
    secret_file_is_readable_only_if_its_exact_content_is_at_head,
    looking_at_a_repository_runs_nothing_that_it_configures,
    git_shows_its_configuration_and_logs_without_credentials,
    one_run_cannot_uncover_a_secret_for_the_next,
    secret_that_the_host_replaces_ends_the_run,
    expose_lifts_the_protection_of_its_path_alone,
    expose_refuses_a_missing_path_a_link_and_hbs_own_files,
    state_of_another_proxy_cannot_be_read,
];

const READ_ONLY: [&str; 2] = ["--work", "work"];

const KEY: &str = r"printf -- '-----BEGIN PRIVATE KEY-----\nhunter2\n'";

/// Prints each file in the folder, but for git's, that can be read.
const READABLE: &str =
    "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort | while read -r file; do
      if cat \"$file\" >/dev/null 2>&1; then echo \"$file\"; fi
    done";

fn secret_files_give_a_read_error_and_are_named_once(backend: Backend) {
    let by_name = [
        ".env.production",
        ".git-credentials",
        ".netrc",
        ".npmrc",
        ".pypirc",
        "app/prod.env",
        "home/.aws/credentials",
        "home/.kube/config",
        "id_ed25519",
    ];
    let project = repository(&format!(
        "mkdir -p app home/.aws home/.kube other; for file in {}; do echo hunter2 >$file; done
         {KEY} >app/tls.pem; {KEY} >deploy; ln .netrc hard-link; echo hunter2 >app/values; ln -s values app/.env
         echo hunter2 >other/token; echo \"secret = [{{ site = 'a.test', header = 'x-a', file = 'token' }}]\" >other/hb-policy.toml
         echo A= >.env.example; echo public >id_ed25519.pub; echo -----BEGIN CERTIFICATE----- >app/ca.pem; git branch fix.env",
        by_name.join(" ")
    ));
    let others = ["app/tls.pem", "deploy", "hard-link", "app/values", "other/token"];
    for work in ["work", "work:rw"] {
        let script = format!(
            "{READABLE}; git log -1 --format=%s fix.env; grep -rs hunter2 .; cat .npmrc 2>&1"
        );
        let done = backend.run(&project, &["--work", work], &script);
        let readable =
            "./.env.example\n./app/ca.pem\n./file\n./id_ed25519.pub\n./other/hb-policy.toml\n";
        assert_eq!(done.stdout, format!("{readable}one\ncat: .npmrc: Permission denied\n"));
        let mut named: Vec<_> = done.stderr.lines().skip(1).map(str::trim).collect();
        let mut expected = [by_name.as_slice(), &others].concat();
        named.sort_unstable();
        expected.sort_unstable();
        assert_eq!(named, expected);
        done.assert_says(1, &["--expose"]);
    }
}

fn secret_file_is_readable_only_if_its_exact_content_is_at_head(backend: Backend) {
    let project = repository(
        "mkdir packed; for name in same changed unnoticed example; do echo A=$name >.env.$name; done; echo A=deep >packed/.npmrc
         git add .; git commit -qm two; git gc -q; cp .env.example .env.copy
         echo A=hunter2 >.env.changed; git update-index --assume-unchanged .env.unnoticed; echo A=hunter2 >.env.unnoticed
         echo A=staged >.env.staged; git add .env.staged
         git init -q --object-format=sha256 wide; cd wide; echo A=1 >.env; git add .; git commit -qm one; echo A=2 >.env.new",
    );
    let before = contents(&project);
    let done = backend.run(&project, &READ_ONLY, &format!("{READABLE}; git diff --stat"));
    let expected =
        "./.env.copy\n./.env.example\n./.env.same\n./file\n./packed/.npmrc\n./wide/.env\n";
    assert_eq!((done.status, done.stdout.as_str()), (0, expected), "{done:?}");
    done.assert_says(0, &["can get them from git", "fresh clone:\n  .env.staged\n"]);
    assert_eq!(contents(&project), before);
}

fn looking_at_a_repository_runs_nothing_that_it_configures(backend: Backend) {
    let project = repository(
        r#"echo A=1 | tee .env .npmrc >/dev/null; echo '* filter=x' >.gitattributes; git add .; git commit -qm two
           git config uploadpack.allowFilter true; git clone -q --filter=tree:0 --no-checkout "file://$PWD" partial; echo A=1 >partial/.env
           echo A=2 >.env; mkdir bin; printf '#!/bin/sh\ntouch %s/ran\nexit 1\n' $HOME >bin/git; chmod +x bin/git
           for name in core.fsmonitor filter.x.clean filter.x.smudge core.pager; do git config $name $PWD/bin/git; done
           git -C partial config remote.origin.uploadpack $PWD/bin/git
           cp bin/git .git/hooks/post-index-change; touch -d tomorrow file"#,
    );
    let mut command = backend.command(
        &project,
        &["--work", "work:rw"],
        &["sh", "-c", "cat .npmrc .env partial/.env"],
    );
    command.env("PATH", format!("{}:/usr/bin:/bin", project.path("work/bin").display()));
    assert_eq!(Running::start(&mut command).finish().stdout, "A=1\n");
    assert!(!project.path("ran").exists());
}

fn git_shows_its_configuration_and_logs_without_credentials(backend: Backend) {
    let project = repository(
        r#"git remote add origin https://me:hunter2@git.test/a.git; git config remote.origin.pushurl 'https://git.test/a.git?token=hunter2'
           git config http.https://git.test/.extraHeader 'AUTHORIZATION: basic hunter2'; git config http.proxy me:hunter2@proxy.test:1
           git config url.https://hunter2@git.test/.insteadOf short:; git config sendemail.smtpPass hunter2
           git config credential.helper '!echo password=hunter2'; git config include.path more; git config user.name Me
           printf '[github]\ntoken = hunter2\n' >.git/more; cp .git/config .git/config.bak
           git init -q nested; echo '# url = https://hunter2@git.test/old' >>nested/.git/config
           GIT_REFLOG_ACTION='pull https://me:hunter2@git.test/a.git' git commit -q --allow-empty -m two
           echo "$(git rev-parse HEAD)		branch 'main' of https://hunter2@git.test/a" >.git/FETCH_HEAD"#,
    );
    let config = on_host(&project, "cat .git/config");
    let script = "grep -r hunter2 .; git remote get-url origin; git config user.name; git ls-remote --get-url short:b";
    let expected = "https://git.test/a.git\nMe\nhttps://git.test/b\n";
    let done = backend.run(&project, &READ_ONLY, script);
    assert_eq!(done.stdout, expected);
    done.assert_says(0, &["without their credentials", ".git/config", ".git/logs/HEAD"]);
    let script = format!(
        "{script}; try 'echo >>.git/config'; git commit -q --allow-empty -m three; git fetch -q . main"
    );
    let done = inside(backend, &project, &script);
    assert_eq!((done.status, done.stdout.as_str()), (0, expected), "{done:?}");
    assert_eq!(on_host(&project, "cat .git/config"), config);
    assert_eq!(
        on_host(&project, "git reflog -2 --format=%gs; git log -1 --format=%s FETCH_HEAD"),
        "commit: three\npull https://me:hunter2@git.test/a.git: two\nthree\n"
    );
}

fn one_run_cannot_uncover_a_secret_for_the_next(backend: Backend) {
    let project = repository(
        "mkdir .aws moved closed deep; for file in .aws/credentials moved/.env closed/.env deep/.env; do echo hunter2 >$file; done",
    );
    let script = r#"try 'mv .aws plain'; try 'mv moved/.env plain'; try 'ln moved/.env plain'; mv moved elsewhere
        perl -e 'for (1..25) { mkdir "up" or die; rename "deep", "up/" . "d" x 200 or die; rename "up", "deep" }'; echo done; chmod 444 closed"#;
    assert_eq!(inside(backend, &project, script).stdout, "done\n");
    let script = "chmod 755 closed; grep -rs hunter2 . | wc -l; ls -d elsewhere";
    assert_eq!(inside(backend, &project, script).stdout, "0\nelsewhere\n");
    shell(&project, "chmod 755 work/closed; rm -r work");
}

fn secret_that_the_host_replaces_ends_the_run(backend: Backend) {
    let project = repository("echo hunter1 | tee .env .npmrc");
    let mut run = backend.start(
        &project,
        &READ_ONLY,
        "echo up; read -r line; cat .env || echo closed; sleep 600",
    );
    run.stdout.wait_for("up\n");
    on_host(&project, "echo hunter2 >.env; rm .npmrc");
    run.write("go\n");
    run.stdout.wait_for("closed\n");
    on_host(&project, "mv .env .env~; echo hunter3 >.env");
    run.finish().assert_says(125, &[".env was replaced"]);
}

fn expose_lifts_the_protection_of_its_path_alone(backend: Backend) {
    let project = repository(
        "mkdir app; for file in .env .npmrc app/.env app/id_rsa; do echo hunter2 >$file; done; touch .git/hooks/pre-push
         git remote add origin https://me:hunter2@git.test/a.git",
    );
    let script = format!(
        "{READABLE}; git remote get-url origin; try 'git config a.b c'; try 'touch .git/hooks/new'; try 'echo >>.git/hooks/pre-push'"
    );
    let run = |flags: &[&str]| start(backend, &project, flags, &script).finish();
    let done = run(&[
        "--expose",
        "work/.env",
        "--expose",
        "app",
        "--expose",
        "/workspace/.git/hooks/pre-push",
    ]);
    assert_eq!(
        done.stdout,
        "./.env\n./app/.env\n./app/id_rsa\n./file\nhttps://git.test/a.git\ncould: echo >>.git/hooks/pre-push\n"
    );
    done.assert_says(0, &["\n  .npmrc\n", "new or changed", "\n  .git/hooks/pre-push\n"]);
    assert!(!done.stderr.contains(".env"), "{done:?}");
    assert_eq!(
        run(&["--expose-dotenv", "--expose", ".git/config"]).stdout,
        "./.env\n./app/.env\n./file\nhttps://me:hunter2@git.test/a.git\ncould: git config a.b c\n"
    );
    let done = run(&["--expose", "work"]);
    assert_eq!(
        (done.stdout.matches("./").count(), done.stdout.matches("could").count()),
        (5, 3),
        "{done:?}"
    );
}

fn expose_refuses_a_missing_path_a_link_and_hbs_own_files(backend: Backend) {
    let project = Project::new("");
    shell(&project, "ln -s . planted; mkdir -p state/runs");
    make_writable(&project);
    for (path, said) in [
        ("absent", "no such path"),
        ("/usr", "no such path"),
        ("planted", "the link"),
        ("hb-policy.toml", "hb's own files"),
        ("state/runs", "hb's own files"),
    ] {
        let done = backend.run(&project, &["--work", ".:rw", "--expose", path], "echo started");
        done.assert_says(125, &[said, "help:"]);
        assert_eq!(done.stdout, "");
    }
    let script = format!("{PRELUDE}try 'echo >>hb-policy.toml'; ls -A state");
    assert_eq!(backend.run(&project, &["--work", ".:rw", "--expose", "."], &script).stdout, "");
}

fn state_of_another_proxy_cannot_be_read(backend: Backend) {
    let project = repository("");
    for state in ["work/state", "work"] {
        let mut command = project.command(binary("hb-proxy"));
        command.args(["serve", "--listen", "127.0.0.1:0", "--blocked", "a.test", "--state", state]);
        let serving = Running::start(&mut command);
        let ready: serde_json::Value =
            serde_json::from_str(&serving.stdout.wait_for("\n")).unwrap();
        shell(&project, &format!("curl -s -x {} http://a.test/hunter2", ready["listen"]));
    }
    shell(
        &project,
        "grep -q a.test work/audit.jsonl work/state/audit.jsonl; cp work/audit.jsonl work/copy.jsonl",
    );
    make_writable(&project);
    let script =
        "grep -rls -e 'PRIVATE KEY' -e a.test .; try 'echo >>state/answers.jsonl'; cat file";
    assert_eq!(start(backend, &project, &["--expose", "work"], script).finish().stdout, "one\n");
}
