use std::collections::BTreeMap;
use std::fmt;

/// How often the histories came to each thing, by group and name. A check proves nothing about
/// what they never reach.
#[derive(Default)]
pub struct Reach(foldhash::HashMap<(&'static str, &'static str), u64>);

impl Reach {
    pub(crate) fn count(&mut self, group: &'static str, name: impl Into<&'static str>) {
        *self.0.entry((group, name.into())).or_default() += 1;
    }

    pub fn of(&self, group: &'static str, name: &'static str) -> u64 {
        self.0.get(&(group, name)).copied().unwrap_or(0)
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sorted: BTreeMap<_, _> = self.0.iter().collect();
        sorted.iter().try_for_each(|((group, name), n)| writeln!(f, "{n:>12}  {group}: {name}"))
    }
}
