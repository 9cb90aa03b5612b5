//! What `check` and `serve` refuse, and how they say it.

use payonce_platform::config::{DEV_KEY, DEV_SHOP_KEY};

use crate::harness::{Finished, Process, World};

/// Runs `command` with `fragment` laid over the configuration, and then takes it off again.
async fn run_with(world: &World, command: &str, fragment: &str) -> Finished {
    let good = std::fs::read(&world.gateway.config_file).unwrap();
    world.reconfigure(fragment);
    let ran = Process::run(&world.gateway.command(&[command])).await;
    std::fs::write(&world.gateway.config_file, good).unwrap();
    ran
}

async fn assert_refused(world: &World, fragment: &str, key: &str, cause: &str, secret: &str) {
    for command in ["check", "serve"] {
        let ran = run_with(world, command, fragment).await;
        let says_why = ran.stderr.contains(&format!(" {key}: ")) && ran.stderr.contains(cause);
        assert!(ran.status.code() == Some(2) && says_why, "{fragment}: {ran:?}");
        assert!(!ran.stderr.contains(secret), "{ran:?}");
    }
}

#[tokio::test]
async fn a_placeholder_is_refused_in_every_secret() {
    let world = World::start().await;
    for (key, text) in [
        ("admin.token", "${PAYONCE_PRODUCTION_ADMIN_TOKEN}"),
        ("admin.metrics_token", "$PAYONCE_PRODUCTION_METRICS_TOKEN"),
        ("merchants.shop.secret_keys", "%SHOP_PRODUCTION_SECRET_KEY%"),
        ("merchants.other.secret_keys", "{{vault_other_secret_key}}"),
        ("providers.main.secret", "<provider-api-key>"),
        ("providers.main.webhook_secret", "whsec_$(openssl rand -base64 48)"),
        ("database.url", "postgres://payonce:${DB_PASSWORD}@127.0.0.1:1/payonce"),
    ] {
        assert_refused(&world, &format!("{key} = '{text}'"), key, "placeholder", text).await;
    }
}

#[tokio::test]
async fn a_placeholder_is_refused_wherever_it_comes_from() {
    let mut world = World::start().await;
    let text = "${PAYONCE_PRODUCTION_ADMIN_TOKEN}";
    std::fs::write(world.database.scratch.path().join("token"), format!("{text}\n")).unwrap();
    world.gateway.env.push(("TOKEN".into(), text.into()));
    for source in ["[{ file = 'token' }]", "['{admin_token}', { env = 'TOKEN' }]"] {
        let fragment = format!("admin.token = {source}");
        assert_refused(&world, &fragment, "admin.token", "placeholder", text).await;
    }
    world.gateway.env.push(("PAYONCE_ADMIN__TOKEN".into(), text.into()));
    assert_refused(&world, "", "admin.token (see PAYONCE_ADMIN__TOKEN)", "placeholder", text).await;
}

#[tokio::test]
async fn a_random_secret_with_a_placeholders_signs_opens_the_admin_api() {
    let token = "$k7{Qz%x9%<Lw>${4Rt}vB2m!dE8";
    let world = World::with(&format!("admin.token = '{token}'")).await;
    world.gateway.admin("GET", "/admin/shards").bearer(token).await.expect(200);
}

#[tokio::test]
async fn the_keys_of_dev_are_refused_outside_it() {
    let world = World::start().await;
    for (key, secret) in [("merchants.shop.secret_keys", DEV_KEY), ("admin.token", DEV_SHOP_KEY)] {
        let fragment = format!("{key} = ['rotated-0123456789abcdef0123', '{secret}']");
        assert_refused(&world, &fragment, key, "payonce dev", secret).await;
    }
    // The file that `dev` writes also serves these, which open no listener.
    for command in ["settle", "reconcile"] {
        let fragment = format!("merchants.shop.secret_keys = '{DEV_KEY}'");
        let ran = run_with(&world, command, &fragment).await;
        assert!(ran.status.success(), "{ran:?}");
    }
}

