//! One field of an operation's input, as the document describes it.

use serde_json::Value;

use crate::call::{Style, is_exploding};
use crate::schema::Shape;

/// One field of an input or of a body.
pub(super) struct FieldSpec<'a> {
    pub(super) name: String,
    /// The field's value may have any one of these shapes.
    pub(super) shapes: Vec<Shape<'a>>,
    pub(super) kind: FieldKind,
    pub(super) is_required: bool,
    /// This and `example` are written beside the schema, and override the schema's own.
    pub(super) description: Option<&'a str>,
    pub(super) example: Option<&'a Value>,
    /// What Duta adds to its description.
    pub(super) note: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldKind {
    /// The value is what the field's shapes describe.
    Value,
    /// The value is a string, although no shape says so.
    Text,
    /// The value is an array of what the field's shapes describe.
    Items,
    Upload,
    Uploads,
}

impl<'a> FieldSpec<'a> {
    pub(super) fn new(name: &str, shape: Shape<'a>) -> Self {
        let (name, shapes) = (name.to_owned(), vec![shape]);
        Self {
            name,
            shapes,
            kind: FieldKind::Value,
            is_required: false,
            description: None,
            example: None,
            note: None,
        }
    }

    /// The fields of its object, if `style` gives each of them a name of its own.
    pub(super) fn members(&self, style: Style) -> Vec<String> {
        let shapes = self.shapes.iter().filter(|_| is_exploding(style) && style != Style::Deep);
        let variants = shapes.filter_map(|shape| shape.variants().ok()?).flatten();
        let fields = variants.filter_map(|variant| variant.fields().ok());
        fields.flat_map(|fields| fields.offered).map(|(name, _)| name.to_owned()).collect()
    }
}
