//! Real package managers install through the proxy with no question, and keep their caches in a home.

use hb_tests::{Project, Running, Scripted};

use crate::any_program::on_usual_ports;
use crate::backend::{Backend, make_writable, shell};

crate::cases![
    cargo_from_rustup_fetches_and_builds where Backend::is_own_bubblewrap,
    go_from_the_home_folder_fetches_and_builds where Backend::is_plain_bubblewrap,
    npm_installs_and_audits where Backend::is_plain_bubblewrap,
    maven_fetches where Backend::is_plain_bubblewrap,
];

const FLAGS: [&str; 3] = ["--work=app:rw", "--tools", "--home=app"];

/// Runs `index` in the folder that is served at `https://shop.test/files/`, and `app` in the work folder.
fn project(policy: &str, index: &str, app: &str) -> (Project, Scripted) {
    let (project, parent) = on_usual_ports(policy);
    shell(
        &project,
        &format!("mkdir app; (cd app; {app}); cd {}; {index}", project.shop.git_folder().display()),
    );
    make_writable(&project);
    (project, parent)
}

/// Runs `script` twice. The second time, all that it needs must be in the home.
#[track_caller]
fn assert_fetches_once(project: &Project, mut run: impl FnMut() -> Running, expected: &str) {
    let done = run().finish();
    assert!(done.status == 0 && done.stdout.contains(expected), "{done:?}");
    let requests = project.shop.requests().len();
    let done = run().finish();
    assert!(done.status == 0 && done.stdout.contains(expected), "{done:?}");
    assert!(requests > 0 && project.shop.requests().len() == requests, "{:?}", project.shop.log());
}

fn cargo_from_rustup_fetches_and_builds(backend: Backend) {
    let index = r#"mkdir -p teapot-1.0.0/src te/ap; echo 'pub const N: u8 = 42;' >teapot-1.0.0/src/lib.rs
        printf '[package]\nname="teapot"\nversion="1.0.0"' >teapot-1.0.0/Cargo.toml; tar czf teapot.crate teapot-1.0.0
        echo '{"dl": "https://shop.test/files/{crate}.crate"}' >config.json
        printf '{"name":"teapot","vers":"1.0.0","deps":[],"features":{},"cksum":"%s"}' $(sha256sum teapot.crate | cut -c1-64) >te/ap/teapot"#;
    let app = r#"mkdir src .cargo; echo 'fn main() { println!("{}", teapot::N) }' >src/main.rs
        printf '[package]\nname="app"\nedition="2021"\n[dependencies]\nteapot={version="1",registry="shop"}' >Cargo.toml
        echo 'registries.shop.index = "sparse+https://shop.test/files/"' >.cargo/config.toml"#;
    let (project, _parent) = project("read_only = ['shop.test']", index, app);
    let home = std::env::home_dir().unwrap();
    let run =
        || Running::start(backend.command(&project, &FLAGS, &["cargo", "run"]).env("HOME", &home));
    assert_fetches_once(&project, run, "42\n");
}

fn go_from_the_home_folder_fetches_and_builds(backend: Backend) {
    let index = "mkdir -p shop.test/teapot/@v shop.test/teapot@v1.0.0; v=shop.test/teapot/@v/v1.0.0; echo '{\"Version\":\"v1.0.0\"}' >$v.info
        echo 'module shop.test/teapot' | tee $v.mod >shop.test/teapot@v1.0.0/go.mod
        echo 'package teapot; const N = 42' >shop.test/teapot@v1.0.0/a.go
        python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], \"w\"); [z.write(f) for f in sys.argv[2:]]; z.close()' $v.zip shop.test/teapot@v1.0.0/*";
    let app = "printf 'module app\ngo 1.19\nrequire shop.test/teapot v1.0.0\n' >go.mod
        echo 'package main; import \"shop.test/teapot\"; func main() { println(teapot.N) }' >main.go
        root=$(/usr/bin/go env GOROOT); mkdir -p ../me/sdk/go/bin; cd ../me/sdk/go; cp $root/bin/go bin; ln -s $root/pkg $root/src .";
    let (project, _parent) = project("read_only = ['shop.test']", index, app);
    let script =
        "which go; GOFLAGS=-mod=mod GOSUMDB=off GOPROXY=https://shop.test/files go run . 2>&1";
    let path = format!("{}:/usr/bin", project.path("me/sdk/go/bin").display());
    let run = || {
        Running::start(backend.command(&project, &FLAGS, &["sh", "-c", script]).env("PATH", &path))
    };
    assert_fetches_once(&project, run, "42\n");
    assert!(run().finish().stdout.contains("/me/sdk/go/bin/go\n"));
}

fn npm_installs_and_audits(backend: Backend) {
    let index = r#"mkdir package; echo '{"name":"teapot","version":"1.0.0"}' >package/package.json; echo 'console.log(42)' >package/index.js
        tar czf teapot.tgz package
        echo '{"name":"teapot","versions":{"1.0.0":{"name":"teapot","version":"1.0.0","dist":{"tarball":"https://shop.test/files/teapot.tgz"}}}}' >teapot"#;
    let app = r#"echo '{"dependencies":{"teapot":"1"}}' >package.json"#;
    let (project, _parent) = project("use = [{ preset = 'npm', site = 'shop.test' }]", index, app);
    let script = "export npm_config_registry=https://shop.test/files/ npm_config_update_notifier=false; unset NODE_EXTRA_CA_CERTS
        npm install --no-audit --cafile /etc/ssl/certs/ca-certificates.crt && npm audit --registry https://shop.test/ && node node_modules/teapot";
    let done = backend.run(&project, &FLAGS, script);
    assert!(
        done.stdout.ends_with("found 0 vulnerabilities\n42\n")
            && !done.stderr.contains("no-approver"),
        "{done:?}"
    );
    assert!(project.shop.log().concat().contains("POST /-/npm/v1/security/advisories/bulk"));
}

fn maven_fetches(backend: Backend) {
    let parent = "<groupId>test</groupId><artifactId>teapot</artifactId><version>1</version>";
    let pom = |rest: &str| {
        format!(
            "<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>{rest}</project>"
        )
    };
    let index =
        format!("mkdir -p test/teapot/1; echo '{}' >test/teapot/1/teapot-1.pom", pom(parent));
    let repository = "<repositories><repository><id>central</id><url>https://shop.test/files</url></repository></repositories>";
    let app = format!(
        "echo '{}' >pom.xml",
        pom(&format!(
            "<parent>{parent}<relativePath/></parent><artifactId>app</artifactId>{repository}"
        ))
    );
    let (project, _parent) = project("read_only = ['shop.test']", &index, &app);
    assert_fetches_once(
        &project,
        || backend.start(&project, &FLAGS, "mvn --batch-mode validate"),
        "BUILD SUCCESS",
    );
}
