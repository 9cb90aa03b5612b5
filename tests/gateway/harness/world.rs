use std::path::PathBuf;

use figment::Figment;
use figment::providers::{Format, Toml};

use super::{ADMIN_TOKEN, Database, Gateway, KEY, OTHER_KEY, Proxy, SIGNING_SECRET, Sandbox};

pub struct World {
    pub gateway: Gateway,
    pub sandbox: Sandbox,
    provider_proxy: Option<Proxy>,
    database_proxy: Option<Proxy>,
    // Last, so that it is dropped after those that use it.
    pub database: Database,
}

impl World {
    pub async fn start() -> Self {
        Self::setup().start().await
    }

    pub async fn with(config_fragment: &str) -> Self {
        Self::setup().config(config_fragment).start().await
    }

    pub fn setup() -> Setup {
        Setup::default().config(include_str!("base.toml"))
    }

    /// A second process with the same configuration.
    pub async fn another_gateway(&self) -> Gateway {
        Gateway::start(self.gateway.config_file.clone(), self.gateway.env.clone()).await
    }

    /// Lays a fragment over the configuration, for gateways that start from now on.
    pub fn reconfigure(&self, config_fragment: &str) {
        let file = &self.gateway.config_file;
        let fragment = fill(config_fragment, &self.sandbox);
        write_config(file.clone(), [std::fs::read_to_string(file).unwrap(), fragment]);
    }

    pub fn provider_proxy(&self) -> &Proxy {
        self.provider_proxy.as_ref().expect("this test needs Setup::proxy_provider")
    }

    pub fn database_proxy(&self) -> &Proxy {
        self.database_proxy.as_ref().expect("this test needs Setup::proxy_database")
    }
}

#[derive(Default)]
#[must_use]
pub struct Setup {
    fragments: Vec<String>,
    env: Vec<(String, String)>,
    private_postgres: bool,
    proxy_provider: bool,
    proxy_database: bool,
    shop: bool,
}

impl Setup {
    /// TOML to lay over `base.toml`: tables merge, and all else replaces. `{sandbox}` and
    /// `{signing_secret}` are filled in.
    pub fn config(mut self, fragment: &str) -> Self {
        self.fragments.push(fragment.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn private_postgres(self) -> Self {
        Self { private_postgres: true, ..self }
    }

    pub fn proxy_provider(self) -> Self {
        Self { proxy_provider: true, ..self }
    }

    pub fn proxy_database(self) -> Self {
        Self { proxy_database: true, ..self }
    }

    /// Serves the example shop at `{sandbox}/shop/NAME`, with its tables in the test's database.
    pub fn shop(self) -> Self {
        Self { shop: true, ..self }
    }

    pub async fn start(self) -> World {
        let database = if self.private_postgres {
            Database::private().await
        } else {
            Database::shared().await
        };
        let sandbox =
            if self.shop { Sandbox::with_shop(&database).await } else { Sandbox::start().await };
        let proxy = async |wanted, to| if wanted { Some(Proxy::to(to).await) } else { None };
        let provider_proxy = proxy(self.proxy_provider, sandbox.address).await;
        let database_proxy = proxy(self.proxy_database, database.address).await;

        let provider = provider_proxy.as_ref().map_or(sandbox.address, |proxy| proxy.address);
        let postgres = database_proxy.as_ref().map_or(database.address, |proxy| proxy.address);
        let fragments = self.fragments.iter().map(|fragment| {
            fill(fragment, &sandbox)
                .replace("{provider}", &format!("http://{provider}"))
                .replace("{database}", &database.url_through(postgres))
        });
        let config_file = write_config(database.scratch.path().join("payonce.toml"), fragments);
        let gateway = Gateway::start(config_file, self.env).await;
        World { gateway, sandbox, provider_proxy, database_proxy, database }
    }
}

fn fill(fragment: &str, sandbox: &Sandbox) -> String {
    fragment
        .replace("{sandbox}", &sandbox.url())
        .replace("{signing_secret}", SIGNING_SECRET)
        .replace("{admin_token}", ADMIN_TOKEN)
        .replace("{key}", KEY)
        .replace("{other_key}", OTHER_KEY)
}

fn write_config(file: PathBuf, fragments: impl IntoIterator<Item = String>) -> PathBuf {
    let lay_over = |below: Figment, fragment: String| below.merge(Toml::string(&fragment));
    let merged: toml::Table =
        fragments.into_iter().fold(Figment::new(), lay_over).extract().unwrap();
    std::fs::write(&file, merged.to_string()).unwrap();
    file
}
