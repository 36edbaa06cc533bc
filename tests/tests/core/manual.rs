//! The shell completions and the man pages of all three programs.

use hb_tests::{Project, Running, binary};

use crate::assert_has;

#[test]
fn bash_completes_each_program_and_each_command_has_a_man_page() {
    let project = Project::new("");
    for (program, typed, completed, page, words) in [
        ("hb", "op sta", "status", "hb-op-routine-run.1", "fresh sandbox"),
        ("hb-proxy", "audit ver", "verify", "hb-proxy-lint.1", "Find mistakes"),
        ("hb-supervisor", "run --ima", "--image", "hb-supervisor-run.1", r"\-\-image"),
    ] {
        let run =
            |words: &[&str]| Running::start(project.command(binary(program)).args(words)).finish();
        project.write("complete.sh", &run(&["completions", "bash"]).stdout);
        let script = r#". ./complete.sh; COMP_WORDS=("$1" $2) COMP_CWORD=2
            $(complete -p "$1" | grep -o -- '-F [^ ]*' | cut -c4-) "$1" "${COMP_WORDS[2]}" "${COMP_WORDS[1]}"; echo "${COMPREPLY[*]}""#;
        let shell =
            Running::start(project.command("bash").args(["-c", script, "-", program, typed]))
                .finish();
        assert_eq!(shell.stdout.trim(), completed, "{shell:?}");
        run(&["man", "man/man1"]).assert_says(0, &[]);
        assert_has(
            &std::fs::read_to_string(project.path(&format!("man/man1/{page}"))).unwrap(),
            &[words],
        );
        run(&["man", "complete.sh/man1"]).assert_says(1, &["cannot write"]);
    }
    assert!(!project.path("man/man1/hb-supervisor-guest.1").exists());
}
