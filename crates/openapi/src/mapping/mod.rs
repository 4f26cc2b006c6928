//! From a document to an API: each operation's id, input schema and plan, or why it has none.

mod body;
mod input;
mod listing;
mod object;
mod parameters;
mod responses;
mod security;
mod servers;

use std::sync::Arc;

use duta_net::Connector;
use duta_types::clip;

use crate::api::without_credentials;
use crate::call::{Endpoint, Plan};
use crate::document::{Document, Node};
use crate::error::{Problem, Reason};
use crate::fields::Fields;
use crate::paging::Paging;
use crate::schema::{Patterns, Schemas};
use crate::text::one_line;
use crate::{Api, Omitted, Operation, Options};
use listing::Listed;
use security::Security;
use servers::Servers;

/// About how many bytes of memory the input schemas of one document may take together.
const SCHEMA_BUDGET: usize = 256 << 20;

/// The least and the most of that for one operation.
const SCHEMA_SHARE: (usize, usize) = (8 << 10, 2 << 20);

/// How many subtypes and added fields one object may list. With more, it takes any field.
const MAX_ADDITIONS: usize = 1000;

/// The same for one object of each operation together, since each field leads to more schemas.
const ADDITIONS_BUDGET: usize = 100_000;

const MAX_NAME: usize = 200;
const MAX_DESCRIPTION: usize = 2000;

/// The two families of document. 3.0, 3.1 and 3.2 are read alike, since real ones mix their keywords.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Swagger,
    OpenApi,
}

pub(crate) fn map(
    document: &Document,
    options: Options,
    connector: &Connector,
) -> Result<Api, Problem> {
    let root = document.root();
    let dialect = dialect(root)?;
    let mut warnings = Vec::new();
    let (listed, mut omitted) = listing::list(root, &mut warnings)?;
    let has_credentials = options.has_token
        || !options.headers.is_empty()
        || options.base_url.as_ref().is_some_and(|url| without_credentials(url) != *url);
    let servers = Servers::new(root, dialect, &listed, &options, connector, &mut warnings)?;
    let security = Security::of(root);
    warnings.extend(security.advice(root, &listed).filter(|_| !has_credentials));

    let keys = security.configured_keys(&options);
    let route = |listed: &Listed| Some((listed.method.clone(), parameters::route(listed).ok()?));
    let endpoint = Endpoint::new(&options, connector, listed.iter().filter_map(route).collect());
    let mut mapper = Mapper {
        root,
        dialect,
        servers,
        api_keys: security.keys().map(|(place, name)| (place.into(), name.into())).collect(),
        security,
        endpoint: Arc::new(endpoint),
        patterns: Patterns::default(),
        budget: SCHEMA_BUDGET,
        max_additions: MAX_ADDITIONS.min(ADDITIONS_BUDGET / listed.len().max(1)),
    };
    let mut operations = Vec::new();
    for (index, one) in listed.iter().enumerate() {
        match mapper.operation(one, listed.len() - index) {
            Ok(operation) => operations.push(operation),
            Err(reason) => omitted.push(Omitted::new(one.id.clone(), &one.place(), &reason)),
        }
    }
    if operations.is_empty() {
        return Err(nothing_to_call(&omitted));
    }
    let info = |key| root.get("info")?.scalar(key);
    Ok(Api {
        title: line(&info("title").unwrap_or_default()),
        description: paragraphs(&info("description").unwrap_or_default()),
        version: line(&info("version").unwrap_or_default()),
        base_url: without_credentials(&mapper.servers.main.url),
        has_credentials,
        keys,
        operations,
        omitted,
        warnings: warnings.iter().map(|warning| one_line(warning)).collect(),
    })
}

struct Mapper<'a> {
    root: Node<'a>,
    dialect: Dialect,
    servers: Servers<'a>,
    security: Security<'a>,
    api_keys: Arc<[(String, String)]>,
    endpoint: Arc<Endpoint>,
    patterns: Patterns,
    /// What is left of [`SCHEMA_BUDGET`].
    budget: usize,
    max_additions: usize,
}

