//! The system's programs find their files and trust the run's CA, and get no secret of the host.

use hb_tests::{Project, Running, Shop};

use crate::any_program::on_usual_ports;
use crate::backend::{Backend, fake_bwrap, make_writable, shell};
use crate::folders::IDENTITY;

crate::cases![
    systems_trust_stores_have_the_runs_ca,
    java_and_man_run_and_any_jdk_trusts_the_ca where Backend::is_plain_bubblewrap,
    grpc_and_its_streams_get_an_answer where Backend::is_plain_bubblewrap,
    git_has_the_users_name_and_none_of_their_credentials,
    lfs_files_are_cloned_as_files where Backend::is_plain_bubblewrap,
    nested_sandbox_is_told_why_it_cannot_start where Backend::is_bubblewrap,
    bubblewrap_without_size_still_gets_limited_scratch where Backend::is_bubblewrap,
    chromium_outside_the_systems_folders_is_brought_in where Backend::is_plain_bubblewrap,
];

fn systems_trust_stores_have_the_runs_ca(backend: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let script = format!(
        "set -e; bare() {{ env -i https_proxy=$https_proxy PATH=$PATH \"$@\"; }}
         bare wget -qO- {url}; bare curl -sS {url}; cmp /etc/ssl/certs/java/cacerts /run/hb/ca.jks
         bare python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).status)' {url}",
        url = project.shop.https("/items")
    );
    let done = backend.run(&project, &[], &script);
    assert_eq!(
        (done.stdout.as_str(), done.status),
        ("42: a teapot, in stock\n42: a teapot, in stock\n200\n", 0),
        "{done:?}"
    );
}

fn java_and_man_run_and_any_jdk_trusts_the_ca(backend: Backend) {
    let (project, _parent) = on_usual_ports("read_only = ['shop.test']");
    let source = "class A { public static void main(String[] a) throws Exception {
        new java.net.URL(\"https://shop.test/items\").openStream().transferTo(System.out); } }";
    // A JDK from its makers has a trust store of its own. This one is made of links to the system's.
    shell(
        &project,
        &format!(
            "mkdir app; cd app; echo '{source}' >A.java; printf '.TH A 1\n.SH NAME\nteapot\n' >a.1
             cp -rs $(dirname $(dirname $(realpath /usr/bin/java))) jdk; rm jdk/lib/security/cacerts
             for f in bin/java lib/libjli.so lib/server/libjvm.so; do cp --remove-destination $(realpath jdk/$f) jdk/$f; done
             cp /etc/ssl/certs/java/cacerts jdk/lib/security/"
        ),
    );
    let script =
        "set -e; java A.java; man ./a.1 | grep -c teapot; test ! -e /etc/maven/settings.xml";
    let done = backend.run(&project, &["--work=app", "--expose=app"], script);
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("42: a teapot, in stock\n1\n", ""));
    let home = format!("--env=JAVA_HOME={}", project.path("app/jdk").display());
    let done = backend.run(&project, &["--work=app", "--expose=app", &home], "jdk/bin/java A.java");
    assert_eq!(done.stdout, "42: a teapot, in stock\n", "{done:?}");
}

fn grpc_and_its_streams_get_an_answer(backend: Backend) {
    let project = Project::with_shop(Project::READ_ONLY, Shop::with_http2());
    let script = format!(
        "import grpc, queue
def details(call):
    try: call()
    except grpc.RpcError as error: print(error.details())
secure = grpc.secure_channel('shop.test:{0}', grpc.ssl_channel_credentials())
details(lambda: secure.unary_unary('/a.A/Send')(b'x'))
details(lambda: grpc.insecure_channel('shop.test:{1}').unary_unary('/a.A/Send')(b'x'))",
        project.shop.tls_port, project.shop.plain_port
    );
    let done =
        Running::start(&mut backend.command(&project, &[], &["/usr/bin/python3", "-c", &script]))
            .finish();
    assert!(done.stdout.starts_with("hb: The POST to shop.test"), "{done:?}");
    done.assert_says(0, &[&format!("[[tcp]] site = \"shop.test:{}\"", project.shop.plain_port)]);
    assert_eq!(project.shop.connections(), 0);
}

fn git_has_the_users_name_and_none_of_their_credentials(backend: Backend) {
    let project = Project::new("");
    let settings = "git init -q app; git config --global credential.helper 'store --file hunter2'
        git config --global url.https://hunter2@shop.test/.insteadOf x:; git config --global includeIf.gitdir:$PWD/app/.path work
        git config --file me/work user.email work@shop.test";
    shell(&project, &format!("{IDENTITY}{settings}"));
    make_writable(&project);
    let script = "git commit -q --allow-empty -m a && git log --format='%an %ae'; git config --list | grep -c 'hunter2\\|credential'";
    assert_eq!(
        backend.run(&project, &["--work=app:rw"], script).stdout,
        "Tester work@shop.test\n0\n"
    );
    assert_eq!(
        backend.run(&project, &[], &format!("cd; git init -q; {script}")).stdout,
        "Tester tester@shop.test\n0\n"
    );
}

fn lfs_files_are_cloned_as_files(backend: Backend) {
    let project = Project::new("use = [{ preset = 'git', site = 'shop.test:TLS' }]\nOPEN_SHOP");
    let served = project.shop.git_folder().display();
    shell(
        &project,
        &format!(
            "{IDENTITY}git init -q app; cd app; git lfs install; git lfs track '*.bin'; echo large >a.bin; git add .; git commit -qm a
             git clone -q --bare . {served}/app.git; cp a.bin {served}/lfs-$(sha256sum a.bin | cut -c1-64)"
        ),
    );
    let done = backend.run(
        &project,
        &[],
        &format!("git clone -q {} && cat app/a.bin", project.shop.https("/git/app.git")),
    );
    assert_eq!(done.stdout, "large\n", "{done:?}");
}

fn nested_sandbox_is_told_why_it_cannot_start(backend: Backend) {
    let done = backend.run(&Project::new(""), &[], "bwrap --ro-bind / / true");
    done.assert_says(1, &["hb's sandbox allows no mounts", "turn its own sandbox off"]);
}

fn bubblewrap_without_size_still_gets_limited_scratch(backend: Backend) {
    let project = Project::new("");
    // Version 0.6 differs from later ones only in this option, as far as hb goes.
    let script = "#!/bin/sh\ncase \" $* \" in *' --size '*) echo 'bwrap: Unknown option --size' >&2; exit 1; esac\nexec /usr/bin/bwrap \"$@\"\n";
    let path = fake_bwrap(&project, script);
    let workload =
        ["sh", "-c", "df --output=size /tmp /dev/shm /run/hb /downloads | tail -n 4 | uniq"];
    let done = Running::start(&mut backend.wrapped(
        &project,
        &["env", &path],
        &["--scratch=8m"],
        &workload,
    ))
    .finish();
    assert_eq!(done.stdout.trim(), "8192", "{done:?}");
}

fn chromium_outside_the_systems_folders_is_brought_in(backend: Backend) {
    let project = Project::new("");
    shell(
        &project,
        "mkdir -p me/chrome; cd me; echo private >notes; cd chrome; touch icudtl.dat; printf '#!/bin/sh\nls ${0%%/*} ${0%%/*}/..' >chrome; chmod +x chrome; ln -s chrome/chrome ../link",
    );
    let flag = format!("--env=HB_CHROMIUM={}", project.path("me/link").display());
    let done = Running::start(&mut backend.command(&project, &[&flag], &["hb-browser"])).finish();
    done.assert_says(0, &["icudtl.dat"]);
    assert!(!done.stderr.contains("notes"));
}
