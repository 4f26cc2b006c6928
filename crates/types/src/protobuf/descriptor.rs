//! Services, and the descriptors by which reflection shows them and their messages.

use bytes::Bytes;
use heck::{ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, MessageOptions, MethodDescriptorProto, OneofDescriptorProto,
    ServiceDescriptorProto,
};

use super::MessageType;
use crate::Operation;

/// The gRPC service of one version of A2A.
pub struct RpcService {
    /// Its full name, such as `lf.a2a.v1.A2AService`.
    pub name: &'static str,
    /// Its methods.
    pub methods: &'static [RpcMethod],
    /// Messages, and fields as `Message.field`, that are declared but that this service does not show.
    pub(super) hidden: &'static [&'static str],
}

/// A method of an [`RpcService`].
pub struct RpcMethod {
    /// Its name within the service.
    pub name: &'static str,
    /// The operation that it calls.
    pub operation: Operation,
    /// The type of its request.
    pub request: MessageType,
    /// The type of its response, or of each event if it streams.
    pub response: MessageType,
}

impl RpcService {
    /// Describes the file that would declare the service and every type that it uses.
    pub fn descriptor(&self) -> FileDescriptorProto {
        let (package, service) = self.name.rsplit_once('.').unwrap_or_default();
        let mut file = FileDescriptorProto {
            name: Some(format!("{}/a2a.proto", package.replace('.', "/"))),
            package: Some(package.to_owned()),
            syntax: Some("proto3".to_owned()),
            ..Default::default()
        };
        let methods = self.methods.iter().map(|method| MethodDescriptorProto {
            name: Some(method.name.to_owned()),
            input_type: (method.request.describe)(&mut file).name,
            output_type: (method.response.describe)(&mut file).name,
            server_streaming: method.operation.streams().then_some(true),
            ..Default::default()
        });
        let (name, method) = (Some(service.to_owned()), methods.collect());
        file.service.push(ServiceDescriptorProto { name, method, options: None });
        self.hide(&mut file);
        file
    }

    fn hide(&self, file: &mut FileDescriptorProto) {
        file.message_type.retain(|message| !self.hidden.contains(&message.name()));
        for DescriptorProto { name, field: fields, oneof_decl, .. } in &mut file.message_type {
            let name = name.as_deref().unwrap_or_default();
            fields.retain(|field| !self.hidden.contains(&&*format!("{name}.{}", field.name())));
            // Hidden fields are declared last, so those that are optional have the last oneofs.
            let last = fields.iter().filter_map(|field| field.oneof_index).max();
            oneof_decl.truncate(last.map_or(0, |index| index as usize + 1));
        }
    }
}

/// A type that a field can have.
pub(super) trait Describe {
    /// Adds the type to `file`, or imports it there, and returns how a field refers to it.
    fn describe(file: &mut FileDescriptorProto) -> FieldType;
}

pub(super) type DescribeFn = fn(&mut FileDescriptorProto) -> FieldType;

pub(super) struct FieldType {
    kind: Type,
    /// The full name of a message or an enum.
    name: Option<String>,
}

/// A field as `messages!` declares it. Its names may be in any case.
pub(super) struct DeclaredField {
    pub(super) number: i32,
    pub(super) name: &'static str,
    pub(super) json_name: &'static str,
    pub(super) label: FieldLabel,
    pub(super) describe: DescribeFn,
}

pub(super) enum FieldLabel {
    Singular,
    Optional,
    Repeated,
    /// The field maps strings to its type.
    Map,
}

macro_rules! describe_scalars {
    ($($scalar:ty: $kind:ident),*) => {$(
        impl Describe for $scalar {
            fn describe(_: &mut FileDescriptorProto) -> FieldType {
                FieldType { kind: Type::$kind, name: None }
            }
        }
    )*};
}

describe_scalars!(String: String, Bytes: Bytes, bool: Bool, i32: Int32, i64: Int64);

