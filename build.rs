fn main() {
    // The macros that embed these folders do not notice a new file by themselves.
    println!("cargo::rerun-if-changed=sql/migrations");
    println!("cargo::rerun-if-changed=web/console");
}
