"""The search's rules, under any order of claims, reports, retries and withdrawals."""

import math
import statistics
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from pydantic import TypeAdapter

from ari_hpc.domain import events
from ari_hpc.domain.events import Result
from ari_hpc.search import confirming, decisions
from ari_hpc.search.node import LABELS, ROOT
from ari_hpc.search.tree import Tree
from ari_hpc.settings.experiment import Experiment
from ari_hpc.settings.schema import BftsSettings

EVENT = TypeAdapter(events.Event)
RULES = st.builds(
    BftsSettings,
    max_total_nodes=st.integers(1, 25),
    max_depth=st.none() | st.integers(1, 5),
    max_expansions_per_node=st.integers(1, 4),
    frontier_score=st.sampled_from(
        ["scientific_plus_diversity", "scientific_only", "depth_penalized", "ucb_like"]
    ),
)
EXPERIMENTS = st.sampled_from(
    [
        Experiment(text="x"),
        Experiment(text="x", metric="m", goal="maximize"),
        Experiment(text="x", metric="m", goal="minimize"),
    ]
)
MEASURED = st.builds(
    Result,
    samples=st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=3),
    scientific_score=st.none() | st.integers(0, 1000).map(lambda n: n / 1000),
    measuring_seconds=st.just(1),
)
FAILED = st.builds(Result, failure=st.just("measurement"), scientific_score=st.just(0))
STERILE = st.builds(Result, failure=st.just("sterile"), sterile=st.just(True))


