import copy
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from click.testing import CliRunner
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import sync_playwright

from bcart_jax import BayesianCARTRegressor, ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._cli import main
from bcart_jax._formatting import percent
from bcart_jax._sampler.posterior import Verdict
from bcart_jax.methods import BaggingRegressor, CARTRegressor
from tests import grown
from tests.shown_fits import NAMES, SCRIPT, exact_classes, sampled, table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


CLIPPED = """[...document.body.querySelectorAll('*')].filter(part =>
    part.getBoundingClientRect().right > innerWidth + 1
    || part.clientWidth && part.scrollWidth > part.clientWidth + 1
).map(part => part.outerHTML.slice(0, 80))"""


def altered(**fields):
    model = copy.copy(sampled())
    model.posterior_ = replace(model.posterior_, **fields)
    return model


def with_200_leaves():
    model, problem = CARTRegressor(max_depth=1).fit(*table()), grown.problem_of(*table(400))
    splits = grown.random_splits(problem, 200, np.random.default_rng(0))
    model.tree_ = grown.tree_of(problem, splits)
    return model


def doing(job):
    """A short tree, tried on new rows in three periods."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(2, size=600), "size": rng.uniform(0.2, 0.6, 600)})
    X["seen"], level = rng.random(600) < 0.8, 1 + 3 * X["x"] + 4 * (X.index > 500)
    kind, settings, y = ShortTreeRegressor, {}, rng.exponential(level) * 20_000
    if job == "claims":
        settings, y = {"leaf": {"kind": "tweedie", "exposure": "size"}}, y * X["seen"]
    elif job == "survival":
        settings = {"leaf": {"kind": "survival", "event": "seen"}}
    elif job == "classes":
        kind, y = ShortTreeClassifier, np.array([*"abc"])[np.digitize(y, [20_000, 25_000])]
    else:
        kind, settings, y = ShortTreeClassifier, {"baseline": "size"}, y > 40_000
    model = kind(resamples=2, max_leaves=3, random_state=0, **settings).fit(X[:400], y[:400])
    model.validate(X[400:], y[400:], periods=np.arange(200) // 67)
    return model


# By name: the model, words that the page must hold, and the fewest pictures.
REPORTS = {
    "converged": (lambda: altered(verdict=Verdict(True, "They agree.")), "They agree.", 6),
    "unconverged": (lambda: sampled(steps=64), "do not rely on it", 3),
    "one step": (lambda: sampled(steps=1), "cannot be judged", 3),
    "exact": (exact_classes, "presses on max_depth", 4),
    "one leaf": (lambda: exact_classes(max_depth=0), "This tree has no split", 3),
    "search": (lambda: sampled(sampler="dms1998"), "A search, by the algorithm of 1998", 5),
    "short": (lambda: ShortTreeRegressor(resamples=10).fit(*table()), "What a further leaf", 1),
    "claims": (lambda: doing("claims"), "Lorenz curve", 5),
    "survival": (lambda: doing("survival"), "The numbers at risk", 4),
    "classes": (lambda: doing("classes"), "Each class of the new rows", 4),
    "baseline": (lambda: doing("baseline"), "Where does size go wrong?", 5),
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


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTS)
def test_every_kind_of_result_reads_in_a_browser(name, page, tmp_path):
    make, words, pictures = REPORTS[name]
    page.goto(written(make(), tmp_path).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    text = page.inner_text("body")
    assert words in text
    assert not {"nan", "nan%", "None", "inf", "-0"} & set(text.split()) and "e+0" not in text
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= pictures and all(widths)
    assert page.locator("script, b, i, mid").count() == 0
    assert_nothing_is_clipped(page)


def assert_nothing_is_clipped(page):
    """On a desktop, on a phone, and across the printed part of a sheet of A4."""
    for media, width in ("screen", 1100), ("screen", 390), ("print", 680):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CLIPPED) == []


@pytest.mark.slow
def test_the_short_tree_leads_and_the_verdict_comes_before_the_modal_tree(page, tmp_path):
    model = sampled()
    page.goto(written(model, tmp_path).as_uri())
    assert page.title() == page.inner_text("h1") == f"What predicts {table()[1].name}?"
    verdict, tree = (page.locator(part).first.bounding_box() for part in (".notices", "img"))
    modal = page.locator(".notices ~ .rules, .notices ~ * .rules").first
    assert tree["y"] < 700 and tree["y"] < verdict["y"] < modal.bounding_box()["y"]
    rules = modal.locator("td.rule").all_inner_texts()
    assert rules == [str(node.condition) for node in model.modal_tree_.nodes[1:]]
    assert any(NAMES[1] in rule and SCRIPT in rule for rule in rules)
    r_hat = page.get_by_role("columnheader", name="R-hat")
    assert not r_hat.is_visible()
    page.get_by_text("Diagnostics, for a statistician").click()
    assert r_hat.is_visible()


@pytest.fixture(scope="module")
def for_a_client():
    rng = np.random.default_rng(0)
    towns = [f"Town number {number}" for number in range(12)]
    X = pd.DataFrame({"pay": 1001 * rng.integers(4, size=600), "owns": rng.integers(2, size=600)})
    X["town"], X["half"] = rng.choice(towns, 600), rng.choice([0.2, 0.8], 600)
    y = 8000.0 * (X["pay"] > 1500) + 4000 * X["owns"] + 2000 * X["town"].isin(towns[:5])
    y = (y + 1700 * X["half"] + rng.normal(0, 100, 600)).rename("price")
    model = ShortTreeRegressor(max_leaves=16, resamples=1, random_state=0).fit(X[:400], y[:400])
    model.validate(X[400:], y[400:])
    return model


@pytest.mark.slow
def test_a_clients_report_is_in_their_words_and_prints(for_a_client, page, tmp_path):
    for_a_client.save(tmp_path / "model")
    flags = "--unit", "pay=$", "--unit", "price=<i>€", "--format", "pay=,.0f", "--title", SCRIPT
    flags += "--label", "owns=<b>Owner</b> $x$", "--format", "price=,.0f"
    flags += "--format", "half=.0f"  # It has no decimals, but a cut stays exact.
    assert bcart_report(tmp_path / "model", "--out", tmp_path / "page.html", *flags).exit_code == 0
    page.goto((tmp_path / "page.html").as_uri())
    text, _, appendix = page.inner_text("body").partition("Appendix, for the analyst")
    assert page.title() == SCRIPT and page.locator("script, b, i").count() == 0
    assert "pay ≤ $1,500" in text
    for words in "<b>Owner</b> $x$: yes", "town: group 1", "town: all but group 1", "half > 0.5":
        assert words in text
    assert "Group 1 of town: Town number 0, Town number 1, Town number 2," in text
    assert f"<i>€{for_a_client.leaves_['value'].max():,.0f}" in text
    assert "town: all others" in page.inner_text(".outline")
    order = "What it says", "How well it predicts", "Each leaf of the short", "How firm the splits"
    assert sorted(order, key=text.index) == list(order) and "further leaf" in appendix
    assert_nothing_is_clipped(page)
    assert page.pdf(format="A4").count(b"/Type /Page\n") > 2


def test_the_reader_gets_the_chosen_tree_and_sections(for_a_client):
    page = for_a_client.report(tree=3, sections=["leaves", "validation"])
    assert "tree of 3 leaves" in page and "not among these models" in page
    assert not any(words in page for words in ("How firm", "Appendix", "Settings", 'outline"'))
    modal = exact_classes().report(tree="modal", sections="tree")
    assert "not tested by resampling" in modal and "The posterior over" not in modal


def test_survival_is_given_at_the_readers_times(tmp_path):
    (model := doing("survival")).save(tmp_path / "model")
    flags = "--out", tmp_path / "page.html", "--sections", "leaves", "--time", 12345
    assert bcart_report(tmp_path / "model", *flags).exit_code == 0
    page, new = (tmp_path / "page.html").read_text(), pd.DataFrame({"x": [0], "size": 0.4})
    assert "At 12,345" in page and percent(model.predict_survival(new, [12345]).item()) in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"pays": "Pay"}}, "Did you mean 'pay'"),
        ({"formats": {"pay": "${:,.0f}"}}, "is a unit"),
        ({"units": ["$"]}, "must map the names"),
        ({"sections": ["leafs"]}, "Did you mean 'leaves'"),
        ({"tree": "modal"}, "Unknown tree"),
        ({"times": [1]}, "Only survival leaves"),
        ({"tree": 40}, "from 1 to 16"),
    ],
)
def test_a_bad_option_is_named(for_a_client, options, message):
    with pytest.raises(ValueError, match=message):
        for_a_client.report(**options)


def test_advice_to_run_longer_gives_the_time_unless_that_is_hopeless():
    posterior = sampled(steps=64).posterior_
    advice = Verdict(False, "", advice=("Run longer: try about 640 steps.",), advised_steps=640)

    def words(seconds):
        run = replace(posterior.run, sampling_seconds=seconds)
        return replace(posterior, run=run, verdict=advice).warnings[0]

    assert words(20.0).endswith("640 steps. That would take about 3 minutes more.")
    assert "longer" not in words(6000.0) and "simpler model" in words(6000.0)
    assert "64 steps in each of 8 restarts" in str(posterior)


@pytest.mark.slow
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
    assert "Exact" in short and "Most probable tree" in short
    assert "&lt;b&gt;group" in short and "<b>" not in short and "<script" not in short
    assert shown(model).index("Short tree") < shown(model).index("Exact")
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
