// What HTML cannot do alone. Every page can be read, and every form sent, without it.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

// Forms

// Back fetches a page anew. With the token that it first had, its forms do not act a second time.
const tokens = () => all("input[name=form_token]");
const [navigation] = performance.getEntriesByType("navigation");
const token = (navigation?.type === "back_forward" && history.state?.token) || tokens()[0]?.value;
const restoreTokens = () => tokens().forEach((input) => (input.value = token));
if (token) {
  history.replaceState({ ...history.state, token }, "");
  restoreTokens();
}

const stopWaiting = () => all("button[aria-busy]").forEach((button) => button.removeAttribute("aria-busy"));
window.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  stopWaiting();
  event.submitter?.setAttribute("aria-busy", "true");
});
window.addEventListener("pageshow", stopWaiting);

// The second click of a double click may land on a dialog or a page that the first one opened.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail > 1 && event.target.closest("dialog button, form[method=post] button:not([type=button])")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  true,
);

on("focusin", "input[name=time_zone]", (input) => {
  if (input.list.options.length > 1) return;
  input.list.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option("", zone)));
});

on("click", "[data-own-zone]", (button) => {
  button.form.elements.time_zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
});

// Dialogs

on("click", "button[commandfor]", (button, event) => {
  event.preventDefault(); // Only the newest browsers obey `command` by themselves.
  const dialog = document.getElementById(button.getAttribute("commandfor"));
  if (button.getAttribute("command") === "close") dialog.close();
  else dialog.showModal();
});

// A click beside a dialog leaves the focus where it is.
on("mousedown", "dialog:modal", (dialog, event) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (event.x < left || event.x > right || event.y < top || event.y > bottom) event.preventDefault();
});

// A modal dialog lets Tab go on to the browser's own controls.
document.addEventListener("keydown", (event) => {
  const dialog = event.key === "Tab" && document.querySelector("dialog:modal");
  if (!dialog) return;
  const stops = all("a[href], button, input, select, textarea, summary, [tabindex='0']", dialog).filter(
    (stop) => !stop.disabled && stop.getClientRects().length,
  );
  if (event.shiftKey) stops.reverse();
  if (document.activeElement === stops.at(-1) || !stops.includes(document.activeElement)) {
    event.preventDefault();
    stops[0].focus();
  }
});

for (const dialog of all("dialog[open]")) {
  dialog.removeAttribute("open");
  dialog.showModal();
}
document.querySelector("[aria-invalid=true]")?.focus();

// Copying

const textOf = (button) => button.closest(".copyable").querySelector("pre");

on("click", "[data-copy]", async (button) => {
  const status = button.closest(".copyable").querySelector("[aria-live]");
  try {
    await navigator.clipboard.writeText(textOf(button).textContent);
    status.textContent = "Copied.";
  } catch {
    // Over plain HTTP a browser offers no clipboard.
    getSelection().selectAllChildren(textOf(button));
    status.textContent = document.execCommand("copy") ? "Copied." : "Selected. Copy it with your keyboard.";
  }
});

on("click", "[data-download]", (button) => {
  const href = URL.createObjectURL(new Blob([textOf(button).textContent], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: button.dataset.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
});

// Progress

const FOCUSABLE = "a, button, summary";
const isInUse = (part) => part.querySelector("dialog[open], td details[open], [aria-busy], :active, input:focus, select:focus, textarea:focus");

function swap(part, fresh) {
  const focused = all(FOCUSABLE, part).indexOf(document.activeElement);
  part.replaceWith(fresh);
  all(FOCUSABLE, fresh)[focused]?.focus({ preventScroll: true });
  restoreTokens();
}

async function refresh() {
  const parts = all("[data-refresh][id]");
  if (!parts.length) return;
  const seconds = Math.min(...parts.map((part) => Number(part.dataset.refresh) || 2));
  await new Promise((resume) => setTimeout(resume, seconds * 1000));
  if (!document.hidden) {
    const stale = document.getElementById("not-updating");
    try {
      const response = await fetch(document.body.dataset.page || location.href, { signal: AbortSignal.timeout(30_000) });
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of parts.filter((part) => !isInUse(part))) {
        const fresh = page.getElementById(part.id);
        if (fresh) swap(part, fresh);
        else part.remove();
      }
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
  }
  refresh();
}
refresh();
