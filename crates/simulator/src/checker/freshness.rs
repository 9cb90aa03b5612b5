//! An answer comes from a version that was current while the request was open, though a click's may
//! be older, and miss an erasure by up to a second. A request gets a 202 only after its whole wait,
//! unless the buyer must act.

use payonce_core::driver::Answered;
use payonce_core::{Awaited, Input, Order, Rejection};

use super::Checker;
use crate::clients::Request;
use crate::process::Asked;
use crate::scenario::{SECOND, WAIT};

impl Checker {
    /// `copy` is what the process answered from.
    pub fn check_answer(
        &mut self,
        place: usize,
        now: i64,
        asked: &Asked,
        request: Option<&Request>,
        verdict: &Result<Answered, Rejection>,
        copy: &Order,
    ) {
        let outdated_at = self.versions[place].get(copy.version as usize + 1).map(|(at, _)| *at);
        let age = outdated_at.map_or(0, |at| asked.arrived - at);
        let is_interim = verdict.as_ref().is_ok_and(|it| it.reply.answer.status == 202);
        let max_age = match (asked.input.as_deref(), verdict) {
            (Some(Input::Due), _) => return,
            (Some(Input::Checkout(_)), Ok(_)) if !is_interim => i64::MAX,
            (Some(Input::Checkout(_)), Err(why))
                if copy.is_cancelled() || *why == Rejection::KeyReused =>
            {
                i64::MAX
            }
            (Some(Input::Checkout(_)), Err(_)) if copy.live_attempt().is_some() => SECOND,
            (Some(Input::Checkout(_)), Ok(_)) => SECOND,
            _ => 0,
        };
        assert!(age <= max_age, "an answer came from a copy that was {age} ms out of date");
        if let Some(erasure) = self.erasures[place].iter().find(|it| **it > copy.version) {
            let age = asked.arrived - self.versions[place][*erasure as usize].0;
            assert!(verdict.is_err() || age <= SECOND, "an answer missed an erasure by {age} ms");
        }

        if let (true, Ok(Answered { awaited, .. })) = (is_interim, verdict) {
            let must_act = matches!(awaited, Awaited::Checkout(id) if copy.attempt(*id).is_some_and(|it| it.next_action().is_some()));
            assert!(must_act || now >= asked.arrived + WAIT, "a request was not left to wait");
        }
        if let Some(request) = request {
            self.check_one_answer(request, verdict, copy, outdated_at.is_none());
        }
    }
}
