use payonce_core::StepPhase;

use super::*;

const KEY: &str = "hunter2-hunter2-hunter2-hunter2";
const WHSEC: &str = "whsec_aHVudGVyMmh1bnRlcjJodW50ZXIyaHVudGVyMg==";
const MINIMAL: &str = r#"
admin.token = "hunter2-admin-admin-admin"
database.url = "postgres://payonce:hunter2@db/payonce"
providers.main = { kind = "http", url = "http://127.0.0.1:8090" }
[merchants.My-Shop]
secret_keys = ["hunter2-hunter2-hunter2-hunter2"]
providers = ["main"]
"#;

fn read(text: &str, overrides: &[(&str, &str)]) -> Result<Config, Problems> {
    let overrides: Vec<_> = overrides.iter().map(|&(k, v)| (k.into(), v.into())).collect();
    source::read(text, Path::new(""), &overrides, Purpose::Serve)
}

fn step(fields: &str) -> String {
    format!("[[merchants.My-Shop.steps]]\nname = 'stock'\nphase = 'before_capture'\n{fields}\n")
}

#[track_caller]
fn assert_refused(result: Result<Config, Problems>, expected: &str) {
    let error = result.expect_err(expected).to_string();
    assert!(error.starts_with(expected), "wanted {expected:?}, got {error:?}");
    assert!(!error.contains("hunter2"), "a secret in {error:?}");
}

#[test]
fn the_example_shows_the_real_defaults() {
    let example = include_str!("example.toml");
    let secrets = [
        ("ADMIN__TOKEN", "hunter2-admin-admin-admin"),
        ("DATABASE__URL", "host=db"),
        ("MERCHANTS__SHOP__SECRET_KEYS", KEY),
    ];
    let shown = format!("{:?}", read(example, &secrets).unwrap());
    assert_eq!(shown, format!("{:?}", read(&MINIMAL.replace("My-Shop", "shop"), &[]).unwrap()));
    assert!(!shown.contains("hunter2"));
}

#[test]
fn the_examples_optional_lines_load_too() {
    let folder = tempfile::tempdir().unwrap();
    let uncomment = |line: &'static str| match line.strip_prefix("# ") {
        Some(rest) if rest.starts_with('[') || rest.split(' ').nth(1) == Some("=") => rest,
        _ => line,
    };
    let lines: Vec<_> = include_str!("example.toml").lines().map(uncomment).collect();
    let text = lines.join("\n").replace("{ env =", "{ file =");
    for name in text.split("{ file = \"").skip(1).filter_map(|rest| rest.split('"').next()) {
        let secret = match name {
            "DATABASE_URL" => "host=db".to_owned(),
            _ if name.ends_with("SECRET") => WHSEC.to_owned(),
            _ => format!("{name}-{KEY}"),
        };
        std::fs::write(folder.path().join(name), secret).unwrap();
    }

    let config = source::read(&text, folder.path(), &[], Purpose::Tool).unwrap();
    let shop = &config.merchants["shop"];
    assert_eq!((shop.steps[0].phase, shop.webhooks.len()), (StepPhase::BeforeCapture, 1));
    assert_eq!(config.database.ca_file, Some(folder.path().join("database-ca.pem")));
    assert_eq!(config.kafka.unwrap().sasl.unwrap().mechanism.to_string(), "SCRAM-SHA-512");
}

#[test]
fn files_saved_on_windows_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let text = MINIMAL.replace(&format!("\"{KEY}\""), "{ file = '키.txt' }").replace('\n', "\r\n");
    std::fs::write(folder.path().join("payonce.toml"), format!("\u{feff}# 결제{text}")).unwrap();
    std::fs::write(folder.path().join("키.txt"), format!("\u{feff}{KEY}\r\n")).unwrap();

    let config = Config::load(&folder.path().join("payonce.toml")).unwrap();
    assert_eq!(config.merchants["My-Shop"].secret_keys.current(), KEY);
}

#[test]
fn an_error_names_the_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, MINIMAL.replace("admin.token", "# admin.token")).unwrap();
    let error = Config::load(file.path()).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{}: admin.token: missing", file.path().display())));
}

#[test]
fn the_environment_overrides_any_value() {
    let digits = "000123456789012345678901234567890";
    let text = MINIMAL.to_owned() + &step(&format!("url = 'http://a/'\nsecret = '{WHSEC}'"));
    let overrides = [
        ("ADMIN__TOKEN", digits),
        ("ACTORS__SHARDS", "3"),
        ("SERVER__LISTEN", "[::]:80"),
        ("KAFKA__BROKERS", "a:9092, b:9092"),
        ("KAFKA__TLS", "true"),
        ("PROVIDERS__MAIN__MAX_IN_FLIGHT", "5"),
        ("MERCHANTS__MY_SHOP__SECRET_KEYS", &format!("['new-{KEY}', '{KEY}']")),
        ("MERCHANTS__MY_SHOP__ALLOWED_ORIGINS", "https://Shop.example:443/"),
        ("MERCHANTS__MY_SHOP__STEPS__0__ATTEMPTS", "7"),
    ];
    let config = read(&text, &overrides).unwrap();
    let (shop, kafka) = (&config.merchants["My-Shop"], config.kafka.unwrap());
    assert_eq!(config.admin.token.current(), digits);
    assert_eq!((config.actors.shards, config.server.listen.port()), (Some(3), 80));
    assert_eq!((kafka.brokers, kafka.tls), (vec!["a:9092".into(), "b:9092".into()], true));
    assert_eq!(config.providers["main"].max_in_flight, 5);
    assert_eq!(shop.secret_keys.iter().collect::<Vec<_>>(), [&format!("new-{KEY}"), KEY]);
    assert_eq!(shop.allowed_origins, ["https://shop.example"]);
    assert_eq!(shop.steps[0].attempts, 7);
}

