//! The shapes of A2A 0.3 in HTTP+JSON and gRPC. Its proto marks nothing as required, so a field is
//! required here if the JSON schema requires it and a proto cannot leave it empty.

use super::FieldPresence::*;
use super::JsonShape::{self, *};
use super::ShapeField;
use super::v1::{ROLE, STRUCT, TEXTS};

static STATE: JsonShape = Enum(&[
    "TASK_STATE_COMPLETED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELLED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
]);

objects! {
    pub(super) SENT { task [OneOf]: TASK, message [OneOf]: MESSAGE }
    pub(super) EVENT {
        task [OneOf]: TASK,
        message [OneOf]: MESSAGE,
        statusUpdate [OneOf]: STATUS_UPDATE,
        artifactUpdate [OneOf]: ARTIFACT_UPDATE,
    }
    pub(super) TASK {
        id [Present]: Text,
        contextId [Present]: Text,
        status [Present]: STATUS,
        artifacts: List(&ARTIFACT),
        history: List(&MESSAGE),
        metadata: STRUCT,
    }
    STATUS { state: STATE, message: MESSAGE, timestamp: Text }
    MESSAGE {
        messageId [Present]: Text,
        contextId: Text,
        taskId: Text,
        role [Present]: ROLE,
        content: List(&PART),
        metadata: STRUCT,
        extensions: TEXTS,
    }
    ARTIFACT { artifactId [Present]: Text, name: Text, description: Text, parts: List(&PART), metadata: STRUCT }
    PART { text [OneOf]: Text, file [OneOf]: FILE, data [OneOf]: DATA }
    FILE { fileWithUri [OneOf]: Text, fileWithBytes [OneOf]: Text, mimeType: Text }
    DATA { data: STRUCT }
    STATUS_UPDATE { taskId [Present]: Text, contextId [Present]: Text, status [Present]: STATUS, final: Bool }
    ARTIFACT_UPDATE {
        taskId [Present]: Text,
        contextId [Present]: Text,
        artifact [Present]: ARTIFACT,
        append: Bool,
        lastChunk: Bool,
    }
}
