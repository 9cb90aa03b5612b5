//! Amounts as people read them.

/// `-1999` USD is `-19.99`. An unknown currency stays in minor units.
pub fn major_units(minor_units: i128, currency: &str) -> String {
    match iso_currency::Currency::from_code(currency).and_then(|known| known.exponent()) {
        None | Some(0) => minor_units.to_string(),
        Some(exponent) => {
            let (sign, size) = (if minor_units < 0 { "-" } else { "" }, minor_units.unsigned_abs());
            let (unit, digits) = (10_u128.pow(exponent.into()), usize::from(exponent));
            format!("{sign}{}.{:0digits$}", size / unit, size % unit)
        }
    }
}
