//! A push with the real git is one question, which names its refs.

use hb_tests::{Control, Project, Running};
use serde_json::{Value, json};

use crate::{CONTROL, Proxy};

/// A repository `app`, whose remote is at the shop, with `main` and `old` already there.
pub struct Repository {
    pub project: Project,
    pub proxy: Proxy,
    pub control: Control,
}

impl Repository {
    pub fn new(policy: &str) -> Self {
        let project = Project::new(policy);
        let proxy = Proxy::start(&project, &CONTROL);
        let repository = Self { control: project.control(), project, proxy };
        let shop = &repository.project.shop;
        std::fs::create_dir(repository.project.path("app")).unwrap();
        repository.git(&format!(
            "git init -q --bare -b main {bare}; git -C {bare} config receive.advertisePushOptions true
             git init -q -b main; git commit -q --allow-empty -m one; git push -q {bare} main main:old
             git remote add origin {}",
            shop.https("/git/app.git"),
            bare = shop.git_folder().join("app.git").display(),
        ));
        repository
    }

    pub fn start(&self, script: &str) -> Running {
        let mut shell = self.project.command("sh");
        shell
            .args(["-ec", script])
            .current_dir(self.project.path("app"))
            .env("HOME", self.project.folder());
        shell
            .env("https_proxy", format!("http://{}", self.proxy.address))
            .env("GIT_SSL_CAINFO", &self.proxy.ca);
        for role in ["AUTHOR", "COMMITTER"] {
            shell
                .env(format!("GIT_{role}_NAME"), "Tester")
                .env(format!("GIT_{role}_EMAIL"), "tester@shop.test");
        }
        Running::start(&mut shell)
    }

    #[track_caller]
    pub fn git(&self, script: &str) -> String {
        let done = self.start(script).finish();
        done.assert_says(0, &[]);
        done.stdout.trim().into()
    }

    /// The refs of the remote, each with its commit.
    pub fn remote_refs(&self) -> String {
        self.git(&format!("git -C {}/app.git show-ref", self.project.shop.git_folder().display()))
    }

    pub fn approve_next(&mut self) -> Value {
        self.control.settle_next(json!({ "allow": true }), "sent")
    }

    fn pushes_at_origin(&self) -> usize {
        self.project.shop.requests().iter().filter(|got| got.method == "POST").count()
    }
}

#[test]
fn preview_has_each_ref_with_its_commits_and_marks_creations_and_deletions() {
    let mut repository = Repository::new(Project::READ_ONLY);
    let old = repository.git("git rev-parse main");
    let new = repository.git("git commit -q --amend --allow-empty -m forced; git rev-parse main");
    let before = repository.remote_refs();
    let script = "git push --force -o ci.skip origin main main:topic :old";
    let mut push = repository.start(script);
    let hold = repository.control.settle_next(json!({ "allow": false }), "denied");
    let expected = format!(
        "git push: deletes 1 ref, updates 1 ref, creates 1 ref, has 1 push option\n\
         DELETE refs/heads/old {old} -> (none)\nupdate refs/heads/main {old} -> {new}\n\
         create refs/heads/topic (none) -> {new}\npush option: ci.skip"
    );
    assert_eq!(
        (hold["preview"].as_str().unwrap(), &hold["once_only"]),
        (expected.as_str(), &json!(true))
    );
    push.finish().assert_says(1, &["403"]);
    assert_eq!((repository.remote_refs(), repository.pushes_at_origin()), (before, 0));

    let mut push = repository.start(script);
    repository.approve_next();
    push.finish().assert_says(0, &[]);
    assert_eq!(repository.remote_refs(), format!("{new} refs/heads/main\n{new} refs/heads/topic"));
}

#[test]
fn push_of_70_mb_is_one_question_and_gits_probe_never_leaves() {
    let mut repository = Repository::new(Project::READ_ONLY);
    let add = "git config core.compression 0; head -c 70000000 /dev/urandom >large; git add large; git commit -qm large";
    let new = repository.git(&format!("{add}; git rev-parse main"));
    let mut push = repository.start("git push origin main");
    let hold = repository.control.next("hold");
    assert!(
        hold["size"].as_u64().unwrap() > 70_000_000
            && hold["preview"].as_str().unwrap().contains(&new)
    );
    let detail = repository.control.call("detail", json!({ "id": hold["id"] })).unwrap();
    assert_eq!(
        detail["omitted_bytes"].as_u64().unwrap() + (1 << 20),
        hold["size"].as_u64().unwrap()
    );
    assert_eq!(repository.pushes_at_origin(), 0);
    repository.control.answer(&hold, true).unwrap();
    push.finish().assert_says(0, &[]);
    assert!(repository.remote_refs().starts_with(&new));
    assert_eq!(repository.pushes_at_origin(), 1);
}

#[test]
fn push_past_its_limit_is_refused_with_the_key_to_raise() {
    let repository =
        Repository::new(&format!("limits.hold_push_bytes = 1000\n{}", Project::READ_ONLY));
    repository.git("head -c 5000 /dev/urandom >file; git add file; git commit -qm file");
    repository.start("git push origin main").finish().assert_says(1, &["413"]);
    repository.proxy.process.stderr.wait_for("hold_push_bytes");
    assert_eq!(repository.pushes_at_origin(), 0);
}

#[test]
fn refs_rule_lets_a_push_to_its_branches_pass_but_no_other_and_no_deletion_or_option() {
    let rule = "[[rule]]\nsite = 'shop.test:TLS'\nrefs = ['refs/heads/agent/*']\naction = 'allow'";
    let mut repository = Repository::new(&format!("{}{rule}", Project::READ_ONLY));
    repository.git("head -c 3000000 /dev/urandom >file; git add file; git commit -qm file; git push origin main:agent/a");
    let allowed = repository.remote_refs();
    assert!(allowed.contains("refs/heads/agent/a"));
    for refs in ["main main:agent/b", ":agent/a", "-o merge main:agent/b"] {
        let mut push = repository.start(&format!("git push origin {refs}"));
        repository.control.settle_next(json!({ "allow": false }), "denied");
        push.finish().assert_says(1, &["403"]);
    }
    assert_eq!((repository.remote_refs(), repository.pushes_at_origin()), (allowed, 1));
}
