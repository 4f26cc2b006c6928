//! Stores a result's JSON once, though its text repeats it for the callers that read only text.

use duta_types::{Artifact, BySerde, Content, Part, WriteJson};
use serde::Deserialize;

/// Less data is not worth a note. More is stored twice, since the memory for a read is reserved by
/// the size that is stored.
const SIZES: std::ops::RangeInclusive<usize> = 128..=64 << 10;
/// How much of the data's start is looked for in the text.
const START_BYTES: usize = 32;

/// Where the text of an artifact's first part has the JSON of its second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) struct Repeat(usize);

impl Repeat {
    /// Shows `write` the artifact without its repeat, and where that was if it has one.
    pub(super) fn without(artifact: &mut Artifact, write: impl FnOnce(&Artifact, Option<Self>)) {
        let cut = text_and_data(artifact).and_then(|(text, data)| {
            let room =
                text.len().checked_sub(data.len()).filter(|_| SIZES.contains(&data.len()))?;
            let start = &data.as_bytes()[..START_BYTES];
            let at = memchr::memmem::find(&text.as_bytes()[..room + START_BYTES], start)?;
            let rest = [text.get(..at)?, text[at..].strip_prefix(data)?].concat();
            Some((std::mem::replace(text, rest), Self(at)))
        });
        write(artifact, cut.as_ref().map(|(_, repeat)| *repeat));
        if let Some((whole, _)) = cut {
            artifact.parts[0].content = Content::Text(whole);
        }
    }

    /// Puts the repeat back, unless `artifact` cannot be one that it was cut from.
    pub(super) fn restore(self, artifact: &mut Artifact) -> Option<()> {
        let (text, data) = text_and_data(artifact)?;
        text.is_char_boundary(self.0).then(|| text.insert_str(self.0, data))
    }
}

impl WriteJson for Repeat {
    fn write_json(&self, out: &mut Vec<u8>) {
        BySerde(self.0).write_json(out);
    }
}

fn text_and_data(artifact: &mut Artifact) -> Option<(&mut String, &str)> {
    match &mut artifact.parts[..] {
        [Part { content: Content::Text(text), .. }, second, ..] => {
            Some((text, second.as_data()?.as_str()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use duta_types::Json;

    use super::super::{LogEvent, LogEvents};
    use super::*;
    use crate::store::Segment;

    fn read(line: Vec<u8>) -> Option<LogEvent> {
        LogEvents::new(Segment { first: 1, bytes: line.into() }, 0).next()?.ok().map(|it| it.1)
    }

    #[test]
    fn data_is_stored_once_if_the_text_has_all_of_it_and_is_read_back_as_it_was() {
        let data = Json::parse(&format!(r#"["{}", "mark"]"#, "é".repeat(99))).unwrap();
        let almost = data.as_str().replace("mark", "marks");
        for (text, marks) in [
            (data.to_string(), 1),
            (format!("Thé notice.\n\n{data}\n\nThe footer."), 1),
            (format!("{data}{data}"), 2),
            (almost, 2),
        ] {
            let mut artifact = Artifact::default();
            artifact.parts =
                vec![Part::text(text).with_media_type("a/b"), Part::data(data.clone())];
            let event =
                LogEvent::artifact(artifact, false, false, duta_types::Timestamp::default());
            let (mut encoded, mut line) = (event.clone(), Vec::new());
            encoded.encode(&mut line);
            assert_eq!(memchr::memmem::find_iter(&line, "mark").count(), marks);
            assert_eq!((&encoded, read(line)), (&event, Some(event.clone())));
        }
    }

    #[test]
    fn a_repeat_that_fits_no_text_is_damage() {
        let line = r#"{"artifact":{"artifact":{"parts":[{"text":"é"},{"data":1}]},"repeat":@}}"#;
        let is_read = |at| read(line.replace('@', at).into()).is_some();
        assert_eq!(["0", "1", "2", "3"].map(is_read), [true, false, true, false]);
    }
}
