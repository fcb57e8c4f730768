// The paper, in which each result leads to its measurements.

const FORMULAS = {
  value: "The mean of",
  spread: "The spread of",
  bound: "An end of the 95% interval of",
  difference: "The difference in",
  points: "The difference, in points, in",
  ratio: "The ratio of",
  percent: "The change, in percent, of",
  share: "The share of",
};

function paperTab(run) {
  const evidence = h("aside.card.evidence", empty("Choose a marked number to see where it comes from."));
  const element = h("div");
  let drawn;
  return {
    element,
    async update() {
      const key = JSON.stringify(run.paper);
      if (key === drawn) return;
      const paper = await run.ask(["paper"]);
      drawn = key;
      if (!paper) return fill(element, card("", empty("There is no paper yet.")));
      const line = (spans) => spans.map((span) => paperSpan(span, (found) => showEvidence(run, evidence, found)));
      const findings = paper.findings.map((each) => h(`p.${each.severity === "error" ? "bad" : "quiet"}`, `${each.severity}: ${each.message} `, h("q", each.sentence)));
      const pdf = IS_LIVE && h("a.pdf", { href: `runs/${encodeURIComponent(run.id)}/paper.pdf` }, "PDF");
      const article = h("article.card", pdf, paper.blocks.map((block) => paperBlock(block, line)));
      const notes = [
        !run.paper.is_current && "This paper was written before the latest nodes. `ari-hpc paper` writes it again.",
        paper.is_edited && "It was edited after the PDF was made. `ari-hpc paper --typeset` makes that again.",
      ];
      fill(element, notes.map((note) => note && card("", h("p.bad", note))), findings.length > 0 && card("The gate's findings", findings), h("div.reading", article, evidence));
    },
  };
}

function paperBlock({ kind, level, lines, rows, text }, line) {
  if (kind === "heading") return h(`h${level + 1}`, line(lines[0]));
  if (kind === "list") return h("ul", lines.map((each) => h("li", line(each))));
  if (kind === "code") return text.startsWith("--- ") ? diffBlock(text) : h("pre", text);
  const caption = lines.length > 0 && h("figcaption", line(lines[0]));
  if (kind === "figure") return h("figure", text && h("img", { src: text, alt: caption.textContent }), caption);
  if (kind === "table") return h("figure", caption, table(rows[0].map(line), rows.slice(1).map((row) => row.map(line))));
  return lines.map((each) => h(kind === "quote" ? "blockquote" : "p", line(each)));
}

function paperSpan({ text, style, evidence }, onChoose) {
  if (!evidence) {
    return style === "plain" ? text : style === "cite" ? h("cite", `[${text}]`) : h(style, text);
  }
  const choose = ({ target }) => {
    for (const each of document.querySelectorAll(".number")) each.ariaPressed = each === target;
    onChoose(evidence).catch((error) => tell(error.message, true));
  };
  return h("button.number", { onclick: choose }, text);
}

async function showEvidence(run, panel, { text, formula, metric, nodes, value }) {
  const details = await Promise.all(nodes.map((id) => run.ask(["nodes", id])));
  const repeats = (title, taken) => taken?.length > 0 &&
    table(["seed", title], taken.map(({ seed, values }) => [`${seed}`, metric.split(" against ").map((name) => shown(values[name])).join("; ")]));
  const close = h("button.close", { onclick: () => panel.classList.remove("chosen"), ariaLabel: "Close" }, "×");
  panel.classList.add("chosen");
  fill(panel, close, h("h2", text),
    h("p", `${FORMULAS[formula]} `, h("code", metric), ` for ${nodes.join(" against ")} is ${shown(value)}.`),
    details.map((node, at) => [
      h("h4", nodeLink(run, nodes[at])),
      node ? [repeats("measured again", node.confirmation?.repeats), repeats("in the search", node.repeats)] : empty(NOT_BUILT_IN),
    ]));
}
