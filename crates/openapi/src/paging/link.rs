//! Turns a link to the next page into the input that asks for that page.

use duta_types::ExactJson;
use serde_json::Value;
use url::Url;

use super::envelope::is_link;
use super::{NextPage, PageAnalyzer};
use crate::ApiCallContext;
use crate::call::ParameterLocation;
use crate::fields::InputType;

impl PageAnalyzer<'_> {
    /// A link in a body may be a user's own data, so it is followed only within the same list.
    pub(super) fn by_link_in_body(&self, text: &str) -> Option<NextPage> {
        let link = self.reply.url.join(Some(text).filter(|text| is_link(text))?).ok()?;
        let rest = link.path().strip_prefix(self.reply.url.path().trim_end_matches('/'));
        let is_same_list = rest.is_some_and(|rest| matches!(rest, "" | "/"));
        (rest.is_some() || link.query().is_some()).then(|| self.by_link(&link, is_same_list))
    }

    pub(super) fn by_link(&self, link: &Url, may_follow: bool) -> NextPage {
        let here = &self.reply.url;
        // An API behind a proxy often links to itself under another name.
        let is_own = link.origin() == here.origin() || link.path() == here.path();
        let mut own = here.clone();
        own.set_path(link.path());
        own.set_query(link.query());
        let may_follow = may_follow && is_own && self.template.method == http::Method::GET;
        NextPage { is_certain: true, input: self.input_for(link), link: may_follow.then_some(own) }
    }

    /// The input whose query is that of `link`, if there is one and it is for another page.
    fn input_for(&self, link: &Url) -> Option<ExactJson> {
        let template = self.template;
        let sent = template.request(self.input, ApiCallContext::default()).ok()?.url;
        let values = |url: &Url, name: &str| {
            let pairs = url.query_pairs().filter(|(known, _)| known == name);
            Vec::from_iter(pairs.map(|(_, value)| Value::from(value)))
        };
        let parameters =
            || template.parameters.iter().filter(|it| it.place == ParameterLocation::Query);
        let (mut input, mut has_moved, mut has_changed) = (self.input.clone(), false, false);
        let fields = input.value.as_object_mut()?;
        for parameter in parameters() {
            let (field, mut linked) = (&parameter.field, values(link, &parameter.name));
            if linked == values(&sent, &parameter.name) {
                continue;
            }
            let known = template.fields.get(field)?;
            match known.kind {
                // The link's cursor stands for the filters that it leaves out.
                _ if linked.is_empty() && known.is_required => {}
                _ if linked.is_empty() => fields.retain(|name, _| name != field),
                // The link spells the same items in a way of its own.
                InputType::Array if fields.contains_key(field) => {}
                InputType::Array => drop(fields.insert(field.clone(), linked.into())),
                _ => {
                    fields
                        .insert(field.clone(), template.fields.typed(field, linked.swap_remove(0)));
                    has_moved |= self.paging.is_position(field);
                    has_changed |= self.paging.size.as_ref().is_none_or(|it| it.field != *field);
                }
            }
        }
        // An input cannot send a parameter that the document does not declare.
        let is_expressible = link.query_pairs().all(|(name, _)| {
            parameters().any(|it| it.name == name) || values(link, &name) == values(&sent, &name)
        });
        (has_moved || (has_changed && is_expressible)).then_some(input)
    }
}
