//! From a document to an API: each operation's id, input schema and request template, or why it has none.

mod body;
mod declared;
mod field;
mod input;
mod listing;
mod object;
mod parameters;
mod responses;
mod security;
mod servers;

use std::sync::Arc;

use duta_net::Connector;
use duta_schema::FieldGraph;
use duta_types::clip;

use crate::call::{ApiEndpoint, RequestTemplate};
use crate::document::{ApiDocument, DocNode};
use crate::error::{DocumentError, Reason};
use crate::fields::InputFields;
use crate::options::without_credentials;
use crate::paging::PagingParameters;
use crate::schema::{PatternCache, SchemaBuilder};
use crate::text::one_line;
use crate::{Api, ApiOperation, ApiOptions, DocumentLocation, LoadError, OmittedOperation};
use listing::ListedOperation;
use security::ApiSecurity;
use servers::Servers;

/// About how many bytes of memory the input schemas of one document may take together.
const SCHEMA_BUDGET: usize = 256 << 20;

/// The smallest and the largest share of that budget for one operation.
const MIN_SCHEMA_SHARE: usize = 8 << 10;
const MAX_SCHEMA_SHARE: usize = 2 << 20;

/// How many subtypes and added fields one object may list. With more, it takes any field.
const MAX_ADDITIONS: usize = 1000;

/// The same limit, summed over all operations, since each added field leads to more schemas.
const ADDITIONS_BUDGET: usize = 100_000;

const MAX_NAME: usize = 200;
const MAX_DESCRIPTION: usize = 2000;

/// The two families of document. 3.0, 3.1 and 3.2 are read alike, since real ones mix their keywords.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SpecDialect {
    Swagger,
    OpenApi,
}

impl Api {
    /// Reads the document at `location`, and the files that its operations refer to.
    pub async fn load(
        location: &DocumentLocation,
        options: ApiOptions,
        connector: &Connector,
    ) -> Result<Self, LoadError> {
        let failed = |problem| LoadError::new(location, problem);
        let document = ApiDocument::load(location, &options, connector).await.map_err(failed)?;
        map(&document, options, connector).map_err(failed)
    }
}

pub(crate) fn map(
    document: &ApiDocument,
    options: ApiOptions,
    connector: &Connector,
) -> Result<Api, DocumentError> {
    let root = document.root();
    let dialect = dialect(root)?;
    let mut warnings = Vec::new();
    let (listed, mut omitted) = listing::list(root, &mut warnings)?;
    let has_credentials = options.has_headers()
        || options.base_url.as_ref().is_some_and(|url| without_credentials(url) != *url);
    let servers = Servers::new(root, dialect, &listed, &options, connector, &mut warnings)?;
    let security = ApiSecurity::of(root);
    warnings.extend(security.advice(root, &listed).filter(|_| !has_credentials));

    let keys = security.configured_keys(&options);
    let key_headers = security.keys().filter(|(place, _)| *place == "header");
    let key_headers = key_headers.filter_map(|(_, name)| name.parse().ok()).collect();
    let route =
        |listed: &ListedOperation| Some((listed.method.clone(), declared::route(listed).ok()?));
    let endpoint = ApiEndpoint::new(&options, connector, listed.iter().filter_map(route).collect());
    let mut mapper = Mapper {
        root,
        dialect,
        servers,
        api_keys: security.keys().map(|(place, name)| (place.into(), name.into())).collect(),
        security,
        endpoint: Arc::new(endpoint),
        patterns: PatternCache::default(),
        results: FieldGraph::default(),
        budget: SCHEMA_BUDGET,
        max_additions: MAX_ADDITIONS.min(ADDITIONS_BUDGET / listed.len().max(1)),
    };
    let (mut operations, mut results) = (Vec::new(), Vec::new());
    for (index, one) in listed.iter().enumerate() {
        match mapper.operation(one, listed.len() - index) {
            Ok(operation) => {
                operations.push(operation);
                results
                    .push(one.operation.as_ref().map_or(Vec::new(), |it| mapper.result_nodes(*it)));
            }
            Err(reason) => {
                omitted.push(OmittedOperation::new(one.id.clone(), &one.method_and_path(), &reason))
            }
        }
    }
    if operations.is_empty() {
        return Err(nothing_to_call(&omitted));
    }
    let fields_of = mapper.results.finish();
    for (operation, nodes) in operations.iter_mut().zip(results) {
        operation.result_fields = (!nodes.is_empty()).then(|| fields_of(nodes));
    }
    let info = |key| root.get("info")?.scalar(key);
    Ok(Api {
        title: line(&info("title").unwrap_or_default()),
        description: paragraphs(&info("description").unwrap_or_default()),
        version: line(&info("version").unwrap_or_default()),
        base_url: without_credentials(&mapper.servers.main.url),
        has_credentials,
        keys,
        key_headers,
        operations,
        omitted,
        warnings: warnings.iter().map(|warning| one_line(warning)).collect(),
    })
}

