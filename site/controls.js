// What can be done to runs. A report has none of it.

function form(onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(Object.fromEntries(new FormData(event.target)), event.target);
  };
  return h("form", { onsubmit }, children);
}

// Its controls are off until the answer is there, so that nothing is done twice.
async function act(control, route, order) {
  control.inert = true;
  tell("One moment…");
  try {
    const answer = await ask(route, order);
    tell(answer.said ?? "");
    await refresh();
    return answer;
  } catch (error) {
    tell(error.message, true);
  } finally {
    control.inert = false;
  }
}

const steerButton = (run, words, wish) =>
  h("button", { onclick: ({ target }) => act(target, ["runs", run.id, "steer"], { wish }) }, words);

const settingsField = (placeholder) =>
  h("label", "Settings, one on a line", h("textarea", { name: "settings", rows: 2, placeholder }));

const isUnderWay = ({ status }) => status.has_coordinator || status.state === "queued";

function nodeControls(run, node) {
  if (!IS_LIVE || !isUnderWay(run) || !node.facts || node.kind === "sterile") return null;
  const ids = [node.id];
  return [
    steerButton(run, "Expand next", { expand: ids }),
    node.forbidden ? steerButton(run, "Allow children", { allow: ids }) : steerButton(run, "No more children", { forbid: ids }),
  ];
}

function runControls(run) {
  if (!IS_LIVE) return null;
  const dialog = (words, action, orderOf, ...fields) => {
    const submit = async (values, element) => {
      box.close();
      if (await act(opener, ["runs", run.id, action], orderOf(values))) element.reset();
    };
    const back = h("button", { type: "button", onclick: () => box.close() }, "Back");
    const box = h("dialog", form(submit, fields, h("p.actions", h("button.primary", words), back)));
    const opener = h("button", { onclick: () => box.showModal() }, `${words}…`);
    return [opener, box];
  };
  const budget = () => settingsField(`such as bfts.max_total_nodes=${2 * run.status.budget}`);
  if (!isUnderWay(run)) return dialog("Resume", "resume", (values) => values, budget());
  const hint = h("label", "A hint for the planner and all later nodes", h("textarea", { name: "hint", rows: 3 }));
  const isPaused = run.status.state === "paused";
  return [
    dialog("Steer", "steer", ({ hint, settings }) => ({ wish: { hint: hint.trim() || null }, settings }), hint, budget()),
    steerButton(run, isPaused ? "Continue" : "Pause", { pause: !isPaused }),
    dialog("Cancel the run", "cancel", () => ({}), h("p", "Its jobs end, and nodes under way start over if it is resumed.")),
  ];
}

function startForm() {
  const start = async (order, element) => {
    const answer = await act(element, ["runs"], order);
    if (answer) location.hash = address([answer.run]);
  };
  return form(start,
    h("label", "The experiment's folder, on the dashboard's machine", h("input", { name: "experiment", required: true })),
    h("label", "Where nodes run", h("select", { name: "backend" }, h("option", "slurm"), h("option", "local"))),
    settingsField("such as bfts.max_total_nodes=40"),
    h("button.primary", "Start"));
}