impl<'a> Mapper<'a> {
    /// Maps one of the `remaining` operations.
    fn operation(&mut self, listed: &Listed<'a>, remaining: usize) -> Result<Operation, Reason> {
        let node = listed.operation.clone()?;
        match listed.method.as_str().to_ascii_uppercase().as_str() {
            "TRACE" | "TRACK" => {
                return Err("it would show the caller the credentials that were sent".into());
            }
            "CONNECT" => return Err("it opens a tunnel, and has no result".into()),
            _ => {}
        }
        let route = parameters::route(listed)?;
        let server = self.servers.of(listed.item, node)?;
        let declared = parameters::declared(listed.item, node)?;
        let mut parameters = self.parameters(&declared, &route, &server)?;
        let body = self.body(node, &declared, &listed.method)?;

        // Most operations need far less than an even share, so each may take several.
        let share = (self.budget / remaining * 4).clamp(SCHEMA_SHARE.0, SCHEMA_SHARE.1);
        let schemas = Schemas::new(share, self.max_additions, &mut self.patterns);
        let input = input::assemble(&mut parameters, body, schemas)?;
        self.budget = self.budget.saturating_sub(share - input.unspent);

        let text = |key| {
            [node, listed.item]
                .into_iter()
                .find_map(|node| node.scalar(key).filter(|text| !text.trim().is_empty()))
        };
        let name = line(&text("summary").unwrap_or_else(|| listed.place().into()));
        let fields = Fields::of(&input.schema);
        let plan = Plan {
            paging: Paging::of(&input.schema, &fields, &route),
            fields,
            endpoint: self.endpoint.clone(),
            server,
            method: listed.method.clone(),
            route,
            parameters: parameters.into_iter().map(|(parameter, _)| parameter).collect(),
            api_keys: self.api_keys.clone(),
            body: input.body,
            responses: self.responses(node),
        };
        Ok(Operation {
            id: listed.id.clone(),
            description: paragraphs(text("description").as_deref().unwrap_or(&name)),
            name,
            tags: node.texts("tags").map(line).collect(),
            read_only: listed.is_read_only(),
            input_schema: input.schema,
            plan: Arc::new(plan),
        })
    }

    /// A list of Swagger 2.0 that an operation takes from the document unless it has its own.
    fn inherited(&self, operation: Node<'a>, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        if operation.get(key).is_some() { operation } else { self.root }.texts(key)
    }
}

fn dialect(root: Node) -> Result<Dialect, Problem> {
    let Some(version) = root.scalar("openapi").or_else(|| root.scalar("swagger")) else {
        let fix = "give an OpenAPI document, which has a top-level line such as `openapi: 3.1.0`";
        return Err(Problem::new("there is no `openapi` or `swagger` field", fix));
    };
    match version.split('.').next() {
        Some("2") => Ok(Dialect::Swagger),
        Some("3") => Ok(Dialect::OpenApi),
        _ => {
            let cause = format!("version {version} of OpenAPI is not supported");
            Err(Problem::new(cause, "convert the document to 2.0, 3.0, 3.1 or 3.2"))
        }
    }
}

fn nothing_to_call(omitted: &[Omitted]) -> Problem {
    let reasons: Vec<_> = omitted.iter().take(3).map(|omitted| omitted.reason.as_str()).collect();
    match reasons[..] {
        [] => Problem::new("`paths` has no operations", "add one, such as `get:` under a path"),
        _ => {
            let cause = format!("no operation can be mapped ({})", reasons.join(". "));
            Problem::new(cause, "correct at least one of them")
        }
    }
}

impl Omitted {
    fn new(id: String, place: &str, reason: &str) -> Self {
        Self { id, reason: clip(&one_line(&format!("{place}: {reason}")), MAX_DESCRIPTION) }
    }
}

fn line(text: &str) -> String {
    clip(&one_line(text), MAX_NAME)
}

fn paragraphs(text: &str) -> String {
    clip(text.trim(), MAX_DESCRIPTION)
        .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
