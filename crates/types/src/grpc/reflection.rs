//! The answers of server reflection, from which a tool with no `.proto` file learns the services.
//!
//! The messages are `tonic-reflection`'s, but its service is not used. That service ends the whole
//! stream at the first name that it does not know, where the protocol has an error response, and it
//! sends a file without the files that it imports.

use std::sync::{LazyLock, OnceLock};

use prost::Message;
use prost_reflect::{DescriptorPool, FileDescriptor};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{
    ErrorResponse, ExtensionNumberResponse, FileDescriptorResponse, ListServiceResponse,
    ServerReflectionRequest, ServerReflectionResponse, ServiceResponse,
};
use tonic_reflection::pb::{v1, v1alpha};

use super::framing::write_frame;
use super::rpc::service;
use super::status::NOT_FOUND;
use crate::protobuf::undecodable;
use crate::{Error, Version};

/// The two versions of the service have the same messages. Older tools know only the second.
pub const SERVICE_NAMES: [&str; 2] =
    [v1::server_reflection_server::SERVICE_NAME, v1alpha::server_reflection_server::SERVICE_NAME];

/// The files that every server shows. The global pool is not shown as a whole, since a program
/// that embeds Duta may have put its own files there.
static COMMON_FILES: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let well_known = ["any", "duration", "empty", "struct", "timestamp"].map(|stem| {
        let file =
            DescriptorPool::global().get_file_by_name(&format!("google/protobuf/{stem}.proto"));
        file.expect("the global pool has the well-known types").file_descriptor_proto().clone()
    });
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_protos(well_known).expect("the well-known files import nothing");
    // A tool needs the files of `google.rpc` to show an error's details.
    for files in [
        tonic_types::pb::FILE_DESCRIPTOR_SET,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        v1::FILE_DESCRIPTOR_SET,
        v1alpha::FILE_DESCRIPTOR_SET,
    ] {
        pool.decode_file_descriptor_set(files).expect("tonic's descriptors are valid");
    }
    pool
});

/// The files that a server shows, given the versions of A2A that it serves.
#[derive(Clone, Copy)]
pub struct Reflection(&'static DescriptorPool);

impl Reflection {
    /// Shows the services of `versions`, and no others of A2A.
    pub fn new(versions: &[Version]) -> Self {
        static POOLS: [OnceLock<DescriptorPool>; 6] = [const { OnceLock::new() }; 6];
        // 1.1 has the service of 1.0, so only the newer of them is shown.
        let of_v1 = [Version::V1_1, Version::V1_0].into_iter().find(|it| versions.contains(it));
        let of_v0 = versions.contains(&Version::V0_3).then_some(Version::V0_3);
        let index = of_v1.map_or(0, |version| version as usize) * 2 + usize::from(of_v0.is_some());
        Self(POOLS[index].get_or_init(|| pool(of_v1.into_iter().chain(of_v0))))
    }

    /// Reads one request, and returns the frame of its response.
    pub fn respond(self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let request = ServerReflectionRequest::decode(message).map_err(undecodable)?;
        let found = request.message_request.as_ref().and_then(|request| self.look_up(request));
        let not_found = || {
            let error_message = "nothing here has that name".to_owned();
            MessageResponse::ErrorResponse(ErrorResponse { error_code: NOT_FOUND, error_message })
        };
        let response = ServerReflectionResponse {
            valid_host: request.host.clone(),
            message_response: Some(found.unwrap_or_else(not_found)),
            original_request: Some(request),
        };
        let mut frame = Vec::new();
        write_frame(&mut frame, &response).map(|()| frame)
    }

    fn look_up(self, request: &MessageRequest) -> Option<MessageResponse> {
        match request {
            MessageRequest::ListServices(_) => {
                let services = self.0.services();
                let service = services
                    .map(|it| ServiceResponse { name: it.full_name().to_owned() })
                    .collect();
                Some(MessageResponse::ListServicesResponse(ListServiceResponse { service }))
            }
            MessageRequest::FileByFilename(name) => self.0.get_file_by_name(name).map(with_imports),
            MessageRequest::FileContainingSymbol(symbol) => self.file_of(symbol).map(with_imports),
            // No message here has extensions.
            MessageRequest::FileContainingExtension(_) => None,
            MessageRequest::AllExtensionNumbersOfType(name) => self.file_of(name).map(|_| {
                MessageResponse::AllExtensionNumbersResponse(ExtensionNumberResponse {
                    base_type_name: name.clone(),
                    extension_number: Vec::new(),
                })
            }),
        }
    }

    /// Finds the file that declares a message, enum, service, method or field.
    fn file_of(self, symbol: &str) -> Option<FileDescriptor> {
        let (pool, (parent, member)) = (self.0, symbol.rsplit_once('.')?);
        let message = pool.get_message_by_name(symbol).or_else(|| {
            pool.get_message_by_name(parent).filter(|it| it.get_field_by_name(member).is_some())
        });
        let service = pool.get_service_by_name(symbol).or_else(|| {
            pool.get_service_by_name(parent).filter(|it| it.methods().any(|it| it.name() == member))
        });
        (message.map(|message| message.parent_file()))
            .or_else(|| Some(service?.parent_file()))
            .or_else(|| Some(pool.get_enum_by_name(symbol)?.parent_file()))
    }
}

fn pool(versions: impl Iterator<Item = Version>) -> DescriptorPool {
    let mut pool = COMMON_FILES.clone();
    let files = versions.map(|version| service(version).descriptor());
    pool.add_file_descriptor_protos(files).expect("A2A's descriptors are valid");
    pool
}

/// Only well-known files are imported, and those import nothing in turn.
fn with_imports(file: FileDescriptor) -> MessageResponse {
    let files = [file.clone()].into_iter().chain(file.dependencies());
    let file_descriptor_proto = files.map(|file| file.encode_to_vec()).collect();
    MessageResponse::FileDescriptorResponse(FileDescriptorResponse { file_descriptor_proto })
}
