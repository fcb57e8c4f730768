// Where the data comes from: the server, or in a report the page itself.

const BUILT_IN = JSON.parse(document.getElementById("built-in").textContent);
const IS_LIVE = BUILT_IN === null;

async function ask(route, order) {
  if (!IS_LIVE) {
    const answer = BUILT_IN.answers[route.join("/")];
    if (answer?.error) throw new Error(answer.error);
    return answer;
  }
  const options = order && { method: "POST", body: JSON.stringify(order) };
  const response = await fetch(route.map(encodeURIComponent).join("/"), options).catch(() => null);
  if (!response) throw new Error("The dashboard does not answer. Is it, or the ssh tunnel, down?");
  if (response.ok) return response.json();
  if (response.status === 400) throw new Error((await response.json()).error);
  if (response.status === 403) throw new Error("Open the address that `ari-hpc web` printed last.");
  throw new Error("The dashboard failed. Its terminal has the details.");
}

const NODE_COLUMNS = ["parent", "kind", "label", "score", "idea", "seconds", "tokens", "core_hours"];
const SPAN_COLUMNS = ["slot", "kind", "start", "end", "work"];

class Run {
  nodes = new Map();
  spans = new Map();

  constructor(id) {
    this.id = id;
  }

  ask(route, order) {
    return ask(["runs", this.id, ...route], order);
  }

  async refresh() {
    const { nodes, spans, ...rest } = await this.ask(IS_LIVE && this.seen ? ["since", this.seen] : []);
    const isNew = rest.seen !== this.seen;
    Object.assign(this, rest);
    if (!isNew) return;
    this.#merge(this.nodes, nodes, NODE_COLUMNS);
    this.#merge(this.spans, spans, SPAN_COLUMNS);
    const scored = [...this.nodes.values()].filter((node) => node.score !== null);
    this.ranked = d3.sort(scored, (node) => (this.less_is_better ? node.score : -node.score));
    this.lineage = new Set();
    for (let id = this.status.best?.node_id; id; id = this.nodes.get(id).parent) this.lineage.add(id);
  }

  #merge(records, rows, columns) {
    if (this.is_whole) records.clear();
    for (const [id, row] of Object.entries(rows)) {
      if (row) records.set(id, Object.fromEntries([["id", id], ...d3.zip(columns, row)]));
      else records.delete(id);
    }
  }
}
