//! AIP's commands, results and errors.

use duta_types::aip::{Command, TaskResult, read_error};
use duta_types::{Artifact, decode};

pub(crate) fn fuzz(bytes: &[u8]) {
    // What is read must be written in a form that reads back the same.
    if let Ok(command) = decode::<Command>(bytes) {
        let written = serde_json::to_vec(&command).expect("a command serialises");
        let again: Command = serde_json::from_slice(&written).expect("it reads what it wrote");
        assert_eq!(again.task_id, command.task_id);
    }
    if let Ok(result) = decode::<TaskResult>(bytes) {
        result.products.into_iter().flatten().map(Artifact::from).for_each(drop);
    }
    if let Ok(error) = decode(bytes) {
        drop(read_error(&error, 200));
    }
}
