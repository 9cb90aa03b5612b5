//! Restate and DBOS, from `loadtest/peers`, on loopback and with telemetry off.

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use payonce_testkit::process::Process;
use payonce_testkit::rig::Server;

use crate::stage::{Stage, send};

/// The virtual object that ends Restate's URL. A request goes to `/Order/{order id}/checkout`.
pub const RESTATE_OBJECT: &str = "/Order";

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/loadtest/peers");
const START_TIMEOUT: Duration = Duration::from_secs(60);

pub fn build() -> anyhow::Result<()> {
    let (mut npm, mut cargo) = (Command::new("npm"), Command::new(env!("CARGO")));
    npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--silent"]);
    cargo.args(["build", "--release", "--locked", "--manifest-path", "restate/Cargo.toml"]);
    for command in [&mut npm, &mut cargo] {
        command.current_dir(FOLDER);
        let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(status.success(), "{command:?} failed");
    }
    Ok(())
}

pub async fn dbos(stage: &Stage<'_>) -> anyhow::Result<Server> {
    let mut node = Command::new("node");
    node.args([&format!("{FOLDER}/dbos.js"), &stage.rig.sandbox.url])
        .env("DATABASE_URL", &stage.rig.database.url);
    Server::start(&node).await
}

pub async fn restate(stage: &mut Stage<'_>) -> anyhow::Result<Server> {
    let mut service = Command::new(format!("{FOLDER}/restate/target/release/restate-peer"));
    let service = Server::start(service.arg(&stage.rig.sandbox.url)).await?;

    let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0")).map(|port| port?.local_addr());
    let [node, admin, ingress] = free;
    let (node, admin, ingress) = (node?, admin?, ingress?);
    let data = tempfile::tempdir_in(stage.bench.postgres.folder())?.keep();
    let system = std::env::consts::OS.replace("macos", "darwin");
    let processor = std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    let mut server = Command::new(format!(
        "{FOLDER}/node_modules/@restatedev/restate-server-{system}-{processor}/bin/restate-server"
    ));
    server
        .args(["--no-logo", "--listen-mode=tcp", "--bind-ip=127.0.0.1", "--log-filter=warn"])
        // Restate is fastest with two partitions on two cores.
        .arg("--default-num-partitions=2")
        .args([format!("--bind-address={node}"), format!("--advertised-address=http://{node}")])
        .arg("--base-dir")
        .arg(data)
        .envs([("RESTATE_DISABLE_TELEMETRY", "true"), ("DO_NOT_TRACK", "1")])
        .env("RESTATE_ADMIN__BIND_ADDRESS", admin.to_string())
        .env("RESTATE_INGRESS__BIND_ADDRESS", ingress.to_string());
    let deployment = serde_json::json!({"uri": service.url}).to_string();
    let url = format!("http://{ingress}{RESTATE_OBJECT}");
    let server = Server { url, process: Process::spawn(&server)? };
    stage.services.push(service);

    let deadline = Instant::now() + START_TIMEOUT;
    while let Err(error) =
        send(http::Request::post(format!("http://{admin}/deployments")), deployment.clone()).await
    {
        ensure!(Instant::now() < deadline, "Restate did not start: {error}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(server)
}
