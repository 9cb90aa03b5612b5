//! Requests to one provider's base URL, with the headers that all of them carry.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use payonce_core::Note;
use payonce_platform::outbound::Request;
use serde::Serialize;
use url::Url;

/// Names and values for a query or a form. Those without a value are left out.
pub type Pairs<'a> = [(&'a str, Option<&'a str>)];

pub struct Api {
    base: String,
    headers: HeaderMap,
}

impl Api {
    pub fn new(
        base: &Url,
        headers: impl IntoIterator<Item = (&'static str, String)>,
    ) -> anyhow::Result<Self> {
        let headers = headers.into_iter().map(|(name, value)| {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            anyhow::Ok((HeaderName::from_static(name), value))
        });
        Ok(Self {
            base: base.as_str().trim_end_matches('/').to_owned(),
            headers: headers.collect::<Result<_, _>>()?,
        })
    }

    pub fn get(&self, path: &str, query: &Pairs) -> Result<Request, Note> {
        let mark = if query.is_empty() { "" } else { "?" };
        self.request(Method::GET, &[path, mark, &encode(query)].concat(), Bytes::new())
    }

    pub fn post_json(
        &self,
        path: &str,
        idempotency_key: Option<String>,
        body: &impl Serialize,
    ) -> Result<Request, Note> {
        let body = serde_json::to_vec(body).map_err(unsendable)?;
        self.post(path, idempotency_key, "application/json", body.into())
    }

    pub fn post_form(
        &self,
        path: &str,
        idempotency_key: Option<String>,
        form: &Pairs,
    ) -> Result<Request, Note> {
        self.post(path, idempotency_key, "application/x-www-form-urlencoded", encode(form).into())
    }

    fn post(
        &self,
        path: &str,
        idempotency_key: Option<String>,
        content_type: &'static str,
        body: Bytes,
    ) -> Result<Request, Note> {
        let mut request = self.request(Method::POST, path, body)?;
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let Some(key) = idempotency_key {
            headers.insert("idempotency-key", key.try_into().map_err(unsendable)?);
        }
        Ok(request)
    }

    fn request(&self, method: Method, path: &str, body: Bytes) -> Result<Request, Note> {
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = [&self.base, path].concat().try_into().map_err(unsendable)?;
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }
}

/// Escapes any text as one segment of a path.
pub fn segment(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    percent_encoding::utf8_percent_encode(text, ESCAPED)
}

fn encode(pairs: &Pairs) -> String {
    let given = pairs.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

fn unsendable(error: impl std::fmt::Display) -> Note {
    Note::new(format!("the request cannot be built: {error}"))
}
