//! The shapes of A2A 0.3 in JSON-RPC and in the card.

use super::FieldPresence::*;
use super::JsonShape::{self, *};
use super::ShapeField;
use super::v1::{HTTP_AUTH, OPEN_ID, PROVIDER, SIGNATURE, STRUCT, TEXTS};

pub(super) static SENT: JsonShape =
    Tagged("kind", &[("task", &TASK_FIELDS), ("message", &MESSAGE_FIELDS)]);
pub(super) static EVENT: JsonShape = Tagged(
    "kind",
    &[
        ("task", &TASK_FIELDS),
        ("message", &MESSAGE_FIELDS),
        ("status-update", &STATUS_UPDATE),
        ("artifact-update", &ARTIFACT_UPDATE),
    ],
);
pub(super) static TASK: JsonShape = Tagged("kind", &[("task", &TASK_FIELDS)]);
static MESSAGE: JsonShape = Tagged("kind", &[("message", &MESSAGE_FIELDS)]);
static PART: JsonShape =
    Tagged("kind", &[("text", &TEXT_PART), ("file", &FILE_PART), ("data", &DATA_PART)]);
static SCHEME: JsonShape = Tagged(
    "type",
    &[
        ("apiKey", &API_KEY),
        ("http", &HTTP_AUTH),
        ("oauth2", &OAUTH),
        ("openIdConnect", &OPEN_ID),
        ("mutualTLS", &STRUCT),
    ],
);
static SECURITY: JsonShape = List(&Map(&TEXTS));
static ROLE: JsonShape = Enum(&["agent", "user"]);
static STATE: JsonShape = Enum(&[
    "completed",
    "submitted",
    "working",
    "input-required",
    "canceled",
    "failed",
    "rejected",
    "auth-required",
    "unknown",
]);

objects! {
    TASK_FIELDS {
        id [Present]: Text,
        contextId [Present]: Text,
        status [Present]: STATUS,
        artifacts: List(&ARTIFACT),
        history: List(&MESSAGE),
        metadata: STRUCT,
    }
    STATUS { state [Present]: STATE, message: MESSAGE, timestamp: Text }
    MESSAGE_FIELDS {
        messageId [Present]: Text,
        contextId: Text,
        taskId: Text,
        role [Present]: ROLE,
        parts [Present]: List(&PART),
        metadata: STRUCT,
        extensions: TEXTS,
        referenceTaskIds: TEXTS,
    }
    ARTIFACT {
        artifactId [Present]: Text,
        name: Text,
        description: Text,
        parts [Present]: List(&PART),
        metadata: STRUCT,
        extensions: TEXTS,
    }
    TEXT_PART { text [Present]: Text, metadata: STRUCT }
    FILE_PART { file [Present]: FILE, metadata: STRUCT }
    DATA_PART { data [Present]: STRUCT, metadata: STRUCT }
    FILE { bytes [OneOf]: Text, uri [OneOf]: Text, name: Text, mimeType: Text }
    STATUS_UPDATE {
        taskId [Present]: Text,
        contextId [Present]: Text,
        status [Present]: STATUS,
        final [Present]: Bool,
        metadata: STRUCT,
    }
    ARTIFACT_UPDATE {
        taskId [Present]: Text,
        contextId [Present]: Text,
        artifact [Present]: ARTIFACT,
        append: Bool,
        lastChunk: Bool,
        metadata: STRUCT,
    }

    // The schema has a default for `preferredTransport`, but §5.6.1 requires it.
    pub(crate) CARD {
        name [Present]: Text,
        description [Present]: Text,
        url [Present]: Text,
        preferredTransport [Present]: Text,
        additionalInterfaces: List(&INTERFACE),
        protocolVersion [Present]: Text,
        provider: PROVIDER,
        version [Present]: Text,
        documentationUrl: Text,
        capabilities [Present]: CAPABILITIES,
        securitySchemes: Map(&SCHEME),
        security: SECURITY,
        defaultInputModes [Present]: TEXTS,
        defaultOutputModes [Present]: TEXTS,
        skills [Present]: List(&SKILL),
        supportsAuthenticatedExtendedCard: Bool,
        signatures: List(&SIGNATURE),
        iconUrl: Text,
    }
    INTERFACE { url [Present]: Text, transport [Present]: Text }
    CAPABILITIES { streaming: Bool, pushNotifications: Bool, extensions: List(&EXTENSION) }
    EXTENSION { uri [Present]: Text, description: Text, required: Bool, params: STRUCT }
    SKILL {
        id [Present]: Text,
        name [Present]: Text,
        description [Present]: Text,
        tags [Present]: TEXTS,
        examples: TEXTS,
        inputModes: TEXTS,
        outputModes: TEXTS,
        security: SECURITY,
    }
    API_KEY { in [Present]: Text, name [Present]: Text }
    OAUTH { flows [Present]: FLOWS, oauth2MetadataUrl: Text }
    FLOWS { authorizationCode: CODE_FLOW, clientCredentials: TOKEN_FLOW, implicit: IMPLICIT_FLOW, password: TOKEN_FLOW }
    CODE_FLOW { authorizationUrl [Present]: Text, tokenUrl [Present]: Text, scopes [Present]: Map(&Text) }
    TOKEN_FLOW { tokenUrl [Present]: Text, scopes [Present]: Map(&Text) }
    IMPLICIT_FLOW { authorizationUrl [Present]: Text, scopes [Present]: Map(&Text) }
}
