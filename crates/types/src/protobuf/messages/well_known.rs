//! `google.protobuf`: the well-known types, and as much of a descriptor as Duta's files need.

use super::*;

pub(in crate::protobuf) static IMPORTS: [File; 4] = [
    file("google/protobuf/struct.proto", &[&Struct, &Value, &ListValue, &NullValue]),
    file("google/protobuf/timestamp.proto", &[&Timestamp]),
    file("google/protobuf/duration.proto", &[&Duration]),
    file("google/protobuf/empty.proto", &[&Empty]),
];

const fn file(name: &'static str, types: &'static [&'static Type]) -> File {
    File { name, package: "google.protobuf", service: "", methods: &[], types }
}

pub(crate) static NullValue: Type = Type { name: "NullValue", kind: Kind::Enum(&["NULL_VALUE"]) };

messages! {
    pub(crate) Struct { 1 fields: Value [Map] }
    pub(crate) ListValue { 1 values: Value [Repeated] }
    pub(crate) Value {
        1 null_value: NullValue [OneOf("kind")],
        2 number_value: DOUBLE [OneOf("kind")],
        3 string_value: STRING [OneOf("kind")],
        4 bool_value: BOOL [OneOf("kind")],
        5 struct_value: Struct [OneOf("kind")],
        6 list_value: ListValue [OneOf("kind")],
    }
    pub(crate) Timestamp { 1 seconds: INT64, 2 nanos: INT32 }
    pub(super) Empty {}

    // These two are read and written as plain objects, and not in ProtoJSON's special forms.
    pub(super) Duration { 1 seconds: INT64, 2 nanos: INT32 }
    pub(super) Any { 1 type_url: STRING, 2 value: BYTES }

    pub(crate) FileDescriptorProto {
        1 name: STRING,
        2 package: STRING,
        3 dependency: STRING [Repeated],
        4 message_type: DescriptorProto [Repeated],
        5 enum_type: EnumDescriptorProto [Repeated],
        6 service: ServiceDescriptorProto [Repeated],
        12 syntax: STRING,
    }
    DescriptorProto {
        1 name: STRING,
        2 field: FieldDescriptorProto [Repeated],
        3 nested_type: DescriptorProto [Repeated],
        4 enum_type: EnumDescriptorProto [Repeated],
        7 options: MessageOptions,
        8 oneof_decl: OneofDescriptorProto [Repeated],
    }
    MessageOptions { 7 map_entry: BOOL }
    OneofDescriptorProto { 1 name: STRING }
    FieldDescriptorProto {
        1 name: STRING,
        3 number: INT32,
        4 label: INT32,
        5 type: INT32,
        6 type_name: STRING,
        9 oneof_index: INT32 [Optional],
        10 json_name: STRING,
        17 proto3_optional: BOOL,
    }
    EnumDescriptorProto { 1 name: STRING, 2 value: EnumValueDescriptorProto [Repeated] }
    EnumValueDescriptorProto { 1 name: STRING, 2 number: INT32 [Optional] }
    ServiceDescriptorProto { 1 name: STRING, 2 method: MethodDescriptorProto [Repeated] }
    MethodDescriptorProto {
        1 name: STRING,
        2 input_type: STRING,
        3 output_type: STRING,
        5 client_streaming: BOOL,
        6 server_streaming: BOOL,
    }
}
