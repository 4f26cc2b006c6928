//! An operation's request body: which of its media types is used, and what it is made of.

use std::collections::HashMap;

use mime::Mime;

use super::Mapper;
use super::input::{Field, Kind};
use super::object::Object;
use super::parameters::{Declared, example, style};
use crate::call::{BODY, Encoding, Format, Style, is_json};
use crate::document::Node;
use crate::error::Reason;
use crate::schema::Shape;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// A body, before it is known whether its fields can be top-level ones.
pub(super) struct Described<'a> {
    pub(super) format: Format,
    pub(super) media_type: String,
    pub(super) encodings: HashMap<String, Encoding>,
    /// The body as one field.
    pub(super) whole: Field<'a>,
    /// Its own fields, if it is an object.
    pub(super) object: Option<Object<'a>>,
}

/// One media type in which a body may be sent.
struct Offer<'a> {
    media_type: &'a str,
    /// What holds its `schema`.
    media: Node<'a>,
}

impl<'a> Mapper<'a> {
    pub(super) fn body(
        &self,
        operation: Node<'a>,
        declared: &[Declared<'a>],
        read_only: bool,
    ) -> Result<Option<Described<'a>>, Reason> {
        let consumes: Vec<_> = self.inherited(operation, "consumes").collect();
        let form: Vec<_> = declared.iter().filter(|one| one.place == "formData").collect();
        let (holder, offers): (_, Vec<_>) = if let Some(body) = operation.get("requestBody") {
            let body = body.follow()?;
            (
                body,
                body.entries("content")
                    .map(|(media_type, media)| Offer { media_type, media })
                    .collect(),
            )
        } else if let Some(body) = declared.iter().find(|one| one.place == "body") {
            let media_types = if consumes.is_empty() { vec![JSON] } else { consumes };
            let offer = |media_type| Offer { media_type, media: body.node };
            (body.node, media_types.into_iter().map(offer).collect())
        } else if form.is_empty() {
            return Ok(None);
        } else {
            return self.swagger_form(&form, &consumes).map(Some);
        };
        // HTTP gives the body of a GET no meaning, and generators often declare one by mistake.
        if offers.is_empty() || (read_only && holder.flag("required") != Some(true)) {
            return Ok(None);
        }
        let mut body = choose(&offers)?;
        body.whole.description = holder.text("description");
        // `required` is often forgotten. A body that is meant to be optional says so, or is nullable.
        let needs_fields = body.object.as_ref().is_some_and(Object::is_needed);
        body.whole.is_required = holder.flag("required").unwrap_or(needs_fields);
        Ok(Some(body))
    }

    /// The body that Swagger 2.0 describes as parameters in `formData`.
    fn swagger_form(
        &self,
        form: &[&Declared<'a>],
        consumes: &[&str],
    ) -> Result<Described<'a>, Reason> {
        let mut object = Object::default();
        let mut encodings = HashMap::new();
        for one in form.iter().filter(|one| !self.security.is_key(one.place, &one.name)) {
            let mut field = one.field()?;
            field.kind = kind(&field.shapes)?;
            let (style, is_upload) = (Some(one.style(self.dialect)?), field.kind != Kind::Value);
            encodings.insert(one.name.clone(), Encoding { style, media_type: None, is_upload });
            object.fields.push(field);
        }
        let takes = |media_type| consumes.iter().any(|offer| offer.starts_with(media_type));
        let (format, media_type) = match object.has_uploads() || (takes(MULTIPART) && !takes(FORM))
        {
            true => (Format::Multipart, MULTIPART.into()),
            false => (Format::Form, FORM.into()),
        };
        let whole = Field { is_required: object.is_needed(), ..Field::new(BODY, Shape::default()) };
        Ok(Described { format, media_type, encodings, whole, object: Some(object) })
    }
}

/// The best offer: JSON before forms before raw bytes, unless only a form can carry a file.
fn choose<'a>(offers: &[Offer<'a>]) -> Result<Described<'a>, Reason> {
    let rank = |body: &Described| {
        let has_uploads = body.object.as_ref().is_some_and(Object::has_uploads);
        (!has_uploads, body.format, !body.media_type.starts_with(JSON))
    };
    let (usable, unusable): (Vec<_>, Vec<_>) = offers.iter().map(describe).partition(Result::is_ok);
    let best = usable.into_iter().flatten().min_by_key(rank);
    best.ok_or_else(|| unusable.into_iter().find_map(Result::err).unwrap_or_default())
}

