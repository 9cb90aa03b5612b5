//! Our minor units are ISO 4217's. Stripe's differ for a few currencies, and nothing is rounded.

use payonce_core::{Amount, Currency, Terms};

const NO_DECIMALS: [&str; 15] = [
    "BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF",
    "XOF", "XPF",
];
const THREE_DECIMALS: [&str; 5] = ["BHD", "JOD", "KWD", "OMR", "TND"];
/// Stripe lists it both with and without decimals, and a wrong guess is a hundredfold charge.
const AMBIGUOUS: &str = "UGX";
/// The limit for most cards. Where a card has a lower one, Stripe refuses the payment itself.
const MAXIMUM: i64 = 999_999_999_999;

/// The merchant reads these errors, so each names its field.
pub fn check_total(terms: &Terms) -> Result<(), String> {
    let (amount, currency) = (to_stripe(terms.amount, &terms.currency)?, &terms.currency);
    let minimum = match currency.as_str() {
        "USD" | "EUR" | "JPY" | "KRW" | "AUD" | "CAD" | "CHF" | "SGD" => 50,
        "GBP" => 30,
        "HKD" => 400,
        _ => 1,
    };
    if amount < minimum {
        return Err(format!("amount must be at least {minimum} for {currency} at Stripe"));
    }
    Ok(())
}

pub fn to_stripe(amount: Amount, currency: &Currency) -> Result<i64, String> {
    let code = currency.as_str();
    let (ours, theirs) =
        units(code).ok_or_else(|| format!("currency {code} is not supported at Stripe"))?;
    let step = if THREE_DECIMALS.contains(&code) { 10 } else { (ours / theirs).max(1) };
    if amount.get() % step != 0 {
        return Err(format!("amount must be a multiple of {step} for {code} at Stripe"));
    }
    rescale(amount.get(), ours, theirs)
        .filter(|amount| *amount <= MAXIMUM)
        .ok_or_else(|| "amount is more than the twelve digits that Stripe takes".into())
}

pub fn from_stripe(amount: i64, currency: &str) -> Option<i64> {
    let (ours, theirs) = units(&currency.to_ascii_uppercase())?;
    rescale(amount, theirs, ours)
}

/// How many of our minor units, and of Stripe's, make one whole.
fn units(code: &str) -> Option<(i64, i64)> {
    let ours = iso_currency::Currency::from_code(code).filter(|_| code != AMBIGUOUS)?.exponent()?;
    let theirs = match code {
        _ if NO_DECIMALS.contains(&code) => 1,
        _ if THREE_DECIMALS.contains(&code) => 1000,
        _ => 100,
    };
    Some((10_i64.pow(ours.into()), theirs))
}

fn rescale(amount: i64, from: i64, to: i64) -> Option<i64> {
    let scaled = amount.checked_mul(to)?;
    (scaled % from == 0).then_some(scaled / from)
}
