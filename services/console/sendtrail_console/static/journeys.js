// The editors' line numbers, the live preview, and keeping a draft. The forms work without them.

const byId = (id) => document.getElementById(id);

function numberLines(area) {
  const copy = Object.assign(document.createElement("pre"), { ariaHidden: "true" });
  const update = () => {
    const lines = area.value.split("\n");
    while (copy.childElementCount > lines.length) copy.lastChild.remove();
    lines.forEach((text, index) => {
      const line = copy.children[index] ?? copy.appendChild(document.createElement("div"));
      if (line.textContent !== text) line.textContent = text;
    });
  };
  area.before(copy);
  area.parentElement.classList.add("numbered");
  area.addEventListener("input", update);
  area.addEventListener("change", update);
  update();
}

function livePreview(form) {
  const { sample, made_up: madeUp, preview_step: step } = form.elements;
  let timer, lastEdited;
  let queue = Promise.resolve();

  async function fetchPreview() {
    const body = new URLSearchParams(new FormData(form));
    body.delete("form_token");
    body.delete("removed");
    const response = await fetch("/journey/preview", { method: "POST", body, signal: AbortSignal.timeout(30_000) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const [fault, rendered] = ["preview-fault", "rendered"].map((id) => fresh.getElementById(id));
    showFault(fault.textContent);
    if (!fault.hidden) return; // The last good preview stays, while a placeholder is half typed.
    if (rendered.innerHTML !== byId("rendered").innerHTML) byId("rendered").replaceWith(rendered);
    if (document.activeElement !== sample && sample.value === body.get("sample").replaceAll("\r\n", "\n")) {
      sample.value = rendered.dataset.sample;
      madeUp.value = rendered.dataset.madeUp;
      sample.dispatchEvent(new Event("change"));
    }
  }

  const showFault = (text) => Object.assign(byId("preview-fault"), { textContent: text, hidden: !text });
  // One at a time, so that an older answer never replaces a newer one.
  const refresh = () =>
    (queue = queue
      .then(fetchPreview)
      .catch(() => showFault("The preview has stopped, since the server does not answer or you are signed out.")));
  const refreshSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 400);
  };

  form.addEventListener("input", ({ target }) => target.name !== "to" && refreshSoon());
  form.querySelector("fieldset").addEventListener("focusin", ({ target }) => {
    lastEdited = target;
    const number = target.closest("[data-step]")?.dataset.step;
    if (!number || number === step.value) return;
    step.value = number;
    refreshSoon();
  });
  byId("show-preview").addEventListener("click", (event) => {
    event.preventDefault();
    refresh();
    if (getComputedStyle(byId("preview")).position === "sticky") return; // It is beside the text.
    byId("preview").focus({ preventScroll: true });
    byId("preview").scrollIntoView();
    byId("back-to-text").hidden = false;
  });
  byId("back-to-text").addEventListener("click", () => (lastEdited ?? form.elements.name).focus());
  // Enter would press the form's first button, which is Preview.
  form.elements.to.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.target.closest("dialog").querySelector("[formaction]").click();
  });
}

// Back or a reload shows what is saved. What was typed waits here with the version that it builds on,
// so that saving it later cannot replace someone else's work unseen.
function keepDraft(form) {
  const key = `journey ${form.dataset.draft}`;
  const keep = () => {
    try {
      sessionStorage.setItem(key, new URLSearchParams(new FormData(form)));
    } catch {
      sessionStorage.removeItem(key); // It is too large, and an older one would mislead.
    }
  };
  const [navigation] = performance.getEntriesByType("navigation");
  const isFresh = navigation?.type === "navigate";
  if (isFresh && new URLSearchParams(location.search).has("done")) {
    sessionStorage.removeItem(key);
    if (sessionStorage.getItem("journey saving") === "") sessionStorage.removeItem("journey ");
  }
  if ("unsaved" in form.dataset && isFresh) keep();
  const draft = sessionStorage.getItem(key);
  byId("draft").hidden = !draft || ("unsaved" in form.dataset && isFresh);

  form.querySelector("fieldset").addEventListener("input", keep);
  form.addEventListener("submit", () => sessionStorage.setItem("journey saving", form.dataset.draft));
  byId("draft").addEventListener("click", ({ target }) => {
    if (!target.value) return;
    byId("draft").hidden = true;
    if (target.value === "discard") return sessionStorage.removeItem(key);
    const fields = new URLSearchParams(draft);
    fields.set("csrf_token", form.elements.csrf_token.value);
    const again = Object.assign(document.createElement("form"), { method: "post", action: "/journey" });
    for (const [name, value] of fields) {
      again.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    document.body.appendChild(again).submit();
  });
}

document.querySelectorAll(".code > textarea").forEach(numberLines);
if (byId("show-preview")) {
  livePreview(byId("editor"));
  keepDraft(byId("editor"));
}
