//! libpq's connection strings. The driver parses every parameter except those in [`PARSED_HERE`].

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode, SslNegotiation, TargetSessionAttrs};

const EXPECTED: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with signs in the \
    password percent-encoded, or libpq's key=value pairs";

/// The driver does not know these parameters, or not all of their values.
const PARSED_HERE: [&str; 3] = ["sslmode", "sslrootcert", "keepalives_count"];

pub struct ConnectionString {
    pub config: Config,
    pub verify: Verify,
}

/// How much of the server's certificate is checked, and against which file of authorities.
#[derive(Debug, PartialEq)]
pub enum Verify {
    Nothing,
    Issuer(PathBuf),
    /// Without a file, against the system's authorities.
    IssuerAndName(Option<PathBuf>),
}

impl Verify {
    pub fn authority_file(&self) -> Option<&Path> {
        match self {
            Self::Issuer(file) | Self::IssuerAndName(Some(file)) => Some(file),
            Self::Nothing | Self::IssuerAndName(None) => None,
        }
    }
}

/// One `key=value`: the text as written, and its decoded value.
struct Parameter<'a> {
    written: &'a str,
    key: &'a str,
    value: String,
}

impl ConnectionString {
    /// `ca_file` overrides `sslrootcert`. The error never quotes the string, which holds a password.
    pub fn parse(text: &str, ca_file: Option<&Path>) -> Result<Self, String> {
        let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
        let (base, parameters) = if is_url { split_url(text) } else { ("", split_pairs(text)) };
        let is_keyword = |key: &str| key.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        let parameters =
            parameters.filter(|all| all.iter().all(|p| is_keyword(p.key))).ok_or(EXPECTED)?;
        let given = |key| parameters.iter().rfind(|p| p.key == key).map(|p| p.value.as_str());

        let for_driver = parameters.iter().filter(|p| !PARSED_HERE.contains(&p.key));
        let for_driver: Vec<&str> = for_driver.map(|p| p.written).collect();
        let rest =
            if is_url { format!("{base}?{}", for_driver.join("&")) } else { for_driver.join(" ") };
        let mut config: Config = rest.parse().map_err(|error| super::describe(&error))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(format!("it names no host; {EXPECTED}"));
        }

        // The driver refuses TLS without a host name, so use each address as its name.
        if config.get_hosts().is_empty() {
            for address in config.get_hostaddrs().to_vec() {
                config.host(address.to_string());
            }
        }

        let (mode, verify) = encryption(given("sslmode"), given("sslrootcert"), ca_file)?;
        if mode == SslMode::Prefer && config.get_ssl_negotiation() == SslNegotiation::Direct {
            return Err("expected sslmode=require or stronger with sslnegotiation=direct".into());
        }
        config.ssl_mode(mode);

        if given("application_name").is_none() {
            config.application_name("payonce");
        }
        // The driver would stay with the first host that answers, even once it is a standby.
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len());
        if hosts > 1 && given("target_session_attrs").is_none() {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        // The system's defaults would take hours to notice a server that vanished.
        if given("keepalives_idle").is_none() {
            config.keepalives_idle(Duration::from_secs(10));
        }
        if given("keepalives_interval").is_none() {
            config.keepalives_interval(Duration::from_secs(5));
        }
        if given("tcp_user_timeout").is_none() {
            config.tcp_user_timeout(Duration::from_secs(30));
        }
        // The driver tries a name's addresses in turn, and a dead one must leave time for the next.
        if given("connect_timeout").is_none() {
            config.connect_timeout(super::POOL_TIMEOUT / 2);
        }
        if let Some(count) = given("keepalives_count").filter(|count| *count != "0") {
            config.keepalives_retries(
                count.parse().map_err(|_| "expected keepalives_count to be a number")?,
            );
        }

        Ok(Self { config, verify })
    }
}

