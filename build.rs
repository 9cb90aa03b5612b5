fn main() {
    // The macro that embeds migrations does not notice a new file by itself.
    println!("cargo::rerun-if-changed=sql/migrations");
}
