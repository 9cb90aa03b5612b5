//! Days as a merchant counts them.

use std::ops::Range;

use anyhow::Context;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

/// Whole days in one time zone, both ends included.
pub struct Period {
    pub from: Date,
    pub to: Date,
    pub instants: Range<Timestamp>,
}

impl Period {
    pub fn of_day_with(at: Timestamp, zone: &TimeZone) -> anyhow::Result<Self> {
        let day = day_of(at, zone);
        Self::new(day, day, zone)
    }

    pub fn new(from: Date, to: Date, zone: &TimeZone) -> anyhow::Result<Self> {
        Ok(Self { from, to, instants: start_of(from, zone)?..start_of(to.tomorrow()?, zone)? })
    }
}

pub fn day_of(at: Timestamp, zone: &TimeZone) -> Date {
    zone.to_datetime(at).date()
}

/// If the clocks skip midnight, the day starts at the first instant after the gap.
fn start_of(day: Date, zone: &TimeZone) -> anyhow::Result<Timestamp> {
    zone.to_timestamp(day.into()).with_context(|| format!("{day} is out of range"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_as_long_as_its_clocks_make_it() {
        for (zone, day, start, hours) in [
            ("Asia/Seoul", "2026-03-08", "2026-03-07T15:00:00Z", 24),
            ("America/New_York", "2026-03-08", "2026-03-08T05:00:00Z", 23),
            ("America/New_York", "2026-11-01", "2026-11-01T04:00:00Z", 25),
            ("America/Havana", "2024-03-10", "2024-03-10T05:00:00Z", 23), // no midnight
            ("America/Havana", "2024-11-03", "2024-11-03T04:00:00Z", 25), // two midnights
        ] {
            let (zone, day) = (TimeZone::get(zone).unwrap(), day.parse().unwrap());
            let instants = Period::new(day, day, &zone).unwrap().instants;
            assert_eq!(instants.start.to_string(), start);
            assert_eq!(instants.end.duration_since(instants.start).as_hours(), hours);
            assert_eq!(day_of(instants.start, &zone), day);
        }
    }
}
