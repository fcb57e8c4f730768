// One node, and two side by side.

const NOT_BUILT_IN = "A report holds only the 200 nodes of most interest. `ari-hpc web` shows all.";

class NodePanel {
  element = h("section.card.node");
  wantedOpen = new Map();

  constructor(run) {
    this.run = run;
  }

  // Drawn again only if it has changed, so that what is being read stays where it is.
  async show(id) {
    const row = this.run.nodes.get(id);
    if (!row) {
      this.key = this.drawn = null;
      return fill(this.element, empty(id ? `There is no ${id}.` : "No node has begun."));
    }
    const key = JSON.stringify([row, this.run.status.verdict, this.run.status.state, this.run.forbidden]);
    if (key === this.key && row.kind !== "running") return;
    const node = await this.run.ask(["nodes", id]).catch((error) => {
      this.key = this.drawn = null;
      fill(this.element, h("h2", id)); // or another node's buttons would stay
      throw error;
    });
    this.key = key;
    const drawn = JSON.stringify([key, node]);
    if (drawn === this.drawn) return;
    this.drawn = drawn;
    fill(this.element, node ? nodeParts(this.run, node) : [h("h2", id), empty(NOT_BUILT_IN)]);
    for (const details of this.element.querySelectorAll("details")) {
      const title = details.firstChild.textContent;
      details.open = this.wantedOpen.get(title) ?? details.open;
      details.firstChild.onclick = () => void this.wantedOpen.set(title, !details.open);
    }
  }
}

function nodeParts(run, node) {
  const other = node.parent ?? run.status.best?.node_id;
  const memory = node.memory.map(([kind, source, text]) => [h("h4", `${kind}, by the ${source}`), h("pre", text)]);
  return [
    h("h2", node.id, badge(node.kind), node.id === run.status.best?.node_id && badge("best")),
    h("p.quiet", node.label, node.parent && [" from ", nodeLink(run, node.parent)]),
    h("p.direction", node.direction ?? "Its direction is being planned."),
    h("p.actions", other && node.facts && link([run.id, "compare", other, node.id], "Compare"), nodeControls(run, node)),
    node.confirmation?.cause && h("p.bad", `It did not hold when measured again: ${node.confirmation.cause}`),
    node.facts && [
      fold("Measurements", true, measurementTable(node)),
      Object.keys(node.scores).length > 0 && fold("Scores", false, scoreBars(node.scores)),
      fold("Diff", true, diffBlock(node.diff)),
      fold("Report", node.kind === "failed", facts(node.facts)),
    ],
    fold("Trace", !node.facts, node.trace.length ? node.trace.map(([who, text]) => [h("h4", who), h("pre", text)]) : empty("None.")),
    fold("Memory", false, memory.length ? memory : empty("None.")),
  ];
}

function measurementTable(node) {
  const again = node.confirmation?.estimates ?? {};
  const interval = (each) => each && `${shown(each.mean)}${each.low < each.high ? ` (${shown(each.low)} to ${shown(each.high)})` : ""}`;
  const rows = Object.entries(node.measurements).map(([name, value]) =>
    [name, shown(value), ...(node.confirmation ? [interval(Object.hasOwn(again, name) && again[name])] : [])]);
  const headings = ["", `in the search (n = ${node.repeats.length})`, ...(node.confirmation ? ["measured again (95%)"] : [])];
  return rows.length ? table(headings, rows) : empty("None.");
}

const scoreBars = (scores) =>
  facts(Object.entries(scores).map(([axis, value]) => [axis, [h("progress", { value }), ` ${value.toFixed(2)}`]]));

function diffBlock(diff) {
  const kindOf = (line) => (/^(\+\+\+ |--- |@@)/.test(line) ? "quiet" : { "+": "added", "-": "removed" }[line[0]] ?? "");
  if (!diff) return empty("No file differs.");
  return h("pre.diff", diff.trimEnd().split("\n").map((line) => h(`div.${kindOf(line)}`, line || " ")));
}

function compareTab(run) {
  const element = h("div");
  let drawn;
  return {
    element,
    async update([first = "node_0000", second = run.status.best?.node_id ?? first]) {
      const ids = [first, second];
      const key = JSON.stringify(ids.map((id) => run.nodes.get(id)));
      if (key === drawn) return;
      const nodes = await Promise.all(ids.map((id) => run.nodes.has(id) && run.ask(["nodes", id])));
      const areDone = nodes.every((node) => node?.facts);
      const between = areDone && (nodes[1].parent === first ? nodes[1] : await run.ask(["diff", ...ids]));
      drawn = key;
      fill(element, card("", comparePicker(run, ids)), areDone ? comparison(run, nodes, between) : empty("Choose two nodes that have finished."));
    },
  };
}

function comparePicker(run, ids) {
  const inputs = ids.map((id, at) => h("input", { type: "number", min: 0, required: true, value: Number(id.slice(5)), ariaLabel: ["First node", "Second node"][at] }));
  const go = () => (location.hash = address([run.id, "compare", ...inputs.map((input) => `node_${input.value.padStart(4, "0")}`)]));
  return form(go, "Node ", inputs[0], " against node ", inputs[1], h("button", "Compare"));
}

function comparison(run, nodes, between) {
  const rows = ["measurements", "scores"].flatMap((part) => {
    const [a, b] = nodes.map((node) => new Map(Object.entries(node[part])));
    return [...new Set([...a.keys(), ...b.keys()])].map((name) => {
      const ratio = [a, b].every((each) => typeof each.get(name) === "number") && b.get(name) / a.get(name);
      return [name, shown(a.get(name)), shown(b.get(name)), Number.isFinite(ratio) ? `${d3.format(".3~r")(ratio)}×` : ""];
    });
  });
  const side = (node) => card([nodeLink(run, node.id), badge(node.kind)], h("p.direction", node.direction), fold("What it changed", !between, diffBlock(node.diff)));
  return [
    card("As measured in the search", table(["", nodes[0].id, nodes[1].id, "ratio"], rows)),
    h("div.halves", nodes.map(side)),
    between && card(`From ${nodes[0].id} to ${nodes[1].id}`, diffBlock(between.diff)),
  ];
}
