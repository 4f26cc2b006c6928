//! Saying that a result is only a page, and gathering several pages into one result.

use std::collections::HashSet;
use std::time::Duration;

use duta_engine::{Failure, Outcome, Size};
use duta_openapi::{CallError, Content, Gathered, Headers, Next, Page, Reply};
use duta_types::{Exact, Json};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::call::{Call, RequestError};
use super::deliver::Notice;
use crate::router::{MAX_PAGES, PAGES};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// The pages that a result is made of.
struct Listing {
    /// The last page's, but with the items of them all, and with whether the first was the first.
    page: Page,
    count: u32,
    /// Why no more were gathered, if it was not for the number that was asked for.
    obstacle: Option<String>,
}

impl Call<'_> {
    /// Delivers a reply, which may be one page of a list.
    pub(super) async fn deliver_page(&self, reply: Reply) -> Result<Outcome, Failure> {
        let page = self.operation().page(self.input, &reply, None);
        self.deliver(reply, self.notice(&Listing { page, count: 1, obstacle: None })).await
    }

    /// Reads on from the `first` page, and delivers all that was read, whatever stops it.
    pub(super) async fn gather(&self, mut first: Reply) -> Result<Outcome, Failure> {
        let page = self.operation().page(self.input, &first, None);
        let mut listing = Listing { page, count: 1, obstacle: None };
        if let (Content::Json(json), Some(_)) = (&mut first.content, &listing.page.next)
            && let Some(mut gathered) = Gathered::new(json)
        {
            listing.obstacle = self.read_on(&mut listing, &mut gathered).await.err();
            *json = gathered.finish();
        }
        if listing.count > 1 {
            // They were about the first page alone.
            first.headers = Headers::default();
        }
        self.deliver(first, self.notice(&listing)).await
    }

    async fn read_on(&self, listing: &mut Listing, gathered: &mut Gathered) -> Result<(), String> {
        let Listing { page: whole, count, .. } = listing;
        let (max_bytes, mut page_size) = (self.target.source.settings.max_reply, whole.items);
        let (mut visited, mut reported) = (HashSet::new(), Instant::now());
        while let Some(next) = whole.next.clone().filter(|_| *count < self.pages) {
            let address = next.link.as_ref().map(ToString::to_string);
            let Some(address) = address.or_else(|| Some(next.input.as_ref()?.value.to_string()))
            else {
                return Ok(());
            };
            let reply = match self.retrying(|| self.read_page(&next)).await {
                // Some APIs answer so to a page past the last.
                Err(RequestError::Api(CallError::Status { status, .. }))
                    if !next.is_certain && matches!(status.as_u16(), 404 | 416) =>
                {
                    whole.next = None;
                    break;
                }
                reply => reply.map_err(|error| format!("The next page failed: {error}"))?,
            };
            let input = next.input.as_ref().unwrap_or(self.input);
            let mut page = self.operation().page(input, &reply, page_size);
            // No input says where this page is, so only its own link can lead on from it.
            page.next.take_if(|after| next.input.is_none() && after.link.is_none());
            let json = match reply.content {
                Content::Json(json) if reply.status != 202 => json,
                Content::Empty if reply.status != 202 => json!([]).into(),
                _ => return Err("The next page is not a list in JSON.".to_owned()),
            };
            let (is_new_address, is_repeat) = (visited.insert(address), gathered.ends_with(&json));
            if is_repeat && is_new_address && visited.len() == 1 && page.next.is_some() {
                // Many APIs allow a page 0, and give page 1 for it.
                whole.next = page.next;
                continue;
            } else if is_repeat || !is_new_address {
                whole.next = Some(Next { input: None, link: None, ..next });
                return Err("The API gave the same page again.".to_owned());
            }
            if gathered.size() + json.as_str().len() > max_bytes {
                return Err(format!("More would pass {} (limits.max_reply).", Size(max_bytes)));
            }
            if page.items.is_some_and(|items| items > 0) || page.next.is_some() {
                gathered.add(&json);
                *count += 1;
            }
            whole.items = whole.items.map(|items| items + page.items.unwrap_or_default());
            (whole.total, whole.next) = (page.total.or(whole.total), page.next);
            let has_all = whole.is_first && whole.total.is_some() && whole.items >= whole.total;
            whole.next.take_if(|next| has_all && !next.is_certain);
            page_size = page_size.max(page.items);
            if reported.elapsed() >= PROGRESS_INTERVAL {
                self.turn.progress(format!("{count} pages have been read.")).await;
                reported = Instant::now();
            }
        }
        Ok(())
    }

    async fn read_page(&self, next: &Next) -> Result<Reply, RequestError> {
        match (&next.link, &next.input) {
            (Some(link), _) => self.fetch(link).await,
            (None, input) => self.send(input.as_ref().unwrap_or(self.input)).await,
        }
    }

    fn notice(&self, listing: &Listing) -> Notice {
        let Listing { page: Page { items, total, is_first, next, .. }, count, obstacle } = listing;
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
            return Notice { text, ..Notice::default() };
        };
        let mut text = match next.is_certain {
            true => format!("This is not the whole list.{share} There are more."),
            false => format!("This may not be the whole list.{share} There may be more."),
        };
        text.extend(obstacle.iter().map(|obstacle| format!(" {obstacle}")));
        let can_gather = self.is_read_only && items.is_some();
        let call = match (&next.input, &next.link) {
            (Some(input), _) => {
                text += " For the next page, send:\n";
                self.call_with(input, self.pages)
            }
            (None, Some(_)) if can_gather && obstacle.is_none() && *count < MAX_PAGES => {
                text += " No input names the next page alone. For these items and more, send:\n";
                self.call_with(self.input, (count * 2).min(MAX_PAGES))
            }
            _ => None,
        };
        let Some(call) = call else {
            text += " No call for the next page is known, so ask for fewer items or a larger page.";
            return Notice { text, ..Notice::default() };
        };
        text += call.as_str();
        if can_gather && self.pages == 1 && next.input.is_some() {
            text += &format!(
                "\nTo get several pages as one result, add \"{PAGES}\" to an input, with how many."
            );
        }
        Notice { text, metadata: [("nextPage".to_owned(), call)].into() }
    }

    fn call_with(&self, input: &Exact, pages: u32) -> Option<Json> {
        let mut call = json!({ "skill": self.operation().id, "input": input.value });
        if pages > 1 {
            call["input"][PAGES] = Value::from(pages);
        }
        Json::parse(&input.render(&call)).ok()
    }
}
