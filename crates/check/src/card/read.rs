//! Fetching the card, and judging how it is served.

use bytes::Bytes;
use duta_client::ClientErrorKind;
use duta_client::raw::RawClient;
use duta_net::{Request, display_url};
use duta_types::Version;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;
use url::Url;

use super::{Cards, Document};
use crate::catalog::card::*;
use crate::guest::Guest;
use crate::notebook::Page;
use crate::probe::{VERSION, is_json};
use crate::verdict::{Evidence, Miss, Verdict, fail, quote, skip};

const WELL_KNOWN: &str = "/.well-known/agent-card.json";
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct Reader<'a> {
    pub(crate) guest: &'a Guest<'a>,
    pub(crate) user: &'a RawClient,
    pub(crate) stranger: &'a RawClient,
}

struct Fetched {
    evidence: Evidence,
    /// The error says whether the agent may have wanted a client certificate.
    reply: Result<Served, (String, bool)>,
}

struct Served {
    status: StatusCode,
    headers: HeaderMap,
    url: Url,
    body: Bytes,
}

impl Reader<'_> {
    pub(crate) async fn read(&self) -> Option<Cards> {
        let notebook = self.guest.notebook;
        let (evidence, found) = match self.user.file() {
            Some(path) => {
                let evidence = Evidence { sent: path.display().to_string(), ..Evidence::default() };
                (evidence.clone(), self.read_file(evidence).await)
            }
            None => self.find().await,
        };
        let version = found.as_ref().map_or(Version::V1_0, |cards| cards.new.versions()[0]);
        let verdict = found.as_ref().map(drop).map_err(Miss::clone);
        notebook.page("card", version).note(&CARD_FOUND, &evidence, verdict);
        found.ok()
    }

    /// The card as it is given to a request with these headers.
    pub(crate) async fn read_with(&self, cards: &Cards, headers: HeaderMap) -> Option<Document> {
        self.fetch(cards.place.as_ref()?, headers, cards.needs_sign_in).await.document().ok()
    }

    async fn read_file(&self, mut evidence: Evidence) -> Verdict<Cards> {
        let bytes = self.user.read_file(MAX_BYTES).await.or_else(|why| fail(why.to_string()))?;
        evidence.see(&bytes);
        let new = parse(bytes.into(), None, evidence)?;
        let of_http =
            [&CARD_PLACE, &CARD_MEDIA_TYPE, &CARD_CACHE_CONTROL, &CARD_ETAG, &CARD_REVALIDATION];
        self.guest.notebook.cover().skip(&of_http, "the card is a file");
        Ok(Cards { plain: new.clone(), new, place: None, needs_sign_in: false })
    }

    async fn find(&self) -> (Evidence, Verdict<Cards>) {
        let (mut misses, mut evidence) = (Vec::new(), None);
        for place in self.user.card_urls() {
            let mut fetched = self.fetch(&place, of_new_client(), false).await;
            let needs_sign_in = fetched.wants_sign_in();
            if needs_sign_in && self.guest.options.is_signed_in {
                fetched = self.fetch(&place, of_new_client(), true).await;
            } else if needs_sign_in {
                return (
                    fetched.evidence,
                    skip("the card needs sign-in; give --bearer or --api-key"),
                );
            }
            match (fetched.document(), &fetched.reply) {
                // An agent's own URL may answer a GET with some other object.
                (Ok(new), Ok(served))
                    if new.is_like_a_card() || place.path().ends_with(".json") =>
                {
                    let cards = self.complete(place, served, new, needs_sign_in).await;
                    return (fetched.evidence, Ok(cards));
                }
                (Err(Miss::Fail(why)), Err(_)) => return (fetched.evidence, fail(why)),
                (Err(Miss::Fail(why)), _) => misses.push(format!("{}: {why}", place.path())),
                _ => misses.push(format!("{}: it is no card", place.path())),
            }
            if evidence.is_none() || place.path().ends_with(WELL_KNOWN) {
                evidence = Some(fetched.evidence);
            }
        }
        (evidence.unwrap_or_default(), fail(misses.join("; ")))
    }

    async fn complete(
        &self,
        place: Url,
        served: &Served,
        new: Document,
        needs_sign_in: bool,
    ) -> Cards {
        let page = self.guest.notebook.page("card", new.versions()[0]);
        self.judge_place(&page, &place, &new.evidence, needs_sign_in).await;
        self.judge_headers(&page, &place, served, needs_sign_in).await;
        let plain = self.fetch(&place, HeaderMap::new(), needs_sign_in).await.document();
        Cards {
            plain: plain.unwrap_or_else(|_| new.clone()),
            new,
            place: Some(place),
            needs_sign_in,
        }
    }

    async fn judge_place(&self, page: &Page<'_>, place: &Url, seen: &Evidence, signed_in: bool) {
        if place.path().ends_with(WELL_KNOWN) {
            return page.note(&CARD_PLACE, seen, Ok(()));
        }
        let mut usual = place.clone();
        usual.set_path(WELL_KNOWN);
        let fetched = self.fetch(&usual, of_new_client(), signed_in).await;
        page.judge(&CARD_PLACE, &fetched.evidence, || {
            ensure!(fetched.document().is_ok(), "it is only at {}", quote(place.path()));
            Ok(())
        });
    }

    async fn judge_headers(&self, page: &Page<'_>, place: &Url, served: &Served, signed_in: bool) {
        let text = |name: &HeaderName| {
            let lines = served.headers.get_all(name).iter();
            Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes()))).join(", ")
        };
        let shown_headers =
            [CONTENT_TYPE, CACHE_CONTROL, ETAG].map(|name| format!("{name}: {:?}", text(&name)));
        let evidence = &Evidence {
            sent: format!("GET {}", display_url(place)),
            seen: format!("{} {}", served.status, shown_headers.join(", ")),
        };
        page.judge(&CARD_MEDIA_TYPE, evidence, || {
            ensure!(is_json(&served.headers), "it is served as {}", quote(&text(&CONTENT_TYPE)));
            Ok(())
        });
        page.judge(&CARD_CACHE_CONTROL, evidence, || {
            ensure!(text(&CACHE_CONTROL).to_lowercase().contains("max-age="), "it has no max-age");
            Ok(())
        });
        let Some(tag) = served.headers.get(ETAG) else {
            page.note(&CARD_ETAG, evidence, fail("it has no ETag"));
            return page.skip(&[&CARD_REVALIDATION], "it has no ETag");
        };
        page.note(&CARD_ETAG, evidence, Ok(()));
        if page.has(&CARD_REVALIDATION) {
            let mut headers = of_new_client();
            headers.insert(IF_NONE_MATCH, tag.clone());
            let again = self.fetch(place, headers, signed_in).await;
            page.judge(&CARD_REVALIDATION, &again.evidence, || {
                let Served { status, .. } = again.reply.as_ref().or_else(|(why, _)| skip(why))?;
                ensure!(*status == StatusCode::NOT_MODIFIED, "its own ETag got {status}");
                Ok(())
            });
        }
    }

    async fn fetch(&self, url: &Url, headers: HeaderMap, signed_in: bool) -> Fetched {
        let Self { guest, user, stranger } = self;
        guest.requests.update(|count| count + 1);
        let stated = headers.iter().map(|(name, value)| format!(" {name}: {value:?}"));
        let sent = format!("GET {}{}", display_url(url), String::from_iter(stated));
        let request = Request::get(url.clone()).headers(headers).timeout(guest.options.call_time());
        let reply = async {
            let response = if signed_in { user } else { stranger }.get(request).await;
            let response = response.map_err(|error| {
                (error.to_string(), error.kind() == ClientErrorKind::CertificateRefused)
            })?;
            let (status, url) = (response.status(), response.url().clone());
            let headers = response.headers().clone();
            let body = response.bytes(MAX_BYTES).await.map_err(|why| (why.to_string(), false))?;
            Ok(Served { status, headers, url, body })
        };
        let (reply, mut evidence) = (reply.await, Evidence { sent, seen: "nothing".to_owned() });
        if let Ok(Served { status, body, .. }) = &reply {
            evidence.seen = status.to_string();
            evidence.see(body);
        }
        Fetched { evidence, reply }
    }
}

impl Fetched {
    fn wants_sign_in(&self) -> bool {
        match &self.reply {
            Ok(served) => matches!(served.status.as_u16(), 401 | 403),
            Err((_, wants_certificate)) => *wants_certificate,
        }
    }

    fn document(&self) -> Verdict<Document> {
        let Served { status, url, body, .. } = self.reply.as_ref().or_else(|(why, _)| fail(why))?;
        ensure!(status.is_success(), "{status}");
        parse(body.clone(), Some(url.clone()), self.evidence.clone())
    }
}

impl Document {
    fn is_like_a_card(&self) -> bool {
        ["skills", "capabilities", "supportedInterfaces"]
            .iter()
            .any(|it| self.json.get(it).is_some())
    }
}

fn parse(bytes: Bytes, served_from: Option<Url>, evidence: Evidence) -> Verdict<Document> {
    let json: Value =
        duta_types::decode(&bytes).or_else(|why| fail(format!("it is not JSON: {why}")))?;
    ensure!(json.is_object(), "it is not a JSON object");
    Ok(Document { bytes, json, served_from, evidence })
}

fn of_new_client() -> HeaderMap {
    HeaderMap::from_iter([(VERSION, HeaderValue::from_static("1.0"))])
}
