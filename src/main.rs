use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Reads FAILPOINTS. Only a build for tests has any.
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    payonce::cli::main()
}
