//! Any image works, and the browser's is pulled only if the user agrees.

use std::net::TcpListener;
use std::process::Command;

use hb_tests::{Project, Pty, Running};

use crate::backend::{Backend, shell};

crate::cases![
    image_with_no_libc_shell_or_folder_works where Backend::is_docker,
    images_own_settings_do_not_loosen_the_sandbox where Backend::is_docker,
    browser_image_is_pulled_only_after_confirmation where Backend::is_docker,
    build_that_fails_makes_no_image where Backend::is_docker,
];

/// An image that is removed at the end of its test.
struct Image(String);

impl Image {
    /// It holds one static program, under these names.
    fn of_busybox(project: &Project, name: String, tools: &str, settings: &str) -> Self {
        shell(
            project,
            &format!(
            "mkdir -m 755 root; for tool in {tools}; do cp $(command -v busybox) root/$tool; done
             tar -C root -c . | docker import {settings} - {name}"
        ),
        );
        Self(name)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["rmi", "--force", &self.0]).output();
    }
}

fn own_name(project: &Project) -> String {
    format!("hb-test-own:{}", project.folder().file_name().unwrap().display())
}

fn run_in(project: &Project, image: &str, words: &[&str]) -> Command {
    let mut command = Backend::Docker.supervisor(project, &[]);
    command.args(Project::FLAGS).args(["--image", image, "--"]).args(words);
    command
}

fn image_with_no_libc_shell_or_folder_works(_: Backend) {
    let project = Project::new(Project::READ_ONLY);
    let image = Image::of_busybox(&project, own_name(&project), "wget", "");
    let words = ["/wget", "-qO-", &project.shop.http("/order")];
    let done = Running::start(&mut run_in(&project, &image.0, &words)).finish();
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("order placed\n", ""));
    for name in ["../containers/x", "a b", "a?b", ""] {
        Running::start(&mut run_in(&project, name, &["true"]))
            .finish()
            .assert_says(125, &["not a valid image name"]);
    }
}

fn images_own_settings_do_not_loosen_the_sandbox(_: Backend) {
    let project = Project::new("");
    let settings = "-c 'USER root' -c 'VOLUME /data/' -c 'ENTRYPOINT [\"/no\"]' -c 'CMD [\"no\"]' -c 'ENV LD_PRELOAD=/sh'";
    let image = Image::of_busybox(&project, own_name(&project), "sh", settings);
    let script = "[ $(id -u) != 0 ] && echo $LD_PRELOAD $(stat -f -c %T /data); read -r line";
    let run = Running::start(&mut run_in(&project, &image.0, &["/sh", "-c", script]));
    run.stdout.wait_for("/sh tmpfs\n");
    let name = crate::backend::run_folder(&project).file_name().unwrap().display().to_string();
    let format = "{{.HostConfig.LogConfig.Type}} {{range .Mounts}}{{if .RW}}{{.Source}}{{end}}{{end}}{{.Config.Env}}";
    assert_eq!(
        shell(&project, &format!("docker inspect --format '{format}' hb-{name}")),
        "none [LD_PRELOAD=/sh]\n"
    );
}

fn browser_image_is_pulled_only_after_confirmation(backend: Backend) {
    let project = Project::new("");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = project.path("registry");
    project.write("registry.yml", &format!(
        "version: 0.1\nhttp: {{ addr: '{address}' }}\nstorage: {{ filesystem: {{ rootdirectory: {} }} }}", storage.display()
    ));
    let registry =
        Running::start(project.command("docker-registry").args(["serve", "registry.yml"]));
    registry.stderr.wait_for("listening on");
    let image = Image::of_busybox(&project, format!("{address}/browser:1"), "echo", "");
    let forget = || shell(&project, &format!("docker rmi {}", image.0));
    shell(&project, &format!("docker push {}", image.0));
    forget();
    let fetches = || registry.stdout.text().matches("GET /v2/browser/").count();
    let mut command = run_in(&project, "browser", &["/echo", "started"]);
    command.env("HB_BROWSER_IMAGE", &image.0);

    let mut pty = Pty::start(&command);
    assert!(pty.answer(1, "n").contains(&image.0));
    assert_eq!(pty.finish().0, 125);
    let mut piped = Running::start(&mut command);
    piped
        .finish()
        .assert_says(125, &["no browser image", "image pull browser", "image build browser"]);
    assert_eq!(fetches(), 0);

    let mut pty = Pty::start(command.env("TERM", "xterm"));
    pty.answer(1, "y");
    let (status, screen) = pty.finish();
    assert!(
        status == 0 && screen.contains("Fetched") && screen.contains("started") && fetches() > 0,
        "{screen}"
    );

    forget();
    let pull = |name: &str| {
        let mut command = backend.bare(&project, &[]);
        Running::start(
            command.args(["image", "pull", "browser", "--json"]).env("HB_BROWSER_IMAGE", name),
        )
        .finish()
    };
    assert_eq!(
        pull(&image.0).stdout,
        format!("{}\n", serde_json::json!({ "image": image.0, "browser": image.0 }))
    );
    pull(&format!("{address}/absent"))
        .assert_says(1, &["cannot fetch", "absent:latest not found", "image build"]);
}

fn build_that_fails_makes_no_image(backend: Backend) {
    let project = Project::new("");
    let image = Image(own_name(&project));
    let build = || {
        let mut command = backend.bare(&project, &[]);
        command.args(["image", "build", "browser"]).env("HB_BROWSER_IMAGE", &image.0);
        Running::start(command.env("PATH", project.path("bin"))).finish()
    };
    build().assert_says(1, &["apt install mmdebstrap"]);
    // This mmdebstrap writes a valid archive, so only its exit status shows the failure.
    shell(
        &project,
        r"mkdir bin; printf '#!/bin/sh\n/bin/tar -c shop-ca.pem; exit 1' >bin/mmdebstrap; chmod +x bin/*",
    );
    build().assert_says(1, &["mmdebstrap failed"]);
    assert_eq!(shell(&project, &format!("docker images --quiet {}", image.0)), "");
}
