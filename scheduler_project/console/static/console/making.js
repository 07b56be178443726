// Makes a calendar, a semaphore or a secret in a dialog over the job editor, and puts it to use there.
(() => {
  const [editor, dialog] = ["editor", "making"].map((id) => document.getElementById(id));
  let opener;

  const uses = {
    calendar(name) {
      for (const within of [editor, document.getElementById("new-trigger").content]) {
        within.querySelectorAll("select[name$=-calendar]").forEach((select) => select.add(new Option(name, name)));
      }
      const select = opener.closest("[data-trigger]").querySelector("select[name$=-calendar]");
      select.value = name;
      select.dispatchEvent(new Event("input", { bubbles: true }));
    },
    semaphore(name) {
      const label = document.createElement("label");
      const box = Object.assign(document.createElement("input"), { type: "checkbox", name: "semaphores", checked: true });
      box.value = name;
      label.append(box, ` ${name}`);
      document.getElementById("id_semaphores").append(label);
      document.getElementById("semaphore-names").append(new Option("", name));
    },
    secret(name) {
      const notice = document.getElementById("made-secret");
      const inJson = ["python", "task"].includes(editor.elements.kind.value);
      notice.querySelector("code").textContent = inJson ? JSON.stringify({ secret: name }) : `{secret: ${name}}`;
      notice.hidden = false;
    },
  };

  async function exchange(options) {
    dialog.inert = true;
    const response = await fetch(opener.dataset.from, { ...options, headers: { "X-Refresh": "1" } }).catch(() => null);
    dialog.inert = false;
    if (!response?.ok || response.redirected) return alert(dialog.dataset.failure);
    if (response.status === 201) {
      const { name, warnings } = await response.json();
      dialog.close();
      uses[opener.dataset.make](name);
      if (warnings.length) alert(warnings.join("\n"));
    } else {
      dialog.innerHTML = await response.text();
      if (!dialog.open) dialog.showModal();
      dialog.querySelector("[aria-invalid], input:not([type=hidden])").focus();
    }
  }

  editor.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-make]");
    if (!button) return;
    opener = button;
    exchange({});
  });
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    exchange({ method: "POST", body: new FormData(event.target) });
  });
  dialog.addEventListener("click", ({ target }) => target.closest("[data-close]") && dialog.close());
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
})();
