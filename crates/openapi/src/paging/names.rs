//! The names under which replies say how a list goes on, each [folded](super::folded).

pub(super) type Names = &'static [&'static str];

pub(super) const LINKS: Names = &[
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
pub(super) const CURSORS: Names = &[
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
pub(super) const POSITIONS: Names =
    &["endcursor", "after", "cursor", "pagetoken", "scrollid", "bookmark"];
pub(super) const HAS_MORE: Names =
    &["hasmore", "hasnext", "hasnextpage", "hasmorepages", "more", "istruncated", "truncated"];
pub(super) const IS_LAST: Names = &["islast", "islastpage", "lastpage", "last"];
/// The length of the whole list.
pub(super) const TOTALS: Names = &[
    "totalcount",
    "totalresults",
    "totalelements",
    "totalentries",
    "totalrecords",
    "odatacount",
    "paginationtotalcount",
    "wptotal",
    "numfound",
    "nbhits",
];
/// The same, but a cart or an invoice has these too, for sums of its own.
pub(super) const VAGUE_TOTALS: Names = &["total", "totalitems", "totalsize", "count"];
pub(super) const PAGE_COUNTS: Names =
    &["totalpages", "pagecount", "lastpage", "wptotalpages", "numpages", "nbpages"];
pub(super) const PAGE_NUMBERS: Names = &["currentpage", "pagenumber", "page", "number"];
pub(super) const PAGE_SIZES: Names = &["perpage", "pagesize", "hitsperpage"];
pub(super) const OFFSETS: Names = &["offset", "startat", "startindex", "start", "skip"];

/// Where an object has several arrays, one of these is the list.
pub(super) const LISTS: Names =
    &["items", "data", "results", "value", "values", "records", "content", "hits", "entries"];
/// The objects in which APIs say how a list goes on.
pub(super) const CONTAINERS: Names = &[
    "meta",
    "metadata",
    "responsemetadata",
    "pagination",
    "paging",
    "page",
    "pages",
    "pageinfo",
    "links",
    "cursor",
    "cursors",
    "info",
    "resultinfo",
    "next",
    "nextpage",
];
