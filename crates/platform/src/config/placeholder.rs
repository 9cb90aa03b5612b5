//! Tells a template's placeholder from a secret. A random secret can hold `$`, `{` or `%` too, so a
//! placeholder must also consist of words.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Upper, lower or camel case. A long random mix of both cases does not match.
const WORD: &str = "(?:[A-Z0-9]+|[a-z0-9]+|[a-z]*(?:[A-Z][a-z]{2,})+[0-9]*)";
/// A word between the delimiters. Unlike `WORD`, it may not have digits scattered through it.
const NAME_WORD: &str =
    "(?:[A-Z]+[0-9]*[A-Z]?|[a-z]+[0-9]*[a-z]?|[a-z]*(?:[A-Z][a-z]{2,})+[0-9]*|[0-9]+)";

/// Too unlikely to occur by chance, whatever stands around them.
const UNMISTAKABLE: &[&str] = &[
    r"\$\{[A-Z][A-Z0-9_]{3,}[}:]",
    r"\{\{-? .* -?\}\}",
    // A secret manager's reference that nothing resolved.
    r"^(?:op://|vault:|ref\+[a-z]+://|arn:aws:|@Microsoft\.KeyVault\(|ENC[\[(])",
    // A variable's name in place of its value.
    r"^(?:(?i:env):\w+|(?:[A-Z]+_)+(?:TOKEN|KEYS?|SECRET|PASSWORD))$",
    // A note to whoever fills in the file.
    r"^(?i:(?:[a-z]+[-_ ])*(?:change[-_ ]?me|replace[-_ ]?(?:me|with)|placeholder|your)(?:[-_ ][a-z]+)*)$",
];

/// `EXPRESSION` and `NAME` stand for what a template language puts between its delimiters.
const LONG_DELIMITERS: &[&str] = &[
    r"[$#%]\{EXPRESSION\}",
    r"\{\{EXPRESSION\}\}",
    r"\{%EXPRESSION%\}",
    r"<%EXPRESSION%>",
    r"\$\(EXPRESSION\)",
    r"%\(NAME\)s",
];

/// These count only at the start of the text or after a separator.
const SHORT_DELIMITERS: &[&str] = &[
    r"\$(?:env:)?[A-Z][A-Z0-9_]{2,}",
    r"\$[A-Za-z]{2,}(?:_[A-Za-z]{2,}[0-9]*)+",
    r"\$[A-Za-z]*(?i:password|secret|token|key)",
    r"%[A-Z]%|%[A-Za-z_]{3,}(?:NAME)?%",
    r"<NAME>|<(?:…|\.\.\.)>",
    r"\{NAME\}",
    // Not `NAME`, which an IPv6 address would fit.
    r"\[+(?:[A-Z_ -]{3,}|[a-z_ -]{3,})\]+",
    r"\(\(NAME\)\)",
    r"`NAME`",
    r"@[A-Z_]{3,}@|__[A-Z][A-Z_]+__",
];

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let [unmistakable, long, short] =
        [UNMISTAKABLE, LONG_DELIMITERS, SHORT_DELIMITERS].map(|patterns| patterns.join("|"));
    // What may stand around one: a key's prefix, say, or the rest of a connection string.
    let separator = r#"[ _.:/"'@=?&-]"#;
    let before = format!("(?:{separator}|{WORD}{separator})*");
    let after = format!("(?:{separator}|{separator}{WORD})*");
    let placeholder = format!("(?:{WORD}?(?:{long}){WORD}?|{short})");
    let pattern = format!(r"{unmistakable}|^\$[A-Za-z]$|^(?:{before}{placeholder})+{after}$")
        .replace("EXPRESSION", r#"[ .={$-]*NAME(?:[ :|?(\[-][\w .:/|'"=?#()\[\]{}-]*)?\}*"#)
        .replace("NAME", &format!(r#"[ _]*{NAME_WORD}(?:[ _.:/#="'-]+{NAME_WORD})*[ "']*"#));
    Regex::new(&pattern).expect("the pattern is a constant")
});

pub fn is_placeholder(text: &str) -> bool {
    PLACEHOLDER.is_match(text)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;

    use super::is_placeholder;

    #[test]
    fn what_templates_leave_behind_is_recognized() {
        for text in [
            "${X}",
            "$X",
            "$PAYONCE_PRODUCTION_ADMIN_TOKEN",
            "$admin_token",
            "$adminToken",
            "$env:ADMIN_TOKEN",
            "${ADMIN_TOKEN:-}",
            "${ADMIN_TOKEN:?set it in .env}",
            "\"${admin_token}\"",
            "${{secrets.ADMIN_TOKEN}}",
            "${prefix}_${suffix}",
            "sk_live_51HxYzAbC${REST}",
            "sk_live_$STRIPE_KEY",
            "whsec_$(openssl rand -base64 32)",
            "`openssl rand -hex 24`",
            "{{ .Values.adminToken | quote }}",
            "{{admin_token}}",
            "{secret}-admin",
            "{env=\"ADMIN_TOKEN\"}",
            "<%= ENV['ADMIN_TOKEN'] %>",
            "#{AdminToken}",
            "%X%",
            "%ADMIN_TOKEN%",
            "%(admin_token)s",
            "<…>",
            "<no value>",
            "sk_test_<your Stripe key>",
            "<path:secret/data/payonce#token>",
            "[ADMIN_TOKEN]",
            "((admin-token))",
            "@ADMIN_TOKEN@",
            "__ADMIN_TOKEN__",
            "op://production/payonce/admin-token",
            "PAYONCE_PRODUCTION_ADMIN_TOKEN",
            "REPLACE_WITH_YOUR_ADMIN_TOKEN",
            "change-me-before-you-deploy",
            "postgres://payonce:${DB_PASSWORD}@db/payonce",
            "postgres://payonce:$DB_PASSWORD@db:5432/payonce?sslmode=verify-full",
            "host=db password=<password> dbname=payonce",
        ] {
            assert!(is_placeholder(text), "{text}");
        }
    }

    #[test]
    fn secrets_with_signs_in_them_are_not() {
        for text in [
            "pa$$word",
            "$uperman1",
            "$2b$10$N9qo8uLOickgx2ZMRZoMye",
            "postgres://payonce:%AB%2F%24ECRET%3A@db/payonce",
            "postgres://payonce:changeme@[::1]:5432/payonce",
            "postgres://payonce@[fd00:1:2:3:4:5:6:7]/payonce",
            "postgres://payonce:pw@[fd00::a]:5432,[fd00::b]:5432/payonce",
            "postgres://payonce@%2Frun%2Fpostgresql/payonce?options=-c%20search_path%3Dpay",
            "host=db options='-c search_path=\"$user\"'",
        ] {
            assert!(!is_placeholder(text), "{text}");
        }
    }

    #[test]
    fn random_secrets_are_not() {
        let ascii_with = |signs: &str| -> Vec<char> {
            ('!'..='~').filter(|c| c.is_ascii_alphanumeric() || signs.contains(*c)).collect()
        };
        let mut random = StdRng::seed_from_u64(1);
        for alphabet in [
            "0123456789abcdef".chars().collect(),
            ascii_with("+/"),
            ascii_with("-_"),
            ascii_with("!@#$%^&*"),
            ('!'..='~').collect(),
        ] {
            for _ in 0..2000 {
                let secret: String = (0..24).filter_map(|_| alphabet.choose(&mut random)).collect();
                assert!(!is_placeholder(&secret), "{secret}");
            }
        }
    }
}
