// The search tree, on a canvas so that ten thousand nodes stay smooth.

const MARGIN = 28;
const KINDS = {
  open: "may get children",
  retired: "retired",
  failed: "failed",
  sterile: "sterile",
  running: "running",
  pending: "pending",
};
// Without the end of the ramp that the background would swallow.
const scoreColour = (share) => d3.interpolateViridis(IS_DARK.matches ? 0.3 + 0.7 * share : 0.05 + 0.83 * share);

class TreeMap {
  transform = d3.zoomIdentity;
  places = [];

  constructor(run, onChoose) {
    this.run = run;
    this.canvas = h("canvas", { ariaLabel: "The search tree. The table below lists its best nodes." });
    this.tip = h("div.tip", { hidden: true });
    this.zoom = d3.zoom().scaleExtent([1, 2000]).on("zoom", ({ transform }) => {
      this.transform = transform;
      this.redraw();
    });
    d3.select(this.canvas)
      .call(this.zoom)
      .on("click", (event) => this.#nearest(event) && onChoose(this.#nearest(event).id))
      .on("pointermove pointerleave", (event) => this.#hover(event));
    const whole = () => d3.select(this.canvas).call(this.zoom.transform, d3.zoomIdentity);
    this.element = h("div.tree", this.canvas, this.tip, h("button", { onclick: whole }, "Fit"));
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  update() {
    const nodes = [...this.run.nodes.values()];
    if (!nodes.length) return;
    const root = d3.stratify().parentId((node) => node.parent)(nodes);
    this.places = d3.tree().separation((a, b) => (a.parent === b.parent ? 1 : 1.4))(root).descendants();
    this.leaves = root.leaves().length;
    this.depth = root.height;
    // By rank, so that one outlier does not wash out the rest.
    const scores = [...new Set(this.run.ranked.map((node) => node.score))];
    const share = (at) => Math.round(32 * (1 - at / Math.max(scores.length - 1, 1))) / 32;
    this.colours = new Map(scores.map((score, at) => [score, scoreColour(share(at))]));
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.#draw();
    });
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const corners = [[0, 0], [width, height]];
    this.zoom.extent(corners).translateExtent(corners);
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    // Depth is stretched only until its levels lie well apart.
    const level = (height - 2 * MARGIN) / Math.max(this.depth, 1);
    const stretch = Math.min(this.transform.k, Math.max(60 / level, 1));
    const scrolled = this.transform.k > 1 ? this.transform.y / (this.transform.k - 1) : 0;
    for (const place of this.places) {
      place.left = this.transform.applyX(MARGIN + place.x * (width - 2 * MARGIN));
      place.top = (MARGIN + place.depth * level) * stretch + scrolled * (stretch - 1);
    }
    const room = (this.transform.k * width) / this.leaves;
    const size = Math.max(2, Math.min(8, room / 2.2, (level * stretch) / 3));
    const isSeen = (a, b = a) => Math.max(a.left, b.left) > -20 && Math.min(a.left, b.left) < width + 20;
    this.#drawEdges(pen, this.places.filter((p) => p.parent && isSeen(p, p.parent)), size);
    const seen = this.places.filter((place) => isSeen(place));
    this.#drawNodes(pen, seen, size);
    if (room > 64 && level * stretch > 36) this.#drawLabels(pen, seen, size);
  }

  #drawEdges(pen, children, size) {
    const onBest = children.filter((place) => this.run.lineage.has(place.id));
    const isCrowded = children.length > 1000; // curves and wide strokes cost many times more
    for (const [places, name, width] of [[children, "edge", 1], [onBest, "best", 1.5 + size / 5]]) {
      Object.assign(pen, { strokeStyle: colour(name), lineWidth: isCrowded && name === "edge" ? 0.4 : width });
      for (const { left, top, parent } of places) {
        const middle = (top + parent.top) / 2;
        pen.beginPath();
        pen.moveTo(parent.left, parent.top);
        if (isCrowded) pen.lineTo(left, top);
        else pen.bezierCurveTo(parent.left, middle, left, middle, left, top);
        pen.stroke();
      }
    }
  }

