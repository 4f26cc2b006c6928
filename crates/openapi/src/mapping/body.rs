//! An operation's request body: which of its media types is used, and what it is made of.

use std::collections::HashMap;

use http::Method;
use mime::Mime;

use super::Mapper;
use super::declared::{DeclaredParameter, example, style};
use super::field::{FieldKind, FieldSpec};
use super::object::BodyObject;
use crate::call::{BODY, BodyFormat, Charset, FieldEncoding, QueryString, Style};
use crate::document::DocNode;
use crate::error::Reason;
use crate::reply::is_json;
use crate::schema::Shape;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// How the media types end whose content is one JSON value after another.
const SEQUENCES: [&str; 5] = ["jsonl", "jsonlines", "json-lines", "ndjson", "json-seq"];

/// A body, before it is known whether its fields can be top-level ones.
pub(super) struct BodySpec<'a> {
    pub(super) format: BodyFormat,
    pub(super) media_type: String,
    pub(super) encodings: HashMap<String, FieldEncoding>,
    /// The whole body, as one field.
    pub(super) whole: FieldSpec<'a>,
    /// The body's own fields, if it is an object.
    pub(super) object: Option<BodyObject<'a>>,
}

/// One media type in which a body may be sent.
struct OfferedMediaType<'a> {
    media_type: &'a str,
    /// The node that holds the `schema`.
    media: DocNode<'a>,
}

impl<'a> Mapper<'a> {
    pub(super) fn body(
        &self,
        operation: DocNode<'a>,
        declared: &[DeclaredParameter<'a>],
        method: &Method,
    ) -> Result<Option<BodySpec<'a>>, Reason> {
        let consumes: Vec<_> = self.inherited(operation, "consumes").collect();
        let form: Vec<_> = declared.iter().filter(|one| one.place == "formData").collect();
        let (holder, offers): (_, Vec<_>) = if let Some(body) = operation.get("requestBody") {
            let body = body.follow()?;
            let offer = |(media_type, media)| OfferedMediaType { media_type, media };
            (body, body.entries("content").map(offer).collect())
        } else if let Some(body) = declared.iter().find(|one| one.place == "body") {
            let media_types = if consumes.is_empty() { vec![JSON] } else { consumes };
            let offer = |media_type| OfferedMediaType { media_type, media: body.node };
            (body.node, media_types.into_iter().map(offer).collect())
        } else if form.is_empty() {
            return Ok(None);
        } else {
            return self.swagger_form(&form, &consumes).map(Some);
        };
        // HTTP gives the body of a GET no meaning, and generators often declare one by mistake.
        let is_unusual = matches!(*method, Method::GET | Method::HEAD);
        if offers.is_empty() || (is_unusual && holder.flag("required") != Some(true)) {
            return Ok(None);
        }
        let mut body = choose(&offers, self.max_additions)?;
        body.whole.description = holder.text("description");
        // `required` is often forgotten. A body that is meant to be optional says so, or is nullable.
        let needs_fields = body.object.as_ref().is_some_and(BodyObject::is_needed);
        body.whole.is_required = holder.flag("required").unwrap_or(needs_fields);
        Ok(Some(body))
    }

    /// The body that Swagger 2.0 describes as parameters in `formData`.
    fn swagger_form(
        &self,
        form: &[&DeclaredParameter<'a>],
        consumes: &[&str],
    ) -> Result<BodySpec<'a>, Reason> {
        let mut object = BodyObject::default();
        let mut encodings = HashMap::new();
        for one in form.iter().filter(|one| !self.security.is_key(one.place, &one.name)) {
            let mut field = one.field()?;
            field.kind = kind(&field.shapes)?;
            let (style, is_upload) = (one.style(self.dialect)?, field.kind != FieldKind::Value);
            let (style, members) = (Some(style), field.members(style));
            let encoding = FieldEncoding { style, media_type: None, is_upload, members };
            encodings.insert(one.name.clone(), encoding);
            object.fields.push(field);
        }
        let offer = |essence| consumes.iter().find(|offer| offer.starts_with(essence)).copied();
        let (format, essence) =
            match object.has_uploads() || (offer(MULTIPART).is_some() && offer(FORM).is_none()) {
                true => (BodyFormat::Multipart, MULTIPART),
                false => (BodyFormat::Form, FORM),
            };
        let charset = Charset::of(offer(essence).unwrap_or_default())?;
        let media_type = format!("{essence}{}", charset.parameter());
        let whole =
            FieldSpec { is_required: object.is_needed(), ..FieldSpec::new(BODY, Shape::default()) };
        Ok(BodySpec { format, media_type, encodings, whole, object: Some(object) })
    }
}

