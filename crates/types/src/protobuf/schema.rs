//! How messages and enums are declared.

/// Declares messages. A field is `NUMBER name: Type [Label]`, and `as` gives a name that does not
/// follow from the one in Rust: a nested type's, or a field's in JSON.
macro_rules! messages {
    ($($vis:vis $name:ident $(as $nested:literal)? {
        $($number:literal $field:ident $(as $json:literal)?: $of:path $([$label:expr])?),* $(,)?
    })*) => {$(
        #[doc = concat!("The message `", stringify!($name), "`.")]
        $vis static $name: Type = Type {
            name: [$($nested,)? stringify!($name)][0],
            kind: Kind::Message(&[$(Field {
                number: $number,
                name: stringify!($field),
                json: [$($json,)? stringify!($field)][0],
                of: &$of,
                label: [$($label,)? Plain][0],
            }),*]),
        };
    )*};
}

/// A type of protobuf: a scalar, an enum or a message.
pub struct Type {
    /// Within its package.
    pub(super) name: &'static str,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Double,
    Int32,
    Int64,
    Bool,
    String,
    Bytes,
    /// The names of its values, which are numbered from 0.
    Enum(&'static [&'static str]),
    Message(&'static [Field]),
}

pub(super) struct Field {
    pub(super) number: u32,
    pub(super) name: &'static str,
    /// What its JSON name is the camel case of.
    pub(super) json: &'static str,
    pub(super) of: &'static Type,
    pub(super) label: Label,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Label {
    /// A scalar at its default is the same as none.
    Plain,
    Optional,
    /// Never of numbers, so nothing is packed.
    Repeated,
    /// From strings to the field's type.
    Map,
    /// No message here has more than one.
    OneOf(&'static str),
}

pub(super) static DOUBLE: Type = Type { name: "double", kind: Kind::Double };
pub(super) static INT32: Type = Type { name: "int32", kind: Kind::Int32 };
pub(super) static INT64: Type = Type { name: "int64", kind: Kind::Int64 };
pub(super) static BOOL: Type = Type { name: "bool", kind: Kind::Bool };
pub(super) static STRING: Type = Type { name: "string", kind: Kind::String };
pub(super) static BYTES: Type = Type { name: "bytes", kind: Kind::Bytes };

impl Type {
    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub(super) fn fields(&self) -> &'static [Field] {
        match self.kind {
            Kind::Message(fields) => fields,
            _ => &[],
        }
    }
}

impl Field {
    pub(super) fn json_name(&self) -> impl Iterator<Item = u8> {
        let mut name = self.json.bytes();
        std::iter::from_fn(move || match name.next()? {
            b'_' => name.next().map(|initial| initial.to_ascii_uppercase()),
            byte => Some(byte),
        })
    }
}
