"""`bigpca transform`."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from bigpca.cli import reading, shared
from bigpca.cli.show import show
from bigpca.engine import transform as transforming
from bigpca.io.scan import Scan

if TYPE_CHECKING:
    from bigpca.core.model import Model


@click.command(short_help="Write the scores of data files to a file.")
@click.argument("model")
@shared.inputs_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="A .npy, .parquet, .zarr, .csv or .tsv file.")
@reading.names_option("--keep", "Columns of the input to write beside the scores.")
@click.option(
    "--dtype",
    type=click.Choice(["float16", "float32", "float64"]),
    help="The type in which to store them.  [default: float32 for float32 and float16 data, or else float64]",
)
@reading.scanned
@shared.missing_option
@shared.precision_option
@shared.running_options
@shared.json_option
def transform(
    model: str, inputs: Scan, output: str, keep: list[str] | None, dtype: str | None, as_json: bool, **settings: Any
) -> None:
    """Project the INPUTs' rows onto the axes of MODEL, in their order and in fixed memory.

    MODEL is a file from `bigpca fit -o`. INPUTs are data files, as for `bigpca fit`. Their
    columns are matched to the model's by name.
    """
    from bigpca.io.files.urls import redacted

    shared.check_files(replace(inputs, data=(model, *inputs.data)), output)
    fit, settings = shared.load_model(model, inputs, settings)
    if _is_data(output, inputs, fit.model):
        raise FileExistsError(f"{output} looks like one more data file, which -o would replace. Choose another name.")
    with shared.running(**settings) as options:
        projection = fit.model.forward(fit.options.whiten, options.missing)
        n_rows = transforming.project_to_file(inputs, output, projection, options, dtype, keep or ())
    if as_json:
        show({"output": redacted(output), "n_samples": n_rows, "n_components": projection.width}, as_json)
    else:
        click.echo(f"Wrote {n_rows:,} rows x {projection.width:,} scores to {redacted(output)}")


def _is_data(output: str, inputs: Scan, model: "Model") -> bool:
    """`-o data/*.npy`, with the output's name forgotten, would put the scores in the first data file's place."""
    from bigpca.io.files.urls import is_url, local_path
    from bigpca.io.opening import matched, open_table

    path = local_path(output).absolute()
    if is_url(output) or not path.exists():
        return False
    try:
        schema = open_table(matched(replace(inputs, data=path), model.columns)).schema
    except ValueError:
        return False
    names = {*(schema.columns or ()), *schema.labels} - {*(model.columns or ())}
    if schema.n_features != model.components.shape[1] or "pca0" in names:
        return False
    if schema.columns or schema.n_features != len(model.components):
        return True
    # Scores on all the axes have the data's shape, so only the name can tell: a shell would have put it first.
    first = local_path(inputs.data[0]).absolute()
    ours, theirs = (str(each).casefold() for each in (path, first))
    is_numbered = re.sub(r"\d+", "", ours) == re.sub(r"\d+", "", theirs)
    is_sibling = path.name == first.name or (path.parent, path.suffix) == (first.parent, first.suffix)
    return is_numbered or (is_sibling and ours < theirs)
