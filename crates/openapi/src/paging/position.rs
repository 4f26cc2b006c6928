//! Works out a page's position in its list, and whether the counts say that more follows.

use duta_types::ExactJson;

use super::{PageAnalyzer, names, whole_number};

impl PageAnalyzer<'_> {
    /// Whether nothing of the list comes before this page.
    pub(super) fn is_first(&self) -> bool {
        let is_default = |given: Option<u64>, first: u64| given.is_none_or(|given| given <= first);
        is_default(self.given_page(), self.first_page())
            && is_default(self.given_offset(), self.first_offset())
            && !self.has_cursor()
    }

    /// The input for the next page or offset.
    pub(super) fn by_number(&self) -> Option<ExactJson> {
        let by_offset = || {
            let (field, items) = (&self.paging.offset.as_ref()?.field, self.envelope.len()?);
            let offset = self.first_offset().checked_add(self.before()?)?.checked_add(items)?;
            self.with(field, offset.into())
        };
        let by_page = || {
            let field = &self.paging.page.as_ref()?.field;
            self.with(field, self.page_number().checked_add(1)?.into())
        };
        if self.given_page().is_some() { by_page() } else { by_offset().or_else(by_page) }
    }

    /// The length of the whole list, unless it could be that of this page, which some APIs give.
    pub(super) fn total(&self) -> Option<u64> {
        let (envelope, items) = (&self.envelope, self.envelope.len());
        let is_list = self.paging.has_position()
            || envelope.is_bare()
            || (items.is_some() && items == self.asked_size());
        let vague = || envelope.number(names::VAGUE_TOTALS).filter(|_| is_list);
        let total = envelope.number(names::TOTALS).or_else(vague)?;
        let is_full = |items| self.asked_size().map_or(is_round(items), |size| items >= size);
        match items {
            Some(items) if total <= items && items > 0 => {
                (total == items && self.is_first() && !is_full(items)).then_some(total)
            }
            _ => Some(total),
        }
    }

    /// What the API's counts say, unless they leave it open.
    pub(super) fn has_more_by_count(&self) -> Option<bool> {
        let index = self.page_number().saturating_sub(self.first_page());
        if let (Some(_), Some(pages)) =
            (&self.paging.page, self.envelope.number(names::PAGE_COUNTS))
        {
            return Some(index.saturating_add(1) < pages);
        }
        let items = self.envelope.len()?;
        let rest = self.total()?.checked_sub(items).filter(|rest| *rest > 0 && items > 0);
        let Some(rest) = rest else { return Some(false) };
        if let Some(before) = self.before() {
            return Some(before < rest);
        }
        // The size of the pages before is unknown, since an API may give fewer than it is asked
        // for. This page is the last if they were all as large as it takes to explain the rest.
        match (rest.checked_rem(index)? == 0).then_some(rest / index).filter(|size| *size >= items)
        {
            None => Some(rest > index.saturating_mul(items)),
            Some(size) if size == items || Some(size) == self.asked_size() => Some(false),
            Some(_) => None,
        }
    }

    /// Guesses whether more follows when the API does not say: it may if the page looks full.
    pub(super) fn may_have_more(&self) -> bool {
        let Some(items) = self.envelope.len().filter(|items| *items > 0) else { return false };
        let is_numbered = self.paging.page.is_some() || self.counts_by_offset();
        let can_go_on = is_numbered || self.by_position().is_some();
        match (self.page_size, self.asked_size()) {
            (Some(size), _) if can_go_on => items >= size,
            (_, Some(size)) if can_go_on => items >= size || is_round(items),
            (_, Some(size)) => items == size,
            (_, None) if can_go_on => items >= SMALLEST_PAGE || self.total().is_some(),
            (_, None) => self.paging.is_paged() && is_round(items),
        }
    }

    /// Whether the `offset` field counts items. Some APIs take a textual cursor there instead.
    pub(super) fn counts_by_offset(&self) -> bool {
        self.paging.offset.as_ref().is_some_and(|offset| {
            offset.is_number
                || self.given_offset().is_some()
                || self.envelope.number(names::OFFSETS).is_some()
        })
    }

    /// How many items come before this page, if that is known.
    fn before(&self) -> Option<u64> {
        if let Some(offset) = self.given_offset() {
            return Some(offset.saturating_sub(self.first_offset()));
        }
        let size = self.envelope.number(names::PAGE_SIZES).or(self.page_size);
        match self.given_page().unwrap_or(0).saturating_sub(self.first_page()) {
            _ if self.has_cursor() => None,
            0 => Some(0),
            index => size.map(|size| size.saturating_mul(index)),
        }
    }

    fn has_cursor(&self) -> bool {
        let is_given = |field: &String| !self.input.value[field].is_null();
        let offset = self.paging.offset.iter().filter(|_| self.given_offset().is_none());
        self.paging.cursors.iter().chain(offset.map(|it| &it.field)).any(is_given)
    }

    fn given_page(&self) -> Option<u64> {
        whole_number(&self.input.value[&self.paging.page.as_ref()?.field])
    }

    fn given_offset(&self) -> Option<u64> {
        whole_number(&self.input.value[&self.paging.offset.as_ref()?.field])
    }

    fn page_number(&self) -> u64 {
        let stated = self.envelope.number(names::PAGE_NUMBERS).filter(|number| *number <= 1);
        let first = self.paging.page.as_ref().and_then(|page| page.first);
        // Nothing says whether pages count from 0 or 1. Most count from 1, but merging can find
        // out, by asking for page 1 and seeing whether that is this page again.
        let usual = u64::from(self.page_size.is_none());
        match (self.given_page(), stated) {
            (Some(0), Some(stated)) => stated,
            (given, _) => given.or(stated).or(first).unwrap_or(usual),
        }
    }

    /// The number of the first page.
    fn first_page(&self) -> u64 {
        let known = self.paging.page.as_ref().and_then(|page| page.first);
        match self.given_page() {
            None | Some(0) => self.page_number(),
            Some(_) => known.unwrap_or(1),
        }
    }

    /// The offset of the first item, which is 1 in SCIM.
    fn first_offset(&self) -> u64 {
        let known = self.paging.offset.as_ref().and_then(|offset| offset.first);
        let is_scim = self.envelope.number(&["startindex"]).is_some_and(|index| index > 0);
        known.unwrap_or(u64::from(is_scim))
    }

    fn asked_size(&self) -> Option<u64> {
        let size = self.paging.size.as_ref()?;
        whole_number(&self.input.value[&size.field]).or(size.default)
    }
}

/// No API has fewer items on a page unless it is asked to.
const SMALLEST_PAGE: u64 = 5;

/// Whether an API might have chosen `size` as its default, or as the most that it gives.
fn is_round(size: u64) -> bool {
    [10, 16, 25].into_iter().any(|factor| size.is_multiple_of(factor))
}
