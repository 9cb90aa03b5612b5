//! `format_1.json` is frozen: databases in use hold such rows, and merchants have had these bytes.
//! Between them its records use every field and variant of the format. If a test here fails, mend
//! the code. A new format gets a file of its own, and this one must still be read.

mod rows;

use payonce_core::stored::Unreadable;
use payonce_core::{Details, Json};
use rows::Fixture;

fn format_1() -> Vec<Fixture> {
    serde_json::from_str(include_str!("format_1.json")).unwrap()
}

/// Calls `check` with each record, and with a way to read its fixture with other bytes in its place.
fn for_each_record(mut check: impl FnMut(&[u8], &dyn Fn(Vec<u8>) -> Result<(), Unreadable>)) {
    for fixture in format_1() {
        for (place, row) in fixture.rows().iter().enumerate() {
            check(&row.record, &|record| {
                fixture.with_record(place, record).read().map(|read| drop(read.render()))
            });
        }
    }
}

#[test]
fn what_was_stored_gives_the_same_answers_and_events() {
    for fixture in format_1() {
        let rendered = fixture.read().unwrap().render();
        let texts = |all: &[Json]| Vec::from_iter(all.iter().map(|it| it.as_str().to_owned()));
        assert_eq!(texts(&rendered), texts(&fixture.renders));
    }
}

#[test]
fn what_was_stored_is_written_back_byte_for_byte() {
    for fixture in format_1() {
        assert_eq!(fixture.read().unwrap().write(), fixture.rows());
        for details in fixture.stored_details() {
            assert_eq!(Details::load(Some(details)).unwrap().store(), details);
        }
    }
}

#[test]
fn the_first_byte_tells_a_newer_format_from_damage() {
    use Unreadable::{Damaged, Newer};

    for_each_record(|record, read| {
        for (first, why) in [(0, Damaged), (2, Newer), (31, Newer), (32, Damaged), (b'{', Damaged)]
        {
            assert_eq!(read([&[first], &record[1..]].concat()), Err(why));
        }
        assert_eq!(read(b"\x02 need not be CBOR".into()), Err(Newer));
    });
}

#[test]
fn a_record_that_is_cut_short_or_runs_on_is_damaged() {
    for_each_record(|record, read| {
        for length in 0..record.len() {
            assert_eq!(read(record[..length].into()), Err(Unreadable::Damaged));
        }
        assert_eq!(read([record, &[0]].concat()), Err(Unreadable::Damaged));
    });
}

/// A mutated record may still be readable. It must then render.
#[test]
fn a_mutated_record_neither_panics_nor_takes_the_memory_that_it_asks_for() {
    #[cfg(target_os = "linux")]
    rlimit::Resource::DATA.set(512 << 20, 512 << 20).unwrap();
    // CBOR's first bytes for a number, a negative one, bytes, a text, an array and a map, each
    // followed by a value or a length in eight bytes.
    let heads = [0x1b, 0x3b, 0x5b, 0x7b, 0x9b, 0xbb];
    let sizes = [1 << 30, 1 << 40, i64::MAX as u64, u64::MAX];
    let mut rng = fastrand::Rng::with_seed(1);
    for_each_record(|record, read| {
        for _ in 0..400 {
            let (mut record, at) = (record.to_vec(), rng.usize(1..record.len()));
            let patch = match rng.u8(..3) {
                0 => vec![record[at] ^ (1 << rng.u8(..8))],
                1 => (0..rng.u8(..4)).map(|_| rng.u8(..)).collect(),
                _ => {
                    let (head, size) = (rng.choice(heads).unwrap(), rng.choice(sizes).unwrap());
                    [&[head], &size.to_be_bytes()[..]].concat()
                }
            };
            record.splice(at..=at, patch);
            assert_ne!(read(record), Err(Unreadable::Newer));
        }
    });
}