struct Mapper<'a> {
    root: DocNode<'a>,
    dialect: SpecDialect,
    servers: Servers<'a>,
    security: ApiSecurity<'a>,
    api_keys: Arc<[(String, String)]>,
    endpoint: Arc<ApiEndpoint>,
    patterns: PatternCache,
    results: FieldGraph<'a>,
    /// What is left of [`SCHEMA_BUDGET`].
    budget: usize,
    max_additions: usize,
}

impl<'a> Mapper<'a> {
    /// Maps one of the `remaining` operations.
    fn operation(
        &mut self,
        listed: &ListedOperation<'a>,
        remaining: usize,
    ) -> Result<ApiOperation, Reason> {
        let node = listed.operation.clone()?;
        match listed.method.as_str().to_ascii_uppercase().as_str() {
            "TRACE" | "TRACK" => {
                return Err("it would show the caller the credentials that were sent".into());
            }
            "CONNECT" => return Err("it opens a tunnel, and has no result".into()),
            _ => {}
        }
        let route = declared::route(listed)?;
        let server = self.servers.of(listed.item, node)?;
        let declared = declared::parameters(listed.item, node)?;
        let mut parameters = self.parameters(&declared, &route, &server)?;
        let body = self.body(node, &declared, &listed.method)?;

        // Most operations need far less than an even share, so each may take several.
        let share = (self.budget / remaining * 4).clamp(MIN_SCHEMA_SHARE, MAX_SCHEMA_SHARE);
        let schemas = SchemaBuilder::new(share, self.max_additions, &mut self.patterns);
        let input = input::assemble(&mut parameters, body, schemas)?;
        self.budget = self.budget.saturating_sub(share - input.unspent);

        let text = |key| {
            [node, listed.item]
                .into_iter()
                .find_map(|node| node.scalar(key).filter(|text| !text.trim().is_empty()))
        };
        let name = line(&text("summary").unwrap_or_else(|| listed.method_and_path().into()));
        let fields = InputFields::of(&input.schema);
        let paging = Arc::new(PagingParameters::of(&input.schema, &fields, &route));
        let template = RequestTemplate {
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
        Ok(ApiOperation {
            id: listed.id.clone(),
            description: paragraphs(text("description").as_deref().unwrap_or(&name)),
            name,
            tags: node.texts("tags").map(line).collect(),
            method: listed.method.clone(),
            path: listed.path.to_string(),
            read_only: listed.is_read_only(),
            is_deprecated: node.flag("deprecated") == Some(true),
            input_schema: input.schema,
            result_fields: None,
            template: Arc::new(template),
            paging,
        })
    }

    /// A list of Swagger 2.0 that an operation takes from the document unless it has its own.
    fn inherited(
        &self,
        operation: DocNode<'a>,
        key: &str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        if operation.get(key).is_some() { operation } else { self.root }.texts(key)
    }
}

fn dialect(root: DocNode) -> Result<SpecDialect, DocumentError> {
    let Some(version) = root.scalar("openapi").or_else(|| root.scalar("swagger")) else {
        let fix = "give an OpenAPI document, which has a top-level line such as `openapi: 3.1.0`";
        return Err(DocumentError::new("there is no `openapi` or `swagger` field", fix));
    };
    match version.split('.').next() {
        Some("2") => Ok(SpecDialect::Swagger),
        Some("3") => Ok(SpecDialect::OpenApi),
        _ => {
            let cause = format!("version {version} of OpenAPI is not supported");
            Err(DocumentError::new(cause, "convert the document to 2.0, 3.0, 3.1 or 3.2"))
        }
    }
}

fn nothing_to_call(omitted: &[OmittedOperation]) -> DocumentError {
    let reasons: Vec<_> = omitted.iter().take(3).map(|omitted| omitted.reason.as_str()).collect();
    match reasons[..] {
        [] => {
            DocumentError::new("`paths` has no operations", "add one, such as `get:` under a path")
        }
        _ => {
            let cause = format!("no operation can be mapped ({})", reasons.join(". "));
            DocumentError::new(cause, "correct at least one of them")
        }
    }
}

impl OmittedOperation {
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
