//! Whether a reply is only a page of a list, and how to ask for the next one.
//!
//! No standard says how an API pages. This reads the common ways, the surest first: a link, a
//! cursor, a flag, a count, and at last a page that looks full.

mod controls;
mod envelope;
mod gather;
mod link;

use duta_types::Exact;
use serde_json::Value;
use url::Url;

pub(crate) use controls::Paging;
pub use gather::Gathered;

use crate::call::Plan;
use crate::{Content, Operation, Reply};
use envelope::Envelope;

const LINKS: [&str; 9] = [
    "odatanextlink",
    "nextlink",
    "nexturl",
    "nextpageurl",
    "nextpageuri",
    "nextpagelink",
    "nextrecordsurl",
    "nextpage",
    "next",
];
/// A cursor under one of these names is given only if there is a next page.
const CURSORS: [&str; 11] = [
    "nextcursor",
    "nextpagetoken",
    "nexttoken",
    "nextcontinuationtoken",
    "continuationtoken",
    "nextpagecursor",
    "nextmarker",
    "continue",
    "mscontinuation",
    "nextpage",
    "next",
];
/// One under these may be given with the last page too.
const POSITIONS: [&str; 6] = ["endcursor", "after", "cursor", "pagetoken", "scrollid", "bookmark"];
const HAS_MORE: [&str; 6] =
    ["hasmore", "hasnext", "hasnextpage", "more", "istruncated", "hasmorepages"];
const IS_LAST: [&str; 4] = ["islast", "islastpage", "lastpage", "last"];
const TOTALS: [&str; 11] = [
    "totalcount",
    "totalitems",
    "totalresults",
    "totalelements",
    "totalentries",
    "totalrecords",
    "totalsize",
    "odatacount",
    "paginationtotalcount",
    "wptotal",
    "total",
];
const PAGE_COUNTS: [&str; 5] = ["totalpages", "pagecount", "lastpage", "wptotalpages", "numpages"];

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
    pub input: Option<Exact>,
    /// Its address, on the API's own origin.
    pub link: Option<Url>,
}

/// One reply, while its place in a list is worked out.
struct Reading<'a> {
    paging: &'a Paging,
    plan: &'a Plan,
    input: &'a Exact,
    reply: &'a Reply,
    envelope: Envelope<'a>,
    /// How many items the page before had, if that is known.
    page_size: Option<u64>,
}

impl Operation {
    /// Whether its document shows that its results come in pages.
    pub fn is_paged(&self) -> bool {
        self.plan.paging.is_paged() || self.plan.responses.headers.iter().any(|name| name == "link")
    }

    /// What the `reply` to `input` says of its list. `page_size` is the number of items on the
    /// page before, if that was read too.
    pub fn page(&self, input: &Exact, reply: &Reply, page_size: Option<u64>) -> Page {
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
        let is_first = reading.before().is_none_or(|before| before == 0)
            && reading.page_index().is_none_or(|index| index == 0)
            && paging.cursors.iter().all(|field| input.value[field].is_null());
        let is_whole = is_first && items.is_some() && items == total;
        let next = reading.next().filter(|next| next.is_certain || !is_whole);
        Page { items, total, is_first, next }
    }
}

