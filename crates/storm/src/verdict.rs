//! Compares what the gateway said with what the provider and the shop did.

use std::collections::BTreeMap;

use foldhash::HashMap;
use payonce_sandbox::statement::OrderLine;
use serde::Serialize;

use super::plan::{CURRENCY, Order, Plan};
use super::shop::{self, Audit, Effects};

const EXAMPLES_OF_EACH: u64 = 3;

/// What the gateway said about one order.
#[derive(Clone, Default)]
pub struct Reported {
    pub clicked: bool,
    pub paid: bool,
    /// One of its attempts failed.
    pub failed: bool,
    /// A click ended without a final answer, so another attempt may have run.
    pub gave_up: bool,
    shared_answer: Option<blake3::Hash>,
    answers_differ: bool,
}

/// Each number is the command's exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Proven = 0,
    Violated = 1,
    #[default]
    Inconclusive = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum Violation {
    #[strum(to_string = "orders charged twice")]
    DoubleCharge,
    #[strum(to_string = "paid orders not charged their amount")]
    WrongCharge,
    #[strum(to_string = "failed orders that hold money")]
    FailedButCharged,
    #[strum(to_string = "keys with differing final answers")]
    AnswersDiffer,
    #[strum(to_string = "orders half done in the shop")]
    HalfDone,
    #[strum(to_string = "supplies that do not add up")]
    SupplyImbalance,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub verdict: Verdict,
    pub paid: u64,
    pub failed: u64,
    /// Never answered, or still in progress when the wait ended.
    pub unsettled: u64,
    /// Authorizations that the provider received.
    pub authorizations: u64,
    pub violations: BTreeMap<Violation, u64>,
    pub examples: Vec<String>,
}

pub fn judge(
    plan: &Plan,
    reported: &[Reported],
    ledger: &[OrderLine],
    shop: Option<&Audit>,
) -> Findings {
    let lines: HashMap<&str, &OrderLine> = ledger.iter().map(|it| (&*it.order_id, it)).collect();
    let mut effects: HashMap<&str, Vec<&Effects>> = HashMap::default();
    for payment in shop.iter().flat_map(|audit| &audit.payments) {
        if payment.placed || payment.taken() != [0; 3] {
            effects.entry(&payment.order_id).or_default().push(payment);
        }
    }

    let (mut findings, untouched) = (Findings::default(), OrderLine::default());
    for (index, (order, reported)) in plan.orders.iter().zip(reported).enumerate() {
        let order_id = plan.order_id(index);
        let line = lines.get(order_id.as_str()).copied().unwrap_or(&untouched);
        findings.judge_money(&order_id, order, reported, line);
        if let Some(basket) = order.basket.filter(|_| !reported.is_open()) {
            let shop_agrees = match effects.get(order_id.as_str()).map(Vec::as_slice) {
                None => !reported.paid,
                Some([only]) => reported.paid && only.placed && only.taken() == basket.takes,
                Some(_) => false,
            };
            if !shop_agrees {
                let outcome = if reported.paid { "paid" } else { "failed" };
                let example = || format!("{order_id}: {outcome}, but the shop's tables disagree");
                findings.violated(Violation::HalfDone, example);
            }
        }
    }
    // An order in progress may already have taken its stock, coupon or points.
    if let Some(audit) = shop.filter(|_| findings.unsettled == 0) {
        for imbalance in shop::imbalances(plan, audit, |order| reported[order].paid) {
            findings.violated(Violation::SupplyImbalance, || imbalance);
        }
    }

    findings.verdict = if !findings.violations.is_empty() {
        Verdict::Violated
    } else if findings.unsettled > 0 || findings.authorizations == 0 {
        Verdict::Inconclusive
    } else {
        Verdict::Proven
    };
    findings
}

impl Findings {
    fn judge_money(
        &mut self,
        order_id: &str,
        order: &Order,
        reported: &Reported,
        line: &OrderLine,
    ) {
        let (held, kept) = (line.held, line.captured.saturating_sub(line.refunded));
        let money = || format!("{order_id}: costs {}, charged {kept}, held {held}", order.amount);
        let wrong_currency = (line.payments.iter().filter_map(|payment| payment.currency))
            .any(|currency| currency.as_str() != CURRENCY);
        self.authorizations += u64::from(line.calls.authorize);

        if line.double_charged {
            self.violated(Violation::DoubleCharge, money);
        } else if reported.paid && (kept != order.amount || held > 0 || wrong_currency) {
            self.violated(Violation::WrongCharge, money);
        }
        if reported.paid {
            self.paid += 1;
        } else if reported.is_open() {
            self.unsettled += 1;
        } else {
            self.failed += 1;
            if kept > 0 || held > 0 {
                self.violated(Violation::FailedButCharged, money);
            }
        }
        if reported.answers_differ {
            let example = || format!("{order_id}: its shared key got two different answers");
            self.violated(Violation::AnswersDiffer, example);
        }
    }

    fn violated(&mut self, violation: Violation, example: impl FnOnce() -> String) {
        let count = self.violations.entry(violation).or_default();
        *count += 1;
        if *count <= EXAMPLES_OF_EACH {
            self.examples.push(example());
        }
    }
}

