// Chooses the view from the address, and keeps it up to date.

const POLL_MILLISECONDS = 1500;
const TABS = { tree: treeTab, progress: progressTab, compare: compareTab, ideas: ideasTab, paper: paperTab, grade: gradeTab };
const [header, main] = ["header", "main"].map((tag) => document.querySelector(tag));
let view, queue = Promise.resolve(), trouble;

// Fills it only if its words have changed, so that a selection or an open dialog survives.
function keep(element, key, content) {
  if (element.dataset.key !== key) fill(element, content());
  element.dataset.key = key;
}

function listView() {
  const runs = h("div");
  fill(header, h("div.title", h("h1", "ari-hpc")));
  fill(main, card("Runs", runs), card("Start a run", startForm()));
  document.title = "ari-hpc";
  return {
    async update() {
      const all = await ask(["runs"]);
      const rows = () => all.map((run) => [link([run.id], run.id), badge(run.state), run.nodes, run.best, run.goal]);
      keep(runs, JSON.stringify(all), () => (all.length ? table(["run", "state", "nodes", "best", "goal"], rows()) : empty("This workspace has none yet.")));
    },
  };
}

function runView(id) {
  const run = new Run(id);
  const [state, controls, summary, tabs] = [h("span"), h("div.actions"), h("div.summary"), h("nav")];
  let name, drawn;
  fill(header, h("div.title", h("h1", IS_LIVE && [link([], "Runs"), " / "], id), state, controls), summary, tabs);
  fill(main);
  document.title = id;
  return {
    id,
    forget: () => (drawn = null),
    async update([wanted, ...rest]) {
      await run.refresh();
      const { status } = run;
      keep(state, status.state, () => badge(status.state));
      keep(controls, `${isUnderWay(run)} ${status.state === "paused"}`, () => runControls(run));
      const rows = [...run.rows.filter(([key]) => IN_SUMMARY.includes(key)), ...(status.reason ? [["Note", status.reason]] : [])];
      keep(summary, JSON.stringify(rows), () => rows.map(([key, text]) => h("div", h("small", key), text)));
      wanted = Object.hasOwn(TABS, wanted) ? wanted : "tree";
      if (wanted !== name) {
        [name, drawn, this.tab] = [wanted, null, TABS[wanted](run)];
        fill(tabs, Object.keys(TABS).map((each) => h("a", { href: address([id, each]), ariaCurrent: each === name ? "page" : null }, each)));
        fill(main, this.tab.element);
      }
      const isNew = drawn !== run.seen;
      drawn = run.seen;
      await this.tab.update(rest, isNew);
    },
  };
}

const IN_SUMMARY = ["Nodes", "Tasks", "Waiting", "Baseline", "Best", "Verdict", "Grade"];

// One after the other, so that an old answer cannot overwrite a newer one.
function refresh() {
  return (queue = queue.then(async () => {
    try {
      const [given, ...rest] = location.hash.split("/").slice(1).map(decodeURIComponent);
      const id = IS_LIVE ? given || undefined : BUILT_IN.run;
      if (!view || view.id !== id) view = id ? runView(id) : listView();
      await view.update(rest);
      if (trouble) tell((trouble = ""));
    } catch (error) {
      tell((trouble = error.message), true);
    }
  }));
}

async function poll() {
  if (!document.hidden || !view) await refresh();
  if (IS_LIVE) setTimeout(poll, POLL_MILLISECONDS);
}

function redraw() {
  view?.forget?.();
  refresh();
}

addEventListener("hashchange", () => {
  tell("");
  refresh();
});
let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(redraw, 150);
});
IS_DARK.addEventListener("change", redraw);
poll();
