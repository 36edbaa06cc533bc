//! Links `hb-guest` statically, and the rest as usual. `+crt-static` would apply to all programs, and needs a variable.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let features = env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if features.contains("crt-static") || env::var("CARGO_CFG_TARGET_ENV").as_deref() != Ok("gnu") {
        return Ok(());
    }
    // rustc asks for shared libraries. The linker finds these scripts first, which name the static ones.
    let scripts = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    for name in ["c", "dl", "m", "pthread", "rt", "util", "gcc_s"] {
        let own = if name == "gcc_s" { "gcc_eh" } else { name };
        let script = format!("GROUP(-l:lib{own}.a -l:libc.a -l:libgcc.a -l:libgcc_eh.a)\n");
        fs::write(scripts.join(format!("lib{name}.so")), script)?;
    }
    println!("cargo::rustc-link-arg-bin=hb-guest=-L{}", scripts.display());
    println!("cargo::rustc-link-arg-bin=hb-guest=-static-pie");
    Ok(())
}
