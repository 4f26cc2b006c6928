//! Canceling a job at its API, when its task is canceled.

use duta_engine::Released;
use duta_openapi::Context;
use duta_types::Exact;
use serde_json::{Map, Value};
use url::Url;

use super::Followed;
use super::status::Status;
use crate::openapi::Target;
use crate::openapi::call::Call;

impl Target {
    /// The place of the operation that cancels, if the skill names one.
    fn canceler(&self) -> Option<usize> {
        let id = self.rules.cancel.as_ref()?;
        self.source.operations.iter().position(|operation| operation.id == *id)
    }

    /// Asks the API to cancel the `job` of a task that was canceled.
    pub(crate) async fn cancel(&self, job: &Followed, task: &Released) {
        let input = job.cancel_input.as_deref().and_then(|input| Exact::parse(input).ok());
        let Some((index, input)) = self.canceler().zip(input) else { return };
        let caller = task.caller().filter(|caller| caller.is_signed_in());
        let context = Context { caller: caller.map(|caller| caller.name()), ..Context::default() };
        let operation = &self.source.operations[index];
        if self.source.request(operation, &input, None, context).await.is_err() {
            tracing::warn!(skill = ?job.skill, "its task was canceled, but the API did not cancel the job");
        }
    }
}

impl Call<'_> {
    /// The input that cancels the job at `url`, whose first reply has this `status`.
    ///
    /// With no rule, each field is taken by its name: from the job's address, or else from the
    /// call's header parameters and, if it is required, from the reply or the call's input.
    pub(super) fn cancel_input(&self, status: &Status<'_>, url: &Url) -> Option<String> {
        let (source, index) = (&self.target.source, self.target.canceler()?);
        let from_address = source.reader_of(url).map(|(_, input)| input).unwrap_or_default();
        let headers = Vec::from_iter(source.operations[index].header_fields());
        let (mut input, mut missing) = (Map::new(), Vec::new());
        for (name, is_required) in source.operations[index].fields() {
            let places = match (headers.contains(&name), is_required) {
                (true, _) => vec![&self.input.value],
                (false, true) => vec![&from_address, &status.body, &self.input.value],
                (false, false) => vec![&from_address],
            };
            match places.into_iter().find_map(|place| place.get(name)) {
                Some(value) => drop(input.insert(name.to_owned(), value.clone())),
                None if is_required => missing.push(name),
                None => {}
            }
        }
        match (&self.target.rules.cancel_input, &missing[..], status.body.get("id")) {
            (Some(rule), ..) => match status.value("cancel_input", rule).ok()? {
                Value::Object(stated) => input.extend(stated),
                _ => return None,
            },
            (None, [], _) => {}
            (None, [name], Some(id)) => drop(input.insert((*name).to_owned(), id.clone())),
            (None, [name, ..], _) => {
                tracing::warn!(skill = ?self.operation().id, "the job cannot be canceled, since nothing gives `{name}`; set job.cancel_input");
                return None;
            }
        }
        Some(self.input.render(&input.into()))
    }
}