/// Anyone can get a certificate from one of the system's authorities, so those prove nothing
/// unless the host name is checked too. libpq refuses the same pairs.
fn encryption(
    sslmode: Option<&str>,
    sslrootcert: Option<&str>,
    ca_file: Option<&Path>,
) -> Result<(SslMode, Verify), &'static str> {
    let asks_for_system = sslrootcert == Some("system");
    let root_file = sslrootcert.filter(|path| !asks_for_system && !path.is_empty());
    let authority = ca_file.or(root_file.map(Path::new)).map(Path::to_owned);
    // A user who names an authority wants it checked, not a silent fallback to plain text.
    let default = if asks_for_system || authority.is_some() { "verify-full" } else { "prefer" };
    let issuer_if_named = authority.clone().map_or(Verify::Nothing, Verify::Issuer);

    match sslmode.unwrap_or(default) {
        "verify-full" => Ok((SslMode::Require, Verify::IssuerAndName(authority))),
        _ if asks_for_system => Err("expected sslmode=verify-full with sslrootcert=system"),
        "verify-ca" if authority.is_none() => Err("expected database.ca_file or sslrootcert with \
            sslmode=verify-ca, or else sslmode=verify-full, which can use the system's authorities"),
        "verify-ca" | "require" => Ok((SslMode::Require, issuer_if_named)),
        "allow" | "prefer" => Ok((SslMode::Prefer, issuer_if_named)),
        "disable" => Ok((SslMode::Disable, Verify::Nothing)),
        _ => {
            Err("expected sslmode to be disable, allow, prefer, require, verify-ca or verify-full")
        }
    }
}

/// One `Config` for each host. The driver cannot remove a host, so we copy every other setting.
pub fn each_host(all: &Config) -> Vec<Config> {
    let (hosts, ports) = (all.get_hosts(), all.get_ports());
    let is_plain_list = hosts.len() > 1
        && (ports.len() <= 1 || ports.len() == hosts.len())
        && all.get_hostaddrs().is_empty()
        && all.get_load_balance_hosts() == LoadBalanceHosts::Disable;
    if !is_plain_list {
        return vec![all.clone()];
    }
    let for_host = |(index, host): (usize, &Host)| {
        let mut one = Config::new();
        match host {
            Host::Tcp(name) => one.host(name),
            Host::Unix(folder) => one.host_path(folder),
        };
        ports.get(index).or(ports.first()).map(|port| one.port(*port));
        all.get_user().map(|it| one.user(it));
        all.get_password().map(|it| one.password(it));
        all.get_dbname().map(|it| one.dbname(it));
        all.get_options().map(|it| one.options(it));
        all.get_application_name().map(|it| one.application_name(it));
        all.get_connect_timeout().map(|it| one.connect_timeout(*it));
        all.get_tcp_user_timeout().map(|it| one.tcp_user_timeout(*it));
        all.get_keepalives_interval().map(|it| one.keepalives_interval(it));
        all.get_keepalives_retries().map(|it| one.keepalives_retries(it));
        one.keepalives(all.get_keepalives())
            .keepalives_idle(all.get_keepalives_idle())
            .ssl_mode(all.get_ssl_mode())
            .ssl_negotiation(all.get_ssl_negotiation())
            .channel_binding(all.get_channel_binding())
            .target_session_attrs(all.get_target_session_attrs());
        one
    };
    hosts.iter().enumerate().map(for_host).collect()
}

fn split_url(url: &str) -> (&str, Option<Vec<Parameter<'_>>>) {
    // As in the driver, a `?` before the first `@` is part of the password.
    let host = url.find('@').unwrap_or(0);
    let (base, query) = url.split_at(url[host..].find('?').map_or(url.len(), |at| host + at));
    let pairs = query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty());
    let parameters = pairs.map(|written| {
        let (key, value) = written.split_once('=')?;
        Some(Parameter {
            written,
            key,
            value: percent_decode_str(value).decode_utf8().ok()?.into(),
        })
    });
    (base, parameters.collect())
}

fn split_pairs(mut text: &str) -> Option<Vec<Parameter<'_>>> {
    let mut parameters = Vec::new();
    while !text.is_empty() {
        let (key, rest) = text.split_once('=')?;
        let (value, rest) = take_value(rest.trim_start())?;
        let written = &text[..text.len() - rest.len()];
        parameters.push(Parameter { written, key: key.trim(), value });
        text = rest.trim_start();
    }
    Some(parameters)
}

