// Reads requests from standard input, and prints the type that each verifier finds in each.
import { json } from "node:stream/consumers";
import { Resend } from "resend";
import { Webhook } from "svix";

const { webhooks } = new Resend("re_unused");
for (const { secret, payload, headers } of await json(process.stdin)) {
  new Webhook(secret).verify(payload, headers);
  const [id, timestamp, signature] = ["id", "timestamp", "signature"].map((n) => headers[`svix-${n}`]);
  const event = webhooks.verify({ payload, headers: { id, timestamp, signature }, webhookSecret: secret });
  console.log(event.type);
}
