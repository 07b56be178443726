// Forms: each is sent once, and what was typed into one with data-draft outlives the page.
//
// A draft is the form's own HTML, so that it has the triggers that were added, and the definition that it was opened
// with. It stays in this tab until the server says that the form was saved. No password is ever in it.
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const cookie = (name) => document.cookie.match(`(?:^|; )${name}=([^;]*)`)?.[1];
  // Not `form.method`, which in the job editor is the field of that name.
  const posts = (form) => form?.getAttribute("method") === "post";
  const PREFIX = "draft ";
  // A load that the user stops never tells the page so. After this long, the server alone refuses a repeat.
  const RESEND_AFTER_MS = 5000;
  const sentAt = new WeakMap();
  // The forms that keep drafts, each with the values that the server gave it, or null if it has unsaved ones.
  const untouched = new Map();

  const draftKeys = () => Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX));
  const keyOf = (form) =>
    `${PREFIX}${document.querySelector("main").dataset.user} ${location.pathname}${location.search} ${form.dataset.draft}`;
  const valuesOf = (form) => JSON.stringify([...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken"));

  function keepDraft(form) {
    for (const field of all("input:not([type=password], [type=file])", form)) {
      if (field.type === "checkbox" || field.type === "radio") field.defaultChecked = field.checked;
      else field.defaultValue = field.value;
    }
    for (const option of all("select option", form)) option.defaultSelected = option.selected;
    const copy = form.cloneNode(true);
    // The parser drops the first line break of a text area.
    const areas = all("textarea", form);
    all("textarea", copy).forEach((area, place) => (area.textContent = `\n${areas[place].value}`));
    all("[data-preview-result], [data-draft-notice]", copy).forEach((part) => part.remove());
    sessionStorage.setItem(keyOf(form), copy.innerHTML);
  }

  function dropDraft(form) {
    untouched.delete(form);
    sessionStorage.removeItem(keyOf(form));
  }

  // Someone who left the editor to make a calendar or a semaphore must find it on coming back.
  function addNewChoices(form, fresh) {
    const selects = (one) => [one, ...all("template", one).map((part) => part.content)].flatMap((part) => all("select", part));
    const role = (select) => select.name.replace(/-(\d+|__prefix__)-/, "-");
    const offered = new Map(selects(fresh).map((select) => [role(select), select.options]));
    for (const select of selects(form)) {
      const known = [...select.options].map((option) => option.value);
      for (const { text, value } of offered.get(role(select)) ?? []) if (!known.includes(value)) select.add(new Option(text, value));
    }
    for (const box of all("[type=checkbox][name=semaphores]", fresh)) {
      if (all("[name=semaphores]", form).some((known) => known.value === box.value)) continue;
      const label = box.closest("label");
      box.removeAttribute("id");
      label.removeAttribute("for");
      box.checked = box.defaultChecked = false;
      form.querySelector("#id_semaphores").append(label);
    }
  }

  function restoreDrafts() {
    const main = document.querySelector("main[data-user]");
    if (!main) return;
    const saved = cookie("agenda_saved");
    for (const key of saved ? draftKeys() : []) {
      if (sessionStorage.getItem(key).includes(saved)) sessionStorage.removeItem(key);
    }
    const posted = "posted" in main.dataset;
    // Or Back would ask to send the form again, instead of showing it.
    if (posted) history.replaceState(null, "", location.href);
    for (const form of all("form[data-draft]")) {
      const draft = !posted && sessionStorage.getItem(keyOf(form));
      if (draft) {
        const fresh = form.cloneNode(true);
        form.innerHTML = draft;
        addNewChoices(form, fresh);
        form.prepend(document.getElementById("draft-notice").content.cloneNode(true));
      }
      untouched.set(form, posted || draft ? null : valuesOf(form));
    }
  }

  // Before the deferred scripts, which set up what is in the forms.
  document.addEventListener("readystatechange", restoreDrafts, { once: true });

  addEventListener("pagehide", () => {
    for (const [form, values] of untouched) if (values !== valuesOf(form)) keepDraft(form);
  });

  // A page that the browser kept in memory has forms that were already sent.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    untouched.clear();
    location.reload();
  });

  document.addEventListener("click", (event) => {
    // The second click of a double click may land on the next page, where another button has this one's place.
    const button = event.target.closest("button");
    if (event.detail > 1 && button?.type === "submit" && posts(button.form)) event.preventDefault();
    const discard = event.target.closest("[data-discard]");
    if (!discard) return;
    dropDraft(discard.closest("form"));
    if (button) location.reload();
  });

  // For a form that a script sends.
  document.addEventListener("saved", ({ target }) => {
    dropDraft(target);
    untouched.set(target, valuesOf(target));
    target.querySelector("[data-draft-notice]")?.remove();
  });

  // Signing in again, in any tab, changes the token.
  document.addEventListener("formdata", ({ formData }) => {
    const token = cookie("csrftoken");
    if (token && formData.has("csrfmiddlewaretoken")) formData.set("csrfmiddlewaretoken", token);
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || !posts(form)) return;
    if (performance.now() - sentAt.get(form) < RESEND_AFTER_MS) return event.preventDefault();
    sentAt.set(form, performance.now());
    if (form.getAttribute("action")?.endsWith("/logout/")) {
      untouched.clear();
      draftKeys().forEach((key) => sessionStorage.removeItem(key));
    }
  });
})();
