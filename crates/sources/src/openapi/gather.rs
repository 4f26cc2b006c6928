//! Gathers several pages into one result, for `duta_pages`.

use std::collections::HashSet;
use std::time::Duration;

use duta_engine::ext::*;
use duta_engine::{Failure, HumanSize, Outcome};
use duta_net::Meter;
use duta_openapi::{ApiReply, CallError, MergedPages, NextPage, ReplyContent, ReplyHeaders};
use duta_types::{Json, clip};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::call::ApiCall;
use super::pages::PageSummary;
use super::request::ApiRequestError;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// How much of a turn's time is kept for delivering: a fifth, and at most this.
const RESERVE: Duration = Duration::from_secs(10);

struct PageGatherer<'a> {
    call: &'a ApiCall<'a>,
    summary: &'a mut PageSummary,
    pages: MergedPages,
    /// The most items that a page has had.
    page_size: u64,
    /// The links and inputs that have been asked for.
    visited: HashSet<String>,
}

impl ApiCall<'_> {
    /// Reads on from the `first` page, and delivers all that was read, whatever stops it.
    pub(super) async fn gather(&self, mut first: ApiReply) -> Result<Outcome, Failure> {
        let mut summary = PageSummary::of(self.page(self.input, &first, Some(0)));
        match &mut first.content {
            ReplyContent::Json(json)
                if summary.page.next.is_some()
                    && let Some(pages) = MergedPages::new(json) =>
            {
                let (page_size, visited) = (summary.page.items.unwrap_or_default(), HashSet::new());
                let mut gatherer =
                    PageGatherer { call: self, summary: &mut summary, pages, page_size, visited };
                let stop_reason = gatherer.read_more().await.err();
                *json = gatherer.pages.finish();
                summary.stop_reason = stop_reason;
            }
            _ => summary = PageSummary::of(self.page(self.input, &first, None)),
        }
        if summary.count > 1 {
            // The headers described only the first page.
            first.headers = ReplyHeaders::default();
        }
        self.deliver(first, self.notice(&summary)).await
    }
}

impl PageGatherer<'_> {
    /// The error says why it stopped early.
    async fn read_more(&mut self) -> Result<(), String> {
        let (call, limit) = (self.call, self.call.turn.time_limit());
        let deadline = call.started + limit.saturating_sub(RESERVE.min(limit / 5));
        let mut reported = Instant::now();
        while let Some(next) =
            self.summary.page.next.clone().filter(|_| self.summary.count < call.pages)
        {
            let input = next.input.as_ref().map(|input| input.value.to_string());
            let Some(address) = next.link.as_ref().map(ToString::to_string).or(input) else {
                break;
            };
            if !self.visited.insert(address) {
                return Err(self.stop_at_repeated_page(&next));
            }
            let request = || async {
                match (&next.link, &next.input) {
                    (Some(link), _) => call.fetch(link).await,
                    (None, input) => call.send(input.as_ref().unwrap_or(call.input)).await,
                }
            };
            let reply = timeout_at(deadline, call.turn.unless_silent(call.retrying(request))).await;
            match reply.map_err(|_| "There was no time to read more.")?? {
                Ok(reply) => self.add(&next, reply)?,
                // Some APIs give these statuses for a page past the last.
                Err(ApiRequestError::Api(CallError::Status { status, .. }))
                    if !next.is_certain && matches!(status.as_u16(), 404 | 416) =>
                {
                    self.summary.page.next = None;
                }
                Err(error) => {
                    return Err(format!("The next page failed: {}", call.describe(&error)));
                }
            }
            Meter::current().note_bytes(self.pages.size()).await;
            if reported.elapsed() >= PROGRESS_INTERVAL {
                call.turn.progress(format!("{} pages have been read.", self.summary.count)).await;
                reported = Instant::now();
            }
        }
        Ok(())
    }

    /// Adds the `reply` to the request that `next` stood for.
    fn add(&mut self, next: &NextPage, reply: ApiReply) -> Result<(), String> {
        let input = next.input.as_ref().unwrap_or(self.call.input);
        let mut page = self.call.page(input, &reply, Some(self.page_size));
        // No input says where this page is, so only its own link can lead on from it.
        page.next.take_if(|after| next.input.is_none() && after.link.is_none());
        let json = match reply.content {
            ReplyContent::Json(json) if reply.status != 202 => json,
            ReplyContent::Empty if reply.status != 202 => Json::from(Value::Null),
            _ => return Err("The next page is not JSON.".to_owned()),
        };
        let items = self.pages.items(&json);
        if items.is_none() && page.next.is_none() && self.pages.is_unlike(&json) {
            let said = self.call.filter.quote_or_excuse(json.as_str());
            return Err(format!("The next page is no list: {}", clip(&said, 500)));
        }
        let items = items.unwrap_or_default();
        if self.pages.ends_with(&json) {
            // This was page 1, asked for in case the pages count from 0. They do not.
            if page.is_first && next.link.is_none() {
                self.summary.page.next = page.next;
                return Ok(());
            }
            // A run of one value, such as zero, may well go on.
            if items.len() == 1 || items.iter().any(|item| *item != items[0]) {
                return Err(self.stop_at_repeated_page(next));
            }
        }
        let max_bytes = self.call.target.source.limits.max_reply;
        if self.pages.size() + json.as_str().len() > max_bytes {
            return Err(format!("More would pass {} (limits.max_reply).", HumanSize(max_bytes)));
        }
        let (PageSummary { page: whole, count, .. }, length) =
            (&mut *self.summary, items.len() as u64);
        if length > 0 || page.next.is_some() {
            self.pages.add(&json);
            *count += 1;
        }
        self.page_size = self.page_size.max(length);
        whole.items = whole.items.map(|items| items + length);
        (whole.total, whole.next) = (page.total.or(whole.total), page.next);
        let has_all = whole.is_first && whole.total.is_some() && whole.items == whole.total;
        whole.next.take_if(|next| has_all && next.link.is_none());
        Ok(())
    }

    fn stop_at_repeated_page(&mut self, next: &NextPage) -> String {
        self.summary.page.next = Some(NextPage { input: None, link: None, ..*next });
        "The API gave the same page again.".to_owned()
    }
}
