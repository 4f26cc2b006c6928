//! Services, and the files that describe them and their messages to reflection.

use serde_json::{Value, json};

use super::messages::well_known::{FileDescriptorProto, IMPORTS};
use super::schema::{Field, Kind, Label, Type};

/// What a `.proto` file would declare.
pub struct File {
    pub(super) name: &'static str,
    pub(super) package: &'static str,
    /// The name within the package. Empty if the file has no service.
    pub(super) service: &'static str,
    pub(super) methods: &'static [Method],
    /// Besides the types that its methods lead to.
    pub(super) types: &'static [&'static Type],
}

/// A method's name, the types of its request and its response, and which of them stream.
pub struct Method(pub &'static str, pub &'static Type, pub &'static Type, pub Flow);

/// How many messages go each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// One each way.
    Unary,
    /// One request, and any number of responses.
    Streamed,
    /// Any number each way.
    Duplex,
}

impl File {
    /// The files of `google.protobuf` that others import.
    pub fn well_known() -> &'static [Self] {
        &IMPORTS
    }

    /// Its path.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The full name of its service, if it has one.
    pub fn service(&self) -> Option<String> {
        (!self.service.is_empty()).then(|| format!("{}.{}", self.package, self.service))
    }

    /// Whether that is the full name of its service.
    pub fn serves(&self, service: &str) -> bool {
        service.rsplit_once('.') == Some((self.package, self.service))
    }

    /// The methods of its service.
    pub fn methods(&self) -> &'static [Method] {
        self.methods
    }

    /// Whether it declares a service, method, type or field of this full name.
    pub fn declares(&self, symbol: &str) -> bool {
        let name = symbol.strip_prefix(self.package).and_then(|name| name.strip_prefix('.'));
        let Some(name) = name.filter(|name| !name.is_empty()) else { return false };
        let (owner, member) = name.rsplit_once('.').unwrap_or_default();
        let has_field = |of: &Type| of.fields().iter().any(|field| field.name == member);
        name == self.service
            || owner == self.service && self.methods.iter().any(|method| method.0 == member)
            || self
                .contents()
                .0
                .iter()
                .any(|of| of.name == name || of.name == owner && has_field(of))
    }

    /// The files that it takes types from. They import nothing themselves.
    pub fn imports(&self) -> Vec<&'static Self> {
        self.contents().1
    }

    /// Its `google.protobuf.FileDescriptorProto`.
    pub fn descriptor(&self) -> Vec<u8> {
        let (types, imports) = self.contents();
        let methods = self.methods.iter().map(|Method(name, input, output, flow)| {
            json!({
                "name": name,
                "inputType": self.path(input),
                "outputType": self.path(output),
                "clientStreaming": *flow == Flow::Duplex,
                "serverStreaming": *flow != Flow::Unary,
            })
        });
        let service = json!({ "name": self.service, "method": methods.collect::<Value>() });
        let (messages, enums) = self.scope(&types, "");
        let file = json!({
            "name": self.name,
            "package": self.package,
            "dependency": imports.iter().map(|file| file.name).collect::<Value>(),
            "messageType": messages,
            "enumType": enums,
            "service": self.service().map(|_| service).as_slice(),
            "syntax": "proto3",
        });
        FileDescriptorProto.encode(&file).expect("a descriptor holds only names and small numbers")
    }

    /// Its own types, and the files that the others come from.
    fn contents(&self) -> (Vec<&'static Type>, Vec<&'static Self>) {
        let (mut own, mut imports) = (Vec::<&Type>::new(), Vec::<&Self>::new());
        let mut unvisited: Vec<_> = self.methods.iter().flat_map(|it| [it.1, it.2]).collect();
        unvisited.extend(self.types);
        while let Some(of) = unvisited.pop() {
            match (home(of).filter(|file| file.name != self.name), of.kind) {
                (Some(file), _) => imports.push(file),
                (None, Kind::Message(_) | Kind::Enum(_)) if !own.iter().any(|it| it.is(of)) => {
                    own.push(of);
                    unvisited.extend(of.fields().iter().map(|field| field.of));
                }
                _ => {}
            }
        }
        own.sort_by_key(|of| of.name);
        imports.sort_by_key(|file| file.name);
        imports.dedup_by_key(|file| file.name);
        (own, imports)
    }

    /// The messages and the enums that are directly inside the message `outer`, or else in none.
    fn scope(&self, types: &[&Type], outer: &str) -> (Vec<Value>, Vec<Value>) {
        let (mut messages, mut enums) = (Vec::new(), Vec::new());
        for of in types {
            match (of.name.rsplit_once('.').unwrap_or(("", of.name)), of.kind) {
                ((parent, _), _) if parent != outer => {}
                ((_, name), Kind::Enum(names)) => {
                    let values = names.iter().enumerate();
                    let values = values.map(|(n, name)| json!({ "name": name, "number": n }));
                    enums.push(json!({ "name": name, "value": values.collect::<Value>() }));
                }
                ((_, name), _) => messages.push(self.message(name, of, types)),
            }
        }
        (messages, enums)
    }

    fn message(&self, name: &str, of: &Type, types: &[&Type]) -> Value {
        let (mut nested, enums) = self.scope(types, of.name);
        let oneof = of.fields().iter().find_map(|field| match field.label {
            Label::OneOf(name) => Some(json!({ "name": name })),
            _ => None,
        });
        let (mut oneofs, mut fields) = (Vec::from_iter(oneof), Vec::new());
        for field in of.fields() {
            let mut described = self.field(field.number, field.name, field.of);
            described["jsonName"] = field.json_name().map(char::from).collect::<String>().into();
            match field.label {
                Label::Plain => {}
                Label::Repeated => described["label"] = REPEATED.into(),
                Label::OneOf(_) => described["oneofIndex"] = 0.into(),
                // A descriptor spells it as a oneof of one field, after the real ones.
                Label::Optional => {
                    described["proto3Optional"] = true.into();
                    described["oneofIndex"] = oneofs.len().into();
                    oneofs.push(json!({ "name": format!("_{}", field.name) }));
                }
                Label::Map => {
                    let entry = entry_name(field);
                    described["label"] = REPEATED.into();
                    described["type"] = MESSAGE.into();
                    described["typeName"] = format!("{}.{entry}", self.path(of)).into();
                    let key = self.field(1, "key", &super::schema::STRING);
                    let fields = [key, self.field(2, "value", field.of)];
                    let options = json!({ "mapEntry": true });
                    nested.push(json!({ "name": entry, "field": fields, "options": options }));
                }
            }
            fields.push(described);
        }
        json!({ "name": name, "field": fields, "nestedType": nested, "enumType": enums, "oneofDecl": oneofs })
    }

    fn field(&self, number: u32, name: &str, of: &Type) -> Value {
        let (code, path) = match of.kind {
            Kind::Double => (1, None),
            Kind::Int64 => (3, None),
            Kind::Int32 => (5, None),
            Kind::Bool => (8, None),
            Kind::String => (9, None),
            Kind::Message(_) => (MESSAGE, Some(self.path(of))),
            Kind::Bytes => (12, None),
            Kind::Enum(_) => (14, Some(self.path(of))),
        };
        json!({
            "name": name,
            "jsonName": name,
            "number": number,
            "label": SINGULAR,
            "type": code,
            "typeName": path.unwrap_or_default(),
        })
    }

    fn path(&self, of: &Type) -> String {
        format!(".{}.{}", home(of).unwrap_or(self).package, of.name)
    }
}

/// Values of `FieldDescriptorProto`'s `Label` and `Type`.
const SINGULAR: u8 = 1;
const REPEATED: u8 = 3;
const MESSAGE: u8 = 11;

/// The file of a well-known type. Any other type is declared by each file that uses it.
fn home(of: &Type) -> Option<&'static File> {
    IMPORTS.iter().find(|file| file.types.iter().any(|known| known.is(of)))
}

fn entry_name(map: &Field) -> String {
    let mut name: String = map.json_name().map(char::from).collect();
    name[..1].make_ascii_uppercase();
    name + "Entry"
}
