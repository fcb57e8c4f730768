from contextlib import nullcontext

import pytest

from ari_hpc.cluster.admission import permit
from ari_hpc.errors import BadInput
from ari_hpc.resources import CONFIG
from ari_hpc.settings import policy as policy_module
from ari_hpc.settings.layers import Layer, resolve
from ari_hpc.settings.policy import check_endpoint, check_partitions, policies_in_force, read_policy


@pytest.fixture
def policy(tmp_path):
    def policy(text, name="policy.yaml"):
        (tmp_path / name).write_text(text)
        return read_policy(tmp_path / name)

    return policy


@pytest.mark.parametrize("file", sorted(CONFIG.glob("clusters/*.yaml")), ids=lambda file: file.name)
def test_the_examples_are_valid(file):
    assert read_policy(file).partitions["cpu"].max_tasks_per_user


def test_a_policy_as_people_type_it(policy):
    typed = policy(
        "\ufeffPartitions:\r\n GPU: {Max-Time: 12:00:00, max_mem: 16 GB, groups: lab}\r\n free:\r\n"
    )
    limits = typed.partitions["GPU"]
    assert (limits.max_time, limits.max_mem, limits.groups) == (43200, 16 * 1024**3, ["lab"])
    assert typed.partitions["free"].max_cpus is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("partitions: {cpu: {max_cpu: 4}}", "Did you mean `max_cpus`"),
        ("partitions:\n  cpu:\n    max_cpus:", "`max_cpus` in .* has no value"),
        ("partitions: {cpu: {max_cpus: many}}", "`partitions.cpu.max_cpus`"),
        ("", "is empty"),
        ("partitions: [cpu]", "`partitions`"),
        ("defaults: {slurm: {partitoin: cpu}}", "Did you mean `slurm.partition`"),
        ("sandbox: {runtimes: [podman]}", "'apptainer'"),
    ],
)
def test_a_mistake_is_never_taken_for_no_limit(policy, text, message):
    with pytest.raises(BadInput, match=message):
        policy(text)


def test_the_sites_and_the_named_policy_both_limit_and_travel(policy, monkeypatch):
    site, named = policy("min_poll_interval: 1s", "site.yaml"), policy("endpoints: []")
    monkeypatch.setattr(policy_module, "SITE_POLICY", site.source)
    monkeypatch.setenv("ARI_CLUSTER_POLICY", str(named.source))
    assert policies_in_force() == [site, named]
    monkeypatch.delenv("ARI_CLUSTER_POLICY")
    named.source.unlink()
    assert named in policies_in_force(earlier=[site, named])


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://llm.example.edu/v1", True),
        ("https://LLM.example.edu/v1/team", True),
        ("http://llm.example.edu/v1", False),
        ("https://llm.example.edu.example.com/v1", False),
        ("https://example.com/.example.edu/v1", False),
        ("https://llm.example.edu/v1/../other", False),
    ],
)
def test_endpoints(policy, url, is_allowed):
    rules = policy("endpoints: ['https://*.example.edu/v1/*']")
    with nullcontext() if is_allowed else pytest.raises(BadInput, match="`endpoints`"):
        check_endpoint(rules, url)


@pytest.mark.parametrize(
    ("rule", "values", "backend"),
    [
        ("sandbox: {runtimes: [apptainer]}", {"sandbox.runtime": "none"}, "local"),
        ("sandbox: {runtimes: [none]}", {}, "local"),
        ("sandbox: {images: ['/shared/*']}", {}, "local"),
        ("sandbox: {images: ['/shared/*']}", {"sandbox.image": "/shared/../home/a.sif"}, "local"),
        ("sandbox: {network: false}", {"sandbox.network": "true"}, "local"),
        ("sandbox: {network: false}", {"sandbox.runtime": "none"}, "local"),
        ("sandbox: {binds: ['/scratch/*']}", {"sandbox.binds": "/home:/scratch/a"}, "local"),
        ("sandbox: {binds: ['/scratch/*']}", {"sandbox.data": "/home"}, "local"),
        ("sandbox: {binds: ['/scratch/*']}", {"sandbox.environment": "/"}, "local"),
        ("sandbox: {binds: ['/scratch/*']}", {"files.allow_outside": "true"}, "local"),
        ("endpoints: ['https://llm.example.edu/*']", {}, "local"),
        ("login_nodes: {local_backend: false}", {}, "local"),
        ("login_nodes: {head: false}", {}, "slurm"),
        ("login_nodes: {relay: false}", {"llm.relay": "true"}, "slurm"),
    ],
)
def test_what_is_forbidden_is_refused_with_who_forbade_it(policy, rule, values, backend):
    settings = resolve([Layer("a", values)]).settings
    permit(settings, [policy("min_poll_interval: 1s")], backend, "here")
    with pytest.raises(BadInput, match=r"not allowed by `.*` in the policy .*policy\.yaml"):
        permit(settings, [policy(rule)], backend, "here")


def test_a_link_does_not_lead_a_bind_out_of_what_is_allowed(policy, tmp_path):
    (tmp_path / "link").symlink_to("/etc")
    rules = [policy(f"sandbox: {{binds: ['{tmp_path}/*']}}")]
    permit(
        resolve([Layer("a", {"sandbox.binds": f"{tmp_path}/real"})]).settings,
        rules,
        "local",
        "here",
    )
    with pytest.raises(BadInput):
        permit(
            resolve([Layer("a", {"sandbox.binds": f"{tmp_path}/link"})]).settings,
            rules,
            "local",
            "here",
        )


@pytest.mark.parametrize(
    ("partition", "option", "message"),
    [
        ("gpu", "--nice=1", "The partition gpu"),
        ("vip", "--nice=1", "`groups`"),
        ("cpu", "--cpus=64", "--cpus=64"),
    ],
)
def test_partitions_groups_and_raw_options(policy, partition, option, message):
    rules = policy("partitions: {cpu: {max_cpus: 2}, vip: {groups: [no-such-group]}}")
    check_partitions(rules, ["cpu"], ["--nice=1"])
    with pytest.raises(BadInput, match=message):
        check_partitions(rules, [partition], [option])
