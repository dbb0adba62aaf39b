// An OpenID Connect provider on loopback. It takes the client's redirect address, and prints its own.
// Its sign-in page believes whatever it is told of a person.
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const SIGN_IN_PAGE = `<!doctype html><form action="/interaction/done">
  <input name="sub"><input name="email"><input name="groups"><button>Sign in</button></form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const people = new Map();

const provider = new Provider(issuer, {
  clients: [{ client_id: "console", client_secret: "its-secret", redirect_uris: [process.argv[2]] }],
  claims: { email: ["email"], profile: ["preferred_username"], groups: ["groups"] },
  cookies: { short: { path: "/" } },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => people.get(sub) }),
});

async function resultOf({ sub, email, groups }) {
  if (!sub) return { error: "access_denied", error_description: "nobody was chosen" };
  people.set(sub, { sub, email, groups: groups.split(",") });
  const grant = new provider.Grant({ accountId: sub, clientId: "console" });
  grant.addOIDCScope("openid email profile groups");
  return { login: { accountId: sub }, consent: { grantId: await grant.save() } };
}

const serveProtocol = provider.callback();
server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (pathname === "/interaction/done") {
    await provider.interactionFinished(request, response, await resultOf(Object.fromEntries(searchParams)));
  } else if (pathname.startsWith("/interaction/")) {
    response.setHeader("content-type", "text/html").end(SIGN_IN_PAGE);
  } else {
    serveProtocol(request, response);
  }
});
console.log(issuer);
