//! How long an endpoint asks us to wait.

use std::time::{Duration, UNIX_EPOCH};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};
use jiff::Timestamp;

/// A mistaken header must not hold an order's events back for days.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// Zero unless the answer has a `Retry-After` that can be read. A date counts from the answer's own
/// `Date`, so that the endpoint's clock need not agree with ours.
pub fn requested_wait(headers: &HeaderMap, now: Timestamp) -> Duration {
    let now = UNIX_EPOCH + Duration::from_secs(now.as_second().unsigned_abs());
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = text(RETRY_AFTER)
        .filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit()))
        .map(|digits| digits.parse().map_or(MAX_WAIT, Duration::from_secs));
    let until_date = || date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or(now)).ok();
    seconds.or_else(until_date).unwrap_or_default().min(MAX_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_are_read_and_bounded() {
        let now = "2027-01-03T12:00:00Z".parse().unwrap();
        for (retry_after, date, seconds) in [
            ("120", None, 120),
            ("86400", None, 3600),
            ("99999999999999999999999", None, 3600),
            ("Sun, 03 Jan 2027 12:05:00 GMT", None, 300),
            ("Sun Jan  3 12:05:00 2027", None, 300),
            ("Sun, 03 Jan 2027 09:01:00 GMT", Some("Sun, 03 Jan 2027 09:00:00 GMT"), 60),
            ("Sun, 03 Jan 2027 11:00:00 GMT", None, 0),
            ("-5", None, 0),
            ("soon", None, 0),
            ("", None, 0),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(RETRY_AFTER, retry_after.parse().unwrap());
            headers.extend(date.map(|date: &str| (DATE, date.parse().unwrap())));
            assert_eq!(requested_wait(&headers, now).as_secs(), seconds, "{retry_after}");
        }
    }
}