#[test]
fn a_bad_value_is_named_with_its_variable_and_never_quoted() {
    for (name, value, key, cause) in [
        ("ADMIN__TOKEN", "hunter2", "admin.token", "expected at least 24"),
        ("ADMIN__TOKEN", "", "admin.token", "the secret is empty"),
        ("ADMIN__TOKEN", "[]", "admin.token", "expected at least one"),
        ("ADMIN__TOKEN", "{ env = 'UNSET_NAME' }", "admin.token", "the environment variable UNSET"),
        ("ADMIN__TOKEN", "{ file = '/no/such' }", "admin.token", "the file /no/such cannot"),
        ("ADMIN__TOKEN", "${TOKEN}", "admin.token", "the secret holds a placeholder"),
        ("ADMIN__TOKN", KEY, "admin.tokn", "unknown key; expected listen, token"),
        ("ADMIN__LISTEN", "127.0.0.1:8080", "admin.listen", "expected an address other"),
        ("SERVER__WAIT", "0s", "server.wait", "expected a duration"),
        ("SERVER__WAIT", "10", "server.wait", "expected a duration"),
        ("SERVER__WORKERS", KEY, "server.workers", "expected a whole number"),
        ("ACTORS__SHARDS", "257", "actors.shards", "expected a whole number from 1 to 256"),
        ("RETRY__MAX_DELAY", "1ms", "retry.max_delay", "expected at least first_delay"),
        ("DATABASE__URL", "hunter2", "database.url", "expected postgres://"),
        ("TELEMETRY__LOG_LEVEL", "verbose", "telemetry.log_level", "expected error, warn"),
        ("PROVIDERS__MAIN__KIND", KEY, "providers.main.kind", "expected one of http, stripe"),
        ("PROVIDERS__MAIN__URL", "http://u:hunter2@a", "providers.main.url", "expected an http"),
    ] {
        let expected = format!("{key} (see PAYONCE_{name}): {cause}");
        assert_refused(read(MINIMAL, &[(name, value)]), &expected);
    }
}

#[test]
fn a_file_that_contradicts_itself_is_refused() {
    let http_step = step(&format!("url = 'http://a/'\nsecret = '{WHSEC}'"));
    let other = |name: &str, key: &str, provider: &str| {
        format!("[merchants.{name}]\nsecret_keys = '{key}'\nproviders = ['{provider}']")
    };
    let own_key = format!("other-{KEY}");
    for (addition, expected) in [
        ("secret = hunter2".to_owned(), "line 8: not valid TOML"),
        ("timezone = 'Seoul'".into(), "merchants.My-Shop.timezone: expected a time zone"),
        ("allowed_origins = ['*']".into(), "merchants.My-Shop.allowed_origins: expected origins"),
        ("events_topic = 'a'".into(), "merchants.My-Shop.events_topic: expected a [kafka]"),
        (other("b", KEY, "main"), "merchants.b.secret_keys: expected a secret of its own"),
        (other("b", &own_key, "mian"), "merchants.b.providers: expected a [providers.mian]"),
        (other("'a/b'", &own_key, "main"), "merchants.a/b: expected a name of 1 to 64"),
        ("[merchants.b]\nproviders = ['main']".into(), "merchants.b.secret_keys: missing"),
        ("[providers.b]\nkind = 'toss'".into(), "providers.b.secret: expected the provider's"),
        ("[providers.b]\nkind = 'http'".into(), "providers.b: expected a url"),
        (http_step.repeat(2), "merchants.My-Shop.steps.1.name: expected a name of its own"),
        (http_step + "attempts = 0", "merchants.My-Shop.steps.0.attempts: expected a whole"),
        (step(""), "merchants.My-Shop.steps.0: expected either a url or a topic"),
        (step("url = 'http://a/'"), "merchants.My-Shop.steps.0: expected a secret"),
        (
            step("url = 'http://a/'\nsecret = 'hunter2'"),
            "merchants.My-Shop.steps.0.secret: expected \"whsec_\"",
        ),
    ] {
        assert_refused(read(&format!("{MINIMAL}{addition}"), &[]), expected);
    }
}

#[test]
fn an_account_keeps_its_pin_when_it_moves() {
    let pin = |overrides| read(MINIMAL, overrides).unwrap().providers["main"].pinned_account();
    let moved = ("PROVIDERS__MAIN__URL", "https://new.example");
    let same_account = [moved, ("PROVIDERS__MAIN__ACCOUNT", "HTTP://127.0.0.1:8090")];
    assert_eq!(pin(&same_account), pin(&[]));
    assert_ne!(pin(&same_account[..1]), pin(&[]));
}

#[test]
fn a_secret_comes_from_the_variable_that_it_names() {
    let kafka = "[kafka]\nbrokers = ['a:9092']\n\
        sasl = { mechanism = 'PLAIN', username = 'u', password = { env = 'PATH' } }";
    let sasl = Config::from_toml(&format!("{MINIMAL}{kafka}")).unwrap().kafka.unwrap().sasl;
    assert_eq!(sasl.unwrap().password.current(), std::env::var("PATH").unwrap());
}
