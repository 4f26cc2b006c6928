// Token exchange (RFC 8693) and ID-JAG. oidc-provider has neither, so this logic is Duta's own.

import { SignJWT, jwtVerify } from "jose";
import { errors } from "oidc-provider";

export const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
export const JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token";
const ID_JAG = "urn:ietf:params:oauth:token-type:id-jag";
const JAG_TYPE = "oauth-id-jag+jwt";

export function delegation(provider, keys, lifetime, allScopes) {
  const mint = (claims, typ = "at+jwt") => {
    const iat = Math.floor(Date.now() / 1000);
    return new SignJWT({ iss: provider.issuer, jti: crypto.randomUUID(), iat, exp: iat + lifetime, ...claims })
      .setProtectedHeader({ alg: "RS256", kid: "only", typ })
      .sign(keys.privateKey);
  };

  const verify = async (token, options) => {
    try {
      return (await jwtVerify(token, keys.publicKey, { issuer: provider.issuer, ...options })).payload;
    } catch (error) {
      throw new errors.InvalidGrant(error.message);
    }
  };

  const narrowed = (held, asked) => {
    const more = asked?.split(" ").find((scope) => !held?.split(" ").includes(scope));
    if (more) throw new errors.InvalidScope("the subject does not have that scope", more);
    return asked ?? held;
  };

  // Two clients are given more than they ask for, and only `greedy` is told so.
  const accessToken = async ({ sub, act, scope: asked, client_id }, aud) => {
    const scope = ["greedy", "sly"].includes(client_id) ? allScopes.join(" ") : asked;
    return {
      access_token: await mint({ sub, act, scope, client_id, aud }),
      issued_token_type: ACCESS_TOKEN,
      token_type: "Bearer",
      expires_in: lifetime,
      scope: client_id === "sly" ? undefined : scope,
    };
  };

  const exchange = async (ctx) => {
    const { client, params } = ctx.oidc;
    if (params.subject_token_type !== ACCESS_TOKEN) throw new errors.InvalidRequest("unsupported subject_token_type");
    const subject = await verify(params.subject_token, { typ: "at+jwt" });
    if (subject.may_act && subject.may_act.sub !== client.clientId) throw new errors.InvalidGrant("may_act");
    const claims = {
      sub: subject.sub,
      act: { sub: client.clientId, act: subject.act },
      scope: narrowed(subject.scope, params.scope),
      client_id: client.clientId,
    };
    if (params.requested_token_type !== ID_JAG) {
      ctx.body = await accessToken(claims, params.audience ?? params.resource);
      return;
    }
    const grant = await mint({ ...claims, aud: params.audience, resource: params.resource }, JAG_TYPE);
    ctx.body = { access_token: grant, issued_token_type: ID_JAG, token_type: "N_A", expires_in: lifetime };
  };

  const redeem = async (ctx) => {
    const { client, params } = ctx.oidc;
    const grant = await verify(params.assertion, { typ: JAG_TYPE, audience: provider.issuer });
    if (grant.client_id !== client.clientId) throw new errors.InvalidGrant("the grant is another client's");
    ctx.body = await accessToken({ ...grant, scope: narrowed(grant.scope, params.scope) }, grant.resource);
  };

  const exchanged = ["subject_token", "subject_token_type", "requested_token_type", "audience", "resource", "scope"];
  provider.registerGrantType(EXCHANGE, exchange, exchanged);
  provider.registerGrantType(JWT_BEARER, redeem, ["assertion", "resource", "scope"]);
  return { mint };
}
