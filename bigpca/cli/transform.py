"""`bigpca transform`."""

from dataclasses import replace
from typing import Any

import click

from bigpca.cli import reading, shared
from bigpca.cli.show import show
from bigpca.io.scan import Scan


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
    """Project the INPUTs' rows onto the components of MODEL, in their order and in fixed memory.

    MODEL is a file from `bigpca fit -o`. INPUTs are data files, as for `bigpca fit`. Their
    columns are matched to the model's by name.
    """
    from bigpca.engine import transform as transforming
    from bigpca.io.files.urls import redacted

    shared.check_files(replace(inputs, data=(model, *inputs.data)), output)
    fit, settings = shared.load_model(model, inputs, settings)
    with shared.running(**settings) as options:
        projection = fit.model.forward(fit.options.whiten, options.missing)
        n_rows = transforming.project_to_file(inputs, output, projection, options, dtype, keep or ())
    if as_json:
        show({"output": redacted(output), "n_samples": n_rows, "n_components": projection.width}, as_json)
    else:
        click.echo(f"Wrote {n_rows:,} rows x {projection.width:,} scores to {redacted(output)}")