/// How the value of a parameter that is `in: querystring` becomes the query.
pub(super) fn query_string(
    parameter: DocNode,
    max_additions: usize,
) -> Result<QueryString, Reason> {
    let (media_type, media) = parameter.entries("content").next().unwrap_or((FORM, parameter));
    let charset = Charset::of(media_type)?;
    Ok(match duta_types::essence(media_type) {
        FORM => QueryString::Form(
            describe(&OfferedMediaType { media_type, media }, max_additions)?.encodings,
            charset,
        ),
        "text/plain" => QueryString::Pairs,
        essence if essence.parse().is_ok_and(|essence| is_json(&essence)) => QueryString::Json,
        _ => QueryString::Text,
    })
}

/// Prefers JSON, then forms, then raw bytes, unless only a form can carry a file.
fn choose<'a>(
    offers: &[OfferedMediaType<'a>],
    max_additions: usize,
) -> Result<BodySpec<'a>, Reason> {
    let rank = |body: &BodySpec| {
        let has_uploads = body.object.as_ref().is_some_and(BodyObject::has_uploads);
        let is_narrow = !Charset::of(&body.media_type).is_ok_and(|charset| charset.is_utf8());
        (!has_uploads, body.format, is_narrow, !body.media_type.starts_with(JSON))
    };
    let (usable, unusable): (Vec<_>, Vec<_>) =
        offers.iter().map(|offer| describe(offer, max_additions)).partition(Result::is_ok);
    let best = usable.into_iter().flatten().min_by_key(rank);
    best.ok_or_else(|| unusable.into_iter().find_map(Result::err).unwrap_or_default())
}

fn describe<'a>(
    offer: &OfferedMediaType<'a>,
    max_additions: usize,
) -> Result<BodySpec<'a>, Reason> {
    let media = offer.media.follow()?;
    let item = media.get("itemSchema");
    let shape = Shape::of(item.or(media.get("schema")))?;
    let (format, media_type) = format(offer.media_type, &shape, item.is_some())?;
    if format != BodyFormat::Upload {
        Charset::of(&media_type)?;
    }
    let mut whole = FieldSpec::new(BODY, shape.clone());
    whole.example = example(media).or_else(|| Some(shape.get("example")?.value));
    let mut object = match format {
        BodyFormat::Json => BodyObject::of(&shape, whole.example, max_additions)?,
        BodyFormat::Form | BodyFormat::Multipart => Some(
            BodyObject::of(&shape, whole.example, max_additions)?.unwrap_or_else(BodyObject::any),
        ),
        BodyFormat::Sequence | BodyFormat::Text | BodyFormat::Upload => None,
    };
    match format {
        BodyFormat::Text if shape.types().is_empty() => whole.kind = FieldKind::Text,
        // Before 3.2, authors gave the schema of one item as that of the body.
        BodyFormat::Sequence if item.is_some() || !shape.types().contains(&"array") => {
            whole.kind = FieldKind::Items;
        }
        BodyFormat::Upload => whole.kind = FieldKind::Upload,
        _ => {}
    }
    let mut encodings = HashMap::new();
    let fields = object.iter_mut().flat_map(|object| &mut object.fields);
    for field in fields.filter(|_| format != BodyFormat::Json) {
        if format == BodyFormat::Multipart {
            field.kind = kind(&field.shapes)?;
        }
        encodings.insert(field.name.clone(), encoding(media, field)?);
    }
    Ok(BodySpec { format, media_type, encodings, whole, object })
}

