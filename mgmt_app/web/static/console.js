// Pages work without this. It draws the charts, keeps live parts fresh, and shows that a page is on its way.

import { drawCharts } from "./charts.js";

const RETRY_SECONDS = 3;
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));
let paused = false;

const focusable = (part) => [...part.querySelectorAll("a, [tabindex]")];
// Many rows link to one host, so a link is known by its row too.
const nameOf = (element) => `${element.closest("tr")?.dataset.key} ${element.getAttribute("href") ?? element.getAttribute("aria-label")}`;

function replaceContent(part, html) {
  const before = focusable(part);
  const place = before.indexOf(document.activeElement);
  const onward = place < 0 ? [] : before.slice(place).map(nameOf);
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  part.innerHTML = html;
  part.querySelectorAll(".scroll").forEach((box, place) => box.scrollTo(...(scrolled[place] ?? [0, 0])));
  if (onward.length) {
    // Where its row has gone the focus moves on, and never back to the top.
    const after = focusable(part);
    const byName = new Map(after.map((each) => [nameOf(each), each]));
    (onward.map((name) => byName.get(name)).find(Boolean) ?? after.at(-1))?.focus({ preventScroll: true });
  }
}

function sayStale(part, reason) {
  part.querySelector(".waiting, .stale")?.remove();
  const notice = Object.assign(document.createElement("p"), { className: "notice bad stale", role: "alert" });
  notice.textContent = `This is not up to date: ${reason}. Trying again.`;
  part.prepend(notice);
}

async function keepFresh(part) {
  let shown = null;
  for (;;) {
    let seconds = Number(part.dataset.seconds);
    try {
      const response = await fetch(part.dataset.part);
      if (response.status === 401) return location.reload();
      if (!response.headers.get("Content-Type").startsWith("text/html")) {
        throw new Error((await response.json()).error);
      }
      const html = await response.text();
      if (html !== shown && !(paused && shown)) replaceContent(part, (shown = html));
    } catch (error) {
      const isOurs = error.constructor === Error;
      sayStale(part, isOurs ? error.message : "the console does not answer");
      shown = null;
      seconds = RETRY_SECONDS;
    }
    part.removeAttribute("aria-busy");
    if (!seconds) return;
    do await sleep(seconds);
    while (paused || document.hidden);
  }
}

function showLoading(isLoading) {
  document.querySelector(".loading-bar")?.toggleAttribute("hidden", !isLoading);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']:not([download])");
  const staysHere = link?.hash && link.pathname + link.search === location.pathname + location.search;
  if (link && !staysHere && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) showLoading(true);
});
addEventListener("submit", () => showLoading(true));
addEventListener("pageshow", () => showLoading(false));
addEventListener("keydown", (event) => event.key === "Escape" && showLoading(false));

// Empty filters would only clutter the address.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// On a phone the filters that are not set would fill the first screen.
document.querySelector(".unfold")?.form.classList.add("folded");
document.querySelector(".unfold")?.addEventListener("click", ({ target: { form } }) => {
  form.classList.remove("folded");
  form.querySelector(".field:not(.set) :is(input, select)")?.focus();
});

document.querySelector("#pause")?.addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
});

document.querySelectorAll("[data-part]").forEach(keepFresh);
drawCharts();
