//! Readers for single values. They say what was expected and never what was found: a secret may
//! have been pasted on the wrong line, or be part of a URL.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Position, Url};

/// Keeps every sum of a clock and a duration far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

const A_URL: &str = "an http:// or https:// URL without a user name, password or fragment";

pub fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

pub fn count<const N: usize>() -> usize {
    N
}

pub fn loopback<const PORT: u16>() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, PORT).into()
}

pub fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parse(from, r#"a duration from "1ms" to "365d", such as "500ms", "10s" or "5m""#, |text| {
        let duration = humantime::parse_duration(text).ok()?;
        (Duration::from_millis(1)..=LONGEST).contains(&duration).then_some(duration)
    })
}

pub fn address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parse(from, r#"an IP address and a port, such as "127.0.0.1:8080" or "[::]:8080""#, |text| {
        text.parse().ok()
    })
}

pub fn timezone<'de, D: Deserializer<'de>>(from: D) -> Result<TimeZone, D::Error> {
    let expected = r#"a time zone that this system's tzdata knows, such as "UTC" or "Asia/Seoul""#;
    parse(from, expected, |text| TimeZone::get(text).ok().filter(|zone| !zone.is_unknown()))
}

pub fn optional_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    parse(from, A_URL, http_url).map(Some)
}

pub fn uri<'de, D: Deserializer<'de>>(from: D) -> Result<http::Uri, D::Error> {
    parse(from, A_URL, |text| http_url(text)?.as_str().parse().ok())
}

pub fn optional_uri<'de, D: Deserializer<'de>>(from: D) -> Result<Option<http::Uri>, D::Error> {
    uri(from).map(Some)
}

/// A list, or one string with commas, which is how a list is typed into the environment.
pub fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings")]
    enum Written {
        List(Vec<String>),
        Commas(String),
    }
    Ok(match Written::deserialize(from)? {
        Written::List(items) => items,
        Written::Commas(text) => {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
        }
    })
}

/// Each origin as a browser spells it in its `Origin` header.
pub fn origins<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let origin = |text: &String| {
        let url = Url::parse(text).ok().filter(|url| url.has_host() && !text.contains('*'))?;
        let bare = matches!(&url[Position::BeforePath..], "" | "/") && !has_credentials(&url);
        bare.then(|| url[..Position::BeforePath].to_owned())
    };
    let expected = r#"expected origins such as "https://shop.example", with no path or wildcard"#;
    list(from)?.iter().map(origin).collect::<Option<_>>().ok_or_else(|| Error::custom(expected))
}

fn http_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let usable = matches!(url.scheme(), "http" | "https") && url.fragment().is_none();
    (usable && !has_credentials(&url)).then_some(url)
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

fn parse<'de, D: Deserializer<'de>, T>(
    from: D,
    expected: &str,
    read: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let value = String::deserialize(from).ok().and_then(|text| read(text.trim()));
    value.ok_or_else(|| Error::custom(format!("expected {expected}")))
}
