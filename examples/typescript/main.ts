// Makes a tenant, reads its feed up to the present, and looks up the last email in it.
//
//   export SENDTRAIL_URL=http://127.0.0.1:PORT SENDTRAIL_KEY=...   # the send API's, and a key
//   npm install && npm run generate && npm run build
//   npm start -- TENANT [CURSOR]

import createClient from "openapi-fetch";

import type { components, paths } from "./sendtrail.js";

type Page = components["schemas"]["FeedPage"];

const api = createClient<paths>({
  baseUrl: process.env.SENDTRAIL_URL,
  headers: { Authorization: `Bearer ${process.env.SENDTRAIL_KEY}` },
});

function orThrow<T>(answer: { data?: T; error?: { code: string; message: string } }): T {
  if (answer.data === undefined) {
    throw new Error(`${answer.error?.message} (${answer.error?.code})`);
  }
  return answer.data;
}

const name = process.argv[2];
let after: string | undefined = process.argv[3];

// With the same Idempotency-Key, a second run gets the first run's answer.
const tenant = orThrow(
  await api.POST("/api/v1/tenants", {
    body: { name },
    headers: { "Idempotency-Key": `example-${encodeURIComponent(name)}` },
  }),
);
console.log("topic", tenant.topic);

let emailId: string | null = null;
for (let more = true; more; ) {
  // A service would wait up to 30 seconds for each page, and never leave this loop.
  const page: Page = orThrow(
    await api.GET("/api/v1/tenants/{name}/feed", {
      params: { path: { name }, query: { after, limit: 1000, wait: 1 } },
    }),
  );
  for (const event of page.data) {
    console.log("event", event.event_id, event.type, event.recipients.join());
    emailId = event.email_id ?? emailId;
  }
  after = page.next; // Save it with whatever the events made you write.
  more = page.data.length > 0;
}
console.log("cursor", after);

if (emailId) {
  const email = orThrow(await api.GET("/api/v1/emails/{id}", { params: { path: { id: emailId } } }));
  console.log("outcomes", JSON.stringify(email.outcomes));
}
