//! What Stripe checks before it runs a request. The names are those in its SDK's types.

use std::collections::BTreeMap;

pub type Form = BTreeMap<String, String>;

/// Without `confirm` and those that are legal only beside it, since the fake creates in one call
/// and confirms in another.
const CREATE: &str = "amount currency allowed_payment_method_types amount_details \
    application_fee_amount automatic_payment_methods capture_method \
    confirmation_method customer customer_account description \
    excluded_payment_method_types expand hooks metadata on_behalf_of \
    payment_details payment_method payment_method_configuration \
    payment_method_data payment_method_options radar_options receipt_email \
    setup_future_usage shipping statement_descriptor \
    statement_descriptor_suffix transfer_data transfer_group \
    use_stripe_sdk";
const CONFIRM: &str = "allowed_payment_method_types amount_details amount_to_confirm \
    capture_method confirmation_token error_on_requires_action \
    excluded_payment_method_types expand hooks mandate mandate_data \
    off_session payment_details payment_method payment_method_data \
    payment_method_options radar_options receipt_email return_url \
    setup_future_usage shipping use_stripe_sdk";
const CAPTURE: &str = "amount_details amount_to_capture application_fee_amount expand \
    final_capture hooks metadata payment_details statement_descriptor \
    statement_descriptor_suffix transfer_data";
const CANCEL: &str = "cancellation_reason expand";
const REFUND: &str = "amount charge currency customer expand instructions_email metadata \
    origin payment_intent reason refund_application_fee reverse_transfer";

/// Fails with Stripe's error code (empty if Stripe has none) and the parameter's name.
pub fn validate<'a>(operation: &str, form: &'a Form) -> Result<(), (&'static str, &'a str)> {
    let known = match operation {
        "prepare" => CREATE,
        "authorize" => CONFIRM,
        "capture" => CAPTURE,
        "void" => CANCEL,
        "refund" => REFUND,
        _ => return Ok(()),
    };
    for (parameter, value) in form {
        let name = parameter.split('[').next().unwrap();
        let code = match name {
            "payment_method_types" => "payment_method_types_no_longer_supported",
            _ if !known.split(' ').any(|it| it == name) => "parameter_unknown",
            "amount" | "amount_to_capture" if !value.parse().is_ok_and(|it: u64| it > 0) => {
                "parameter_invalid_integer"
            }
            "error_on_requires_action" | "off_session" | "use_stripe_sdk"
                if value.parse::<bool>().is_err() =>
            {
                ""
            }
            "customer" | "description" | "payment_method" if value.is_empty() => {
                "parameter_invalid_empty"
            }
            "return_url" if url::Url::parse(value).is_err() => "url_invalid",
            "metadata" if value.chars().count() > 500 => "",
            _ => continue,
        };
        return Err((code, parameter));
    }
    Ok(())
}
