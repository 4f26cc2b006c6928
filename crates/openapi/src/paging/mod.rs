//! Works out whether a reply is one page of a list, and how to ask for the next page.
//!
//! No standard says how an API pages. This reads the common ways, the surest first: a link, a
//! cursor, a flag, a count, and at last a page that looks full.

mod envelope;
mod link;
mod merge;
mod names;
mod parameters;
mod position;

use duta_types::ExactJson;
use serde_json::Value;
use url::Url;

pub use merge::MergedPages;
pub(crate) use parameters::PagingParameters;

use crate::call::RequestTemplate;
use crate::{ApiReply, ReplyContent};
use envelope::PageEnvelope;
use names::{CURSORS, HAS_MORE, IS_LAST, LINKS, POSITIONS};

/// What a reply says of the list that it is a part of.
#[derive(Debug)]
#[non_exhaustive]
pub struct ListPage {
    /// How many items the page has, if it is JSON with a list.
    pub items: Option<u64>,
    /// How many items the whole list has, if the API says.
    pub total: Option<u64>,
    /// Whether this is the first page of the list.
    pub is_first: bool,
    /// The way to the next page, or `None` on the last page.
    pub next: Option<NextPage>,
}

/// How to get the next page of a list. Both `input` and `link` may be unknown.
#[derive(Clone, Debug)]
pub struct NextPage {
    /// False if the API does not say, and the page only looks full.
    pub is_certain: bool,
    /// The operation's input for the next page.
    pub input: Option<ExactJson>,
    /// The next page's URL, on the API's own origin.
    pub link: Option<Url>,
}

/// One reply, while its place in a list is worked out.
struct PageAnalyzer<'a> {
    paging: &'a PagingParameters,
    template: &'a RequestTemplate,
    input: &'a ExactJson,
    reply: &'a ApiReply,
    envelope: PageEnvelope<'a>,
    /// When pages are being merged, the most items that an earlier page has had.
    page_size: Option<u64>,
}

impl ListPage {
    pub(crate) fn of(
        template: &RequestTemplate,
        paging: &PagingParameters,
        input: &ExactJson,
        reply: &ApiReply,
        page_size: Option<u64>,
    ) -> Self {
        let json = match &reply.content {
            ReplyContent::Json(json) if paging.is_paged() || envelope::may_be_page(json, reply) => {
                Some(json)
            }
            _ => None,
        };
        let envelope = PageEnvelope::read(json, &reply.headers);
        let analyzer = PageAnalyzer { paging, template, input, reply, envelope, page_size };
        let (items, total) = (analyzer.envelope.len(), analyzer.total());
        Self { items, total, is_first: analyzer.is_first(), next: analyzer.next() }
    }
}

impl PageAnalyzer<'_> {
    fn next(&self) -> Option<NextPage> {
        let Self { envelope, reply, .. } = self;
        if let Some(link) = reply.headers.url("link") {
            return Some(self.by_link(link, true));
        }
        let is_said_last = envelope.flag(IS_LAST).map(|is_last| !is_last);
        let has_more = envelope.flag(HAS_MORE).or(is_said_last.filter(|_| envelope.has_rows()));
        if has_more == Some(false) {
            return None;
        }
        // A single resource may link to a next one, or have a flag of that name.
        let is_list = self.paging.is_paged() || envelope.has_rows();
        let by_link = || envelope.texts(LINKS).find_map(|text| self.by_link_in_body(text));
        if let Some(next) = is_list.then(by_link).flatten().or_else(|| self.by_cursor()) {
            return Some(next);
        }
        let has_more = has_more.filter(|_| is_list || envelope.len().is_some());
        if has_more.is_none()
            && (reply.headers.has_page_links || envelope.has_empty(&[LINKS, CURSORS]))
        {
            return None;
        }
        let is_certain = match has_more.or_else(|| self.has_more_by_count()) {
            Some(has_more) => has_more.then_some(true)?,
            None => self.may_have_more().then_some(false)?,
        };
        let is_numbered = self.paging.page.is_some() || self.counts_by_offset() || is_certain;
        let input = self.by_position().or_else(|| self.by_number().filter(|_| is_numbered));
        Some(NextPage { is_certain, input, link: None })
    }

    fn by_cursor(&self) -> Option<NextPage> {
        let PagingParameters { page, offset, .. } = self.paging;
        let by_number =
            |names, field: Option<&String>| self.with(field?, self.envelope.number(names)?.into());
        let numbered = by_number(&["nextpage", "next"], page.as_ref().map(|page| &page.field))
            .or_else(|| by_number(&["nextoffset", "next"], offset.as_ref().map(|it| &it.field)));
        // A bare `next` may be anything, unless the operation pages.
        let is_cursor = |(name, _): &(&str, _)| *name != "next" || self.paging.is_paged();
        let as_offset = || {
            self.envelope
                .cursor(&["offset"])
                .filter(|(_, it)| offset.is_some() && whole_number(it).is_none())
        };
        let cursor = self.envelope.cursor(CURSORS).filter(is_cursor).or_else(as_offset);
        if numbered.is_none() && cursor.is_none() {
            return None;
        }
        let input = numbered.or_else(|| self.with_cursor(cursor?));
        Some(NextPage { is_certain: true, input, link: None })
    }

    /// The next page's input, by a cursor that marks this page's end or by its last item's id.
    fn by_position(&self) -> Option<ExactJson> {
        if self.paging.backward.iter().any(|field| !self.input.value[field].is_null()) {
            return None;
        }
        let by_id = || self.with(self.paging.after_id.as_ref()?, self.envelope.last_id()?);
        self.envelope.cursor(POSITIONS).and_then(|it| self.with_cursor(it)).or_else(by_id)
    }

    fn with_cursor(&self, (name, cursor): (&str, Value)) -> Option<ExactJson> {
        self.with(self.paging.field_for_cursor(name, &self.template.fields)?, cursor)
    }

    /// The input with `value` for `field`, unless it has that already.
    fn with(&self, field: &str, value: Value) -> Option<ExactJson> {
        let (mut input, value) = (self.input.clone(), self.template.fields.typed(field, value));
        let earlier = input.value.as_object_mut()?.insert(field.to_owned(), value.clone());
        (earlier != Some(value)).then_some(input)
    }
}

fn whole_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// Folds a name to lower case without punctuation, so that `next_page` equals `nextPage`.
fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
