use std::process::ExitCode;

use clap::Parser;
use payonce_simulator::{Reach, run};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs payonce's payment rules through seeded histories of faults.
#[derive(Parser)]
struct Arguments {
    /// How many histories to run
    #[arg(long, default_value_t = 1_000_000)]
    histories: u64,
    /// The first history's seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Print every step of the history with this seed
    #[arg(long, value_name = "SEED", conflicts_with_all = ["histories", "from"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Arguments { histories, from, replay } = Arguments::parse();
    let mut reach = Reach::default();
    let result = if let Some(seed) = replay {
        let mut trace = String::new();
        let result = run(seed, &mut reach, Some(&mut trace));
        print!("{trace}");
        result
    } else {
        (0..histories).try_for_each(|place| run(from.wrapping_add(place), &mut reach, None))
    };
    match result {
        Ok(()) => {
            println!("{reach}No promise was broken.");
            ExitCode::SUCCESS
        }
        Err(broken) => {
            eprintln!("{broken}");
            ExitCode::FAILURE
        }
    }
}
