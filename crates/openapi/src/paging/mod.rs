//! Whether a reply is only a page of a list, and how to ask for the next one.
//!
//! No standard says how an API pages. This reads the common ways, the surest first: a link, a
//! cursor, a flag, a count, and at last a page that looks full.

mod controls;
mod envelope;
mod gather;
mod link;
mod members;
mod names;
mod position;

use duta_types::ExactJson;
use serde_json::Value;
use url::Url;

pub(crate) use controls::Paging;
pub use gather::Gathered;

use crate::call::Plan;
use crate::{Content, Operation, Reply};
use envelope::Envelope;
use names::{CURSORS, HAS_MORE, IS_LAST, LINKS, POSITIONS};

/// What a reply says of the list that it is a part of.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page {
    /// How many items it has, if it is JSON with a list.
    pub items: Option<u64>,
    /// How many the whole list has, if the API says.
    pub total: Option<u64>,
    /// Whether nothing of the list comes before it.
    pub is_first: bool,
    /// `None` on the last page.
    pub next: Option<Next>,
}

/// That a list goes on, and the ways to its next page. There may be none.
#[derive(Clone, Debug)]
pub struct Next {
    /// False if the API does not say, and the page only looks full.
    pub is_certain: bool,
    /// The operation's input for the next page.
    pub input: Option<ExactJson>,
    /// Its address, on the API's own origin.
    pub link: Option<Url>,
}

/// One reply, while its place in a list is worked out.
struct Reading<'a> {
    paging: &'a Paging,
    plan: &'a Plan,
    input: &'a ExactJson,
    reply: &'a Reply,
    envelope: Envelope<'a>,
    /// In a gathering, the most items that a page before has had.
    page_size: Option<u64>,
}

impl Operation {
    /// Whether its document shows that its results come in pages.
    pub fn is_paged(&self) -> bool {
        self.plan.paging.is_paged() || self.plan.responses.headers.iter().any(|name| name == "link")
    }

    /// What the `reply` to `input` says of its list.
    ///
    /// `page_size` is for a gathering: the most items that a page has had so far, and 0 at first.
    /// A gathering checks what it is given, so it is told of any next page that there might be.
    pub fn page(&self, input: &ExactJson, reply: &Reply, page_size: Option<u64>) -> Page {
        let (plan, paging) = (&*self.plan, &self.plan.paging);
        let json = match &reply.content {
            Content::Json(json) if paging.is_paged() || envelope::may_be_page(json, reply) => {
                Some(json)
            }
            _ => None,
        };
        let envelope = Envelope::read(json, &reply.headers);
        let reading = Reading { paging, plan, input, reply, envelope, page_size };
        let (items, total) = (reading.envelope.len(), reading.total());
        Page { items, total, is_first: reading.is_first(), next: reading.next() }
    }
}

impl Reading<'_> {
    fn next(&self) -> Option<Next> {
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
        Some(Next { is_certain, input, link: None })
    }

    fn by_cursor(&self) -> Option<Next> {
        let Paging { page, offset, .. } = self.paging;
        let by_number =
            |names, field: Option<&String>| self.with(field?, self.envelope.number(names)?.into());
        let numbered = by_number(&["nextpage", "next"], page.as_ref().map(|page| &page.field))
            .or_else(|| by_number(&["nextoffset", "next"], offset.as_ref().map(|it| &it.field)));
        // A bare `next` may be anything, unless the operation pages.
        let is_cursor = |(name, _): &(&str, _)| *name != "next" || self.paging.is_paged();
        let as_offset = || {
            self.envelope
                .cursor(&["offset"])
                .filter(|(_, it)| offset.is_some() && whole(it).is_none())
        };
        let cursor = self.envelope.cursor(CURSORS).filter(is_cursor).or_else(as_offset);
        if numbered.is_none() && cursor.is_none() {
            return None;
        }
        let input = numbered.or_else(|| self.with_cursor(cursor?));
        Some(Next { is_certain: true, input, link: None })
    }

    /// By a cursor that marks the page's end, or else by the id of its last item.
    fn by_position(&self) -> Option<ExactJson> {
        if self.paging.backward.iter().any(|field| !self.input.value[field].is_null()) {
            return None;
        }
        let by_id = || self.with(self.paging.after_id.as_ref()?, self.envelope.last_id()?);
        self.envelope.cursor(POSITIONS).and_then(|it| self.with_cursor(it)).or_else(by_id)
    }

    fn with_cursor(&self, (name, cursor): (&str, Value)) -> Option<ExactJson> {
        self.with(self.paging.field_for_cursor(name, &self.plan.fields)?, cursor)
    }

    /// The input with `value` for `field`, unless it has that already.
    fn with(&self, field: &str, value: Value) -> Option<ExactJson> {
        let (mut input, value) = (self.input.clone(), self.plan.fields.typed(field, value));
        let earlier = input.value.as_object_mut()?.insert(field.to_owned(), value.clone());
        (earlier != Some(value)).then_some(input)
    }
}

fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

/// A name in lower case and without punctuation, so that `next_page` and `nextPage` are one.
fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
