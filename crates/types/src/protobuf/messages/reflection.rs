//! `grpc.reflection`, whose two versions differ only in their package.

use super::*;

/// The service in `v1`, and in `v1alpha`, which is all that older tools know.
pub static FILES: [File; 2] = [
    file("grpc/reflection/v1/reflection.proto", "grpc.reflection.v1"),
    file("grpc/reflection/v1alpha/reflection.proto", "grpc.reflection.v1alpha"),
];

static METHODS: [Method; 1] =
    [Method("ServerReflectionInfo", &ServerReflectionRequest, &ServerReflectionResponse, Duplex)];

const fn file(name: &'static str, package: &'static str) -> File {
    File { name, package, service: "ServerReflection", methods: &METHODS, types: &[] }
}

messages! {
    pub ServerReflectionRequest {
        1 host: STRING,
        3 file_by_filename: STRING [OneOf("message_request")],
        4 file_containing_symbol: STRING [OneOf("message_request")],
        5 file_containing_extension: ExtensionRequest [OneOf("message_request")],
        6 all_extension_numbers_of_type: STRING [OneOf("message_request")],
        7 list_services: STRING [OneOf("message_request")],
    }
    ExtensionRequest { 1 containing_type: STRING, 2 extension_number: INT32 }
    pub ServerReflectionResponse {
        1 valid_host: STRING,
        2 original_request: ServerReflectionRequest,
        4 file_descriptor_response: FileDescriptorResponse [OneOf("message_response")],
        5 all_extension_numbers_response: ExtensionNumberResponse [OneOf("message_response")],
        6 list_services_response: ListServiceResponse [OneOf("message_response")],
        7 error_response: ErrorResponse [OneOf("message_response")],
    }
    FileDescriptorResponse { 1 file_descriptor_proto: BYTES [Repeated] }
    // No type here has extensions, so the numbers are never written.
    ExtensionNumberResponse { 1 base_type_name: STRING, 2 extension_number: INT32 [Repeated] }
    ListServiceResponse { 1 service: ServiceResponse [Repeated] }
    ServiceResponse { 1 name: STRING }
    ErrorResponse { 1 error_code: INT32, 2 error_message: STRING }
}
