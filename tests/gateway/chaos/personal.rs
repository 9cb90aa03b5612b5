//! What requests say about their buyer, and how an answer must look once that is erased.

/// Every text that an erasure must remove has this in it, or is in `metadata`.
pub const NAME: &str = "Lovelace";
pub const ORDERS_PER_CUSTOMER: usize = 12;

pub fn customer_of(order: usize) -> String {
    format!("{NAME}-{}", order / ORDERS_PER_CUSTOMER)
}

/// Cuts the fields out of the text, so that every other byte has to stay as it is.
pub fn erased(answer: &str) -> String {
    let mut answer = answer.replace(&format!(r#""reason":"{NAME}""#), r#""reason":null"#);
    for (start, end) in
        [(r#","metadata":{"#, '}'), (r#","description":""#, '"'), (r#","customerId":""#, '"')]
    {
        if let Some((before, rest)) = answer.split_once(start) {
            answer = [before, rest.split_once(end).unwrap().1].concat();
        }
    }
    answer
}
