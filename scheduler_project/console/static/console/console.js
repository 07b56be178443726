// What every screen shares: the viewer's zone, refreshing, selection, menus and live output.
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));
  const ticked = () => all("[form=bulk]:checked");

  // The server words every time, so it must be told the zone. The login page has usually done that already.
  const zoneCookie = `agenda_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
  const zoneIsKnown = () => document.cookie.split("; ").includes(zoneCookie);
  const zoneWasKnown = zoneIsKnown();
  document.cookie = `${zoneCookie}; path=/; max-age=31536000; samesite=lax`;

  const ANSWER_TIMEOUT = 20;

  async function get(url) {
    const signal = AbortSignal.timeout(ANSWER_TIMEOUT * 1000);
    const response = await fetch(url, { headers: { "X-Refresh": "1" }, redirect: "manual", signal });
    // The sign-in has ended, or what the page shows was renamed, deleted or closed to this user. Loading it says which.
    if (response.type === "opaqueredirect" || [403, 404].includes(response.status)) {
      location.reload();
      await sleep(ANSWER_TIMEOUT); // This page runs on until the next has come, and must not ask again meanwhile.
    }
    if (!response.ok) throw new Error(response.status);
    return response;
  }

  const isSelected = (region) => !getSelection().isCollapsed && getSelection().containsNode(region, true);
  const isTypedIn = (region) => all("textarea", region).some((field) => field.value !== field.defaultValue);
  const isInUse = (region) =>
    region.querySelector(":focus-visible, select:focus, :active, .menu[open], [form=bulk]:checked") ||
    isSelected(region) ||
    isTypedIn(region);

  // A part that scrolls by itself stays where it was scrolled to, if it has an id.
  function replace(region, next) {
    const places = all(".scrolls[id]", region).map((part) => [part.id, part.scrollLeft, part.scrollTop]);
    region.replaceWith(next);
    for (const [id, left, top] of places) document.getElementById(id)?.scrollTo(left, top);
  }

  function scrollWithin(part) {
    const { clientWidth, clientHeight } = part.closest(".scrolls");
    part.closest(".scrolls").scrollTo(part.offsetLeft - (clientWidth - part.offsetWidth) / 2, part.offsetTop - clientHeight / 2);
  }

  async function keepFresh(main) {
    while (main.dataset.refresh) {
      await sleep(main.dataset.refresh);
      if (document.hidden) continue;
      try {
        const fresh = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
        // Regions nest, so that the parts of one that is in use stay true.
        const regions = all("[data-live]");
        const idle = regions.filter((region) => !isInUse(region));
        const newer = (region) => {
          const next = region.isConnected && fresh.getElementById(region.id);
          return next && shown(next) !== shown(region) ? next : null;
        };
        for (const region of idle) {
          const next = newer(region);
          if (next) replace(region, next.cloneNode(true));
        }
        // By its words: opening a menu or ticking a box changes the markup, and makes nothing untrue.
        const isBehind = (region) => (newer(region) ?? region).textContent !== region.textContent;
        document.getElementById("held-back").hidden = !regions.some(isBehind);
        // A region that was passed over still needs its turn.
        if (idle.length === regions.length) main.dataset.refresh = fresh.querySelector("main").dataset.refresh;
        document.getElementById("stale").hidden = true;
      } catch {
        document.getElementById("stale").hidden = false;
      }
    }
  }

  // Each page has its own CSRF token and submission keys, which are no change.
  const shown = (region) => region.outerHTML.replace(/name="(csrfmiddlewaretoken|submission)" value="\w+"/g, "");

  async function follow(log) {
    let output = { position: log.dataset.position, complete: false };
    let { styled } = log.dataset;
    let took = 0;
    while (!output.complete) {
      // Styled output is drawn afresh each time, which costs the server more the longer it is.
      await sleep(Math.max(0.5, 4 * took));
      if (document.hidden || (styled && isSelected(log))) continue;
      try {
        const began = performance.now();
        output = await (await get(`${log.dataset.output}?position=${output.position}&styled=${styled}`)).json();
        took = (performance.now() - began) / 1000;
      } catch {
        await sleep(3);
        continue;
      }
      const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
      if ("html" in output) [log.innerHTML, styled] = [output.html, "1"];
      else if (output.text) log.append(output.text);
      if (atEnd) log.scrollTop = log.scrollHeight;
    }
  }

  async function suggest(input) {
    const typed = input.value;
    const address = new URL(input.list.dataset.from, location.href);
    address.searchParams.set("q", typed);
    const { names } = await (await get(address)).json();
    if (input.value === typed) input.list.replaceChildren(...names.map((name) => new Option("", name)));
  }

  // A part with data-for shows while the field that its data-switch names has one of those values.
  function showWhatApplies() {
    for (const part of all("[data-for]")) {
      const chosen = part.closest("form").elements[part.closest("[data-switch]").dataset.switch].value;
      part.hidden = !part.dataset.for.split(" ").includes(chosen);
    }
  }

  document.addEventListener("submit", (event) => {
    const question = event.submitter?.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-tick-all]")) all("[form=bulk]").forEach((box) => (box.checked = target.checked));
    if (target.matches("[data-tick-all], [form=bulk]")) {
      document.getElementById("bulk").hidden = !ticked().length;
      document.querySelector("[data-ticked]").textContent = ticked().length;
    }
    if (target.matches("[data-submit-on-change] select")) target.form.requestSubmit();
  });

  document.addEventListener("input", ({ target }) => {
    showWhatApplies();
    if (target.list?.dataset.from) suggest(target).catch(() => {});
    // What is confirmed must be what was previewed.
    target.closest("[data-previewed]")?.querySelector("[data-preview-result]")?.remove();
  });

  document.addEventListener("click", ({ target }) => {
    all(".menu[open]").forEach((menu) => (menu.open = menu.contains(target)));
    const side = document.getElementById("side");
    if (target.closest("[data-menu]") && side.classList.toggle("open")) side.querySelector("a").focus();
    else if (!side?.contains(target)) side?.classList.remove("open");
  });

  // In a graph of steps, the lines of the one that is pointed at stand out.
  document.addEventListener("mouseover", ({ target }) => {
    document.querySelector(".graph .pointed")?.setAttribute("d", target.closest("[data-links]")?.dataset.links ?? "");
  });

  document.addEventListener("keydown", (event) => {
    // Enter on a row's box would press the first of the bulk buttons, which runs the jobs.
    if (event.key === "Enter" && event.target.matches("[form=bulk]")) event.preventDefault();
    if (event.key !== "Escape") return;
    all(".menu[open]").forEach((menu) => (menu.open = false));
    document.getElementById("side")?.classList.remove("open");
  });

  document.addEventListener("DOMContentLoaded", () => {
    const main = document.querySelector("main[data-refresh]");
    if (!main) return;
    if (!zoneWasKnown && zoneIsKnown()) return location.reload();
    showWhatApplies();
    keepFresh(main);
    all(".output").forEach((log) => requestAnimationFrame(() => (log.scrollTop = log.scrollHeight)));
    // Where the grid does not fit, it opens at its newest cells.
    all(".scrolls:has(.timegrid)").forEach((card) => requestAnimationFrame(() => (card.scrollLeft = card.scrollWidth)));
    all("[data-scroll-to]").forEach((part) => requestAnimationFrame(() => scrollWithin(part)));
    all("[data-output]").forEach(follow);
  });
})();
