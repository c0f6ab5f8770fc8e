import { loadSeries, loadSite, Republished } from "./data.js";
import { card, dim, h, select } from "./dom.js";
import { capital } from "./format.js";
import { hasLanding } from "./parts.js";
import { AXES, changed, cleared, current, FILTERS, link, NotOnSite, update } from "./state.js";
import changes from "./views/changes.js";
import compare from "./views/compare.js";
import operator from "./views/operator.js";
import overview from "./views/overview.js";
import versus from "./views/versus.js";

const VIEWS = { changes, overview, operator, compare, versus };
const ASV_PAGES = { "": "overview", summarylist: "overview", regressions: "changes" };
const $ = (selector) => document.querySelector(selector);
const search = h("input", {
  id: "q",
  type: "search",
  placeholder: "Search (press /)",
  "aria-label": "Search",
  // One search is one step for the Back button.
  oninput: () => update({ q: search.value, limit: null }, { replace: Boolean(current().q) }),
});
let latestRender = 0;
let shownPlace;

function drawFrame(site, state) {
  const titles = { changes: "Changes", overview: "Overview", operator: capital(site.noun), compare: "Two revisions", versus: "Side by side" };
  if (site.noun !== "operator" && state.view !== "versus") delete titles.versus;
  document.title = `${site.title}: ${state.name ?? titles[state.view]}`;
  $("#project").textContent = site.title;
  $("#landing").hidden = !hasLanding(site);
  const tab = ([view, name]) => h("a", { id: `tab-${view}`, href: link(view), "aria-current": view === state.view && "page" }, name);
  $("nav").replaceChildren(...Object.entries(titles).map(tab));
  const filter = ([axis, name]) => {
    const values = [...new Set([...site.axes[axis], state[axis]].filter(Boolean))];
    const options = [["", `any ${name}`], ...values.map((value) => [value, axis === "threads" ? `${value} threads` : value])];
    return (values.length > 1 || state[axis]) && select(axis, name, options, state[axis], (value) => update({ [axis]: value, limit: null }));
  };
  const clear = FILTERS.some((key) => state[key]) && h("a", { id: "clear", href: changed(cleared()) }, "Clear");
  $("#axes").replaceChildren(...[...Object.entries(AXES).map(filter), clear].filter(Boolean));
}

// asv's own links are #benchmark.name?p-parameter=value&machine=name, or lead to one of its pages.
async function addressForAsv(state) {
  const name = decodeURIComponent(state.view).replace(/^\//, "");
  if (Object.hasOwn(ASV_PAGES, name)) return link(ASV_PAGES[name]);
  const own = (await loadSeries()).all.filter((one) => one.name.split("(")[0] === name);
  if (own.length === 0) throw new NotOnSite(`This site has no view or benchmark named “${name}”.`);
  const values = Object.entries(state).flatMap(([key, value]) => (key.startsWith("p-") ? [value] : []));
  const [first] = own.filter((one) => values.every((value) => one.name.slice(name.length).split(/^\(|\)$|, /).join("\n").includes(`\n${value}\n`)));
  return link("operator", { name: own[0].operator, case: (first ?? own[0]).name, at: state.commits?.split("-").at(-1).slice(0, 40) || null });
}

function failure(error) {
  if (error instanceof Republished) {
    return card("This site has been published again", h("p", {}, "Reload the page to see the new results. Your place is kept."), h("button", { onclick: () => location.reload() }, "Reload"));
  }
  if (error instanceof NotOnSite) {
    return card("Not found", h("p", {}, error.message), h("a", { href: error.key ? changed({ [error.key]: null }) : link("changes") }, error.key ? "Go on without it" : "Go to the changes"));
  }
  return card("This view could not be drawn", dim(error.message), h("button", { id: "retry", onclick: render }, "Try again"));
}

async function contentFor(state) {
  const site = await loadSite();
  drawFrame(site, state);
  if (!Object.hasOwn(VIEWS, state.view)) return location.replace(await addressForAsv(state));
  const unknown = Object.keys(AXES).filter((axis) => state[axis] && !site.axes[axis].includes(state[axis]));
  const notices = unknown.map((axis) => h("p", { class: "notice" }, `Nothing on this site has the ${AXES[axis]} “${state[axis]}”.`));
  if (site.revisions.length) {
    // A view that leads on to another address gives nothing.
    const view = await VIEWS[state.view](site, state);
    return view && [notices, view];
  }
  return card("No results yet", dim("This command measures some revisions and publishes the results:"), h("pre", {}, site.track));
}

async function render() {
  const [ticket, state, focused] = [++latestRender, current(), document.activeElement.id];
  const [scroll, itemsBefore] = [history.state?.scroll, document.querySelectorAll("main .item").length];
  document.documentElement.dataset.theme = state.theme ?? "";
  if (search.value !== (state.q ?? "")) search.value = state.q ?? "";
  $("#loading").hidden = false;
  const content = await contentFor(state).catch(failure);
  if (ticket !== latestRender || !content) return;
  $("#loading").hidden = true;
  const place = JSON.stringify([state.view, state.name, state.step, state.case]);
  $("main").replaceChildren(h("div", {}, content));
  $("main").dataset.shown = location.hash;
  if (scroll != null || place !== shownPlace) scrollTo(0, scroll ?? 0);
  const firstNew = focused === "more" && document.querySelectorAll("main .item")[itemsBefore]?.querySelector("a, [tabindex]");
  const target = firstNew || document.getElementById(focused) || (shownPlace && document.activeElement === document.body && $("main"));
  if (target) target.focus({ preventScroll: true });
  shownPlace = place;
}

// A view is drawn after the browser would restore its place, so each entry of the history keeps its own.
history.scrollRestoration = "manual";
const keepPlace = () => $("main").dataset.shown === location.hash && history.replaceState({ scroll: scrollY }, "");
let scrolling;
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(keepPlace, 80);
});
addEventListener("click", keepPlace, { capture: true });
addEventListener("beforeunload", keepPlace);

$("#filters").prepend(search);
$("#filters").addEventListener("submit", (event) => event.preventDefault());
$("#theme").addEventListener("click", () => {
  const theme = current().theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  update({ theme: theme === "dark" ? "light" : "dark" }, { replace: true });
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
addEventListener("hashchange", render);
// A canvas keeps the colours that it was drawn in.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
render();
