// Makes each call with Resend's SDK, and prints what it saw. test_sdks.py judges that.
import { Resend } from "resend";

const resend = new Resend();
const plain = { from: "Acme <hello@acme.example>", to: process.env.TO, subject: "Hi", html: "<p>A &amp; B</p>" };
const batch = [plain, { ...plain, to: "nobody" }, plain];
const receipt = {
  ...plain,
  cc: "cc@mail.example",
  bcc: ["bcc@mail.example"],
  replyTo: "help@acme.example",
  headers: { "X-Order": "7" },
  tags: [{ name: "category", value: "receipt" }],
  attachments: [{ filename: "receipt.pdf", content: Buffer.from("%PDF") }],
};
const once = { idempotencyKey: process.env.TO };

async function succeeds(call) {
  const { data, error } = await call;
  if (error) throw new Error(JSON.stringify(error));
  return data;
}

async function fails(call) {
  const { error } = await call;
  return `${error.statusCode} ${error.name}: ${error.message}`;
}

const { id } = await succeeds(resend.emails.send(receipt, once));
const later = await succeeds(resend.emails.send({ ...plain, scheduledAt: "in 1 hour" }));
await succeeds(resend.emails.update({ id: later.id, scheduledAt: "in 2 days" }));
const scheduled = await succeeds(resend.emails.get(later.id));
await succeeds(resend.emails.cancel(later.id));
const permissive = await succeeds(resend.batch.send(batch, { batchValidation: "permissive" }));

console.log(JSON.stringify({
  sent: id,
  repeated: (await succeeds(resend.emails.send(receipt, once))).id,
  got: await succeeds(resend.emails.get(id)),
  strict: (await succeeds(resend.batch.send([plain, plain]))).data,
  permissive,
  scheduled,
  canceled: await succeeds(resend.emails.get(later.id)),
  errors: [
    await fails(resend.batch.send(batch)),
    await fails(resend.emails.send({ ...plain, subject: "" })),
    await fails(resend.emails.send(plain, once)),
    await fails(resend.emails.send({ ...plain, from: "a@pending.example" })),
    await fails(new Resend("re_wrong").emails.send(plain)),
    await fails(resend.domains.list()),
  ],
}));