/// Reads up to white space, or between single quotes; a backslash escapes.
fn take_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut characters = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (characters.next(), quoted.is_some()) {
            (None, true) => return None,
            (None, false) | (Some('\''), true) => break,
            (Some(space), false) if space.is_whitespace() => break,
            (Some('\\'), _) => value.extend(characters.next()),
            (Some(other), _) => value.push(other),
        }
    }
    Some((value, characters.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sslmode_is_read_in_both_forms() {
        let ca_file = || PathBuf::from("ca.pem");
        for (name, mode, verify) in [
            ("disable", SslMode::Disable, Verify::Nothing),
            ("allow", SslMode::Prefer, Verify::Nothing),
            ("prefer", SslMode::Prefer, Verify::Nothing),
            ("require", SslMode::Require, Verify::Nothing),
            ("verify-ca", SslMode::Require, Verify::Issuer(ca_file())),
            ("verify-full", SslMode::Require, Verify::IssuerAndName(None)),
        ] {
            for text in [
                format!("postgres://u:a?sslmode=x%20'@db/pay?sslmode={name}&application_name=mine"),
                format!(
                    r"host=db password='a?sslmode=x \'' sslmode = '{name}' application_name=mine"
                ),
            ] {
                let ca_file = (name == "verify-ca").then(ca_file);
                let parsed = ConnectionString::parse(&text, ca_file.as_deref()).unwrap();
                assert_eq!((parsed.config.get_ssl_mode(), &parsed.verify), (mode, &verify));
                assert_eq!(parsed.config.get_password(), Some(&b"a?sslmode=x '"[..]));
                assert_eq!(parsed.config.get_application_name(), Some("mine"));
                assert_eq!(parsed.config.get_options(), None);
            }
        }
    }

    #[test]
    fn of_several_hosts_the_writable_one_is_chosen() {
        let wants =
            |text| ConnectionString::parse(text, None).unwrap().config.get_target_session_attrs();
        assert_eq!(wants("postgres://u@a,b/pay"), TargetSessionAttrs::ReadWrite);
        assert_eq!(wants("host=a,b target_session_attrs=any"), TargetSessionAttrs::Any);
        assert_eq!(wants("postgres://u@a/pay"), TargetSessionAttrs::Any);
    }

    #[test]
    fn each_host_keeps_every_setting_as_libpq_means_it() {
        let parse = |hosts| {
            let settings = "user=u password=p dbname=d options=-cx=1 connect_timeout=9 keepalives=0
                keepalives_count=4 tcp_user_timeout=2500 sslmode=require sslnegotiation=direct
                channel_binding=require target_session_attrs=read-write";
            ConnectionString::parse(&format!("{hosts} {settings}"), None).unwrap().config
        };
        let alone = [parse("host=a port=1"), parse("host=/run port=2")];
        assert_eq!(each_host(&parse("host=a,/run port=1,2")), alone);

        assert_eq!(alone[0].get_keepalives_retries(), Some(4));
    }

    #[test]
    fn a_bad_string_is_explained_without_its_password() {
        for (text, cause) in [
            ("mysql://u:hunter2@db/pay?x=1", "expected postgres://"),
            ("postgres://u:p@x?hunter2@db/pay?sslmode=require", "expected postgres://"),
            ("host=db password='hunter2", "expected postgres://"),
            ("host=db password=a hunter2", "expected postgres://"),
            ("postgres://u:hunter2@db/pay?sslmode=always", "verify-full"),
            ("postgres://u:hunter2@db/pay?colour=red", "unknown option `colour`"),
            ("postgres://u:hunter2@db:port/pay", "`port`"),
            ("postgres://u:hunter2@/pay", "no host"),
            ("postgres://u:hunter2@db/pay?sslnegotiation=direct", "sslmode=require"),
        ] {
            let error = ConnectionString::parse(text, None).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
