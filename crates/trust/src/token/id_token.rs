//! Telling an ID token from an access token.
//!
//! OpenID Connect gives ID tokens no type of their own. Their audience is a client's id, which
//! keeps them out until one registration serves as both client and API. Then only claims can tell.

use serde_json::{Map, Value};

/// Only an ID token binds itself to the other values of a sign-in, and only a logout token has events.
const ID_TOKEN_CLAIMS: [&str; 4] = ["at_hash", "c_hash", "s_hash", "events"];
/// What an access token grants, and how providers name the client that it was given to.
const ACCESS_TOKEN_CLAIMS: [&str; 6] =
    ["scope", "scp", "client_id", "cid", "appid", "applicationId"];
/// What an ID token says of a sign-in and its user. Some access tokens say it too.
const SIGN_IN_CLAIMS: [&str; 6] =
    ["auth_time", "sid", "name", "nickname", "preferred_username", "unique_name"];

/// `is_typed` is whether the header calls it an access token, as RFC 9068 has it.
pub(super) fn is_id_token(claims: &Map<String, Value>, is_typed: bool) -> bool {
    let has = |name: &str| claims.get(name).is_some_and(|value| !value.is_null());
    let text = |name: &str| claims.get(name).and_then(Value::as_str);
    // Cognito and Keycloak say which it is.
    let stated = [text("token_use"), text("typ")];
    if ID_TOKEN_CLAIMS.into_iter().any(has)
        || stated.iter().any(|it| matches!(it, Some("id" | "ID")))
    {
        return true;
    }
    let audiences = match claims.get("aud") {
        Some(Value::Array(many)) => &many[..],
        one => one.map_or(&[][..], std::slice::from_ref),
    };
    // An ID token's `azp` is its own audience, and Microsoft's, which have a `ver`, have none.
    let is_for_own_client = has("azp") && !has("ver") && audiences.contains(&claims["azp"]);
    let is_access_token = stated.iter().any(|it| matches!(it, Some("access" | "Bearer")))
        || ACCESS_TOKEN_CLAIMS.into_iter().any(has)
        || (has("azp") && !is_for_own_client)
        || text("idtyp") == Some("app");
    if is_access_token {
        return false;
    }
    // Every access token of Entra ID names its client, so one that names none is an ID token.
    if has("nonce") || (has("tid") && has("ver")) {
        return true;
    }
    // An API is mostly named by a URI, and a client by an opaque id.
    let is_for_client = audiences.iter().filter_map(Value::as_str).any(|it| !it.contains(':'));
    let describes_user = SIGN_IN_CLAIMS.into_iter().any(has) || (is_for_own_client && has("email"));
    !is_typed && is_for_client && describes_user
}
