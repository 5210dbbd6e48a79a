//! Names that no other process or thread will choose.

/// A random UUID. Each comes from the operating system, since a forked child would inherit the
/// state of any generator, and repeat its siblings' ids.
pub fn unique_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    uuid::Builder::from_random_bytes(bytes)
        .into_uuid()
        .to_string()
}
