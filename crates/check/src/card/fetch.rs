//! Fetches the card, and checks how it is served.

use bytes::Bytes;
use duta_client::ClientErrorKind;
use duta_client::raw::RawClient;
use duta_net::{Request, display_url};
use duta_types::Version;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;
use url::Url;

use super::{CardDocument, PublicCards};
use crate::catalog::card::*;
use crate::findings::FindingRecorder;
use crate::probe::{VERSION, is_json};
use crate::result::{CheckEvidence, CheckResult, NotPassed, fail, quote, skip, without_value};
use crate::session::CheckSession;

const WELL_KNOWN: &str = "/.well-known/agent-card.json";
const MAX_BYTES: usize = 8 << 20;

pub(crate) struct CardFetcher<'a> {
    pub(crate) session: &'a CheckSession<'a>,
    pub(crate) user: &'a RawClient,
    pub(crate) anonymous: &'a RawClient,
}

struct CardFetch {
    evidence: CheckEvidence,
    reply: Result<CardResponse, CardFetchError>,
}

struct CardFetchError {
    why: String,
    may_want_certificate: bool,
}

struct CardResponse {
    status: StatusCode,
    headers: HeaderMap,
    url: Url,
    body: Bytes,
}

impl CardFetcher<'_> {
    pub(crate) async fn read(&self) -> Option<PublicCards> {
        let findings = self.session.findings;
        let (evidence, found) = match self.user.file() {
            Some(path) => {
                let evidence =
                    CheckEvidence { sent: path.display().to_string(), ..CheckEvidence::default() };
                (evidence.clone(), self.read_file(evidence).await)
            }
            None => self.find().await,
        };
        let version = found.as_ref().map_or(Version::V1_0, |cards| cards.versioned.versions()[0]);
        findings.recorder("card", version).record(&CARD_FOUND, &evidence, without_value(&found));
        found.ok()
    }

    /// Fetches the card again with these headers.
    pub(crate) async fn fetch_with(
        &self,
        cards: &PublicCards,
        headers: HeaderMap,
    ) -> Option<CardDocument> {
        self.fetch(cards.url.as_ref()?, headers, cards.needs_sign_in).await.document().ok()
    }

    async fn read_file(&self, mut evidence: CheckEvidence) -> CheckResult<PublicCards> {
        let bytes = self.user.read_file(MAX_BYTES).await.or_else(|why| fail(why.to_string()))?;
        evidence.append_seen(&bytes);
        let versioned = parse(bytes.into(), None, evidence)?;
        let of_http =
            [&CARD_PLACE, &CARD_MEDIA_TYPE, &CARD_CACHE_CONTROL, &CARD_ETAG, &CARD_REVALIDATION];
        self.session.findings.agent_recorder().skip(&of_http, "the card is a file");
        let unversioned = versioned.clone();
        Ok(PublicCards { versioned, unversioned, url: None, needs_sign_in: false })
    }

    async fn find(&self) -> (CheckEvidence, CheckResult<PublicCards>) {
        let (mut failures, mut evidence) = (Vec::new(), None);
        for url in self.user.card_urls() {
            let mut fetched = self.fetch(&url, versioned_headers(), false).await;
            let needs_sign_in = fetched.needs_sign_in();
            if needs_sign_in && self.session.options.is_signed_in {
                fetched = self.fetch(&url, versioned_headers(), true).await;
            } else if needs_sign_in {
                let why = "the card needs sign-in; give --bearer or --api-key";
                return (fetched.evidence, skip(why));
            }
            match (fetched.document(), &fetched.reply) {
                // An agent's own URL may answer a GET with some other object.
                (Ok(versioned), Ok(served))
                    if is_like_a_card(&versioned.json) || url.path().ends_with(".json") =>
                {
                    let cards =
                        self.check_and_fetch_both(url, served, versioned, needs_sign_in).await;
                    return (fetched.evidence, Ok(cards));
                }
                (Err(NotPassed::Fail(why)), Err(_)) => return (fetched.evidence, fail(why)),
                (Err(NotPassed::Fail(why)), _) => failures.push(format!("{}: {why}", url.path())),
                _ => failures.push(format!("{}: it is no card", url.path())),
            }
            if evidence.is_none() || url.path().ends_with(WELL_KNOWN) {
                evidence = Some(fetched.evidence);
            }
        }
        (evidence.unwrap_or_default(), fail(failures.join("; ")))
    }

    async fn check_and_fetch_both(
        &self,
        url: Url,
        served: &CardResponse,
        versioned: CardDocument,
        needs_sign_in: bool,
    ) -> PublicCards {
        let recorder = self.session.findings.recorder("card", versioned.versions()[0]);
        self.check_place(&recorder, &url, &versioned.evidence, needs_sign_in).await;
        self.check_headers(&recorder, &url, served, needs_sign_in).await;
        let unversioned = self.fetch(&url, HeaderMap::new(), needs_sign_in).await.document();
        let unversioned = unversioned.unwrap_or_else(|_| versioned.clone());
        PublicCards { versioned, unversioned, url: Some(url), needs_sign_in }
    }

    async fn check_place(
        &self,
        recorder: &FindingRecorder<'_>,
        url: &Url,
        seen: &CheckEvidence,
        signed_in: bool,
    ) {
        if url.path().ends_with(WELL_KNOWN) {
            return recorder.record(&CARD_PLACE, seen, Ok(()));
        }
        let mut well_known = url.clone();
        well_known.set_path(WELL_KNOWN);
        let fetched = self.fetch(&well_known, versioned_headers(), signed_in).await;
        let why = format!("it is only at {}", quote(url.path()));
        recorder.require(&CARD_PLACE, &fetched.evidence, fetched.document().is_ok(), &why);
    }

    async fn check_headers(
        &self,
        recorder: &FindingRecorder<'_>,
        url: &Url,
        served: &CardResponse,
        signed_in: bool,
    ) {
        let text = |name: &HeaderName| {
            let lines = served.headers.get_all(name).iter();
            Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes()))).join(", ")
        };
        let shown_headers =
            [CONTENT_TYPE, CACHE_CONTROL, ETAG].map(|name| format!("{name}: {:?}", text(&name)));
        let evidence = &CheckEvidence {
            sent: format!("GET {}", display_url(url)),
            seen: format!("{} {}", served.status, shown_headers.join(", ")),
        };
        let why = format!("it is served as {}", quote(&text(&CONTENT_TYPE)));
        recorder.require(&CARD_MEDIA_TYPE, evidence, is_json(&served.headers), &why);
        let holds = text(&CACHE_CONTROL).to_lowercase().contains("max-age=");
        recorder.require(&CARD_CACHE_CONTROL, evidence, holds, "it has no max-age");
        let Some(tag) = served.headers.get(ETAG) else {
            recorder.record(&CARD_ETAG, evidence, fail("it has no ETag"));
            return recorder.skip(&[&CARD_REVALIDATION], "it has no ETag");
        };
        recorder.record(&CARD_ETAG, evidence, Ok(()));
        if recorder.applies(&CARD_REVALIDATION) {
            let mut headers = versioned_headers();
            headers.insert(IF_NONE_MATCH, tag.clone());
            let again = self.fetch(url, headers, signed_in).await;
            recorder.evaluate(&CARD_REVALIDATION, &again.evidence, || {
                let CardResponse { status, .. } =
                    again.reply.as_ref().or_else(|it| skip(&it.why))?;
                ensure!(*status == StatusCode::NOT_MODIFIED, "its own ETag got {status}");
                Ok(())
            });
        }
    }

    async fn fetch(&self, url: &Url, headers: HeaderMap, signed_in: bool) -> CardFetch {
        let Self { session, user, anonymous } = self;
        session.requests.update(|count| count + 1);
        let stated = headers.iter().map(|(name, value)| format!(" {name}: {value:?}"));
        let sent = format!("GET {}{}", display_url(url), String::from_iter(stated));
        let request =
            Request::get(url.clone()).headers(headers).timeout(session.options.call_timeout());
        let reply = async {
            let response = if signed_in { user } else { anonymous }.get(request).await;
            let response = response.map_err(|error| CardFetchError {
                why: error.to_string(),
                may_want_certificate: error.kind() == ClientErrorKind::CertificateRefused,
            })?;
            let (status, url) = (response.status(), response.url().clone());
            let headers = response.headers().clone();
            let body = response.bytes(MAX_BYTES).await.map_err(|why| CardFetchError {
                why: why.to_string(),
                may_want_certificate: false,
            })?;
            Ok(CardResponse { status, headers, url, body })
        };
        let (reply, mut evidence) =
            (reply.await, CheckEvidence { sent, seen: "nothing".to_owned() });
        if let Ok(CardResponse { status, body, .. }) = &reply {
            evidence.seen = status.to_string();
            evidence.append_seen(body);
        }
        CardFetch { evidence, reply }
    }
}

impl CardFetch {
    fn needs_sign_in(&self) -> bool {
        match &self.reply {
            Ok(served) => matches!(served.status.as_u16(), 401 | 403),
            Err(error) => error.may_want_certificate,
        }
    }

    fn document(&self) -> CheckResult<CardDocument> {
        let CardResponse { status, url, body, .. } =
            self.reply.as_ref().or_else(|it| fail(&it.why))?;
        ensure!(status.is_success(), "{status}");
        parse(body.clone(), Some(url.clone()), self.evidence.clone())
    }
}

fn is_like_a_card(json: &Value) -> bool {
    ["skills", "capabilities", "supportedInterfaces"].iter().any(|it| json.get(it).is_some())
}

fn parse(
    bytes: Bytes,
    served_from: Option<Url>,
    evidence: CheckEvidence,
) -> CheckResult<CardDocument> {
    let json: Value =
        duta_types::decode(&bytes).or_else(|why| fail(format!("it is not JSON: {why}")))?;
    ensure!(json.is_object(), "it is not a JSON object");
    Ok(CardDocument { bytes, json, served_from, evidence })
}

fn versioned_headers() -> HeaderMap {
    HeaderMap::from_iter([(VERSION, HeaderValue::from_static("1.0"))])
}