impl Reported {
    pub fn is_open(&self) -> bool {
        !self.paid && (self.gave_up || !self.failed)
    }

    pub fn record_shared_answer(&mut self, bytes: blake3::Hash) {
        self.answers_differ |= *self.shared_answer.get_or_insert(bytes) != bytes;
    }
}

#[cfg(test)]
mod tests {
    use payonce_sandbox::statement::Calls;
    use serde_json::json;

    use super::Violation::*;
    use super::*;
    use crate::Args;

    fn one_order(shop: bool) -> Plan {
        let mut plan = Plan::new(&Args { orders: 1, shop, ..Args::default() });
        plan.orders[0].amount = 100;
        plan
    }

    fn paid() -> Reported {
        Reported { paid: true, ..Reported::default() }
    }

    fn failed() -> Reported {
        Reported { failed: true, ..Reported::default() }
    }

    fn money(held: u64, captured: u64, refunded: u64) -> Option<OrderLine> {
        let calls = Calls { authorize: 1, ..Calls::default() };
        Some(OrderLine { held, captured, refunded, calls, ..OrderLine::default() })
    }

    fn outcome(
        plan: &Plan,
        reported: Reported,
        line: Option<OrderLine>,
        shop: Option<&Audit>,
    ) -> (u8, Vec<Violation>) {
        let line = line.map(|line| OrderLine { order_id: plan.order_id(0).into(), ..line });
        let findings = judge(plan, &[reported], line.as_slice(), shop);
        (findings.verdict as u8, findings.violations.into_keys().collect())
    }

    #[test]
    fn the_ledger_decides() {
        let overlapped = || money(0, 200, 100).map(|it| OrderLine { double_charged: true, ..it });
        let answered = |bodies: [&[u8]; 3]| {
            let mut reported = paid();
            bodies.iter().for_each(|body| reported.record_shared_answer(blake3::hash(body)));
            reported
        };
        let cases = [
            (paid(), money(0, 100, 0), 0, None),
            (paid(), money(0, 200, 100), 0, None),
            (failed(), money(0, 0, 0), 0, None),
            (failed(), money(0, 100, 100), 0, None),
            (answered([b"a", b"a", b"a"]), money(0, 100, 0), 0, None),
            (answered([b"a", b"b", b"a"]), money(0, 100, 0), 1, Some(AnswersDiffer)),
            (paid(), overlapped(), 1, Some(DoubleCharge)),
            (Reported::default(), overlapped(), 1, Some(DoubleCharge)),
            (paid(), None, 1, Some(WrongCharge)),
            (paid(), money(0, 99, 0), 1, Some(WrongCharge)),
            (paid(), money(100, 0, 0), 1, Some(WrongCharge)),
            (paid(), money(0, 100, 1), 1, Some(WrongCharge)),
            (failed(), money(100, 0, 0), 1, Some(FailedButCharged)),
            (failed(), money(0, 100, 99), 1, Some(FailedButCharged)),
            (Reported { gave_up: true, ..failed() }, money(0, 100, 0), 2, None),
            (Reported::default(), None, 2, None),
            (failed(), None, 2, None),
        ];
        for (case, (reported, line, exit_code, violation)) in cases.into_iter().enumerate() {
            let expected = (exit_code, Vec::from_iter(violation));
            assert_eq!(outcome(&one_order(false), reported, line, None), expected, "case {case}");
        }
    }

    #[test]
    fn the_shop_is_wholly_done_or_wholly_undone() {
        let plan = one_order(true);
        let basket = plan.orders[0].basket.unwrap();
        let [quantity, coupons, points] = basket.takes;
        let sku = basket.metadata(&plan.prefix)["sku"].as_str().unwrap().to_owned();
        let audit = |placed: bool, [quantity, coupons, points]: [i64; 3], gone: i64| -> Audit {
            let payment = json!({"orderId": plan.order_id(0), "placed": placed,
                "quantity": quantity, "coupons": coupons, "points": points});
            let stock = json!({&sku: {"supplied": 10, "available": 10 - gone}});
            serde_json::from_value(json!({"payments": [payment], "stock": stock})).unwrap()
        };
        let cases = [
            (paid(), audit(true, basket.takes, quantity), None),
            (failed(), audit(false, [0; 3], 0), None),
            (paid(), audit(true, [quantity, coupons, 0], quantity), Some(HalfDone)),
            (paid(), audit(false, basket.takes, quantity), Some(HalfDone)),
            (failed(), audit(false, [0, 0, points], 0), Some(HalfDone)),
            (paid(), audit(true, basket.takes, 2 * quantity), Some(SupplyImbalance)),
            (failed(), audit(false, [0; 3], 1), Some(SupplyImbalance)),
        ];
        for (case, (reported, audit, violation)) in cases.into_iter().enumerate() {
            let line = money(0, if reported.paid { 100 } else { 0 }, 0);
            let (_, violations) = outcome(&plan, reported, line, Some(&audit));
            assert_eq!(violations, Vec::from_iter(violation), "case {case}");
        }
    }
}