#[tokio::test]
async fn a_key_for_browsers_is_no_providers_secret() {
    let world = World::start().await;
    for (kind, secret) in [
        ("stripe", "pk_live_51Hx0a"),
        ("stripe", "pk_test_51Hx0a"),
        ("toss", "live_ck_D5GePW"),
        ("toss", "test_gck_D5GePW"),
    ] {
        let fragment = format!("providers.main = {{ kind = '{kind}', secret = '{secret}' }}");
        assert_refused(&world, &fragment, "providers.main.secret", "client key", secret).await;
    }
}

#[tokio::test]
async fn a_secret_in_place_of_a_variables_or_files_name_is_not_quoted() {
    let world = World::start().await;
    for secret in ["9f86d081884c7d659a2feaa0c55ad015a3bf4f1b", "postgres://u:hunter2@db/pay"] {
        for source in ["env", "file"] {
            let fragment = format!("admin.token = {{ {source} = '{secret}' }}");
            assert_refused(&world, &fragment, "admin.token", "not shown", secret).await;
        }
    }
}

#[tokio::test]
async fn check_reports_every_mistake_once_in_one_run() {
    let world = World::start().await;
    let mistakes = r#"
        colour = "hunter2"
        server = { wait = "soon", wiat = "1s", workers = 0 }
        admin.token = "${ADMIN_TOKEN}"
        database = { ca_file = "missing.pem", pool_size = "hunter2" }
        retry = { first_delay = 5 }
        providers.b = { kind = "strype", max_in_flight = 0 }
        providers.c = { kind = "http", timeout = "0s", account = "" }
        providers.d = { kind = "toss", secret = "test_ck_hunter2" }
        merchants.other = { secret_keys = "hunter2", providers = ["b", "nobody"], timezone = "Seoul" }
        merchants.third = { providers = ["main"], webhooks = [{ url = "ftp://x" }, 5] }
        merchants.shop.steps = [
            { name = "a b", phase = "later", url = "http://a/" },
            { name = "b", phase = "after_capture", url = "http://a/", topic = "t" },
            { phase = "after_capture", topic = "t", attempts = 0 },
        ]
    "#;
    let ran = run_with(&world, "check", mistakes).await;
    let keys = ran.stderr.lines().skip(1).filter_map(|line| Some(line.trim().split_once(": ")?.0));
    let expected = [
        "admin.token",
        "colour",
        "database.ca_file",
        "database.pool_size",
        "merchants.other.providers",
        "merchants.other.secret_keys",
        "merchants.other.timezone",
        "merchants.shop.steps.0",
        "merchants.shop.steps.0.name",
        "merchants.shop.steps.0.phase",
        "merchants.shop.steps.1",
        "merchants.shop.steps.2.attempts",
        "merchants.shop.steps.2.name",
        "merchants.shop.steps.2.topic",
        "merchants.third.secret_keys",
        "merchants.third.webhooks.0.secret",
        "merchants.third.webhooks.0.url",
        "merchants.third.webhooks.1",
        "providers.b.kind",
        "providers.b.max_in_flight",
        "providers.c",
        "providers.c.account",
        "providers.c.timeout",
        "providers.d.secret",
        "retry.first_delay",
        "server.wait",
        "server.wiat",
        "server.workers",
    ];
    assert_eq!(keys.collect::<Vec<_>>(), expected, "{}", ran.stderr);
    assert!(ran.status.code() == Some(2) && !ran.stderr.contains("hunter2"), "{ran:?}");
}

#[tokio::test]
async fn check_reports_every_line_that_is_not_toml() {
    let world = World::start().await;
    let text = "[admin]\ntoken = hunter2\n\n[server]\nwait\u{a0}= '10s'\n";
    std::fs::write(&world.gateway.config_file, text).unwrap();
    let ran = Process::run(&world.gateway.command(&["check"])).await;
    let says = ["2 mistakes", "line 2: ", "line 5: ", "U+00A0"].map(|it| ran.stderr.contains(it));
    assert!(says == [true; 4] && !ran.stderr.contains("hunter2"), "{ran:?}");
}
