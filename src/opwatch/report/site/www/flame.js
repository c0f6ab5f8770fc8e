// Draws the boxes of report/flame_graph.py. It imports nothing, because a comparison's page holds a copy of it.

const LEGEND = "Callers are above, and width is time. Orange was added and blue was saved, strongest where a function itself changed most. A dashed top skips callers. Choose a box to zoom.";

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export function flameGraph(boxes) {
  const readout = element("figcaption", "");
  const buttons = boxes.map((box) => element("button", box.indirect ? "indirect" : "", element("b", "", box.change), box.name));
  const graph = element("div", "boxes", ...buttons);
  // A box's callees follow it, so the next box that is no deeper ends them.
  const holds = (outer, inner) => outer <= inner && boxes.slice(outer + 1, inner + 1).every((box) => box.row > boxes[outer].row);

  function describe(chosen) {
    const { name, place, times } = boxes[chosen];
    readout.replaceChildren(element("strong", "", name), " ", element("span", "dim", place), element("div", "", times));
    // The graph is one stop for the Tab key, and the arrows move within it.
    buttons.forEach((button, at) => (button.tabIndex = at === chosen ? 0 : -1));
  }

  function zoom(chosen) {
    const { left, width } = boxes[chosen];
    buttons.forEach((button, at) => {
      const isCaller = holds(at, chosen);
      button.hidden = !isCaller && !holds(chosen, at);
      button.style.left = isCaller ? 0 : `${(100 * (boxes[at].left - left)) / width}%`;
      button.style.width = isCaller ? "100%" : `${(100 * boxes[at].width) / width}%`;
    });
    describe(chosen);
  }

  function move(event, from) {
    const { row } = boxes[from];
    const shown = [...boxes.keys()].filter((at) => !buttons[at].hidden);
    const to = {
      ArrowLeft: shown.findLast((at) => at < from && boxes[at].row === row),
      ArrowRight: shown.find((at) => at > from && boxes[at].row === row),
      ArrowUp: shown.findLast((at) => at < from && boxes[at].row < row),
      ArrowDown: shown.find((at) => at > from && holds(from, at)),
    };
    if (!Object.hasOwn(to, event.key)) return;
    event.preventDefault();
    buttons[to[event.key]]?.focus();
  }

  buttons.forEach((button, at) => {
    const { row, heat, name, times } = boxes[at];
    button.style.setProperty("--row", row);
    button.style.setProperty("--heat", `var(--${heat < 0 ? "saved" : "added"}) ${100 * Math.abs(heat)}%`);
    Object.assign(button, { ariaLabel: `${name}: ${times}`, onmousemove: () => describe(at), onfocus: () => describe(at), onclick: () => zoom(at), onkeydown: (event) => move(event, at) });
  });
  graph.style.setProperty("--rows", 1 + Math.max(...boxes.map((box) => box.row)));
  zoom(0);
  describe(boxes.findIndex((box) => box.leads));
  return element("figure", "flame", element("p", "dim", LEGEND), graph, readout);
}
