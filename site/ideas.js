// The goal, the hypotheses, and which claims have evidence.

function ideasTab(run) {
  const element = h("div");
  let drawn;
  return {
    element,
    update() {
      const ideas = run.ideas.map((idea, number) => ideaCard(run, idea, number));
      const parts = h("div",
        card("The goal", h("p.direction", run.goal), run.hints.map((hint) => h("p.direction", h("b", "Hint: "), hint))),
        card("Claims", claimTable(run)),
        ideas.length ? h("div.halves", ideas) : card("Ideas", empty("This run has none.")));
      if (parts.textContent !== drawn) fill(element, parts);
      drawn = parts.textContent;
    },
  };
}

function claimTable(run) {
  const rows = run.status.claims.map(({ claim, required_evidence, node_id, missing }) =>
    [claim, required_evidence.join(", "), node_id ? nodeLink(run, node_id) : h("span.bad", `lacks ${missing.join(", ")}`)]);
  return rows.length ? table(["claim", "needs", "evidence"], rows) : empty("The contract makes none.");
}

function ideaCard(run, idea, number) {
  const count = d3.sum(run.nodes.values(), (node) => node.idea === number);
  const best = run.ranked.find((node) => node.idea === number);
  const rows = [
    ...Object.entries(idea.experiment_plan).map(([part, items]) => [part, items.join("; ")]),
    ["critiques", idea.critiques.join(" ")],
    ["reviewed as", idea.score?.toFixed(2)],
    ["nodes", count && [`${count}`, best && ["; the best is ", nodeLink(run, best.id), ` (${shown(best.score)})`]]],
  ];
  return card([idea.title, run.pursued.includes(number) && badge("pursued")], h("p", idea.hypothesis), facts(rows.filter(([, value]) => value)));
}