impl Reading<'_> {
    fn next(&self) -> Option<Next> {
        let Self { envelope, reply, .. } = self;
        if let Some(link) = reply.headers.url("link") {
            return Some(self.by_link(link, true));
        }
        let is_said_last = envelope.flag(&IS_LAST).map(|is_last| !is_last);
        let has_more = envelope.flag(&HAS_MORE).or(is_said_last);
        if has_more == Some(false) || envelope.len().is_none() {
            return None;
        }
        let by_link = envelope.texts(&LINKS).find_map(|text| self.by_link_in_body(text));
        if let Some(next) = by_link.or_else(|| self.by_cursor()) {
            return Some(next);
        }
        if has_more.is_none()
            && (reply.headers.has_page_links || envelope.has_empty(&[&LINKS, &CURSORS]))
        {
            return None;
        }
        let is_certain = match has_more.or_else(|| self.has_more_by_count()) {
            Some(has_more) => has_more.then_some(true)?,
            None => self.may_have_more().then_some(false)?,
        };
        let input = self.by_position().or_else(|| self.by_number());
        Some(Next { is_certain, input, link: None })
    }

    fn by_cursor(&self) -> Option<Next> {
        let Paging { page, offset, .. } = self.paging;
        let by_number =
            |names, field: Option<&String>| self.with(field?, self.envelope.number(names)?.into());
        let numbered = by_number(&["nextpage", "next"], page.as_ref().map(|page| &page.field))
            .or_else(|| by_number(&["nextoffset", "next"], offset.as_ref()));
        // A bare `next` may be anything, unless the operation pages.
        let cursor = self
            .envelope
            .cursor(&CURSORS)
            .filter(|(name, _)| *name != "next" || self.paging.is_paged());
        if numbered.is_none() && cursor.is_none() {
            return None;
        }
        let input = numbered.or_else(|| self.with_cursor(cursor?));
        Some(Next { is_certain: true, input, link: None })
    }

    /// By a cursor that marks the page's end, or else by the id of its last item.
    fn by_position(&self) -> Option<Exact> {
        let by_id = || self.with(self.paging.after_id.as_ref()?, self.envelope.last_id()?);
        self.envelope.cursor(&POSITIONS).and_then(|it| self.with_cursor(it)).or_else(by_id)
    }

    fn by_number(&self) -> Option<Exact> {
        let Paging { page, offset, .. } = self.paging;
        let by_offset = || {
            self.with(offset.as_ref()?, (self.before()?.checked_add(self.envelope.len()?)?).into())
        };
        let by_page = || {
            let page = page.as_ref()?;
            self.with(&page.field, self.page_number()?.checked_add(1)?.into())
        };
        if self.given_page().is_some() { by_page() } else { by_offset().or_else(by_page) }
    }

    /// What the API's counts say, unless they leave it open.
    fn has_more_by_count(&self) -> Option<bool> {
        let items = self.envelope.len()?;
        if let Some((index, pages)) = self.page_index().zip(self.envelope.number(&PAGE_COUNTS)) {
            return Some(index.saturating_add(1) < pages);
        }
        let rest = self.total()?.checked_sub(items).filter(|rest| *rest > 0 && items > 0);
        let Some(rest) = rest else { return Some(false) };
        if let Some(before) = self.before() {
            return Some(before < rest);
        }
        // The size of the pages before is unknown, since an API may give fewer than it is asked
        // for. This page is the last if they were all as large as it takes to explain the rest.
        let index = self.page_index()?;
        match (rest % index == 0).then_some(rest / index).filter(|size| *size >= items) {
            None => Some(rest > index.saturating_mul(items)),
            Some(size) if size == items || Some(size) == self.asked_size() => Some(false),
            Some(_) => None,
        }
    }

    /// With no word from the API, whether the page is as long as a full one might be.
    fn may_have_more(&self) -> bool {
        let Some(items) = self.envelope.len().filter(|items| *items > 0) else { return false };
        if !self.paging.has_position() {
            let is_full = self.asked_size().map_or(items % 10 == 0, |size| items == size);
            return self.paging.size.is_some() && is_full;
        }
        match (self.page_size, self.asked_size()) {
            (Some(size), _) => items >= size,
            // An API's own default or cap is a round number.
            (None, Some(size)) => items >= size || items % 10 == 0 || items % 25 == 0,
            (None, None) => {
                items % 5 == 0
                    || self.total().is_some()
                    || self.envelope.cursor(&POSITIONS).is_some()
            }
        }
    }

    fn total(&self) -> Option<u64> {
        // In a resource that is no list, `total` and `count` are sums of its own.
        let is_list = self.paging.is_paged();
        let names = if is_list || self.envelope.is_bare() {
            &TOTALS[..]
        } else {
            &TOTALS[..TOTALS.len() - 1]
        };
        let count = || {
            let count = self.envelope.number(&["count"]).filter(|_| is_list)?;
            (count > self.envelope.len()?).then_some(count)
        };
        self.envelope.number(names).or_else(count)
    }

    /// How many items come before this page, if that is known.
    fn before(&self) -> Option<u64> {
        let given = self.paging.offset.as_ref().and_then(|field| whole(&self.input.value[field]));
        let stated_size = self.envelope.number(&["perpage", "pagesize"]);
        let has_cursor = self.paging.cursors.iter().any(|field| !self.input.value[field].is_null());
        match self.page_index() {
            _ if given.is_some() || has_cursor => given,
            None | Some(0) => Some(0),
            Some(index) => stated_size.or(self.page_size).map(|size| size.saturating_mul(index)),
        }
    }

    fn given_page(&self) -> Option<u64> {
        whole(&self.input.value[&self.paging.page.as_ref()?.field])
    }

    fn page_number(&self) -> Option<u64> {
        let first = self.paging.page.as_ref()?.first;
        let stated = self.envelope.number(&["currentpage", "pagenumber", "page", "number"]);
        // Where pages count from one, zero is taken for the first.
        Some(self.given_page().map(|given| given.max(first)).or(stated).unwrap_or(first))
    }

    /// How many pages come before this one.
    fn page_index(&self) -> Option<u64> {
        Some(self.page_number()?.saturating_sub(self.paging.page.as_ref()?.first))
    }

    fn asked_size(&self) -> Option<u64> {
        let size = self.paging.size.as_ref()?;
        whole(&self.input.value[&size.field]).or(size.default)
    }

    fn with_cursor(&self, (name, cursor): (&str, Value)) -> Option<Exact> {
        self.with(self.paging.field_for_cursor(name, &self.plan.fields)?, cursor)
    }

    /// The input with `value` for `field`, unless it has that already.
    fn with(&self, field: &str, value: Value) -> Option<Exact> {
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
