import { card, dim, h, select, table } from "../dom.js";
import { count, groupBy } from "../format.js";
import { changeRow, paged, stepTitle } from "../parts.js";
import { AXES, link, load, matcher, update } from "../state.js";

const ROWS_FOR_EACH_STEP = 5;
const isRegression = (change) => change.verdict !== "faster";
const SHOWN = {
  "": ["regressions and speed-ups", (change) => !change.accepted],
  open: ["regressions still present", (change) => !change.accepted && isRegression(change) && change.undone_at == null && !change.gone && !change.ended],
  faster: ["speed-ups", (change) => !isRegression(change)],
  confirmed: ["confirmed", (change) => !change.accepted && change.confirmed],
  accepted: ["accepted", (change) => change.accepted],
  all: ["everything", () => true],
};

export default async function changes(site, state) {
  const show = Object.hasOwn(SHOWN, state.show ?? "") ? (state.show ?? "") : "";
  const wantsAll = ["q", "show", "limit", "step", ...AXES].some((key) => state[key]);
  const all = wantsAll && site.total > site.changes.length ? await load("changes.json") : site.changes;
  const matches = matcher(state);
  const listed = all.filter((change) => {
    const { name, subject } = site.revisions[change.commit];
    return SHOWN[show][1](change) && matches(change, `${name} ${subject}`);
  });
  const keyOf = (change) => `${site.revisions[change.after].label}..${site.revisions[change.commit].label}`;
  // The changes are already sorted by rank, and grouping keeps that order.
  const [steps, more] = paged([...groupBy(listed, keyOf)], state, 15);

  function step([key, own]) {
    const shown = state.step === key ? own : own.slice(0, ROWS_FOR_EACH_STEP);
    const rest = own.length - shown.length;
    const worse = own.filter(isRegression).length;
    const ends = { base: site.revisions[own[0].after].label, head: site.revisions[own[0].commit].label };
    return card(
      stepTitle(site, own[0]),
      dim(`${count(worse, "regression")}, ${count(own.length - worse, "speed-up")} · `, h("a", { href: link("compare", ends) }, "compare")),
      table([], shown.map((change) => changeRow(site, change))),
      rest > 0 && h("button", { onclick: () => update({ step: key }) }, `Show ${rest} more`),
    );
  }

  const options = Object.entries(SHOWN).map(([key, [text]]) => [key, text]);
  const muted = all.filter((change) => change.accepted).length;
  const partial = all.length < site.total;
  return [
    h(
      "div",
      { class: "controls" },
      select("show", "Show", options, show, (value) => update({ show: value })),
      h("span", { class: "dim" }, `${count(listed.length, "change")}${muted ? `, ${muted} accepted` : ""}`),
      partial && h("button", { onclick: () => update({ limit: 15 }) }, `Showing the largest changes. Load all ${site.total}`),
    ),
    steps.map(step),
    more,
    listed.length === 0 && dim(site.total ? "No change matches." : `No change was found in ${count(site.revisions.length, "revision")}.`),
  ];
}
