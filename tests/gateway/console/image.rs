//! The container image's settings, tried on the binary itself.

use std::process::Command;

use payonce_platform::config::Config;

use crate::harness::{ADMIN_TOKEN, KEY, Process, World};

/// The arguments of each of the Dockerfile's instructions of one kind.
fn instructions(kind: &str) -> Vec<String> {
    let text = include_str!("../../../Dockerfile").replace("\\\n", " ");
    text.lines().filter_map(|line| Some(line.strip_prefix(kind)?.trim().to_owned())).collect()
}

#[tokio::test]
async fn the_image_leaves_the_admin_listener_where_the_file_puts_it_and_is_healthy() {
    let mut setup = World::setup();
    for variable in instructions("ENV ").join(" ").split_whitespace() {
        let (name, value) = variable.split_once('=').unwrap();
        // A test stays on loopback, so the admin listener's address shows who set it.
        let value = if name == "PAYONCE_SERVER__LISTEN" { "127.0.0.1:0" } else { value };
        assert!(!name.starts_with("PAYONCE_ADMIN"), "{name} would override the file");
        setup = setup.env(name, value);
    }
    let mut world = setup.start().await;
    assert!(world.gateway.admin_address.ip().is_loopback());

    let check = instructions("HEALTHCHECK ").remove(0);
    let mut shell = Command::new("sh");
    shell.args(["-c", check.split_once(" CMD ").unwrap().1]);
    shell.env("PAYONCE_SERVER__LISTEN", world.gateway.address.to_string());
    assert!(Process::run(&shell).await.status.success());
    world.gateway.kill();
    assert!(!Process::run(&shell).await.status.success());
}

#[test]
fn compose_opens_the_admin_listener_to_the_hosts_loopback_alone() {
    let text = include_str!("../../../config/compose.toml")
        .replace(r#"{ env = "ADMIN_TOKEN" }"#, &format!("{ADMIN_TOKEN:?}"))
        .replace(r#"{ env = "SECRET_KEY" }"#, &format!("{KEY:?}"))
        .replace(r#"{ env = "DATABASE_URL" }"#, "'postgres://payonce@postgres/payonce'");
    assert_eq!(Config::from_toml(&text).unwrap().admin.listen.to_string(), "0.0.0.0:8081");
    assert!(include_str!("../../../compose.yaml").contains(r#""127.0.0.1:8081:8081""#));
}
