//! Headless Chromium, through the `chromium` and `chromedriver` on `PATH`. A test that uses it is
//! `#[ignore = "needs chromium"]`. With `SCREENSHOTS=folder`, [`Browser::snap`] saves pictures.

use std::path::{Path, PathBuf};
use std::process::Command;

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{PATIENCE, Process, eventually};

const FLAGS: &[&str] = &[
    "--headless",
    "--window-size=1360,1000",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    // A page that needs the network fails its test.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    // Chromium ends when this pipe closes, so it dies with the driver, which dies with the test.
    "--remote-debugging-pipe",
];

pub struct Browser {
    /// For whatever the helpers below do not cover.
    pub client: Client,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut driver = Command::new(on_path("chromedriver"));
        let driver = Process::spawn(driver.arg("--port=0").env("TMPDIR", profile.path()));
        let port = driver.printed("started successfully on port ").await;

        let mut flags = FLAGS.to_vec();
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": on_path("chromium"), "args": flags});
        let capabilities = [
            ("goog:chromeOptions".to_owned(), options),
            ("timeouts".to_owned(), json!({"script": PATIENCE.as_millis() as u64})),
        ];
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities.into_iter().collect())
            .connect(&format!("http://127.0.0.1:{}", port.trim_end_matches('.')))
            .await
            .unwrap();
        Self { client, _driver: driver, _profile: profile }
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    /// Waits for the element.
    pub async fn find(&self, css: &str) -> Element {
        let found = async || self.client.find(Locator::Css(css)).await.ok();
        eventually(&format!("the page has {css}"), found).await
    }

    /// Waits until the element can be clicked.
    pub async fn click(&self, css: &str) {
        let clicked = async || self.find(css).await.click().await.ok();
        eventually(&format!("{css} takes a click"), clicked).await;
    }

    pub async fn fill(&self, css: &str, text: &str) {
        let field = self.find(css).await;
        field.clear().await.unwrap();
        field.send_keys(text).await.unwrap();
    }

    /// Waits until the element shows `part`, and returns all of its text.
    pub async fn shows(&self, css: &str, part: &str) -> String {
        eventually(&format!("{css} shows {part:?}"), async || {
            self.find(css).await.text().await.ok().filter(|text| text.contains(part))
        })
        .await
    }

    pub async fn count(&self, css: &str) -> usize {
        self.client.find_all(Locator::Css(css)).await.unwrap().len()
    }

    /// Runs a function's body in the page, and waits for the promise that it may return.
    pub async fn run(&self, script: &str, arguments: &[Value]) -> Value {
        self.client.execute(script, arguments.to_vec()).await.unwrap()
    }

    pub async fn snap(&self, name: &str) {
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            std::fs::create_dir_all(&folder).unwrap();
            let picture = self.client.screenshot().await.unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}.png")), picture).unwrap();
        }
    }
}

pub fn on_path(program: &str) -> PathBuf {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
        .unwrap_or_else(|| panic!("this test needs {program} on PATH"))
}
