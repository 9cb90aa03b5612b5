use super::Refusal::*;
use super::Status::*;
use super::*;

fn units(amount: u64) -> NonZeroU64 {
    NonZeroU64::new(amount).unwrap()
}

pub fn authorize(outcome: Status, capture: bool) -> Change {
    Change::Authorize(Authorization {
        order_id: "order".into(),
        amount: units(100),
        currency: "KRW".to_owned().try_into().unwrap(),
        capture,
        return_url: None,
        outcome,
    })
}

fn charge() -> Change {
    authorize(Authorized, true)
}

fn hold() -> Change {
    authorize(Authorized, false)
}

fn capture(amount: u64) -> Change {
    Change::Capture { amount: Some(units(amount)) }
}

fn refund(reference: &str, amount: u64, status: RefundStatus) -> Change {
    Change::Refund { reference: reference.into(), amount: units(amount), status }
}

fn settle(reference: &str, succeeded: bool) -> Change {
    Change::SettleRefund { reference: reference.into(), succeeded }
}

/// Applies the changes, and returns the most payments that held money at once, and the amounts moved.
fn check<const N: usize>(story: [(&str, Change, Result<Status, Refusal>); N]) -> (u32, Vec<u64>) {
    let mut ledger = Ledger::default();
    for (line, (reference, change, expected)) in story.into_iter().enumerate() {
        let payment = ledger.apply(&reference.into(), change, Timestamp::UNIX_EPOCH);
        assert_eq!(payment.map(|payment| payment.status), expected, "line {line}");
    }
    let moved = ledger.transactions.all().map(|it| it.amount.try_into().unwrap()).collect();
    (ledger.orders[0].most_at_once, moved)
}

#[test]
fn a_resend_charges_again() {
    let story = [("a", charge(), Ok(Captured)), ("a", charge(), Ok(Captured))];
    assert_eq!(check(story), (2, vec![100, 100]));
}

#[test]
fn a_void_shuts_out_a_late_authorization() {
    let called = Change::Called { operation: Operation::Lookup, order_id: None };
    let story = [
        ("a", called, Ok(NotArrived)),
        ("a", capture(1), Err(NotFound)),
        ("a", Change::Void, Ok(Voided)),
        ("a", charge(), Ok(Voided)),
        ("a", charge(), Ok(Voided)),
    ];
    assert_eq!(check(story), (0, vec![]));
}

#[test]
fn a_hold_is_captured_once_and_within_its_amount() {
    let story = [
        ("a", hold(), Ok(Authorized)),
        ("a", refund("r", 1, RefundStatus::Succeeded), Err(NotRefundable)),
        ("a", capture(101), Err(NotCapturable)),
        ("a", capture(60), Ok(Captured)),
        ("a", capture(60), Ok(Captured)),
        ("a", capture(40), Err(NotCapturable)),
        ("a", Change::Void, Err(NotVoidable)),
        ("a", Change::Lapse, Err(InvalidState)),
    ];
    assert_eq!(check(story), (1, vec![60]));
}

#[test]
fn a_pending_refund_reserves_its_amount_until_it_fails() {
    let story = [
        ("a", charge(), Ok(Captured)),
        ("a", refund("r1", 70, RefundStatus::Pending), Ok(Captured)),
        ("a", refund("r2", 40, RefundStatus::Succeeded), Err(NotRefundable)),
        ("a", settle("r1", false), Ok(Captured)),
        ("a", settle("r1", true), Err(InvalidState)),
        ("a", refund("r2", 40, RefundStatus::Succeeded), Ok(Captured)),
        ("a", refund("r2", 40, RefundStatus::Succeeded), Ok(Captured)),
        ("a", refund("r3", 60, RefundStatus::Pending), Ok(Captured)),
        ("a", settle("r3", true), Ok(Captured)),
        ("b", charge(), Ok(Captured)),
    ];
    assert_eq!(check(story), (1, vec![100, 40, 60, 100]));
}

#[test]
fn an_overlap_is_remembered_after_it_is_repaired() {
    let story = [
        ("a", hold(), Ok(Authorized)),
        ("b", charge(), Ok(Captured)),
        ("a", Change::Void, Ok(Voided)),
    ];
    assert_eq!(check(story), (2, vec![100]));
}

#[test]
fn attempts_that_follow_each_other_do_not_overlap() {
    let story = [
        ("a", authorize(Declined, true), Ok(Declined)),
        ("b", hold(), Ok(Authorized)),
        ("b", Change::Lapse, Ok(Voided)),
        ("b", capture(100), Err(NotCapturable)),
        ("c", authorize(RequiresAction, true), Ok(RequiresAction)),
        ("c", Change::Void, Ok(Voided)),
        ("c", Change::Decide { approved: true }, Err(InvalidState)),
        ("d", authorize(RequiresAction, true), Ok(RequiresAction)),
        ("d", Change::Decide { approved: true }, Ok(Captured)),
    ];
    assert_eq!(check(story), (1, vec![100]));
}

#[test]
fn a_dispute_takes_its_amount_until_it_is_won() {
    let dispute = |id: &str, amount| {
        let (status, respond_by) = (DisputeStatus::Open, Timestamp::UNIX_EPOCH);
        Change::Dispute(Dispute { id: id.into(), amount, status, reason: "".into(), respond_by })
    };
    let close = |id: &str, is_won| Change::CloseDispute { id: id.into(), is_won };
    let story = [
        ("a", hold(), Ok(Authorized)),
        ("a", dispute("d1", 70), Err(InvalidState)),
        ("a", capture(100), Ok(Captured)),
        ("a", dispute("d1", 70), Ok(Captured)),
        ("a", dispute("d1", 70), Ok(Captured)),
        ("a", close("d1", true), Ok(Captured)),
        ("a", close("d1", false), Err(InvalidState)),
        ("a", dispute("d2", 120), Ok(Captured)),
        ("a", close("d2", false), Ok(Captured)),
        ("a", Change::Reverse, Err(InvalidState)),
        ("b", charge(), Ok(Captured)),
        ("b", Change::Reverse, Ok(Voided)),
    ];
    assert_eq!(check(story), (1, vec![100, 70, 70, 120]));
}
