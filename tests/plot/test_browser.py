"""A report in a real headless Chromium. Playwright passes --no-sandbox unless it is asked for the sandbox."""

import os
import shutil
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

import bigpca
from tests.figures import ODD_TEXTS, clusters

playwright = pytest.importorskip("playwright.sync_api")
pd = pytest.importorskip("pandas")
for library in ("jinja2", "matplotlib", "pyarrow"):
    pytest.importorskip(library)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
COLOR = "<img src=x>类"
BOXES = """figure => [figure, ...figure.querySelectorAll("text")].map(element => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    return { left, right, top, bottom, text: element.textContent };
})"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    X, classes = clusters(120, n_classes=6)
    frame = pd.DataFrame(X, columns=ODD_TEXTS).assign(**{COLOR: np.array(ODD_TEXTS)[classes]})
    path = tmp_path_factory.mktemp("report") / "report.html"
    bigpca.plot.report(frame, path, COLOR, tsne=True)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, chromium_sandbox=not is_root, args=["--disable-quic"]
        )
        page, events = browser.new_page(offline=True), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        yield SimpleNamespace(page=page, events=events, frame=frame)
        browser.close()


@pytest.fixture
def page(opened):
    """Every test also checks that there was no console message, error, dialog or request."""
    yield opened.page
    assert opened.events == []


def pixels(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def test_names_and_labels_are_text(page):
    for part in ("#facts", "#plane", "#biplot", "#tsne", "#loadings", "#cloud .key"):
        shown = page.locator(part).text_content()
        assert [text for text in ODD_TEXTS if text not in shown] == []
    assert COLOR in page.locator("#t2").text_content()
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_no_text_in_a_figure_is_clipped_or_covered(page):
    figures = page.locator("figure > svg").all()
    assert len(figures) == 8
    for figure in figures:
        frame, *texts = figure.evaluate(BOXES)
        for box in texts:
            assert frame["left"] - 1 <= box["left"] <= box["right"] <= frame["right"] + 1, box
            assert frame["top"] - 1 <= box["top"] <= box["bottom"] <= frame["bottom"] + 1, box
        for a, b in combinations(texts, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 2, (a, b)


def test_scatter_turns(page):
    canvas, seen = page.locator("canvas"), [pixels(page)]
    canvas.drag_to(canvas, source_position={"x": 100, "y": 100}, target_position={"x": 180, "y": 130})
    seen.append(pixels(page))
    canvas.press("ArrowLeft")
    assert len({*seen, pixels(page)}) == 3


def test_hover_names_the_row_under_the_pointer(page, opened):
    pixels(page)
    x, y = page.locator("canvas").evaluate("""canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const at = new Uint32Array(data.buffer).indexOf(0xff0ea9ff); // opaque orange
        return [at % canvas.width, Math.floor(at / canvas.width)];
    }""")
    page.locator("canvas").hover(position={"x": x, "y": y})
    heading, label, score, *_ = page.get_by_role("tooltip").text_content().splitlines()
    row, features = int(heading.removeprefix("row ")), opened.frame[ODD_TEXTS]
    assert label == f"{COLOR}: {opened.frame[COLOR][row]}" == f"{COLOR}: {sorted(ODD_TEXTS)[1]}"  # the orange class
    assert float(score.split()[1]) == pytest.approx(bigpca.PCA().fit_transform(features)[row, 0], rel=1e-3)
    page.locator("canvas").hover(position={"x": 1, "y": 1})
    assert page.get_by_role("tooltip").is_hidden()
