// The job editor: triggers with their previews, and lists to put in order.
(() => {
  const form = document.getElementById("editor");
  const all = (selector, within = form) => [...within.querySelectorAll(selector)];

  function showClosedDayChoices() {
    for (const part of all("[data-with-calendar]")) {
      part.hidden = !form.elements[`${part.closest("[data-trigger]").dataset.trigger}-calendar`].value;
    }
  }

  const previews = new WeakMap();

  function previewSoon(trigger) {
    const prefix = trigger.dataset.trigger;
    const panel = trigger.querySelector(".preview");
    const turn = setTimeout(async () => {
      if (previews.get(trigger) !== turn) return;
      const rule = form.elements[`${prefix}-rule`].value;
      if (!form.elements[`${prefix}-${rule}`]?.value.trim()) return panel.replaceChildren();
      const body = new FormData(form);
      body.set("prefix", prefix);
      const response = await fetch(form.dataset.preview, { method: "POST", body, headers: { "X-Refresh": "1" } }).catch(() => null);
      const html = response?.ok && !response.redirected ? await response.text() : "";
      if (previews.get(trigger) === turn) panel.innerHTML = html;
    }, 150);
    previews.set(trigger, turn);
  }

  function addTrigger() {
    const total = form.elements["triggers-TOTAL_FORMS"];
    const html = document.getElementById("new-trigger").innerHTML.replaceAll("__prefix__", total.value++);
    const triggers = document.getElementById("triggers");
    triggers.insertAdjacentHTML("beforeend", html);
    form.dispatchEvent(new Event("input", { bubbles: true }));
    triggers.lastElementChild.querySelector("[name$=-cron]").focus();
  }

  function removeTrigger(trigger) {
    form.elements[`${trigger.dataset.trigger}-DELETE`].checked = trigger.hidden = true;
    document.getElementById("add-trigger").focus();
  }

  function order(widget) {
    const [field, list, input] = ["textarea", "ol", "input"].map((tag) => widget.querySelector(tag));
    const names = () => all("b", list).map((label) => label.textContent);
    let dragged;

    function store() {
      field.value = names().join("\n");
      field.dispatchEvent(new Event("change", { bubbles: true }));
    }

    function add(name) {
      if (!name || names().includes(name)) return;
      const item = widget.querySelector("template").content.firstElementChild.cloneNode(true);
      item.querySelector("b").textContent = name;
      item.querySelector("small").textContent = [...input.list.options].find((one) => one.value === name)?.label ?? "";
      list.append(item);
    }

    function addTyped() {
      add(input.value.trim());
      input.value = "";
      store();
    }

    field.hidden = true;
    list.replaceChildren(); // A restored draft has its items already.
    field.value.split("\n").forEach((line) => add(line.trim()));
    input.nextElementSibling.addEventListener("click", addTyped);
    form.addEventListener("submit", addTyped);
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      addTyped();
    });
    list.addEventListener("click", ({ target }) => {
      const button = target.closest("[data-move]");
      if (!button) return;
      const item = button.closest("li");
      if (button.dataset.move === "-1") item.previousElementSibling?.before(item);
      else if (button.dataset.move === "1") item.nextElementSibling?.after(item);
      else item.remove();
      (item.isConnected ? button : input).focus();
      store();
    });
    list.addEventListener("dragstart", ({ target }) => (dragged = target).classList.add("dragged"));
    list.addEventListener("dragend", () => {
      dragged.classList.remove("dragged");
      dragged = null;
    });
    list.addEventListener("dragover", (event) => {
      const over = event.target.closest("li");
      if (!dragged) return;
      event.preventDefault();
      if (!over || over === dragged) return;
      if (over.compareDocumentPosition(dragged) & Node.DOCUMENT_POSITION_FOLLOWING) over.before(dragged);
      else over.after(dragged);
      store();
    });
  }

  form.addEventListener("input", ({ target }) => {
    showClosedDayChoices();
    const trigger = target.closest("[data-trigger]");
    if (trigger) previewSoon(trigger);
  });
  form.addEventListener("click", ({ target }) => {
    if (target.closest("#add-trigger")) addTrigger();
    if (target.closest("[data-remove-trigger]")) removeTrigger(target.closest("[data-trigger]"));
  });
  form.addEventListener("unpacked", ({ target }) => all("[data-ordered]", target).forEach(order));

  showClosedDayChoices();
  all("[data-trigger]").forEach(previewSoon);
  all("[data-ordered]").forEach(order);
})();
