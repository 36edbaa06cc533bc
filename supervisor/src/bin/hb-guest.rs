//! The first process of a sandbox. It is static, so it runs in any image.

fn main() -> std::process::ExitCode {
    hb_guest::guest::main()
}
