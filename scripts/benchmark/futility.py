"""What a default run loses by stopping as futile, on the fifth of the rows that it did not see."""

from sklearn.model_selection import train_test_split

from bcart_jax._sampler.groups.plan import default_budget
from scripts.benchmark import cases, short_tables, tables

NAMES = ["HI", "BudgetFood", "nassCDS", "weather", "CPS1988"]


def measure(name: str, short: bool) -> cases.Rows:
    X, y, task = short_tables.load(name)
    X, new_X, y, new_y = train_test_split(X, y, test_size=0.2, random_state=0)
    model = cases.Case(X, y, task).fit()
    early, posterior = tables.outputs_of(model, new_X, task), model.posterior_
    budget, effort = default_budget(posterior.problem), posterior.effort
    if effort.stopped_by == "futility":
        model.run_longer(posterior.run.step + (budget - effort.steps) // posterior.run.n_chains)
    full = tables.outputs_of(model, new_X, task)
    yield {
        "Table": name,
        "Stopped by": effort.stopped_by,
        "Share of the budget": effort.steps / budget,
        "Loss over the full budget's, %": 100
        * (tables.loss(task, new_y, early) / tables.loss(task, new_y, full) - 1),
        "That converged": model.converged_,
    }
