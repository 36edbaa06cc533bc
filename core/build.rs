//! A client compares build ids to notice a daemon of another build, and not every linker adds one by default.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id");
    println!("cargo::rerun-if-changed=build.rs");
}
