"""`bigpca transform`."""

from pathlib import Path
from typing import Any

import click

from bigpca.cli import shared
from bigpca.cli.show import show


@click.command(short_help="Write the scores of data files to a file.")
@click.argument("model", type=shared.PATH)
@shared.inputs_argument
@click.option("-o", "--output", type=shared.PATH, required=True, metavar="SCORES.npy", help="Write the scores here.")
@click.option(
    "--dtype",
    type=click.Choice(["float16", "float32", "float64"]),
    help="The type in which to store them.  [default: float32 for float32 and float16 data, or else float64]",
)
@shared.missing_option
@shared.precision_option
@shared.running_options
@shared.json_option
def transform(
    model: Path, inputs: tuple[str, ...], output: Path, dtype: str | None, as_json: bool, **settings: Any
) -> None:
    """Project the INPUTs' rows onto the axes of MODEL, in their order and in fixed memory.

    MODEL is a file from `bigpca fit -o`. An INPUT is a .npy file, or a folder or glob of them.
    """
    from bigpca import passes, storage
    from bigpca.summary import Summary

    shared.check_files((model, *inputs), output)
    fit = storage.load(model)
    if isinstance(fit, Summary):
        raise click.ClickException(f"{model} is a summary. Make a model of it with: bigpca fit {model} -o model.npz")
    if fit.options.precision == "float64":
        settings["precision"] = "float64"
    if settings["missing"] == "error":
        settings["missing"] = fit.options.missing
    with shared.running(**settings) as options:
        projection = fit.model.forward(fit.options.whiten, options.missing)
        n_rows = passes.project_to_file(inputs, output, projection, options, dtype)
    if as_json:
        show({"output": str(output), "n_samples": n_rows, "n_components": projection.width}, as_json)
    else:
        click.echo(f"Wrote {n_rows:,} rows x {projection.width:,} scores to {output}")
