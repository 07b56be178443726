// Previews and imports without leaving the page, since a browser forgets the chosen file on the way.
document.getElementById("import").addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new FormData(event.target, event.submitter);
  const [verdicts, stale] = ["verdicts", "stale"].map((id) => document.getElementById(id));
  verdicts.replaceChildren(document.createElement("progress"));
  event.target.inert = true;
  try {
    const response = await fetch(location.href, { method: "POST", body, redirect: "manual" });
    if (response.type === "opaqueredirect") return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    verdicts.replaceChildren(...page.getElementById("verdicts").children);
    verdicts.scrollIntoView({ block: "nearest" });
    stale.hidden = true;
    if (verdicts.querySelector(".banner.good")) event.target.dispatchEvent(new Event("saved", { bubbles: true }));
  } catch {
    verdicts.replaceChildren();
    stale.hidden = false;
  } finally {
    event.target.inert = false;
  }
});

// Unfold's script would write the chosen file's name into the nearest text field, which is the encoding.
document.addEventListener("change", (event) => event.target.type === "file" && event.stopPropagation(), true);
