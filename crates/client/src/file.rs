//! Fetching the file that a part names by its URL.

use std::time::Duration;

use duta_net::{Connector, Request, Trust};
use url::Url;

use crate::link::shown;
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
    let place = shown(&url);
    let request = Request::get(url).timeout(TIMEOUT).follow_redirects();
    let response = connector.send(request, Trust::Supplied).await.map_err(ClientError::net)?;
    if !response.status().is_success() {
        let message = format!("{place} answered {}", response.status());
        return Err(ClientError::new(ClientErrorKind::Unreachable, message));
    }
    Ok(response.bytes(limit).await.map_err(ClientError::net)?.into())
}
