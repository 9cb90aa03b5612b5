use payonce_testkit::rig::{Rig, write_config};

use super::process::binary;
use super::sandbox::shop_arguments;
use super::{ADMIN_TOKEN, Database, Gateway, KEY, OTHER_KEY, Proxy, SIGNING_SECRET, Sandbox};

pub struct World {
    pub gateway: Gateway,
    pub sandbox: Sandbox,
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

    /// Merges a fragment over the configuration, for gateways that start from now on.
    pub fn reconfigure(&self, config_fragment: &str) {
        let file = &self.gateway.config_file;
        let fragment = fill_secrets(config_fragment).replace("{sandbox}", &self.sandbox.url());
        write_config(file, [std::fs::read_to_string(file).unwrap(), fragment]).unwrap();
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
    proxy_database: bool,
    shop: bool,
}

impl Setup {
    /// TOML to merge over `base.toml`: tables merge, and all else replaces. `{sandbox}` and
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
        let database_proxy =
            if self.proxy_database { Some(Proxy::to(database.address).await) } else { None };
        let postgres = database_proxy.as_ref().map_or(database.address, |proxy| proxy.address);
        let (url, gateways_url) = (database.url.clone(), database.url_through(postgres));
        let arguments: &[&str] = if self.shop { &shop_arguments(&url) } else { &[] };

        let rig = Rig::start(binary(), database.0, arguments).await.unwrap();
        let fragments =
            self.fragments.iter().map(|it| fill_secrets(it).replace("{database}", &gateways_url));
        rig.configure(&fragments.collect::<Vec<_>>()).unwrap();
        let gateway = Gateway::start(rig.config_file(), self.env).await;
        let (sandbox, database) = (Sandbox::of(rig.sandbox).await, Database(rig.database));
        World { gateway, sandbox, database_proxy, database }
    }
}

pub fn fill_secrets(fragment: &str) -> String {
    fragment
        .replace("{signing_secret}", SIGNING_SECRET)
        .replace("{admin_token}", ADMIN_TOKEN)
        .replace("{key}", KEY)
        .replace("{other_key}", OTHER_KEY)
}
