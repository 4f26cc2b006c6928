//! Where an operation is sent, and whether the operator's credentials may go there.

use duta_net::{Connector, UrlSource};
use url::{Position, Url};

use super::{ListedOperation, SpecDialect};
use crate::ApiOptions;
use crate::call::ApiServer;
use crate::document::DocNode;
use crate::error::{DocumentError, Reason};
use crate::options::without_credentials;

const FIX: &str = "say where the API is, with --base-url or base_url";

pub(super) struct Servers<'a> {
    /// The server of every operation that names none of its own.
    pub(super) main: ApiServer,
    /// Whether the operator named `main`, which then replaces every other server.
    is_fixed: bool,
    /// Whether the document names `main` at its top, and not merely for some operation.
    is_inherited: bool,
    has_credentials: bool,
    connector: &'a Connector,
}

impl<'a> Servers<'a> {
    pub(super) fn new(
        root: DocNode,
        dialect: SpecDialect,
        listed: &[ListedOperation],
        options: &ApiOptions,
        connector: &'a Connector,
        warnings: &mut Vec<String>,
    ) -> Result<Self, DocumentError> {
        let address = match dialect {
            SpecDialect::Swagger => Ok(swagger_address(root)),
            SpecDialect::OpenApi => first_address(root).unwrap_or(Ok("/".into())),
        };
        let has_credentials = options.has_headers();
        if let Some(url) = &options.base_url {
            connector.check(url, UrlSource::Operator).map_err(|error| {
                DocumentError::new(
                    format!("the base URL is wrong: {error}"),
                    "start it with http:// or https://",
                )
            })?;
            warnings.extend(address.ok().and_then(|address| dropped_path(url, &address)));
            let main = ApiServer { url: url.clone(), trust: UrlSource::Operator };
            return Ok(Self {
                main,
                is_fixed: true,
                is_inherited: true,
                has_credentials,
                connector,
            });
        }
        let top = address.and_then(|address| resolve(root, &address));
        let is_inherited = top.is_ok();
        let first_own =
            || listed.iter().find_map(|one| own(one.item, one.operation.clone().ok()?)?.ok());
        let main = top.or_else(|cause| first_own().ok_or(DocumentError::new(cause, FIX)))?;
        let servers = Self { main, is_fixed: false, is_inherited, has_credentials, connector };
        servers.check_allowed(&servers.main).map_err(|cause| DocumentError::new(cause, FIX))?;
        Ok(servers)
    }

    pub(super) fn of(&self, item: DocNode, operation: DocNode) -> Result<ApiServer, Reason> {
        let own = own(item, operation).or_else(|| self.with_own_scheme(operation));
        match own.filter(|_| !self.is_fixed) {
            None if self.is_inherited => Ok(self.main.clone()),
            None => Err(format!("it has no server; {FIX}")),
            Some(server) => server.and_then(|server| self.check_allowed(&server).map(|()| server)),
        }
    }

    /// The main server under another scheme, if a Swagger 2.0 operation's `schemes` require that.
    fn with_own_scheme(&self, operation: DocNode) -> Option<Result<ApiServer, Reason>> {
        let main = &self.main.url;
        if lists_scheme(operation, main.scheme()) {
            return None;
        }
        let scheme = best_scheme(operation).or_else(|| operation.texts("schemes").next())?;
        Some(resolve(operation, &format!("{scheme}{}", &main[Position::AfterScheme..])))
    }

    fn check_allowed(&self, server: &ApiServer) -> Result<(), Reason> {
        let origin = server.url.origin();
        let was_meant = server.trust == UrlSource::Operator && origin == self.main.url.origin();
        if self.has_credentials && !was_meant {
            let origin = origin.ascii_serialization();
            return Err(format!("its server is {origin}, for which the headers were not given"));
        }
        let checked = self.connector.check(&server.url, server.trust);
        checked.map_err(|error| format!("its server cannot be used: {error}"))
    }
}

/// The server that an operation or its path names for itself.
fn own(item: DocNode, operation: DocNode) -> Option<Result<ApiServer, Reason>> {
    let named = |node| Some(first_address(node)?.and_then(|address| resolve(node, &address)));
    named(operation).or_else(|| named(item))
}

/// The first of `servers`, with the defaults of its variables filled in.
fn first_address(holder: DocNode) -> Option<Result<String, Reason>> {
    let server = holder.items("servers").next()?;
    let mut address = server.text("url")?.trim().to_owned();
    for (name, variable) in server.entries("variables") {
        let listed = || variable.texts("enum").next().map(Into::into);
        if let Some(value) = variable.scalar("default").or_else(listed) {
            address = address.replace(&format!("{{{name}}}"), &value);
        }
    }
    let unset = format!("the server {address} has a variable without a default");
    Some(if address.contains('{') { Err(unset) } else { Ok(address) })
}

fn swagger_address(root: DocNode) -> String {
    let path = root.text("basePath").unwrap_or_default().trim_start_matches('/');
    let Some(host) = root.text("host").filter(|host| !host.is_empty()) else {
        return format!("/{path}");
    };
    let usual = if root.url().scheme() == "http" { "http" } else { "https" };
    format!("{}://{host}/{path}", best_scheme(root).unwrap_or(usual))
}

fn best_scheme(holder: DocNode) -> Option<&'static str> {
    ["https", "http"].into_iter().find(|scheme| lists_scheme(holder, scheme))
}

fn lists_scheme(holder: DocNode, scheme: &str) -> bool {
    holder.texts("schemes").any(|listed| listed.eq_ignore_ascii_case(scheme))
}

/// Resolves `address` against the URL of the file that holds it.
fn resolve(holder: DocNode, address: &str) -> Result<ApiServer, Reason> {
    let url = without_credentials(holder.url()).join(address);
    match url.map_err(|error| format!("the server {address} is not a URL: {error}"))? {
        url if url.scheme() != "file" => Ok(ApiServer { trust: holder.trust(&url), url }),
        _ if address == "/" => Err("it names no server".into()),
        _ => Err(format!("the server {address} is not a whole URL")),
    }
}

/// Warns of the likeliest mistake: a base URL that lacks the path of the server it replaces.
fn dropped_path(base_url: &Url, address: &str) -> Option<String> {
    let documented = base_url.join(address).ok()?;
    let path = documented.path();
    (base_url.path() == "/" && path != "/").then(|| {
        format!("the document's server has the path {path} and the base URL has none; add it if calls answer 404")
    })
}