  #drawNodes(pen, places, size) {
    const palette = paletteNow();
    const [onBest, others] = [true, false].map((is) => places.filter((p) => this.run.lineage.has(p.id) === is));
    for (const { left, top, data } of others) {
      drawMark(pen, data.kind, left, top, size, this.colours.get(data.score), palette);
    }
    for (const { left, top, data } of onBest) {
      drawMark(pen, data.kind, left, top, Math.max(size, 4), this.colours.get(data.score), palette);
    }
    for (const [id, name] of [[this.run.status.best?.node_id, "best"], [this.chosen, "ink"]]) {
      const place = places.find((each) => each.id === id);
      if (!place) continue;
      Object.assign(pen, { strokeStyle: colour(name), lineWidth: 2 });
      pen.beginPath();
      pen.arc(place.left, place.top, Math.max(size, 4) + (name === "ink" ? 7 : 3.5), 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  #drawLabels(pen, places, size) {
    const look = { fillStyle: colour("quiet"), strokeStyle: colour("card"), lineWidth: 3 };
    Object.assign(pen, look, { font: "11px system-ui, sans-serif" });
    for (const { left, top, id } of places) {
      const words = [`${Number(id.slice(5))}`, left + size + 9, top + 4];
      pen.strokeText(...words);
      pen.fillText(...words);
    }
  }

  #nearest(event) {
    const [x, y] = d3.pointer(event);
    const distance = (place) => Math.hypot(place.left - x, place.top - y);
    const place = d3.least(this.places, distance);
    return place && distance(place) < 16 ? place : null;
  }

  #hover(event) {
    const place = event.type === "pointermove" && !event.buttons && this.#nearest(event);
    this.tip.hidden = !place;
    this.canvas.style.cursor = place ? "pointer" : "grab";
    if (!place) return;
    const { id, label, kind, score } = place.data;
    this.tip.textContent = `${id} · ${label} · ${score === null ? KINDS[kind] : shown(score)}`;
    const left = Math.min(place.left + 12, this.canvas.clientWidth - this.tip.offsetWidth - 4);
    Object.assign(this.tip.style, { left: `${left}px`, top: `${Math.max(place.top - 34, 0)}px` });
  }
}

const paletteNow = () =>
  Object.fromEntries(["card", "quiet", "bad", "accent"].map((name) => [name, colour(name)]));

// Kinds differ in shape as well as in colour.
function drawMark(pen, kind, x, y, size, scored, palette) {
  const own = { failed: palette.bad, running: palette.accent }[kind] ?? scored ?? palette.quiet;
  const isFilled = kind === "open" || kind === "running";
  const half = 0.7 * size;
  pen.strokeStyle = own;
  pen.fillStyle = isFilled ? own : palette.card;
  pen.lineWidth = Math.max(size / 3.2, 1);
  pen.beginPath();
  if (kind === "failed") {
    for (const side of [-half, half]) {
      pen.moveTo(x - half, y - side);
      pen.lineTo(x + half, y + side);
    }
  } else if (kind === "running") {
    for (const [dx, dy] of [[-half, -size], [size, 0], [-half, size]]) pen.lineTo(x + dx, y + dy);
  } else if (kind === "sterile") {
    pen.rect(x - half, y - half, 2 * half, 2 * half);
  } else {
    pen.arc(x, y, size * { open: 1, retired: 0.85, pending: 0.35 }[kind], 0, 2 * Math.PI);
  }
  pen.fill();
  if (!isFilled) pen.stroke();
}

function treeLegend(run) {
  const marks = Object.entries(KINDS).map(([kind, words]) => {
    const canvas = h("canvas", { width: 32, height: 32 });
    const isScored = kind === "open" || kind === "retired";
    drawMark(canvas.getContext("2d"), kind, 16, 16, 11, isScored ? scoreColour(0.55) : null, paletteNow());
    return h("span", canvas, words);
  });
  const ramp = h("i.ramp");
  ramp.style.background = `linear-gradient(to right, ${d3.range(0, 1.1, 0.25).map(scoreColour)})`;
  const ends = run.ranked.length > 1 && [shown(run.ranked.at(-1).score), ramp, shown(run.ranked[0].score)];
  return [h("span", h("i.lineage"), "best lineage"), marks, ends && h("span", `${run.score_name}: `, ends)];
}

function treeTab(run) {
  const map = new TreeMap(run, (id) => (location.hash = address([run.id, "tree", id])));
  const panel = new NodePanel(run);
  const [legend, leaders] = [h("div.legend"), h("div")];
  const left = h("div", card("", map.element, legend), card("The best so far", leaders));
  return {
    element: h("div.two", left, panel.element),
    map,
    update([id], isNew) {
      map.chosen = id ?? run.status.best?.node_id ?? run.nodes.keys().next().value;
      if (isNew) {
        map.update();
        fill(legend, treeLegend(run));
        const rows = run.ranked.slice(0, 8).map((n) => [nodeLink(run, n.id), n.label, shown(n.score)]);
        fill(leaders, rows.length ? table(["node", "label", `${run.score_name}, in the search`], rows) : empty("Nothing has a score yet."));
      }
      map.redraw();
      return panel.show(map.chosen);
    },
  };
}
