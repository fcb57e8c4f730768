// The best result against what it cost, the slots over time, and what is left of the budgets.

const MOST_DOTS = 1500;
const SPAN_KINDS = { queued: "waiting in the queue", idle: "idle", node: "running a node", lost: "attempt lost" };

function progressTab(run) {
  const [curves, slots, budgets] = [h("div.thirds"), h("div"), h("div")];
  let drawnAt = 0;
  return {
    element: h("div", card("The best result against its cost", curves), card("Slots", slots), card("Budgets and quota", budgets)),
    update(_, isNew) {
      fill(budgets, budgetTable(run));
      if (!isNew && run.now - drawnAt < 10) return;
      drawnAt = run.now;
      const width = slots.clientWidth;
      fill(curves, run.ranked.length ? bestCurves(run, width > 900 ? (width - 32) / 3 : width) : empty("Nothing has a score yet."));
      fill(slots, run.spans.size ? timeline(run, width) : empty("No task has been queued yet."));
    },
  };
}

function bestCurves(run, width) {
  const points = d3.sort(run.ranked, (node) => node.seconds);
  const isBetter = (a, b) => (run.less_is_better ? a < b : a > b);
  const records = [];
  for (const node of points) {
    if (!records.length || isBetter(node.score, records.at(-1).score)) records.push(node);
  }
  const steps = [...records, { ...points.at(-1), score: records.at(-1).score }];
  const every = Math.ceil(points.length / MOST_DOTS);
  const [low, high] = d3.extent(points, (node) => node.score);
  const time = duration(points.at(-1).seconds);
  const axes = [
    [`time (${time.name})`, (node) => node.seconds / time.size, undefined],
    ["tokens", (node) => node.tokens, (n) => d3.format("~s")(n)],
    ["core-hours", (node) => node.core_hours, undefined],
  ];
  const plots = axes.map(([label, x, tickFormat]) => Plot.plot({
    width,
    height: 240,
    marginLeft: 52,
    marginBottom: 36,
    x: { label, tickFormat, ticks: 4, zero: true },
    y: { label: run.score_name, grid: true, ticks: 5, nice: true, tickFormat: "~g", type: low > 0 && high / low > 30 ? "log" : "linear" },
    marks: [
      Plot.dot(points.filter((_, at) => at % every === 0), { x, y: "score", r: 2, fill: "var(--quiet)", opacity: 0.55 }),
      Plot.line(steps, { x, y: "score", curve: "step-after", stroke: "var(--best)", strokeWidth: 2 }),
      Plot.dot(records, { x, y: "score", r: 4, fill: "var(--best)", href: (n) => address([run.id, "tree", n.id]), title: (n) => `${n.id}: ${shown(n.score)}` }),
    ],
  }));
  return [plots, every > 1 && empty(`The grey dots are one node in ${every}.`)];
}

function timeline(run, width) {
  const spans = [...run.spans.values()];
  const slots = d3.max(spans, (span) => span.slot);
  const waits = spans.filter((span) => span.kind === "queued").map((span) => (span.end ?? run.now) - span.start);
  const isCrowded = spans.length > MOST_DOTS;
  const height = 46 + Math.min(Math.max(slots * 20, 40), 480);
  const time = duration(run.now - spans[0].start);
  const since = (moment) => (moment - spans[0].start) / time.size;
  const isNode = (span) => run.nodes.has(span.work);
  const plot = Plot.plot({
    width,
    height,
    marginLeft: 40,
    marginTop: 6,
    marginBottom: 36,
    x: { label: `time since the first task was queued (${time.name})` },
    y: { domain: d3.range(1, slots + 1), label: "slot", ticks: d3.ticks(1, slots, Math.min(slots, 10)).filter(Number.isInteger), padding: slots > 120 ? 0 : 0.15, round: false },
    color: { domain: Object.keys(SPAN_KINDS), range: Object.keys(SPAN_KINDS).map((kind) => `var(--${kind})`) },
    marks: [Plot.barX(isCrowded ? joined(spans, run.now, width) : spans, {
      x1: (span) => since(span.start),
      x2: (span) => since(span.end ?? run.now),
      y: "slot",
      fill: "kind",
      ...(isCrowded ? {} : { insetRight: 0.5, title: (span) => span.work || SPAN_KINDS[span.kind], href: (span) => (isNode(span) ? address([run.id, "tree", span.work]) : null) }),
    })],
  });
  const keys = Object.entries(SPAN_KINDS).map(([kind, words]) => h("span", h(`i.${kind}`), words));
  return [plot, h("div.legend", keys, h("span", `Median wait in the queue: ${duration(d3.median(waits) ?? 0).text}`))];
}

// Neighbours that lie less than a pixel apart become one bar.
function joined(spans, now, width) {
  const pixel = (now - spans[0].start) / width;
  const [bars, last] = [[], new Map()];
  for (const span of spans) {
    const before = last.get(span.slot);
    if (before?.kind === span.kind && span.start - before.end < pixel) before.end = span.end;
    else last.set(span.slot, bars[bars.push({ ...span }) - 1]);
  }
  return bars;
}

function budgetTable(run) {
  const wordings = {
    wall_seconds: ["wall time", (seconds) => duration(seconds).text],
    disk_bytes: ["disk", (bytes) => `${d3.format(".3~s")(bytes)}B`],
    core_hours: ["core-hours", d3.format(".3~r")],
    gpu_hours: ["GPU-hours", d3.format(".3~r")],
  };
  const tasks = { spent: run.status.tasks.running, budget: run.quota.tasks };
  const uses = [...Object.entries(run.usage), [`tasks at once${run.quota.set_by && ` (${run.quota.set_by})`}`, tasks]];
  return table(["", "used", "limit", "left", ""], uses.map(([key, { spent, budget }]) => {
    const [name, amount] = wordings[key] ?? [key, shown];
    if (budget === null) return [name, amount(spent), "none", "", ""];
    return [name, amount(spent), amount(budget), amount(Math.max(budget - spent, 0)), h("progress", { value: spent, max: budget })];
  }));
}
