//! What limits the rate, judged by where the processor's time went.

use std::fmt;

use payonce_testkit::rig::{Part, ProcessorTime};

/// With less of the cores idle than this, threads mostly wait for a core.
const LITTLE_IDLE: f64 = 0.15;
/// A thread that takes this much of a core has work waiting nearly all the time.
const SATURATED: f64 = 0.85;
/// If others take this much of the cores, the figures are not this machine's.
const DISTURBED: f64 = 0.2;

#[derive(Debug, PartialEq)]
pub enum Bottleneck {
    OtherPrograms,
    /// The part is the one that takes the most of them.
    Cores(Part),
    /// One of this part's threads.
    Thread(Part),
    Waiting,
}

impl Bottleneck {
    pub fn of(time: &ProcessorTime) -> Self {
        let most = |figure: fn(&ProcessorTime, Part) -> f64| {
            let ours = Part::all().filter(|part| ![Part::Elsewhere, Part::Idle].contains(part));
            ours.max_by(|&a, &b| figure(time, a).total_cmp(&figure(time, b))).unwrap_or(Part::Idle)
        };
        let busiest = most(ProcessorTime::busiest_thread);
        if time.share(Part::Elsewhere) >= DISTURBED {
            Self::OtherPrograms
        } else if time.share(Part::Idle) < LITTLE_IDLE {
            Self::Cores(most(ProcessorTime::share))
        } else if time.busiest_thread(busiest) >= SATURATED {
            Self::Thread(busiest)
        } else {
            Self::Waiting
        }
    }
}

/// The end of a sentence.
impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OtherPrograms => write!(f, "other programs. Run this on an idle machine."),
            Self::Cores(part) => {
                write!(f, "the cores, and the largest share goes to {}.", name(part))
            }
            Self::Thread(part) => {
                write!(f, "one thread of {}, while cores are free.", name(part))?;
                f.write_str(match part {
                    Part::HttpWorkers => "\nRaise server.workers.",
                    Part::Shards => "\nTry more shards.",
                    Part::Postgres => {
                        "\nMore shards commit on more sessions, up to database.max_writers."
                    }
                    Part::Load | Part::Provider => "\nThe gateway can do more than this test asks.",
                    _ => "",
                })
            }
            Self::Waiting => write!(
                f,
                "waiting, most likely for commits to reach the disk.\n\
                 Cores are free and no thread is always busy, so try a higher --concurrency."
            ),
        }
    }
}

fn name(part: Part) -> &'static str {
    match part {
        Part::HttpWorkers => "the HTTP workers",
        Part::Shards => "the shards",
        Part::OtherThreads => "the gateway's background work",
        Part::Postgres => "PostgreSQL",
        Part::Load => "the load generator",
        Part::Provider => "the sandbox",
        Part::Elsewhere | Part::Idle => "the rest of the machine",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Part::{Elsewhere, Idle, Postgres, Shards};

    #[test]
    fn a_busy_thread_is_blamed_only_while_cores_are_free() {
        // One second of four cores, with one shard and three database sessions.
        for ([shard, postgres, elsewhere, idle], expected) in [
            ([0.9, 2.7, 0.1, 0.3], Bottleneck::Cores(Postgres)),
            ([0.9, 1.5, 0.1, 1.5], Bottleneck::Thread(Shards)),
            ([0.3, 2.7, 0.0, 1.0], Bottleneck::Thread(Postgres)),
            ([0.5, 1.5, 0.0, 2.0], Bottleneck::Waiting),
            ([0.9, 1.5, 1.6, 0.0], Bottleneck::OtherPrograms),
        ] {
            let seconds =
                [(Shards, shard), (Postgres, postgres), (Elsewhere, elsewhere), (Idle, idle)];
            let time = ProcessorTime {
                elapsed_seconds: 1.0,
                seconds: seconds.into(),
                busiest_thread_seconds: [(Shards, shard), (Postgres, postgres / 3.0)].into(),
            };
            assert_eq!(Bottleneck::of(&time), expected);
        }
    }
}
