//! Server reflection, by which a tool with no `.proto` file learns the services.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use duta_types::grpc::{self, Frames, write_frame};
use duta_types::protobuf::File;
use duta_types::protobuf::messages::reflection::{
    self, ServerReflectionRequest, ServerReflectionResponse,
};
use duta_types::protobuf::messages::{health, rpc};
use duta_types::{Error, Version};
use futures_util::stream;
use serde_json::{Value, json};

use super::answer::{self, NOT_FOUND};
use super::incoming::{Incoming, NAMES};
use crate::binding::{Exchange, RequestBody, Upload};
use crate::reply::Reply;

/// The limit of a stream's questions. A tool needs a few for each service.
const MAX_QUESTIONS: usize = 1000;

struct Described {
    file: &'static File,
    /// The version that must be served for it to be shown.
    needs: Option<Version>,
    /// Its own descriptor and then those of its imports, in base64.
    descriptors: Vec<String>,
}

static FILES: LazyLock<Vec<Described>> = LazyLock::new(|| {
    let mut files =
        Vec::from([Version::V1_0, Version::V0_3].map(|it| (grpc::service(it), Some(it))));
    let always = [&health::FILE, &rpc::FILE].into_iter().chain(&reflection::FILES);
    files.extend(always.chain(File::well_known()).map(|file| (file, None)));
    let describe = |(file, needs): (&'static File, _)| {
        let all = [file].into_iter().chain(file.imports());
        let descriptors = all.map(|file| STANDARD.encode(file.descriptor())).collect();
        Described { file, needs, descriptors }
    };
    files.into_iter().map(describe).collect()
});

pub(super) fn serve(
    exchange: Exchange<'_>,
    upload: Upload<impl RequestBody>,
) -> Result<Reply, Error> {
    let incoming = Incoming::new(exchange.head, NAMES)?;
    let shown = |it: &&Described| it.needs.is_none_or(|it| exchange.state.versions.contains(&it));
    let talk = Talk {
        files: FILES.iter().filter(shown).collect(),
        frames: incoming.frames(),
        patience: exchange.state.limits.body_timeout,
        incoming,
        upload,
    };
    let answers =
        stream::unfold(talk, async |mut talk| Some((talk.next_answer().await.transpose()?, talk)));
    Ok(answer::streamed(stream::StreamExt::take(answers, MAX_QUESTIONS), Version::V1_0))
}

struct Talk<B: RequestBody> {
    files: Vec<&'static Described>,
    upload: Upload<B>,
    incoming: Incoming,
    frames: Frames,
    patience: Duration,
}

impl<B: RequestBody> Talk<B> {
    /// A stream that falls silent is ended, and tools then open another.
    async fn next_answer(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let patience = self.patience;
        let reading = async {
            loop {
                if let Some(message) = self.incoming.next(&mut self.frames)? {
                    return ServerReflectionRequest.decode::<Value>(&message).map(Some);
                }
                let Some(piece) = self.upload.next_piece().await else { return Ok(None) };
                self.frames.push(piece);
            }
        };
        let question = tokio::time::timeout(patience, reading).await.unwrap_or(Ok(None))?;
        let respond = |question: Value| {
            let mut response = self.answer(&question);
            response["validHost"] = question["host"].as_str().unwrap_or_default().into();
            response["originalRequest"] = question;
            write_frame(&ServerReflectionResponse, &response)
        };
        question.map(respond).transpose()
    }

    fn answer(&self, question: &Value) -> Value {
        let mut files = self.files.iter();
        let asked = |name: &str| question[name].as_str();
        let descriptors = |found: &&Described| json!({ "fileDescriptorResponse": { "fileDescriptorProto": found.descriptors } });
        let found = if asked("listServices").is_some() {
            let names = files.filter_map(|it| Some(json!({ "name": it.file.service()? })));
            Some(json!({ "listServicesResponse": { "service": names.collect::<Value>() } }))
        } else if let Some(name) = asked("fileByFilename") {
            files.find(|it| it.file.name() == name).map(descriptors)
        } else if let Some(symbol) = asked("fileContainingSymbol") {
            files.find(|it| it.file.declares(symbol)).map(descriptors)
        } else {
            let name = asked("allExtensionNumbersOfType");
            let known = name.filter(|name| files.any(|it| it.file.declares(name)));
            known.map(|name| json!({ "allExtensionNumbersResponse": { "baseTypeName": name } }))
        };
        let missing =
            json!({ "errorCode": NOT_FOUND, "errorMessage": "nothing here has that name" });
        found.unwrap_or_else(|| json!({ "errorResponse": missing }))
    }
}
