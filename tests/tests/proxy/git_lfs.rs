//! The uploads of Git LFS are one question, which covers those objects and nothing else.

use hb_tests::Project;
use serde_json::json;

use crate::git_pushes::Repository;

const PRESET: &str = "use = [{ preset = 'git', site = 'shop.test:TLS' }]\nOPEN_SHOP";
const LFS_TYPE: &str = "Content-Type: application/vnd.git-lfs+json\r\n";

/// The SHA-256 of `hello`.
const HELLO: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

fn commit_five_files(repository: &Repository) {
    repository.git(
        "git lfs install; git lfs track '*.bin'; for n in 1 2 3 4 5; do echo file $n >$n.bin; done
         git add .; git commit -qm files",
    );
}

fn push_with_two_questions(repository: &mut Repository) {
    let mut push = repository.start("git push origin main");
    let hold = repository.approve_next();
    let preview = hold["preview"].as_str().unwrap();
    assert!(
        preview.starts_with("Git LFS: uploads 5 files, 35 bytes in all, for refs/heads/main\n"),
        "{preview}"
    );
    assert!(
        preview.contains(&repository.git("sha256sum 3.bin | cut -c1-64"))
            && hold["once_only"] == true
    );
    assert!(
        repository.approve_next()["preview"]
            .as_str()
            .unwrap()
            .starts_with("git push: updates 1 ref")
    );
    push.finish().assert_says(0, &[]);
}

#[test]
fn five_files_are_one_question_and_a_clone_gets_them_with_none() {
    let mut repository = Repository::new(PRESET);
    commit_five_files(&repository);
    push_with_two_questions(&mut repository);
    let uploads: Vec<_> = repository
        .project
        .audit("state/audit.jsonl")
        .into_iter()
        .filter(|line| line["method"] == "PUT" && line["event"] == "request")
        .collect();
    assert!(
        uploads.len() == 5
            && uploads.iter().all(|line| line["write"]["hold"] == uploads[0]["write"]["hold"]
                && line["write"]["allow"] == true)
    );
    let url = repository.project.shop.https("/git/app.git");
    assert_eq!(
        repository.git(&format!("git clone -q {url} ../clone; cat ../clone/4.bin")),
        "file 4"
    );
}

#[test]
fn with_no_preset_and_a_login_that_the_server_must_ask_for_it_is_still_one_question() {
    // Git LFS lists the remote's refs first, which takes a POST as any fetch does.
    let fetches =
        "[[rule]]\nsite = 'shop.test:TLS'\npath = '/**/git-upload-pack'\naction = 'allow'";
    let mut repository = Repository::new(&format!("{}{fetches}", Project::READ_ONLY));
    commit_five_files(&repository);
    std::fs::write(repository.project.shop.git_folder().join("needs-login"), "").unwrap();
    repository.git("git config credential.helper '!printf \"username=a\\npassword=b\\n\"; true'");
    push_with_two_questions(&mut repository);
    assert!(!repository.project.shop.log().concat().contains("/locks/verify"));
}

/// Has the user approve the upload of `hello`.
fn approve_hello(repository: &mut Repository) {
    let batch = json!({ "operation": "upload", "objects": [{ "oid": HELLO, "size": 5 }] });
    let url = repository.project.shop.https("/git/app.git/info/lfs/objects/batch");
    let mut wire = repository.proxy.send("POST", &url, LFS_TYPE, &batch.to_string());
    repository.approve_next();
    assert_eq!(wire.reply().status, 200);
}

#[track_caller]
fn assert_asked(repository: &mut Repository, method: &str, url: &str, headers: &str, body: &str) {
    let before = repository.project.shop.requests().len();
    let mut wire = repository.proxy.send(method, url, headers, body);
    repository.control.settle_next(json!({ "allow": false }), "denied");
    wire.reply().assert_refused(403, "denied");
    assert_eq!(repository.project.shop.requests().len(), before);
}

#[test]
fn approval_covers_only_that_content_at_the_url_that_the_server_names() {
    let mut repository = Repository::new(PRESET);
    let base = repository.project.shop.https("/git/app.git/info/lfs");
    let upload = format!("{base}/content/{HELLO}");
    assert_asked(&mut repository, "PUT", &upload, "", "hello");
    approve_hello(&mut repository);
    assert_asked(&mut repository, "PUT", &upload, "", "hullo");
    assert_asked(&mut repository, "POST", &upload, "", "hello");
    assert_asked(&mut repository, "PUT", &upload, "X-HTTP-Method-Override: DELETE\r\n", "hello");
    assert_asked(&mut repository, "PUT", &format!("{base}/other/{HELLO}"), "", "hello");
    let verification = json!({ "oid": HELLO, "size": 5, "delete": true }).to_string();
    assert_asked(&mut repository, "POST", &format!("{base}/verify"), LFS_TYPE, &verification);
    assert_eq!(repository.proxy.send("PUT", &upload, "", "hello").reply().status, 200);
    assert_asked(&mut repository, "PUT", &upload, "", "hello");
}

#[test]
fn server_may_name_another_sites_storage_but_not_any_request_there() {
    let mut repository = Repository::new(&format!("read_only = ['localhost:TLS']\n{PRESET}"));
    let storage =
        format!("https://localhost:{}/git/bucket/info/lfs", repository.project.shop.tls_port);
    std::fs::write(repository.project.shop.git_folder().join("storage-url"), &storage).unwrap();
    approve_hello(&mut repository);
    let upload = format!("{storage}/content/{HELLO}");
    for own_login in ["Authorization: Bearer mine\r\n", "X-Ticket: mine\r\n"] {
        assert_asked(&mut repository, "PUT", &upload, own_login, "hello");
    }
    assert_eq!(
        repository.proxy.send("PUT", &upload, "X-Ticket: given\r\n", "hello").reply().status,
        200
    );
    let verification = json!({ "oid": HELLO, "size": 5 }).to_string();
    assert_asked(&mut repository, "POST", &format!("{storage}/verify"), LFS_TYPE, &verification);

    repository.project.write("token", "a-long-token");
    let secret = "[[secret]]\nsite = 'localhost:TLS'\nuser = 'me'\nfile = 'token'";
    for guard in [secret, "[[rule]]\nsite = 'localhost:TLS'\naction = 'hold'"] {
        repository.project.set_policy(&format!("read_only = ['localhost:TLS']\n{PRESET}{guard}"));
        repository.control.call("reload", json!({})).unwrap();
        approve_hello(&mut repository);
        assert_asked(&mut repository, "PUT", &upload, "", "hello");
    }
}
