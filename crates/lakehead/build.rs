//! Links the command at a fixed address on Linux. The loader would otherwise rewrite a quarter of a
//! million pointers at every start, which is a sixth of the time of a small query.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("TARGET").is_ok_and(|it| it.contains("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bin=lakehead=-no-pie");
    }
}
