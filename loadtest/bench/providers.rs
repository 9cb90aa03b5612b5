//! Stripe and Toss Payments as the tests' fakes, with no delay and no rate limit.

use payonce_sandbox::statement::Summary;
use payonce_testkit::fakes::{Fake, stripe, toss};

/// Each is the name of a provider and of the merchant that uses it.
pub struct Fakes([(&'static str, &'static str, Fake); 2]);

impl Fakes {
    pub fn start() -> Self {
        Self([
            ("stripe", stripe::KEY, Fake::start(&stripe::DIALECT)),
            ("toss", toss::KEY, Fake::start(&toss::DIALECT)),
        ])
    }

    /// Tables to add to `payonce.toml`.
    pub fn config(&self) -> String {
        let tables = |(name, key, fake): &(&str, &str, Fake)| {
            format!(
                "[providers.{name}]\nkind = '{name}'\nurl = '{}'\nsecret = '{key}'\n\
                 requests_per_second = 0\n\
                 [merchants.{name}]\nsecret_keys = ['{{secret}}-{name}']\nproviders = ['{name}']\n",
                fake.url()
            )
        };
        self.0.iter().map(tables).collect()
    }

    pub fn add_to(&self, mut summary: Summary) -> Summary {
        for (.., fake) in &self.0 {
            let ledger = &fake.state().ledger;
            summary.double_charged_orders += ledger.double_charged.len() as u64;
            summary.captured += ledger.payments.iter().map(|it| it.captured).sum::<u64>();
            summary.refunded += ledger.payments.iter().map(|it| it.refunded()).sum::<u64>();
        }
        summary
    }
}
