"""One HTML page about some data and its PCA. It holds its own figures, style and script."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bigpca import __version__
from bigpca._util.atomic import PathLike
from bigpca._util.extras import require
from bigpca.core import variance_cut
from bigpca.engine.result import Fit
from bigpca.io.files.urls import redacted
from bigpca.io.scan import as_scan
from bigpca.io.writers import output
from bigpca.options import Options
from bigpca.plot import neighbours
from bigpca.plot.fitting import open_and_fit
from bigpca.plot.page import account, figures
from bigpca.plot.page.cloud import cloud
from bigpca.plot.view import look


def write_report(
    data: Any,
    path: PathLike,
    options: Options,
    fit: Fit | None,
    *,
    color: Any,
    labels: Sequence[str] | None,
    tsne: bool,
) -> list[str]:
    """Read `data` once, or twice if it must be fitted too. Return the page's warnings."""
    template = _template()
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"Cannot write {redacted(path)}: a report is an .html file.")
    output.check_output(data, path)
    fitted_here = fit is None
    opened, fit = open_and_fit(data, color, options, fit, labels or (), find_cut=True)

    model = fit.model
    most = min(neighbours.AXES, len(model.components))
    outlier_axes = min(variance_cut.cut(model.ratios) or most, most)
    components = range(most if tsne else min(most, max(3, outlier_axes)))
    if labels is None:
        labels = account.label_columns(opened.source, as_scan(data).exclude)
    names = list(dict.fromkeys([color, *labels] if isinstance(color, str) else labels))
    view = look(opened, model, options, components, outlier_axes=outlier_axes, label_columns=names)
    warnings = account.warnings(fit, tsne)
    page = template.render(
        version=__version__,
        title=account.title(opened.source),
        facts=account.facts(opened.source, fit, view, options.missing, fitted_here),
        warnings=warnings,
        verdict=variance_cut.verdict(model.ratios),
        variances=account.variance_table(model),
        figures=figures.drawn(view, neighbours.embed(view, options) if tsne else None),
        cloud=cloud(view) if len(components) >= 3 else None,
        outliers=account.outlier_tables(view, outlier_axes),
        outlier_axes=outlier_axes,
        label_columns=names,
    )
    with output.drafted(path, output.storage_options(as_scan(data), path)) as draft:
        draft.write_text(page, "utf-8", "replace")
    return warnings


def _template() -> Any:
    jinja2 = require("jinja2", "A report", "plot")
    loader = jinja2.PackageLoader(__name__, "assets")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return pages.get_template("report.html")
