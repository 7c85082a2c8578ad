//! Link settings that shorten start-up, which matters for `take` and for short runs.

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let is_dynamic_glibc = target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static");
    if is_dynamic_glibc {
        // Relocating the tables of regex and TLS takes a fifth of a short run.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // One shared library fewer to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
