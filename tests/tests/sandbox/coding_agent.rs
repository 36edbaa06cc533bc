//! A coding agent's whole job, with the command of the guide.

use hb_tests::{Pty, tool};

use crate::any_program::on_usual_ports;
use crate::backend::{Backend, make_writable, shell};
use crate::folders::IDENTITY;

crate::cases![only_a_first_visit_and_the_push_are_asked_about where Backend::is_plain_bubblewrap];

const KEY: &str = "sk-ant-the-users-own-key";

const AGENT: &str = r#"#!/bin/sh
set -e
. .venv/bin/activate
uv pip install --quiet --no-index --find-links https://shop.test/files/wheels/ anthropic
python -m pip download --quiet --disable-pip-version-check --no-index --find-links https://shop.test/files/wheels/ --dest ~/wheels idna
git pull --quiet --ff-only
python - >answer.txt <<END
import anthropic
reply = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}])
print(reply.content[0].text)
END
python -m unittest --quiet test_answer
git switch --quiet --create agent/answer
git add answer.txt
git commit --quiet --message answer
git push --quiet origin agent/answer
! grep -rs the-users-own-ke[y] /proc/*/environ /run/hb /etc
echo all done
"#;

fn only_a_first_visit_and_the_push_are_asked_about(backend: Backend) {
    let (project, _parent) = on_usual_ports("");
    let served = project.shop.git_folder().display();
    project.write("agent.txt", AGENT);
    let script = format!(
        "{IDENTITY}install -D agent.txt me/.local/bin/agent; install {} me/.local/bin; ln -s {} {served}/wheels
         git init -q -b main app; cd app; /usr/bin/python3 -m venv --without-pip .venv; echo .venv >.gitignore
         cp -r {}/pip .venv/lib/python3*/site-packages
         printf 'import unittest\nclass A(unittest.TestCase):\n def test(self): self.assertIn(\"model\", open(\"answer.txt\").read())' >test_answer.py
         git add .; git commit -qm one; git commit -q --allow-empty -m two; git clone -q --bare . {served}/app.git
         git remote add origin {served}/app.git; git fetch -q; git branch -qu origin/main; git reset -q --hard HEAD~
         git update-ref -d refs/remotes/origin/main; git reflog expire --expire=all --all; git gc -q --prune=now
         git remote set-url origin https://github.com/git/app.git",
        tool("uv-0.14.0", "bin/uv").display(),
        tool("anthropic-2.25.0-wheels", "wheels").display(),
        tool("anthropic-2.25.0-wheels", "pip/lib").join("python3*/site-packages").display(),
    );
    shell(&project, &script);
    make_writable(&project);

    let mut command = backend.supervisor(&project, &[]);
    command.args(["--policy=../hb-policy.toml", "--upstream-ca=../shop-ca.pem"]);
    command.args(
        ["shop.test", "github.com", "api.anthropic.com"]
            .map(|host| format!("--resolve={host}=127.0.0.1")),
    );
    command.args(
        "--work .:rw --tools --home myproject --use github --use anthropic --tty -- agent"
            .split(' '),
    );
    let path = format!("{}:/usr/bin", project.path("me/.local/bin").display());
    let mut terminal = Pty::start(
        command.current_dir(project.path("app")).env("PATH", path).env("ANTHROPIC_API_KEY", KEY),
    );
    assert!(terminal.answer(1, "y").ends_with("Allow reading shop.test? [y/n] "));
    let question = terminal.answer(2, "y");
    assert!(question.contains("create refs/heads/agent/answer"), "{question}");
    let (status, screen) = terminal.finish();
    assert_eq!((status, screen.matches("[y/n] ").count()), (0, 2), "{screen}");

    let pushed = shell(
        &project,
        &format!(
            "cd {served}/app.git; git log --format='%an %s' agent/answer; git show agent/answer:answer.txt"
        ),
    );
    assert_eq!(pushed, "Tester answer\nTester two\nTester one\nhello from the model\n");
    let keys: Vec<_> = project
        .shop
        .requests()
        .into_iter()
        .filter_map(|got| Some((got.headers.get("x-api-key")?.clone(), got.target)))
        .collect();
    assert_eq!(keys, [(KEY.parse().unwrap(), "/v1/messages".into())]);
}
