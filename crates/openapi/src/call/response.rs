//! Turns an HTTP response into a reply, or into the error that its status or content means.

use duta_net::Response;
use http::{HeaderValue, Method, StatusCode};
use mime::Mime;

use super::RequestTemplate;
use crate::reply::content;
use crate::{ApiReply, CallError, ReplyContent, ReplyHeaders};

impl RequestTemplate {
    /// Reads the `response` to a request with `method` for the path `asked`.
    pub(super) async fn read(
        &self,
        method: &Method,
        asked: &str,
        response: Response,
        token: Option<&HeaderValue>,
    ) -> Result<ApiReply, CallError> {
        let (status, url, retry_after) =
            (response.status(), response.url().clone(), response.retry_after());
        let is_wanted = |name: &str| {
            method == Method::HEAD
                || (name == "allow" && (self.method == Method::OPTIONS || status == 405))
                || self.responses.headers.iter().any(|declared| declared == name)
        };
        let mut headers = ReplyHeaders::of(&response, is_wanted, &|url| self.server.show(url));
        let redirect = response.last_redirect().filter(|redirect| {
            *redirect == StatusCode::SEE_OTHER
                || url.path().trim_end_matches('/') != asked.trim_end_matches('/')
        });
        let is_redirected = redirect.is_some();
        let redact = |text: &str| self.endpoint.redact(text, token, &self.server);
        let place = headers.url("location").map(|url| redact(url.path()));
        let content = match (status.as_u16(), place) {
            (200..300, _) if method == Method::HEAD => {
                ReplyContent::Json(std::mem::take(&mut headers).to_value().into())
            }
            (200..300, _) => {
                let media_type = content::media_type(response.headers());
                let content = content::read(response, self.endpoint.max_reply).await?;
                let is_undeclared = |media_type: &Mime| {
                    self.responses.is_undeclared_page(media_type, &content, is_redirected)
                };
                let is_sign_in = is_redirected && is_sign_in(url.path()) && !is_sign_in(asked);
                if let Some(media_type) = media_type.filter(|it| is_sign_in || is_undeclared(it)) {
                    let media_type = media_type.essence_str().to_owned();
                    let place = is_redirected.then(|| redact(url.path()));
                    return Err(CallError::Undeclared { media_type, place });
                }
                content
            }
            (304, _) => ReplyContent::Empty,
            (303, Some(_)) if self.responses.has_see_other => ReplyContent::Empty,
            (300..400, Some(place)) => return Err(CallError::Redirected { status, place }),
            _ => {
                let excerpt = content::excerpt(response, redact).await;
                let headers = redact(&headers.to_string());
                return Err(CallError::Status { status, excerpt, headers, retry_after });
            }
        };
        Ok(ApiReply { status, headers, content, url, redirect, retry_after })
    }
}

fn is_sign_in(path: &str) -> bool {
    let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    matches!(&*last.to_ascii_lowercase().replace(['-', '_'], ""), "login" | "signin" | "sso")
}
