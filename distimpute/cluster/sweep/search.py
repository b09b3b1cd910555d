"""Which hyperparameters a condition tries next. It depends on the records alone, so it resumes."""

import math
import random
from collections.abc import Iterable
from typing import Any

from distimpute.cluster.sweep.conditions import Condition, Parameters, candidates
from distimpute.cluster.sweep.records import Record
from distimpute.cluster.sweep.spec import Interval

Space = dict[str, list[Any] | Interval]


def propose(condition: Condition, number: int, history: Iterable[Record]) -> Parameters:
    """The parameters of a condition's trial of that number, given the trials that have ended."""
    space = condition.search.space
    if condition.search.method == "grid" or not space:
        return _grid_point(space, number)
    rng = random.Random(f"{condition.seed} {number}")
    if condition.search.method == "random":
        return {key: _draw(domain, rng) for key, domain in space.items()}
    return _ask_optuna(space, history, condition.trials, rng.getrandbits(32))


def _grid_point(space: Space, number: int) -> Parameters:
    point = {}
    for key, domain in space.items():
        number, position = divmod(number, len(candidates(domain)))
        point[key] = candidates(domain)[position]
    return point


def _draw(domain: list[Any] | Interval, rng: random.Random) -> Any:
    if not isinstance(domain, Interval):
        return rng.choice(domain)
    low, high = domain.low, domain.high + domain.whole
    share = rng.random()
    value = low * (high / low) ** share if domain.log else low + (high - low) * share
    return math.floor(value) if domain.whole else value


def _ask_optuna(space: Space, history: Iterable[Record], trials: int, seed: int) -> Parameters:
    """Optuna's TPE sampler. It sees a list's values by position, since they may be of any type."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState

    def distribution(domain: Any) -> optuna.distributions.BaseDistribution:
        if isinstance(domain, list):
            return CategoricalDistribution(range(len(domain)))
        kind = IntDistribution if domain.whole else FloatDistribution
        return kind(domain.low, domain.high, log=domain.log)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    lists = {key: domain for key, domain in space.items() if isinstance(domain, list)}
    distributions = {key: distribution(domain) for key, domain in space.items()}
    random_trials = min(10, max(2, trials // 3))
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=random_trials)
    study = optuna.create_study(sampler=sampler)
    for record in history:
        positions = {key: values.index(record.parameters[key]) for key, values in lists.items()}
        stopped = record.state == "stopped"
        study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.PRUNED if stopped else TrialState.COMPLETE,
                params=record.parameters | positions,
                distributions=distributions,
                value=math.inf if record.holdout_error is None else record.holdout_error,
                intermediate_values=record.rungs,
            )
        )
    asked = study.ask(distributions).params
    return asked | {key: values[asked[key]] for key, values in lists.items()}
