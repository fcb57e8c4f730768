// The reproduction, and the graded rubric as a tree.

const percent = d3.format(".0%");

function gradeTab(run) {
  const element = h("div");
  let drawn;
  return {
    element,
    async update() {
      if (run.status.grade === drawn) return;
      const found = await run.ask(["grade"]);
      drawn = run.status.grade;
      if (!found) return fill(element, card("", empty("There is no grade yet.")));
      const { grade, summary, tree, reproduction } = found;
      const numbers = (reproduction.comparisons ?? []).map((each) =>
        [each.what, shown(each.in_paper), shown(each.reproduced), badge(each.agrees ? "agrees" : "differs")]);
      fill(element,
        !run.status.grade && card("", h("p.bad", "This grade is of an earlier result.")),
        card("Grade", h(`p.score.${grade.valid ? "" : "bad"}`, summary), grade.notes.map(empty), empty(`The same judge gave an empty submission ${percent(grade.control_score)}.`)),
        numbers.length > 0 && card("The paper's numbers, measured once more", table(["", "in the paper", "reproduced", ""], numbers)),
        card("Requirements", h("div.rubric", (tree.sub_tasks.length ? tree.sub_tasks : [tree]).map(requirement))));
    },
  };
}

function requirement(task) {
  if (task.sub_tasks.length) {
    const title = [h("progress", { value: task.score }), ` ${percent(task.score)} `, task.requirements];
    return fold(title, task.score < 1, task.sub_tasks.map(requirement));
  }
  const outcome = task.score ? "met" : task.valid_score ? "failed" : "ungraded";
  return h("div.leaf", badge(outcome), h("div", task.requirements, empty(task.explanation), task.paper_quote && h("blockquote", task.paper_quote)));
}
