//! Which redirects are followed, and what a request keeps when it follows one (RFC 9110 §15.4).

use http::header::{self, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use url::Url;

use crate::error::origin;
use crate::{NetError, NetErrorKind, Request, Response};

const MAX_REDIRECTS: usize = 5;

impl Request {
    /// The `Location` of `response`, if it is a redirect that this request follows.
    pub(crate) fn redirect_location<'a>(&self, response: &'a Response) -> Option<&'a str> {
        let is_followed = match response.status().as_u16() {
            307 | 308 => true,
            // After a write, what the next address answers would be taken for the write's outcome.
            301..=303 => self.method.is_safe(),
            _ => false,
        };
        let location = response.headers().get(header::LOCATION);
        str::from_utf8(location.filter(|_| self.follow_redirects && is_followed)?.as_bytes()).ok()
    }

    /// Becomes the request that a redirect with `status` to `target` asks for.
    pub(crate) fn redirect(&mut self, status: StatusCode, target: Url) {
        if status == StatusCode::SEE_OTHER && self.method != Method::HEAD {
            self.method = Method::GET;
            self.body.clear();
            self.drop_headers(|name, _| name.as_str().starts_with("content-"));
        }
        self.retarget(target);
    }

    /// Goes to `target` instead. It keeps its credentials on the same origin, and none on another.
    pub fn retarget(&mut self, mut target: Url) {
        let stays = target.origin() == self.url.origin();
        let (user, password) =
            if stays { (self.url.username(), self.url.password()) } else { ("", None) };
        // Only a URL with no host refuses these, and that is never dialled.
        let _ = (target.set_username(user), target.set_password(password));
        if let Some(credentials) = &self.query_credentials {
            remove_query_pairs(&mut target, credentials);
            if stays {
                add_query_pairs(&mut target, credentials);
            }
        }
        if !stays {
            let bound =
                [header::AUTHORIZATION, header::PROXY_AUTHORIZATION, header::COOKIE, header::HOST];
            self.drop_headers(|name, value| value.is_sensitive() || bound.contains(name));
            self.query_credentials = None;
        }
        self.url = target;
    }

    fn drop_headers(&mut self, unwanted: impl Fn(&HeaderName, &HeaderValue) -> bool) {
        let kept = self.headers.iter().filter(|(name, value)| !unwanted(name, value));
        self.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
}

/// Removes from `url` each pair of `query`, however either is escaped. The rest stays as written.
pub fn remove_query_pairs(url: &mut Url, query: &str) {
    let unwanted: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let is_kept = |pair: &&str| {
        url::form_urlencoded::parse(pair.as_bytes()).all(|pair| !unwanted.contains(&pair))
    };
    let kept = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_kept)).join("&");
    url.set_query(Some(&*kept).filter(|kept| !kept.is_empty()));
}

fn add_query_pairs(url: &mut Url, query: &str) {
    let whole = Vec::from_iter([query].into_iter().chain(url.query())).join("&");
    url.set_query(Some(&whole));
}

/// Where the redirect with this number leads, unless it may not be followed.
pub(crate) fn target(from: &Url, location: &str, number: usize) -> Result<Url, NetError> {
    let why = match from.join(location) {
        _ if number > MAX_REDIRECTS => &format!("more than {MAX_REDIRECTS} times"),
        Ok(to) if from.scheme() == "https" && to.scheme() == "http" => "from HTTPS to plain HTTP",
        Ok(to) => return Ok(to),
        Err(_) => "to something that is not a URL",
    };
    Err(NetError::new(NetErrorKind::Redirect, format!("{} redirected {why}", origin(from))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_cannot_take_tls_away() {
        let from = "https://a.example/".parse().unwrap();
        let error = target(&from, "http://a.example/", 1).unwrap_err();
        assert_eq!(error.kind(), NetErrorKind::Redirect);
    }

    #[test]
    fn a_key_in_the_query_stays_on_its_origin() {
        let after = |target: &str| {
            let mut request = Request::get("http://a.example/?key=a%2Fb".parse().unwrap());
            request.query_credentials = Some("key=a%2Fb".to_owned());
            request.retarget(target.parse().unwrap());
            request.url.to_string()
        };
        assert_eq!(after("http://a.example/x?q=%7e"), "http://a.example/x?key=a%2Fb&q=%7e");
        assert_eq!(after("http://a.example/x?key=a/b"), "http://a.example/x?key=a%2Fb");
        assert_eq!(after("http://b.example/x?key=a/b&q=1"), "http://b.example/x?q=1");
        assert_eq!(after("http://b.example/x?key=theirs"), "http://b.example/x?key=theirs");
    }
}
