import { card, dim, h, select } from "./dom.js";
import { AXES, current, link, load, update } from "./state.js";

const VIEWS = {
  changes: "Changes",
  overview: "Overview",
  operator: "Operator",
  compare: "Two revisions",
  versus: "Side by side",
};
const $ = (selector) => document.querySelector(selector);
const search = h("input", {
  id: "q",
  type: "search",
  placeholder: "Search (press /)",
  "aria-label": "Search",
  oninput: () => update({ q: search.value, limit: null }, { replace: true }),
});
let latestRender = 0;

function drawFrame(site, state) {
  document.documentElement.dataset.theme = state.theme ?? "";
  document.title = `${site.project}: ${VIEWS[state.view]}`;
  $("#project").textContent = site.project;
  const tab = ([view, name]) =>
    h("a", { id: `tab-${view}`, href: link(view), "aria-current": view === state.view && "page" }, name);
  $("nav").replaceChildren(...Object.entries(VIEWS).map(tab));
  if (document.activeElement !== search) search.value = state.q ?? "";
  for (const old of document.querySelectorAll("#filters select")) old.remove();
  for (const axis of AXES) {
    const values = new Set([...site.axes[axis], state[axis]].filter(Boolean));
    const options = [["", `any ${axis}`], ...[...values].map((value) => [value, value])];
    $("#filters").append(select(axis, axis, options, state[axis], (value) => update({ [axis]: value })));
  }
}

function emptyState(site) {
  return card("No results yet", dim("This command measures some revisions and publishes the results:"), h("pre", {}, site.track));
}

async function render() {
  const ticket = ++latestRender;
  const state = current();
  // asv's Atom feed links to #benchmark.name?parameters. Turn such a link into a search for that benchmark.
  if (!Object.hasOwn(VIEWS, state.view)) return location.replace(link("changes", { q: state.view, show: "all" }));
  const focused = document.activeElement.id;
  let content;
  try {
    const site = await load("site.json");
    drawFrame(site, state);
    const view = await import(`./views/${state.view}.js`);
    content = site.revisions.length ? await view.default(site, state) : emptyState(site);
  } catch (error) {
    content = card("This view could not be drawn", dim(error.message));
  }
  if (ticket !== latestRender) return;
  $("main").replaceChildren(h("div", {}, content));
  $("main").dataset.shown = location.hash;
  document.getElementById(focused)?.focus({ preventScroll: true });
}

$("#filters").append(search);
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#theme").addEventListener("click", () => {
  const theme = current().theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  update({ theme: theme === "dark" ? "light" : "dark" });
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", render);
render();
