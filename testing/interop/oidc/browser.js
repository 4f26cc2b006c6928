// Stands in for a user at a browser, on both sides of the provider's sign-in page.

/** Opens `url` as `user`, follows redirects, submits forms, and returns the last page. With no user it declines. */
export async function browse({ url, user }) {
  const cookies = new Map([["user", user ?? ""]]);
  let form;
  for (;;) {
    if (new URL(url).hostname !== "127.0.0.1") throw new Error(`${url} is not on this machine`);
    const headers = { cookie: [...cookies].map((pair) => pair.join("=")).join("; ") };
    const reply = await fetch(url, { method: form ? "POST" : "GET", body: form, headers, redirect: "manual" });
    for (const cookie of reply.headers.getSetCookie()) cookies.set(...cookie.match(/^([^=]+)=([^;]*)/).slice(1));
    const page = await reply.text();
    const action = /name="user_code" value|Continue to sign in/.test(page) && page.match(/<form[^>]* action="([^"]+)"/)?.[1];
    const next = reply.headers.get("location") ?? action;
    if (!next) return page;
    const fields = [...page.matchAll(/type="hidden" name="([^"]+)" value="([^"]*)"/g)];
    form = action ? new URLSearchParams(fields.map((field) => field.slice(1))) : undefined;
    url = new URL(next, url).href;
  }
}

/** The sign-in page: the user that the cookie names agrees to all that was asked. */
export async function consent(provider, request, response) {
  const { params, prompt, grantId } = await provider.interactionDetails(request, response);
  const accountId = request.headers.cookie.match(/\buser=([^;]*)/)?.[1];
  const finish = (result) => provider.interactionFinished(request, response, result);
  if (!accountId) return finish({ error: "access_denied", error_description: "the user declined" });
  if (prompt.name === "login") return finish({ login: { accountId } });

  const { missingOIDCScope = [], missingResourceScopes = {} } = prompt.details;
  const grant = (await provider.Grant.find(grantId)) ?? new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(missingOIDCScope.join(" "));
  for (const [resource, scopes] of Object.entries(missingResourceScopes)) {
    grant.addResourceScope(resource, scopes.join(" "));
  }
  return finish({ consent: { grantId: await grant.save() } });
}
