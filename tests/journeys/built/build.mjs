// Writes the HTML files of this folder. They are from mjml 5.4.1, react-email 6.11.27,
// @react-email/render 2.3.4 and React 19.3.1.
import { writeFileSync } from "node:fs";
import { render } from "@react-email/render";
import mjml from "mjml";
import { createElement as h } from "react";
import * as Email from "react-email";

const price = '{{ "%.2f" | format(item.price) }}';
const source = `<mjml lang="en">
  <mj-head>
    <mj-preview>Your order, {{ name }}</mj-preview>
    <mj-style>@media (max-width:480px){#hero{width:100%}}</mj-style>
  </mj-head>
  <mj-body background-color="#f4f4f5"><mj-section background-color="#ffffff"><mj-column>
    <mj-text font-size="20px">Thank you, {{ name }} – it’s 100% &amp; done</mj-text>
    <mj-table>{% for item in order.items %}<tr><td>{{ item.name }}</td><td>${price}</td></tr>{% endfor %}</mj-table>
    <mj-raw>{% if order.total > 10 %}</mj-raw>
    <mj-button href="{{ action_url }}">See your order</mj-button>
    <mj-raw>{% endif %}</mj-raw>
  </mj-column></mj-section></mj-body>
</mjml>`;
writeFileSync("mjml.html", (await mjml(source)).html);
writeFileSync("mjml-minified.html", (await mjml(source, { minify: true })).html);

const body = h(
  Email.Container,
  { className: "bg-white p-6 sm:w-1/2" },
  h(Email.Heading, null, "Thank you, ", "{{ name }}", "!"),
  "{% for item in order.items %}",
  h(Email.Row, null, h(Email.Column, null, "{{ item.name }}"), h(Email.Column, null, price)),
  "{% endfor %}",
  "{% if order.total > 10 %}",
  h(Email.Button, { href: "{{ action_url }}", className: "bg-black px-4 py-2 text-white" }, "See your order"),
  "{% endif %}",
);
const preview = h(Email.Preview, null, "Your order, {{ name }}");
const email = h(Email.Html, null, h(Email.Tailwind, null, h(Email.Head), preview, h(Email.Body, null, body)));
writeFileSync("react-email.html", await render(email));
writeFileSync("react-email-pretty.html", await render(email, { pretty: true }));
