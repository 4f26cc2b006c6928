//! Tells the caller that a result is only a page of a list, and how to ask for the next.

use duta_engine::{Failure, Outcome};
use duta_openapi::{ApiReply, ListPage, NextPage, ReplyContent};
use duta_skills::result::NEXT_PAGE;
use duta_skills::{FIELDS, MAX_PAGES, PAGES, PublishedSkill, SkillOrigin};
use duta_types::{ExactJson, Json};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::SkillTarget;
use super::call::ApiCall;
use super::deliver::ResultNotice;

/// The pages that a result is made of.
pub(super) struct PageSummary {
    /// The last page, except that `items` counts all pages and `is_first` is that of the first page.
    pub(super) page: ListPage,
    pub(super) count: u32,
    /// Why no more were gathered, if it was not for the number that was asked for.
    pub(super) stop_reason: Option<String>,
}

impl PageSummary {
    pub(super) fn of(page: ListPage) -> Self {
        Self { page, count: 1, stop_reason: None }
    }
}

impl ApiCall<'_> {
    /// Delivers a reply, which may be one page of a list, with as many more as were asked for.
    pub(super) async fn deliver_page(&self, reply: ApiReply) -> Result<Outcome, Failure> {
        if self.pages > 1 && self.is_read_only {
            return Box::pin(self.gather(reply)).await;
        }
        let page = self.page(self.input, &reply, None);
        self.deliver(reply, self.notice(&PageSummary::of(page))).await
    }

    /// Delivers the result of a job. If that is a page, the next one is another skill's to read.
    pub(super) async fn deliver_result_page(&self, reply: ApiReply) -> Result<Outcome, Failure> {
        // Pages that were read without a value which the reader sets are not that skill's pages.
        let reader = self.published_reader(&reply.url).filter(|(_, skill, input)| {
            skill.presets.iter().flat_map(|it| it.names()).all(|name| input.get(name).is_some())
        });
        // A result that cannot be shown fails in the name of the call that started the job.
        let is_shown = !self.filter.hides() || matches!(reply.content, ReplyContent::Json(_));
        if let Some((index, skill, input)) = reader.filter(|_| is_shown) {
            let (target, input) = (&SkillTarget { index, ..self.target.clone() }, &input.into());
            let (is_read_only, started) = (true, Instant::now());
            return ApiCall { target, skill, input, is_read_only, started, ..*self }
                .deliver_page(reply)
                .await;
        }
        let mut page = self.operation().page(&ExactJson::default(), &reply, None);
        page.next = page.next.map(|next| NextPage { input: None, link: None, ..next });
        self.deliver(reply, self.notice(&PageSummary::of(page))).await
    }

    /// What the `reply` to `input` says of its list. The way to the next page keeps each set value.
    pub(super) fn page(&self, input: &ExactJson, reply: &ApiReply, size: Option<u64>) -> ListPage {
        let mut page = self.operation().page(input, reply, size);
        if let (Some(presets), Some(next)) = (&self.skill.presets, &mut page.next) {
            for name in presets.names() {
                next.link.take_if(|link| !self.operation().link_keeps(name, &reply.url, link));
                if let (Some(next), Some(value)) = (&mut next.input, input.value.get(name)) {
                    next.value[name] = value.clone();
                }
            }
            next.input.take_if(|next| next.value == input.value);
        }
        page
    }

    /// The operation that reads `url`, with its skill and its input, if this caller can send that
    /// call. The input has this call's header parameters too, such as a tenant.
    pub(super) fn published_reader(&self, url: &Url) -> Option<(usize, &PublishedSkill, Value)> {
        let (index, mut input) = self.target.source.reader_of(url)?;
        let operation = &self.target.source.operations[index];
        let skill = self.published.get(&SkillOrigin::of(operation))?;
        for name in operation.header_fields() {
            self.input.value.get(name).into_iter().for_each(|value| input[name] = value.clone());
        }
        let presets = skill.presets.as_ref();
        let agrees = presets.is_none_or(|it| it.agree_with(&skill.id, &input, self.turn.caller()));
        agrees.then_some((index, skill, input))
    }

    pub(super) fn notice(&self, summary: &PageSummary) -> ResultNotice {
        let PageSummary { page: ListPage { items, total, is_first, next, .. }, count, stop_reason } =
            summary;
        let from = if *count > 1 { format!(", from {count} pages") } else { String::new() };
        let share = match (items, total.filter(|total| Some(*total) > *items)) {
            (Some(items), Some(total)) => format!(" It has {items} of {total} items{from}."),
            (Some(1), None) => " It has 1 item.".to_owned(),
            (Some(items), None) => format!(" It has {items} items{from}."),
            (None, _) => String::new(),
        };
        let Some(next) = next else {
            let text = match (*is_first, items) {
                (false, Some(_)) => {
                    format!("This is the end of the list, without its earlier pages.{share}")
                }
                (true, _) if *count > 1 && *total > *items => {
                    format!("The API gave no more pages.{share}")
                }
                (true, _) if *count > 1 => format!("This is the whole list.{share}"),
                _ => String::new(),
            };
            return ResultNotice { text, ..ResultNotice::default() };
        };
        let mut text = match next.is_certain {
            true => format!("This is not the whole list.{share} There are more."),
            false => format!("This may not be the whole list.{share} There may be more."),
        };
        text.extend(stop_reason.iter().map(|stop_reason| format!(" {stop_reason}")));
        let can_gather = self.is_read_only && items.is_some();
        let call = match (&next.input, &next.link) {
            (Some(input), _) => {
                text += " For the next page, send:\n";
                self.call_with(input, self.pages)
            }
            (None, Some(_)) if can_gather && stop_reason.is_none() && *count < MAX_PAGES => {
                text += " No input names the next page alone. For these items and more, send:\n";
                self.call_with(self.input, (count * 2).min(MAX_PAGES))
            }
            _ => None,
        };
        let Some(call) = call else {
            text += " No call for the next page is known, so ask for fewer items or a larger page.";
            return ResultNotice { text, ..ResultNotice::default() };
        };
        text += call.as_str();
        if can_gather && self.pages == 1 && next.input.is_some() {
            text += &format!(
                "\nTo get several pages as one result, add \"{PAGES}\" to an input, with how many."
            );
        }
        ResultNotice { text, metadata: [(NEXT_PAGE.to_owned(), call)].into() }
    }

    fn call_with(&self, input: &ExactJson, pages: u32) -> Option<Json> {
        let mut call = self.skill.call(input.value.clone());
        if let Some(paths) = self.filter.asked() {
            call["input"][FIELDS] = paths.into();
        }
        if pages > 1 {
            call["input"][PAGES] = Value::from(pages);
        }
        Json::parse(&input.render(&call)).ok()
    }
}
