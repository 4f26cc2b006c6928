//! What has been relayed of an upstream's artifacts, so that a whole task brings only what is new.

use duta_types::{Artifact, Part, Task, TaskExt};

/// The artifacts of Duta's own task.
#[derive(Default)]
pub(super) struct RelayedArtifacts(Task);

impl RelayedArtifacts {
    pub(super) fn of(artifacts: Vec<Artifact>) -> Self {
        let mut task = Task::default();
        task.artifacts = artifacts;
        Self(task)
    }

    pub(super) fn note(&mut self, artifact: Artifact, append: bool) {
        self.0.put_artifact(artifact, append);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.artifacts.is_empty()
    }

    pub(super) fn shows(&self, text: &str) -> bool {
        self.0.artifacts.iter().any(|artifact| artifact.text().contains(text))
    }

    /// What is still to be relayed of `whole`, and whether that is appended.
    ///
    /// While the task works, its stored form may lag behind its stream. Once it `has_settled`, it is right.
    pub(super) fn missing(
        &self,
        mut whole: Artifact,
        has_settled: bool,
    ) -> Option<(Artifact, bool)> {
        let known = self.0.artifacts.iter().find(|known| known.artifact_id == whole.artifact_id);
        let Some(known) = known else { return Some((whole, false)) };
        if known.parts == whole.parts || !has_settled && known.parts.starts_with(&whole.parts) {
            return None;
        }
        // Some agents store their chunks as they were sent, and others join them.
        whole.parts = match (text_of(&known.parts), text_of(&whole.parts)) {
            _ if whole.parts.starts_with(&known.parts) => whole.parts.split_off(known.parts.len()),
            (Some(known), Some(all)) if known == all || !has_settled && known.starts_with(&all) => {
                return None;
            }
            (Some(known), Some(all)) if all.starts_with(&known) => vec![all[known.len()..].into()],
            _ => return Some((whole, false)),
        };
        Some((whole, true))
    }
}

fn text_of(parts: &[Part]) -> Option<String> {
    parts.iter().map(Part::as_text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_artifact_brings_only_what_its_chunks_did_not() {
        let artifacts = RelayedArtifacts::of(vec![Artifact::new(["a", "b"])]);
        let missing = |parts: &[&str]| {
            let missing = artifacts.missing(Artifact::new(parts.iter().copied()), false);
            missing.map(|(artifact, append)| (artifact.text(), append))
        };
        assert_eq!(missing(&["a", "b", "c"]), Some(("c".to_owned(), true)));
        assert_eq!(missing(&["abc"]), Some(("c".to_owned(), true)));
        assert_eq!(missing(&["x"]), Some(("x".to_owned(), false)));
        for behind in [&["a", "b"][..], &["ab"], &["a"]] {
            assert_eq!(missing(behind), None);
        }
        assert_eq!(artifacts.missing(Artifact::new(["ab"]), true), None);
        assert_eq!(
            artifacts.missing(Artifact::new(["a"]), true),
            Some((Artifact::new(["a"]), false))
        );
    }
}
