import pytest
from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test
from lives import life


@pytest.mark.parametrize("number", [1, 2])
def test_a_model_is_told_truly_through_a_random_life(blank_store, number):
    few = settings(max_examples=4, stateful_step_count=15, derandomize=False, phases=[Phase.generate])
    run_state_machine_as_test(seed(number)(life(blank_store)), settings=few)
