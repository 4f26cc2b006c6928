//! A server that records what it is sent, and ways to load a document against it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use duta_net::{Connector, Egress};
use duta_openapi::{
    Api, ApiCallContext, ApiOperation, ApiOptions, ApiReply, CallError, DocumentLocation, LoadError,
};
use duta_types::ExactJson;
use http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};
use url::Url;

#[derive(Clone, Debug)]
pub(crate) struct RecordedRequest {
    pub(crate) method: Method,
    pub(crate) target: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl RecordedRequest {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub(crate) struct Mock {
    pub(crate) url: Url,
    seen: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl Mock {
    /// Answers everything with an empty success.
    pub(crate) async fn start() -> Self {
        Self::answering(|_| ().into_response()).await
    }

    /// Serves each text at its path.
    pub(crate) async fn serving(files: &[(&str, &str)]) -> Self {
        let files: HashMap<_, _> =
            files.iter().map(|&(path, text)| (path.to_owned(), text.to_owned())).collect();
        Self::answering(move |seen| {
            files.get(&seen.target).cloned().ok_or(http::StatusCode::NOT_FOUND).into_response()
        })
        .await
    }

    pub(crate) async fn answering(
        answer: impl Fn(&RecordedRequest) -> Response + Clone + Send + Sync + 'static,
    ) -> Self {
        let seen = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let log = seen.clone();
        let handler = async move |method, uri: Uri, headers, body| {
            let request = RecordedRequest { method, target: uri.to_string(), headers, body };
            log.lock().unwrap().push(request.clone());
            answer(&request)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, seen }
    }

    pub(crate) fn requests(&self) -> Vec<RecordedRequest> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn options(&self) -> ApiOptions {
        ApiOptions { base_url: Some(self.url.clone()), ..ApiOptions::default() }
    }

    pub(crate) fn location(&self, path: &str) -> DocumentLocation {
        DocumentLocation::Url(self.url.join(path).unwrap())
    }

    /// A connector for which this server may be a supplied address.
    pub(crate) fn allowed(&self) -> Connector {
        Connector::new(Egress::new([self.url.authority().parse().unwrap()])).unwrap()
    }

    /// The first operation of `document`, which is sent here.
    pub(crate) async fn operation(&self, document: impl ToString) -> ApiOperation {
        load(document, self.options()).await.unwrap().operations.remove(0)
    }

    /// What arrives when `operation` is called with `input`, which its schema must accept.
    pub(crate) async fn sent(
        &self,
        operation: &ApiOperation,
        input: impl ToString,
    ) -> RecordedRequest {
        let value = ExactJson::parse(&input.to_string()).unwrap().value;
        assert!(accepts(operation, &value), "{value} does not meet {}", operation.input_schema);
        call(operation, input).await.unwrap();
        self.requests().pop().unwrap()
    }
}

pub(crate) fn connector() -> Connector {
    Connector::new(Egress::default()).unwrap()
}

pub(crate) async fn load(document: impl ToString, options: ApiOptions) -> Result<Api, LoadError> {
    load_files(&[("api", document.to_string().as_bytes())], options).await
}

/// Writes the files to a new directory, and loads the first.
pub(crate) async fn load_files(
    files: &[(&str, &[u8])],
    options: ApiOptions,
) -> Result<Api, LoadError> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    Api::load(&DocumentLocation::new(files[0].0, directory.path()), options, &connector()).await
}

/// Options for a document whose operations are never called.
pub(crate) fn uncalled() -> ApiOptions {
    ApiOptions { base_url: "http://api.invalid".parse().ok(), ..ApiOptions::default() }
}

pub(crate) async fn call(
    operation: &ApiOperation,
    input: impl ToString,
) -> Result<ApiReply, CallError> {
    operation.call(&ExactJson::parse(&input.to_string()).unwrap(), ApiCallContext::default()).await
}

pub(crate) fn accepts(operation: &ApiOperation, input: &Value) -> bool {
    jsonschema::draft202012::new(&operation.input_schema).unwrap().is_valid(input)
}

pub(crate) fn fields(operation: &ApiOperation) -> Vec<&str> {
    let mut names: Vec<_> = operation.input_schema["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    names.sort_unstable();
    names
}

pub(crate) fn ids(api: &Api) -> Vec<&str> {
    let mut ids: Vec<_> = api.operations.iter().map(|operation| operation.id.as_str()).collect();
    ids.sort_unstable();
    ids
}

pub(crate) fn find<'a>(api: &'a Api, id: &str) -> &'a ApiOperation {
    api.operations.iter().find(|operation| operation.id == id).unwrap()
}

pub(crate) fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, value)| {
            (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap())
        })
        .collect()
}

pub(crate) fn openapi(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "paths": paths })
}

/// A document with one `GET` that has these parameters.
pub(crate) fn get(path: &str, parameters: Value) -> Value {
    openapi(json!({ path: { "get": { "parameters": parameters } } }))
}

/// A document with one `POST` that requires a body of this media type.
pub(crate) fn post(media_type: &str, media: Value) -> Value {
    let body = json!({ "required": true, "content": { media_type: media } });
    openapi(json!({ "/things": { "post": { "requestBody": body } } }))
}

#[track_caller]
pub(crate) fn assert_says(text: impl ToString, pieces: &[&str]) {
    let text = text.to_string();
    assert!(pieces.iter().all(|piece| text.contains(piece)), "{text:?} lacks one of {pieces:?}");
}
