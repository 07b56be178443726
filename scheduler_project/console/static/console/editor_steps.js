// The job editor's list of steps. A step gets its fields when it is first opened: see forms/steps.py.
(() => {
  const [form, list, adder] = ["editor", "steps", "add-step"].map((id) => document.getElementById(id));
  const made = (template, prefix) => document.getElementById(template).innerHTML.replaceAll("steps-__prefix__", prefix);
  const fieldOf = (step, name) => step.querySelector(`[name=${step.dataset.step}-${name}]`);
  const nameOf = (step) => step.querySelector("summary b").textContent;

  function unpack(step) {
    const prefix = step.dataset.step;
    const packed = step.querySelector(`[name=${prefix}]`);
    if (!packed) return;
    const values = new URLSearchParams(packed.value);
    packed.outerHTML = made("step-fields", prefix);
    for (const field of step.querySelectorAll(`[name^=${prefix}-]`)) {
      const value = values.get(field.name.slice(prefix.length + 1));
      const [usual, fold] = [[field.value, field.checked].join(), field.closest(".fold")];
      if (field.type === "radio") field.checked = field.value === value;
      else if (field.type === "checkbox") field.checked = value !== null;
      else if (value !== null) field.value = value;
      if (fold && usual !== [field.value, field.checked].join()) fold.open = true;
    }
    for (const name of ["unpacked", "input"]) step.dispatchEvent(new Event(name, { bubbles: true }));
  }

  function summarise(step) {
    const kind = step.querySelector(`[name=${step.dataset.step}-kind]:checked`);
    step.querySelector("summary b").textContent = fieldOf(step, "name").value.trim();
    step.querySelector("summary .chip").textContent = kind?.closest("label").textContent.trim() ?? "";
    step.querySelector("summary small").textContent = fieldOf(step, "after").value.replaceAll("\n", ", ");
  }

  function suggestOthers(step) {
    const names = [...list.children].filter((other) => other !== step).map(nameOf).filter(Boolean);
    document.getElementById("step-names").replaceChildren(...names.map((name) => new Option("", name)));
  }

  function add() {
    const taken = [...list.children].map((step) => Number(step.dataset.step.split("-")[1]));
    list.insertAdjacentHTML("beforeend", made("new-step", `steps-${Math.max(-1, ...taken) + 1}`));
    const step = list.lastElementChild;
    unpack(step);
    step.querySelector("details").open = true;
    return step;
  }

  const keepToTheLimit = () => (adder.disabled = list.children.length >= list.dataset.most);

  list.addEventListener("toggle", ({ target }) => target.open && unpack(target.closest("[data-step]")), true);
  list.addEventListener("focusin", ({ target }) => target.list?.id === "step-names" && suggestOthers(target.closest("[data-step]")));
  for (const name of ["input", "change"]) list.addEventListener(name, ({ target }) => summarise(target.closest("[data-step]")));
  list.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-move-step], [data-remove-step]");
    if (!button) return;
    const step = button.closest("[data-step]");
    if (button.dataset.moveStep === "-1") step.previousElementSibling?.before(step);
    else if (button.dataset.moveStep === "1") step.nextElementSibling?.after(step);
    else step.remove();
    keepToTheLimit();
    (step.isConnected ? button : adder).focus({ preventScroll: !step.isConnected });
  });
  adder.addEventListener("click", () => {
    fieldOf(add(), "name").focus();
    keepToTheLimit();
  });
  form.addEventListener("change", ({ target }) => target.name === "kind" && target.value === "steps" && !list.children.length && add());

  keepToTheLimit();
  list.querySelector("[data-step]:has(.errorlist)")?.scrollIntoView();
})();