class Search(RuleBasedStateMachine):
    """The invariants are worked out from the reports alone, not from the tree's own fields."""

    @initialize(rules=RULES, experiment=EXPERIMENTS, root=MEASURED | FAILED | st.just(Result()))
    def begin(self, rules, experiment, root):
        self.rules, self.experiment = rules, experiment
        self.tree = Tree(rules, experiment)
        self.lines, self.parents, self.results, self.labels = [], {}, {}, {}
        self.expand(slot_is_free=True, label="draft")
        assert decisions.next_expansion(self.tree, slot_is_free=True) is None
        self.finish(ROOT, root)

    def log(self, event):
        self.lines.append(EVENT.dump_json(event))
        self.tree.apply(event)

    def finish(self, name, result):
        if not self.experiment.metric:  # then a report has no samples
            result = result.model_copy(update={"samples": []})
        self.log(events.NodeFinished(id=name, result=result))
        self.results[name] = result

    def pick(self, data, claimed):
        names = [w.id for w in self.tree.unfinished.values() if bool(w.task) == claimed]
        return data.draw(st.sampled_from(names)) if names else None

    @rule(slot_is_free=st.booleans(), label=st.sampled_from(LABELS))
    def expand(self, slot_is_free, label):
        open_parents = self.expandable()
        event = decisions.next_expansion(self.tree, slot_is_free=slot_is_free)
        has_budget = len(self.parents) < self.rules.max_total_nodes
        assert bool(event) == (has_budget and bool(open_parents or slot_is_free))
        if event is None:
            return
        assert event.id not in self.labels, "an id is never used twice"
        if open_parents:
            top = max(map(self.score, open_parents))
            assert event.parent_id in open_parents
            assert math.isclose(self.score(event.parent_id), top, abs_tol=1e-9)
            has_failed = self.results[event.parent_id].failure
            assert event.required_label == ("debug" if has_failed else None)
        elif event.parent_id:
            assert (event.parent_id, event.required_label) == (ROOT, "draft")
        self.parents[event.id], self.labels[event.id] = (
            event.parent_id,
            event.required_label or label,
        )
        self.log(event)
        self.log(events.NodePlanned(id=event.id, label=self.labels[event.id], direction="go"))

    @precondition(lambda self: self.tree.unfinished)
    @rule(data=st.data(), result=MEASURED | MEASURED | FAILED | STERILE)
    def report(self, data, result):
        self.finish(data.draw(st.sampled_from(list(self.tree.unfinished))), result)

    @precondition(lambda self: self.tree.unfinished)
    @rule(data=st.data(), what=st.sampled_from(["claim", "retry", "withdraw"]))
    def disturb(self, data, what):
        name = self.pick(data, claimed=what == "retry")
        if name and what == "claim":
            self.log(events.WorkClaimed(id=name, task="t"))
        elif name and what == "retry":
            self.log(events.WorkRetried(id=name, cause="lost", counted=True))
        elif name:
            self.log(events.NodeWithdrawn(id=name))
            del self.parents[name]

    @invariant()
    def the_budget_is_never_overshot(self):
        assert len(self.tree.nodes) == len(self.parents) <= self.rules.max_total_nodes

    @invariant()
    def the_frontier_is_what_the_rules_say(self):
        assert {name for name in self.parents if name in self.tree.frontier} == self.expandable()

    @invariant()
    def sterile_nodes_have_no_children(self):
        assert not any(self.results[p].sterile for p in self.parents.values() if p)

    @invariant()
    def the_best_is_the_best(self):
        merits = [merit for name in self.results if (merit := self.merit(name)) is not None]
        best = confirming.best_node(self.tree)
        assert (best and self.merit(best.id)) == max(merits, default=None)

    def teardown(self):
        if hasattr(self, "tree"):
            replayed = Tree(self.rules, self.experiment)
            for line in self.lines:
                replayed.apply(EVENT.validate_json(line))
            assert replayed == self.tree

    def lineage(self, name):
        return [name, *self.lineage(self.parents[name])] if name else []

    def merit(self, name):
        result = self.results[name]
        if result.failure or not self.experiment.metric:
            return None if result.failure else result.scientific_score
        sign = 1 if self.experiment.goal == "maximize" else -1
        return sign * statistics.mean(result.samples) if result.samples else None

    def failures_in_a_row(self, name):
        line = [self.results[each].failure for each in self.lineage(name)]
        return [*line, None].index(None)

    def is_too_deep(self, name):
        return len(self.lineage(name)) - 1 >= (self.rules.max_depth or math.inf)

    def beats(self, child, parent):
        if child not in self.results or self.merit(child) is None or self.is_too_deep(child):
            return False
        if self.merit(parent) is None:
            return True
        series = [self.results[name].samples for name in (child, parent) if self.experiment.metric]
        variance = sum(statistics.variance(s) / len(s) for s in series if len(s) > 1)
        return self.merit(child) - self.merit(parent) > 2 * math.sqrt(variance) + 1e-9

    def expandable(self):
        return {name for name in self.results if self.may_expand(name)}

    def may_expand(self, name):
        children = [child for child, parent in self.parents.items() if parent == name]
        if self.results[name].sterile or self.is_too_deep(name):
            return False
        if self.results[name].failure:
            return not children and self.failures_in_a_row(name) <= 3
        is_outscored = any(self.beats(child, name) for child in children)
        return not is_outscored and len(children) < self.rules.max_expansions_per_node

    def score(self, name):
        failures = self.failures_in_a_row(name)
        sound = [*self.lineage(name), None][failures]
        merit = sound and self.merit(sound)
        merits = [m for each in self.results if (m := self.merit(each)) is not None]
        if merit is not None and self.experiment.metric:
            merit = sum(other <= merit for other in merits) / len(merits)
        score, strategy = (merit or 0) - 0.01 * failures, self.rules.frontier_score
        recent = Counter(self.labels[each] for each in list(self.results)[-20:])
        is_rare = recent[self.labels.get(sound, "draft")] <= max(recent.values()) / 2
        score += 0.05 * (is_rare and strategy != "scientific_only")
        if strategy == "depth_penalized":
            score -= 0.05 * max(len(self.lineage(sound)) - 1, 0)
        if strategy == "ucb_like":
            expansions = list(self.parents.values()).count(name)
            score += 0.5 * math.sqrt(math.log(len(self.results)) / (expansions + 1))
        return score


TestSearch = Search.TestCase
TestSearch.settings = settings(max_examples=150, stateful_step_count=80)
