// An OAuth and OpenID Connect issuer on a free loopback port. README.md lists what it offers.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { exportJWK, exportPKCS8, generateKeyPair } from "jose";
import Provider from "oidc-provider";

import { browse, consent } from "./browser.js";
import { EXCHANGE, JWT_BEARER, delegation } from "./delegation.js";

const SCOPES = ["read", "write", "member", "admin"];
const DEVICE = "urn:ietf:params:oauth:grant-type:device_code";
const lifetime = Number(process.argv[2] ?? 600);

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const keys = await generateKeyPair("RS256", { extractable: true });

const clientKeys = {};
for (const algorithm of ["RS256", "ES256"]) {
  clientKeys[algorithm] = await generateKeyPair(algorithm, { extractable: true });
}

const confidential = (client_id) => ({
  client_id,
  client_secret: `${client_id}-secret`,
  grant_types: ["client_credentials", EXCHANGE, JWT_BEARER],
  response_types: [],
  redirect_uris: [],
});

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...(await exportJWK(keys.privateKey)), kid: "only", alg: "RS256" }] },
  cookies: { keys: [crypto.randomUUID()] },
  scopes: ["openid", "offline_access", ...SCOPES],
  clients: [
    {
      client_id: "duta",
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token", DEVICE],
      redirect_uris: ["http://127.0.0.1/callback"],
    },
    ...["service", "first", "second", "third", "greedy", "sly"].map(confidential),
    {
      client_id: "accounts",
      client_secret: "accounts-secret",
      application_type: "native",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/oauth/callback"],
    },
    {
      ...confidential("signer"),
      token_endpoint_auth_method: "private_key_jwt",
      jwks: { keys: await Promise.all(Object.values(clientKeys).map((pair) => exportJWK(pair.publicKey))) },
    },
  ],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  // A refresh token that comes a second time ends its grant.
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  ttl: {
    AccessToken: lifetime,
    ClientCredentials: lifetime,
    ...Object.fromEntries(
      ["DeviceCode", "Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, 3600]),
    ),
  },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" }),
    },
  },
});
const { mint } = delegation(provider, keys, lifetime, SCOPES);

const grants = [];
provider.on("grant.success", ({ oidc: { client, params } }) => {
  grants.push({ client: client.clientId, type: params.grant_type, scope: params.scope, resource: params.resource });
});
let revocations = 0;
provider.on("grant.revoked", () => revocations++);
provider.on("server_error", (_, error) => console.error(error));

const routes = {
  "/test/browse": async (request) => browse(await json(request)),
  "/test/mint": async (request) => mint(await json(request)),
  "/test/grants": () => grants,
  "/test/revocations": () => revocations,
  "/test/key": async (request) => exportPKCS8(clientKeys[await json(request)].privateKey),
};
const serve = provider.callback();
server.on("request", async (request, response) => {
  if (request.url.startsWith("/interaction/")) return consent(provider, request, response);
  if (!(request.url in routes)) return serve(request, response);
  response.end(JSON.stringify(await routes[request.url](request)));
});
console.log(issuer);
