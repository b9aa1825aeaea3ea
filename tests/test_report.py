import copy
import shutil
from dataclasses import replace

import grown
import numpy as np
import pytest
import sklearn
from click.testing import CliRunner
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import sync_playwright
from shown_fits import NAMES, SCRIPT, exact_classes, sampled, table

from bcart_jax import BayesianCARTRegressor, ShortTreeRegressor
from bcart_jax._cli import main
from bcart_jax._methods.cart import CARTRegressor
from bcart_jax._methods.forest import BaggingRegressor
from bcart_jax._posterior import Verdict
from bcart_jax._posterior.markup import percent

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def altered(**fields):
    model = copy.copy(sampled())
    model.posterior_ = replace(model.posterior_, **fields)
    return model


def with_200_leaves():
    model, problem = CARTRegressor(max_depth=1).fit(*table()), grown.problem_of(*table(400))
    splits = grown.random_splits(problem, 200, np.random.default_rng(0))
    model.tree_ = grown.tree_of(problem, splits)
    return model


# By name: the model, words that the page must hold, and the fewest pictures.
REPORTS = {
    "converged": (lambda: altered(verdict=Verdict(True, "")), "Converged. Separate groups", 6),
    "unconverged": (lambda: sampled(steps=64), "Not converged.", 3),
    "one step": (lambda: sampled(steps=1), "Not converged.", 3),
    "exact": (exact_classes, "presses on max_depth", 4),
    "one leaf": (lambda: exact_classes(max_depth=0), "This tree has no split", 3),
    "search": (lambda: altered(sampler="dms1998"), "A search, by the algorithm of 1998", 5),
    "short": (lambda: ShortTreeRegressor(resamples=10).fit(*table()), "What a further leaf", 1),
    "200 leaves": (with_200_leaves, "only the first splits", 1),
    "many trees": (lambda: BaggingRegressor(n_estimators=3).fit(*table()), "3 trees", 0),
}


def bcart_report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def test_the_report_leads_with_the_short_tree(tmp_path):
    page = written(sampled(steps=64), tmp_path).read_text()
    assert page.index("Stability") < page.index("Not converged") < page.index("Support?")
    assert "<script>" not in page and "under the model" in page
    alone = written(REPORTS["short"][0](), tmp_path).read_text()
    assert "Stability" in alone and "<script>" not in alone


def written(model, folder):
    model.save(folder / "model.npz")
    result = bcart_report(folder / "model.npz", "--out", folder / "report.html")
    assert result.exit_code == 0, result.stderr
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser):
    """Fails the test on any request beyond the file, any dialog, and any complaint."""
    page, faults = browser.new_page(offline=True, viewport={"width": 1100, "height": 900}), []
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent))
    for event in "dialog", "console", "pageerror":
        page.on(event, lambda fault: faults.append(fault))
    yield page
    page.close()
    assert not faults


@pytest.mark.parametrize("name", REPORTS)
def test_every_kind_of_result_reads_in_a_browser(name, page, tmp_path):
    make, words, pictures = REPORTS[name]
    page.goto(written(make(), tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    text = page.inner_text("body")
    assert words in text
    assert not {"nan", "nan%", "None", "inf"} & set(text.split())
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= pictures and all(widths)
    assert page.locator("script, b, i, mid").count() == 0
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_short_tree_leads_and_the_verdict_comes_before_the_modal_tree(page, tmp_path):
    model = sampled()
    page.goto(written(model, tmp_path).as_uri())
    assert page.title() == page.inner_text("h1") == f"What predicts {table()[1].name}?"
    verdict, tree = (page.locator(part).first.bounding_box() for part in (".verdict", "img"))
    modal = page.locator(".verdict ~ .rules, .verdict ~ * .rules").first
    assert tree["y"] < 700 and tree["y"] < verdict["y"] < modal.bounding_box()["y"]
    rules = modal.locator("td.rule").all_inner_texts()
    assert rules == [str(node.condition) for node in model.modal_tree_.nodes[1:]]
    assert any(NAMES[1] in rule and SCRIPT in rule for rule in rules)
    r_hat = page.get_by_role("columnheader", name="R-hat")
    assert not r_hat.is_visible()
    page.get_by_text("Diagnostics, for a statistician").click()
    assert r_hat.is_visible()


def test_one_model_gives_one_file(tmp_path):
    first = written(exact_classes(), tmp_path).read_bytes()
    assert written(exact_classes(), tmp_path).read_bytes() == first


@pytest.mark.parametrize(
    ("file", "out", "message"),
    [
        ("absent.npz", "report.html", "No such file"),
        ("notes.txt", "report.html", "not a bcart_jax file"),
        ("notes.txt", "notes.txt", "would overwrite the model"),
        ("notes.txt", "absent/report.html", "Cannot write"),
    ],
)
def test_a_bad_path_is_named_and_nothing_is_written(file, out, message, tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    result = bcart_report(tmp_path / file, "--out", tmp_path / out)
    assert result.exit_code == 1 and message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


def test_a_notebook_shows_the_short_form_once_fitted():
    def shown(value):
        return DisplayFormatter().format(value)[0].get("text/html", "")

    model = exact_classes()
    short = shown(model.posterior_)
    assert "Exact." in short and percent(model.modal_tree_.probability) in short
    assert "&lt;b&gt;group" in short and "<b>" not in short and "<script" not in short
    both = model._shown_short._repr_html_() + short
    assert shown(model).startswith(both) and model._repr_html_().startswith(both)
    assert NAMES[1] not in shown(model) and SCRIPT not in shown(model)
    assert "BayesianCARTRegressor" in shown(BayesianCARTRegressor())
    with sklearn.config_context(display="text"):
        assert not shown(model)


def test_no_probability_is_rounded_to_certainty():
    shares = [0, 1e-7, 0.00052, 0.052, 0.0996, 0.5, 0.9999, 1]
    assert list(map(percent, shares)) == [
        "0%",
        "<0.01%",
        "0.052%",
        "5.2%",
        "10%",
        "50%",
        ">99%",
        "100%",
    ]
