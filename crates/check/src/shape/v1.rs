//! The shapes of A2A 1.0, on every binding. The fields that 1.1 adds have checks of their own.

use duta_types::Version;

use super::FieldPresence::*;
use super::JsonShape::{self, *};
use super::ShapeField;

pub(super) static TEXTS: JsonShape = List(&Text);
pub(super) static STRUCT: JsonShape = Map(&Anything);
pub(super) static ROLE: JsonShape = Enum(&["ROLE_AGENT", "ROLE_USER"]);
static STATE: JsonShape = Enum(&[
    "TASK_STATE_COMPLETED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
]);

/// The shape of an event in `version`.
pub(crate) fn event(version: Version) -> &'static JsonShape {
    if version >= Version::V1_1 { &EVENT_1_1 } else { &EVENT }
}

objects! {
    pub(super) SENT { task [OneOf]: TASK, message [OneOf]: MESSAGE }
    EVENT {
        task [OneOf]: TASK,
        message [OneOf]: MESSAGE,
        statusUpdate [OneOf]: STATUS_UPDATE,
        artifactUpdate [OneOf]: ARTIFACT_UPDATE,
    }
    EVENT_1_1 {
        task [OneOf]: TASK,
        message [OneOf]: MESSAGE,
        statusUpdate [OneOf]: STATUS_UPDATE,
        artifactUpdate [OneOf]: ARTIFACT_UPDATE,
        messageUpdate [OneOf]: MESSAGE_UPDATE,
    }
    MESSAGE_UPDATE { taskId [Filled]: Text, contextId [Filled]: Text, message [Present]: MESSAGE, metadata: STRUCT }
    // `list.answers` checks that all four fields are present, so they are optional here.
    pub(super) PAGE { tasks: List(&TASK), nextPageToken: Text, pageSize: Integer, totalSize: Integer }
    pub(super) TASK {
        id [Filled]: Text,
        contextId: Text,
        status [Present]: STATUS,
        artifacts: List(&ARTIFACT),
        history: List(&MESSAGE),
        metadata: STRUCT,
    }
    STATUS { state [Present]: STATE, message: MESSAGE, timestamp: Timestamp }
    MESSAGE {
        messageId [Filled]: Text,
        contextId: Text,
        taskId: Text,
        role [Present]: ROLE,
        parts [Filled]: List(&PART),
        metadata: STRUCT,
        extensions: TEXTS,
        referenceTaskIds: TEXTS,
    }
    ARTIFACT {
        artifactId [Filled]: Text,
        name: Text,
        description: Text,
        parts [Filled]: List(&PART),
        metadata: STRUCT,
        extensions: TEXTS,
    }
    PART {
        text [OneOf]: Text,
        raw [OneOf]: Text,
        url [OneOf]: Text,
        data [OneOf]: Anything,
        metadata: STRUCT,
        filename: Text,
        mediaType: Text,
    }
    STATUS_UPDATE { taskId [Filled]: Text, contextId [Filled]: Text, status [Present]: STATUS, metadata: STRUCT }
    ARTIFACT_UPDATE {
        taskId [Filled]: Text,
        contextId [Filled]: Text,
        artifact [Present]: ARTIFACT,
        append: Bool,
        lastChunk: Bool,
        metadata: STRUCT,
    }

    pub(crate) CARD {
        name [Filled]: Text,
        description [Filled]: Text,
        supportedInterfaces [Filled]: List(&INTERFACE),
        provider: PROVIDER,
        version [Filled]: Text,
        documentationUrl: Text,
        capabilities [Present]: CAPABILITIES,
        securitySchemes: Map(&SCHEME),
        securityRequirements: List(&REQUIREMENT),
        defaultInputModes [Filled]: TEXTS,
        defaultOutputModes [Filled]: TEXTS,
        skills [Filled]: List(&SKILL),
        signatures: List(&SIGNATURE),
        iconUrl: Text,
    }
    INTERFACE { url [Filled]: Text, protocolBinding [Filled]: Text, tenant: Text, protocolVersion [Filled]: Text }
    pub(super) PROVIDER { url [Filled]: Text, organization [Filled]: Text }
    CAPABILITIES { streaming: Bool, pushNotifications: Bool, extensions: List(&EXTENSION), extendedAgentCard: Bool }
    EXTENSION { uri: Text, description: Text, required: Bool, params: STRUCT }
    SKILL {
        id [Filled]: Text,
        name [Filled]: Text,
        description [Filled]: Text,
        tags [Filled]: TEXTS,
        examples: TEXTS,
        inputModes: TEXTS,
        outputModes: TEXTS,
        securityRequirements: List(&REQUIREMENT),
    }
    pub(super) SIGNATURE { protected [Filled]: Text, signature [Filled]: Text, header: STRUCT }
    REQUIREMENT { schemes: Map(&SCOPES) }
    SCOPES { list: TEXTS }
    SCHEME {
        apiKeySecurityScheme [OneOf]: API_KEY,
        httpAuthSecurityScheme [OneOf]: HTTP_AUTH,
        oauth2SecurityScheme [OneOf]: OAUTH,
        openIdConnectSecurityScheme [OneOf]: OPEN_ID,
        mtlsSecurityScheme [OneOf]: STRUCT,
    }
    API_KEY { location [Filled]: Text, name [Filled]: Text }
    pub(super) HTTP_AUTH { scheme [Filled]: Text, bearerFormat: Text }
    OAUTH { flows [Present]: FLOWS, oauth2MetadataUrl: Text }
    pub(super) OPEN_ID { openIdConnectUrl [Filled]: Text }
    FLOWS {
        authorizationCode [OneOf]: CODE_FLOW,
        clientCredentials [OneOf]: CLIENT_FLOW,
        implicit [OneOf]: STRUCT,
        password [OneOf]: STRUCT,
        deviceCode [OneOf]: DEVICE_FLOW,
    }
    // The schema requires `scopes`, but ProtoJSON cannot say that there are none except by leaving it out.
    CODE_FLOW { authorizationUrl [Filled]: Text, tokenUrl [Filled]: Text, scopes: Map(&Text) }
    CLIENT_FLOW { tokenUrl [Filled]: Text, scopes: Map(&Text) }
    DEVICE_FLOW { deviceAuthorizationUrl [Filled]: Text, tokenUrl [Filled]: Text, scopes: Map(&Text) }
}
