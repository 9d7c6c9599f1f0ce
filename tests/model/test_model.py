import pytest

from tests.model.machine import SETUPS, check


@pytest.mark.parametrize("setup", SETUPS)
def test_random_runs_obey_the_reference_model(setup):
    check(SETUPS[setup], 40, shrink=False)


def test_so_do_runs_under_a_schedule():
    check(SETUPS["separate"], 20, schedule=7, shrink=False)