/// How a body of this `shape` is written as `offered`, and the content type that is then sent.
///
/// With `is_item`, the shape is that of each item in a sequence.
fn format(offered: &str, shape: &Shape, is_item: bool) -> Result<(BodyFormat, String), Reason> {
    let media_type =
        offered.trim().parse::<Mime>().or_else(|_| duta_types::essence(offered).parse());
    let media_type =
        media_type.map_err(|_| format!("its body's media type `{offered}` is not valid"))?;
    let essence = media_type.essence_str();
    let is_range = essence.contains('*');
    let is_sequence = SEQUENCES.iter().any(|end| essence.ends_with(end));
    let is_structured =
        is_item || shape.is_object() || shape.has_choice() || shape.types().contains(&"array");
    let is_text = media_type.type_() == mime::TEXT
        || essence.ends_with("xml")
        || shape.text("format") == Some("byte");
    let may_have_fields = !is_item && (shape.types().is_empty() || shape.is_object());
    let as_offered = |format| Ok((format, media_type.to_string()));
    match essence {
        _ if shape.is_file() && media_type.type_() != mime::MULTIPART => {
            as_offered(BodyFormat::Upload)
        }
        "*/*" | "application/*" | "application/*+json" => Ok((BodyFormat::Json, JSON.into())),
        _ if is_sequence && is_structured => as_offered(BodyFormat::Sequence),
        _ if is_json(&media_type) => as_offered(BodyFormat::Json),
        FORM if may_have_fields => as_offered(BodyFormat::Form),
        MULTIPART if may_have_fields => as_offered(BodyFormat::Multipart),
        // Generators write a bare `type: object` for a stream of bytes.
        "application/octet-stream" if shape.get("properties").is_none() => {
            as_offered(BodyFormat::Upload)
        }
        // JSON is valid YAML.
        _ if is_structured && essence.ends_with("yaml") => as_offered(BodyFormat::Json),
        _ if is_structured || media_type.type_() == mime::MULTIPART => Err(format!(
            "its body is {essence}, and only JSON, forms with named fields, text and files can be written"
        )),
        _ if !is_range && (is_text || essence == FORM) => as_offered(BodyFormat::Text),
        _ => as_offered(BodyFormat::Upload),
    }
}

/// Whether a field of a multipart form is a file, a list of them or neither.
fn kind(shapes: &[Shape]) -> Result<FieldKind, Reason> {
    for shape in shapes {
        for variant in shape.variants()?.unwrap_or_default() {
            if variant.is_file() {
                return Ok(FieldKind::Upload);
            }
            if variant.child("items")?.is_file() {
                return Ok(FieldKind::Uploads);
            }
        }
    }
    Ok(FieldKind::Value)
}

fn encoding(media: DocNode, field: &FieldSpec) -> Result<FieldEncoding, Reason> {
    let node = media.get("encoding").and_then(|encodings| encodings.get(&field.name));
    let declared = node.and_then(|node| node.text("contentType"));
    let media_type = declared.or_else(|| field.shapes.first()?.text("contentMediaType"));
    let is_string = field.shapes.iter().all(|shape| shape.types() == ["string"]);
    let names_style = |node: &DocNode| {
        ["style", "explode", "allowReserved"].iter().any(|key| node.get(key).is_some())
    };
    let invalid = |cause| format!("field `{}` has {cause}", field.name);
    let style = match node.filter(names_style) {
        Some(node) => Some(style(node, "form").map_err(invalid)?),
        // A string that is said to be JSON holds its JSON already.
        _ if !is_string
            && declared.is_some_and(|name| name.parse().is_ok_and(|name| is_json(&name))) =>
        {
            Some(Style::Json)
        }
        _ => None,
    };
    Ok(FieldEncoding {
        style,
        media_type: media_type.map(str::to_owned),
        is_upload: field.kind != FieldKind::Value,
        members: style.map(|style| field.members(style)).unwrap_or_default(),
    })
}