/// Imports the message `google.protobuf.NAME` from the well-known file `stem`.
pub(super) fn import(file: &mut FileDescriptorProto, stem: &str, name: &str) -> FieldType {
    let path = format!("google/protobuf/{stem}.proto");
    if !file.dependency.contains(&path) {
        file.dependency.push(path);
    }
    FieldType { kind: Type::Message, name: Some(format!(".google.protobuf.{name}")) }
}

pub(super) fn describe_enum(
    file: &mut FileDescriptorProto,
    name: &str,
    values: &[&str],
) -> FieldType {
    if file.enum_type.iter().all(|known| known.name() != name) {
        let values = (0..).zip(values).map(|(number, name)| EnumValueDescriptorProto {
            name: Some((*name).to_owned()),
            number: Some(number),
            options: None,
        });
        let (name, value) = (Some(name.to_owned()), values.collect());
        file.enum_type.push(EnumDescriptorProto { name, value, ..Default::default() });
    }
    FieldType { kind: Type::Enum, name: Some(format!(".{}.{name}", file.package())) }
}

pub(super) fn describe_message(
    file: &mut FileDescriptorProto,
    name: &str,
    oneofs: &[(&str, &[DeclaredField])],
    fields: &[DeclaredField],
) -> FieldType {
    let path = format!(".{}.{name}", file.package());
    if file.message_type.iter().all(|known| known.name() != name) {
        let mut message = DescriptorProto { name: Some(name.to_owned()), ..Default::default() };
        for (oneof, variants) in oneofs {
            let oneof_index = Some(add_oneof(&mut message, (*oneof).to_owned()));
            let variants = variants.iter().map(|variant| variant.descriptor(file));
            message
                .field
                .extend(variants.map(|field| FieldDescriptorProto { oneof_index, ..field }));
        }
        for declared in fields {
            let mut field = declared.descriptor(file);
            match declared.label {
                FieldLabel::Singular => {}
                FieldLabel::Repeated => field.set_label(Label::Repeated),
                // A descriptor has an optional field as a oneof of one field, after the real oneofs.
                FieldLabel::Optional => {
                    field.proto3_optional = Some(true);
                    field.oneof_index = Some(add_oneof(&mut message, format!("_{}", field.name())));
                }
                FieldLabel::Map => {
                    let entry = map_entry(file, declared);
                    field.set_label(Label::Repeated);
                    field.set_type(Type::Message);
                    field.type_name = Some(format!("{path}.{}", entry.name()));
                    message.nested_type.push(entry);
                }
            }
            message.field.push(field);
        }
        file.message_type.push(message);
    }
    FieldType { kind: Type::Message, name: Some(path) }
}

impl DeclaredField {
    fn descriptor(&self, file: &mut FileDescriptorProto) -> FieldDescriptorProto {
        let field_type = (self.describe)(file);
        FieldDescriptorProto {
            name: Some(self.name.trim_start_matches("r#").to_snake_case()),
            json_name: Some(self.json_name.trim_start_matches("r#").to_lower_camel_case()),
            number: Some(self.number),
            label: Some(Label::Optional.into()),
            r#type: Some(field_type.kind.into()),
            type_name: field_type.name,
            ..Default::default()
        }
    }
}

/// Returns the new oneof's index.
fn add_oneof(message: &mut DescriptorProto, name: String) -> i32 {
    message.oneof_decl.push(OneofDescriptorProto { name: Some(name), options: None });
    message.oneof_decl.len() as i32 - 1
}

fn map_entry(file: &mut FileDescriptorProto, map: &DeclaredField) -> DescriptorProto {
    let mut field = |number, name, describe| {
        let label = FieldLabel::Singular;
        DeclaredField { number, name, json_name: name, label, describe }.descriptor(file)
    };
    DescriptorProto {
        name: Some(map.name.to_upper_camel_case() + "Entry"),
        field: vec![
            field(1, "key", String::describe as DescribeFn),
            field(2, "value", map.describe),
        ],
        options: Some(MessageOptions { map_entry: Some(true), ..Default::default() }),
        ..Default::default()
    }
}
