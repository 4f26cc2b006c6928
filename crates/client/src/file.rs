//! Fetching the file that a part names by its URL.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use duta_net::{Connector, Request, UrlSource, display_url};
use duta_types::{Error, ErrorKind};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::{ClientError, ClientErrorKind};

const TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) async fn fetch(
    connector: &Connector,
    url: &str,
    limit: usize,
) -> Result<Vec<u8>, ClientError> {
    let url = Url::parse(url).map_err(|why| {
        ClientError::invalid_reply(format_args!("a part's URL is not one: {why}"))
    })?;
    match url.scheme() {
        "http" | "https" => {}
        "data" => {
            return inline(&url)
                .ok_or_else(|| ClientError::invalid_reply("a part's data: URL is malformed"));
        }
        other => {
            let message =
                format!("a part's {other}: URL cannot be fetched; only http, https and data can");
            return Err(Error::new(ErrorKind::UnsupportedOperation, message).into());
        }
    }
    let place = display_url(&url);
    let request = Request::get(url).timeout(TIMEOUT).follow_redirects();
    let response = connector.send(request, UrlSource::Untrusted).await.map_err(ClientError::net)?;
    if !response.status().is_success() {
        let message = format!("{place} answered {}", response.status());
        return Err(ClientError::new(ClientErrorKind::Unreachable, message));
    }
    Ok(response.bytes(limit).await.map_err(ClientError::net)?.into())
}

/// The content of a `data:` URL (RFC 2397).
fn inline(url: &Url) -> Option<Vec<u8>> {
    let (media_type, content) = url[Position::BeforePath..Position::AfterQuery].split_once(',')?;
    let mut bytes: Vec<u8> = percent_decode_str(content).collect();
    if !media_type.to_ascii_lowercase().ends_with(";base64") {
        return Some(bytes);
    }
    bytes.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
    BASE64_STANDARD_NO_PAD.decode(bytes).ok()
}