fn describe<'a>(offer: &Offer<'a>) -> Result<Described<'a>, Reason> {
    let shape = Shape::of(offer.media.get("schema"))?;
    let (format, media_type) = format(offer.media_type, &shape)?;
    let mut whole = Field::new(BODY, shape.clone());
    whole.example = example(offer.media).or_else(|| Some(shape.get("example")?.value));
    let mut object = match format {
        Format::Json => Object::of(&shape, whole.example)?,
        Format::Form | Format::Multipart => {
            Some(Object::of(&shape, whole.example)?.unwrap_or_else(Object::any))
        }
        Format::Text | Format::Upload => None,
    };
    match format {
        Format::Text if shape.types().is_empty() => whole.kind = Kind::Text,
        Format::Upload => whole.kind = Kind::Upload,
        _ => {}
    }
    let mut encodings = HashMap::new();
    for field in
        object.iter_mut().flat_map(|object| &mut object.fields).filter(|_| format != Format::Json)
    {
        if format == Format::Multipart {
            field.kind = kind(&field.shapes)?;
        }
        encodings.insert(field.name.clone(), encoding(offer.media, field)?);
    }
    Ok(Described { format, media_type, encodings, whole, object })
}

/// How a body of this `shape` is written as `offered`, and the content type that is then sent.
fn format(offered: &str, shape: &Shape) -> Result<(Format, String), Reason> {
    let media_type =
        offered.trim().parse::<Mime>().or_else(|_| duta_types::essence(offered).parse());
    let media_type =
        media_type.map_err(|_| format!("its body's media type `{offered}` is not valid"))?;
    let essence = media_type.essence_str();
    let is_range = essence.contains('*');
    let is_structured = shape.is_object() || shape.has_choice() || shape.types().contains(&"array");
    let is_text = media_type.type_() == mime::TEXT
        || essence.ends_with("xml")
        || shape.text("format") == Some("byte");
    let may_have_fields = shape.types().is_empty() || shape.is_object();
    let as_offered = |format| Ok((format, media_type.to_string()));
    match essence {
        _ if shape.is_file() && media_type.type_() != mime::MULTIPART => as_offered(Format::Upload),
        "*/*" | "application/*" | "application/*+json" => Ok((Format::Json, JSON.into())),
        _ if is_json(&media_type) => as_offered(Format::Json),
        FORM if may_have_fields => as_offered(Format::Form),
        MULTIPART if may_have_fields => as_offered(Format::Multipart),
        // Generators write a bare `type: object` for a stream of bytes.
        "application/octet-stream" if shape.get("properties").is_none() => {
            as_offered(Format::Upload)
        }
        // JSON is valid YAML.
        _ if is_structured && essence.ends_with("yaml") => as_offered(Format::Json),
        _ if is_structured || media_type.type_() == mime::MULTIPART => Err(format!(
            "its body is {essence}, and only JSON, forms with named fields, text and files can be written"
        )),
        _ if !is_range && (is_text || essence == FORM) => as_offered(Format::Text),
        _ => as_offered(Format::Upload),
    }
}

/// Whether a field of a multipart form is a file, a list of them or neither.
fn kind(shapes: &[Shape]) -> Result<Kind, Reason> {
    for shape in shapes {
        for variant in shape.variants()?.unwrap_or_default() {
            if variant.is_file() {
                return Ok(Kind::Upload);
            }
            if variant.child("items")?.is_file() {
                return Ok(Kind::Uploads);
            }
        }
    }
    Ok(Kind::Value)
}

fn encoding(media: Node, field: &Field) -> Result<Encoding, Reason> {
    let node = media.get("encoding").and_then(|encodings| encodings.get(&field.name));
    let declared = node.and_then(|node| node.text("contentType"));
    let media_type = declared.or_else(|| field.shapes.first()?.text("contentMediaType"));
    let is_string = field.shapes.iter().all(|shape| shape.types() == ["string"]);
    let style = match node {
        Some(node) if node.get("style").or(node.get("explode")).is_some() => Some(
            style(node, "form").map_err(|cause| format!("field `{}` has {cause}", field.name))?,
        ),
        // A string that is said to be JSON holds its JSON already.
        _ if !is_string
            && declared.is_some_and(|name| name.parse().is_ok_and(|name| is_json(&name))) =>
        {
            Some(Style::Json)
        }
        _ => None,
    };
    Ok(Encoding {
        style,
        media_type: media_type.map(str::to_owned),
        is_upload: field.kind != Kind::Value,
    })
}
