//! Turns a file in a result into a block that the client can take.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use duta_types::{Content, Part};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::{ContentBlock, Resource, ResourceContents};

use super::content::ResultForm;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
/// The images that the APIs of models take.
const USUAL_IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// The block for `part`, if it is a file. Some hosts fail a call whose result has audio or other
/// bytes, and others give them to their model as base64, so only a whole result has those.
pub(super) fn block(part: &Part, form: ResultForm) -> Option<ContentBlock> {
    let name = if part.filename.is_empty() { "file" } else { &part.filename };
    let stated = Some(&*part.media_type).filter(|stated| !stated.is_empty());
    let bytes = match &part.content {
        Content::Raw(bytes) => bytes,
        Content::Url(url) if form.version.has_links() && url::Url::parse(url).is_ok() => {
            let mut link = Resource::new(url, name);
            link.mime_type = stated.map(str::to_owned);
            return Some(ContentBlock::resource_link(link));
        }
        Content::Url(url) => return Some(ContentBlock::text(url)),
        _ => return None,
    };
    let media_type = stated.unwrap_or("application/octet-stream");
    let essence = duta_types::essence(media_type).to_ascii_lowercase();
    let is_text =
        essence.starts_with("text/") || essence.ends_with("json") || essence.ends_with("xml");
    let is_image = match form.is_whole {
        true => essence.starts_with("image/"),
        false => USUAL_IMAGES.contains(&essence.as_str()) && !bytes.is_empty(),
    };
    let uri = || format!("attachment:{}", utf8_percent_encode(name, ESCAPED));
    let resource = match str::from_utf8(bytes) {
        _ if is_image => return Some(ContentBlock::image(BASE64_STANDARD.encode(bytes), essence)),
        Ok(text) if is_text => ResourceContents::text(text, uri()),
        _ if !form.is_whole => {
            return Some(ContentBlock::text(format!(
                "The file {name:.100} ({media_type:.100}, {} bytes) cannot be shown here. It is in \
                 the stored task, and `duta task download` saves it.",
                bytes.len()
            )));
        }
        _ if essence.starts_with("audio/") => {
            return Some(ContentBlock::audio(BASE64_STANDARD.encode(bytes), media_type));
        }
        _ => ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri()),
    };
    Some(ContentBlock::resource(resource.with_mime_type(media_type)))
}
