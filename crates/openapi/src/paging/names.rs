//! The names under which replies say how a list goes on, each [folded](super::folded).

pub(super) type FoldedNames = &'static [&'static str];

pub(super) const LINKS: FoldedNames = &[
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
pub(super) const CURSORS: FoldedNames = &[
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
/// A cursor under one of these names may be given with the last page too.
pub(super) const POSITIONS: FoldedNames =
    &["endcursor", "after", "cursor", "pagetoken", "scrollid", "bookmark"];
pub(super) const HAS_MORE: FoldedNames =
    &["hasmore", "hasnext", "hasnextpage", "hasmorepages", "more", "istruncated", "truncated"];
pub(super) const IS_LAST: FoldedNames = &["islast", "islastpage", "lastpage", "last"];
/// The length of the whole list.
pub(super) const TOTALS: FoldedNames = &[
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
/// These may be the length of the list too, but a cart or an invoice uses them for its own sums.
pub(super) const VAGUE_TOTALS: FoldedNames = &["total", "totalitems", "totalsize", "count"];
pub(super) const PAGE_COUNTS: FoldedNames =
    &["totalpages", "pagecount", "lastpage", "wptotalpages", "numpages", "nbpages"];
pub(super) const PAGE_NUMBERS: FoldedNames = &["currentpage", "pagenumber", "page", "number"];
pub(super) const PAGE_SIZES: FoldedNames = &["perpage", "pagesize", "hitsperpage"];
pub(super) const OFFSETS: FoldedNames = &["offset", "startat", "startindex", "start", "skip"];

/// Where an object has several arrays, one of these is the list.
pub(super) const LISTS: FoldedNames =
    &["items", "data", "results", "value", "values", "records", "content", "hits", "entries"];
/// The objects in which APIs say how a list goes on.
pub(super) const CONTAINERS: FoldedNames = &[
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
