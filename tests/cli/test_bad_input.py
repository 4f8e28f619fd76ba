"""Bad configuration or input: one located message, exit status 2, and nothing changed."""

import pytest
from world import CALIBRATED, govern, write_yaml


def suite(*expectations):
    def write(world):
        write_yaml(world.folder / "suite.yaml", {"expectations": expectations})
        world.configure(expectations="suite.yaml")

    return write


def append(name, text):
    return lambda world: (world.folder / name).write_text((world.folder / name).read_text() + text)


NOT_NULL = "expect_column_values_to_not_be_null"
MISTAKES = {
    "missing file": (lambda w: w.configure(outcomes="outcome.csv"), ["govern.yaml:5:", "outcome.csv does not exist"]),
    "missing column": (
        lambda w: w.configure(features=["x1", "regoin"]),
        ["*.parquet: no column 'regoin'. Did you mean 'region'?"],
    ),
    "misspelled key": (
        lambda w: w.configure(threshold=None, treshold=0.3),
        ["govern.yaml:", "unknown key 'treshold'. Did you mean 'threshold'?"],
    ),
    "repeated key": (append("govern.yaml", "    window: week\n"), ["govern.yaml:", 'repeated key "window"']),
    "no delay": (
        lambda w: w.configure(outcomes_final_after=None),
        ["govern.yaml:2: 'outcomes_final_after' is required"],
    ),
    "unset variable": (
        lambda w: w.configure({"channels": {"risk": {"slack": "${NO_SUCH}"}}}),
        ["govern.yaml:", "NO_SUCH is not set"],
    ),
    "positive": (
        lambda w: w.configure(positive="churned"),
        ["column 'y' never holds the positive label 'churned'", "no, yes"],
    ),
    "no positive": (lambda w: w.configure(positive=None), ["set `positive`"]),
    "no model": (lambda w: w.configure(model="chrun"), ["govern.yaml:3:", "no model 'chrun'. Did you mean 'churn'?"]),
    "no champion": (lambda w: w.services.registry.set_alias("churn", "champion", None), ["no alias 'champion'"]),
    "metric": (lambda w: w.policy(CALIBRATED | {"metric": "recal"}), ["policy.yaml:3:", "Did you mean 'recall'?"]),
    "channel": (lambda w: w.policy(CALIBRATED | {"notify": ["risk"]}), ["policy.yaml:7:", "no channel 'risk'"]),
    "expectation": (
        suite({"type": NOT_NULL[:-1], "kwargs": {"column": "x1"}}),
        ["suite.yaml:2:", f"Did you mean '{NOT_NULL}'?"],
    ),
    "its key": (
        suite({"type": NOT_NULL, "kwargs": {"column": "x1", "mosty": 1}}),
        ["suite.yaml:5:", "Did you mean 'mostly'?"],
    ),
    "its column": (suite({"type": NOT_NULL, "kwargs": {"column": "x11"}}), ["suite.yaml:4:", "no column 'x11'"]),
    "code as a condition": (
        suite({"type": NOT_NULL, "kwargs": {"column": "x1", "row_condition": "x2 > 0"}}),
        ["must be structured"],
    ),
    "an id as a subgroup": (lambda w: w.configure(subgroups=["id"]), ["govern.yaml:2:", "An id is no subgroup"]),
    "ragged lines": (append("outcomes/01.csv", "5,no,Ms Private\n" * 20), ["01.csv:3002: 20 of 3,020 outcomes cannot"]),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_located_and_changes_nothing(world, mistake):
    make, expected = MISTAKES[mistake]
    client = world.add(1).client
    make(world)
    result = world("run", "--as-of", "2025-03-01")
    assert result.code == 2
    assert len(result.err.splitlines()) == 1 and "Private" not in result.err
    for words in expected:
        assert words in result.err
    assert [path.name for path in (world.folder / ".govern").glob("ledger*")] == []
    assert "govern.status" not in client.get_model_version("churn", "1").tags


def test_a_slip_in_the_settings_of_a_running_monitor_changes_nothing_either(world):
    world.add(1).run(1)
    before = world.events()
    assert world.configure(features=["x9"]).run(1).code == 2
    assert (world.events(), world("status").code) == (before, 0)


def test_time_does_not_run_backwards(world):
    world.add(1, 2).run(2)
    result = world.run(1)
    assert result.code == 2 and "govern backtest" in result.err


def test_a_folder_without_a_project(tmp_path):
    result = govern("run", "--project", tmp_path)
    assert result.code == 2 and "govern init" in result.err


def test_a_yaml_bomb_is_refused(tmp_path):
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"] + [
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)
    ]
    (tmp_path / "govern.yaml").write_text("\n".join(lines))
    assert "expands to more than" in govern("run", "--project", tmp_path).err


def test_init_writes_a_project_that_lacks_only_a_model_and_overwrites_nothing(tmp_path):
    assert govern("init", tmp_path).code == 0
    assert [govern(command, "--project", tmp_path).code for command in ("check", "test", "backtest", "run")] == [
        0,
        0,
        1,
        2,
    ]
    (tmp_path / "govern.yaml").write_text("mine")
    assert govern("init", tmp_path).code == 2
    assert (tmp_path / "govern.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("\tseverity: high", "policy.yaml:5: not valid YAML: found a tab"),
        ("    severity:\u00a0high", "Line 5 has a no-break space"),
        ("    severity:", "policy.yaml:5: severity: is empty. Choose from: low"),
    ],
)
def test_a_slip_that_cannot_be_seen_is_named(tmp_path, line, said):
    text = f"rules:\n  - name: Ranks well\n    metric: gini\n    at_least: 0.3\n{line}\n    action: retrain\n"
    (tmp_path / "policy.yaml").write_bytes(text.encode())
    result = govern("check", tmp_path / "policy.yaml")
    assert (result.code, said in result.err) == (2, True), result.err
