import pytest

from ari_hpc.errors import BadInput
from ari_hpc.settings.documents import parse_mapping
from ari_hpc.settings.layers import Environment, Layer, command_layers, resolve
from ari_hpc.settings.schema import Settings


def from_yaml(text, trusted=True):
    return resolve([Layer("a.yaml", parse_mapping(text, "a.yaml"), trusted)]).settings


def test_later_layers_win_and_are_named(tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text("bfts: {max_depth: 3, max_total_nodes: 7}\nllm: {model: from-file}")
    given = command_layers(config, Environment(ari_model="from-env"), ["bfts.max_depth=4"])
    first = Layer("first", {"bfts": {"max_depth": "2", "max_react_steps": "9"}})
    resolved = resolve([first, *given])
    bfts = resolved.settings.bfts
    assert (bfts.max_depth, bfts.max_total_nodes, bfts.max_react_steps) == (4, 7, 9)
    assert resolved.settings.llm.model == "from-env"
    assert resolved.sources == {
        "bfts.max_depth": "--set",
        "bfts.max_total_nodes": str(config),
        "bfts.max_react_steps": "first",
        "llm.model": "ARI_MODEL",
    }


def test_a_blank_value_restores_the_default():
    layers = [Layer("a", {"bfts.max_depth": "3"}), Layer("b", {"bfts.max_depth": ""})]
    assert resolve(layers).settings.bfts.max_depth is None


def test_yaml_does_not_get_to_guess_types():
    slurm = from_yaml("slurm: {time: 12:00:00, partition: no, account: 0123, mem: 16 GB}").slurm
    assert (slurm.time, slurm.partition, slurm.account) == (43200, "no", "0123")
    assert slurm.mem == 16 * 1024**3


def test_a_bare_job_time_is_minutes_as_in_slurm():
    assert from_yaml("slurm: {time: 30}").slurm.time == 1800


def test_keys_and_words_in_other_case():
    settings = from_yaml("BFTS: {Max-Total-Nodes: 5}\nagent.mode: Rewrite")
    assert (settings.bfts.max_total_nodes, settings.agent.mode) == (5, "rewrite")


def test_mappings_merge_and_parameters_get_their_types():
    first = Layer("a", {"llm": {"parameters": {"top_p": "0.9", "stop": "END"}}})
    merged = resolve([first, Layer("b", {"llm.parameters.seed": "3"})]).settings
    assert merged.llm.parameters == {"top_p": 0.9, "stop": "END", "seed": 3}


def test_stored_settings_read_back_the_same():
    settings = from_yaml("slurm: {time: 90m, mem: 1.5G, pack: 0}\nmeasure: {timeout: 0.5s}")
    assert Settings.model_validate_json(settings.model_dump_json()) == settings
    assert resolve([Layer("run.json", settings.model_dump(mode="json"))]).settings == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bfts: {max_total_node: 3}", "Did you mean `bfts.max_total_nodes`"),
        ("max_total_nodes: 3", "Did you mean `bfts.max_total_nodes`"),
        ("bfts: 3", "It is a section"),
        ("bfts: {max_total_nodes: many}", "`bfts.max_total_nodes` in a.yaml cannot be 'many'"),
        ("bfts: {max_total_nodes: 0}", "greater than 0"),
        ("agent: {mode: chat}", "'react' or 'rewrite'"),
        ("slurm: {partition: 'a; reboot'}", "without spaces"),
        ("slurm: {options: [-p]}", "like --name"),
        ("slurm: {options: '--gres=gpu:1'}", "follows from the other"),
        ("evaluator: {weights: {novelty: -1}}", "evaluator.weights"),
        ("agent: {mode: react}\nagent: {mode: rewrite}", "line 2: `agent` is given twice"),
        ("bfts:\n\tmax_depth: 2", "line 2"),
        ("a: &a [x]\nb: *a", "needs quotes"),
        ("a: " + "[" * 5000, "nest more than"),
        ("just words", "holds no keys"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(BadInput, match=message):
        from_yaml(text)


@pytest.mark.parametrize(
    "text",
    [
        "llm: {base_url: 'http://127.0.0.1:9/v1'}",
        "llm.parameters.user: x",
        "sandbox: {runtime: none}",
        "sandbox: {network: true}",
        "sandbox: {binds: [/home]}",
        "sandbox: {image: /}",
        "sandbox: {environment: /home}",
        "sandbox: {data: /home}",
        "slurm: {setup: [id]}",
        "SLURM.Options: [--nice=1]",
        "files: {allow_outside: true}",
    ],
)
def test_an_experiment_cannot_widen_its_sandbox(text):
    from_yaml(text)
    with pytest.raises(BadInput, match="may not set"):
        from_yaml(text, trusted=False)


def test_an_experiment_may_repeat_a_safe_default():
    assert not from_yaml("sandbox: {network: false}", trusted=False).sandbox.network


@pytest.mark.parametrize(
    "address", ["http://me:hunter2@localhost/v1", "http://localhost?k=hunter2"]
)
def test_a_secret_in_the_address_is_neither_stored_nor_echoed(address):
    with pytest.raises(BadInput) as refusal:
        from_yaml(f"llm: {{base_url: '{address}'}}")
    assert "hunter2" not in str(refusal.value)
