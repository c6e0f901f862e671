"""`bigpca demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bigpca.cli.show import fit_facts, show

N_FEATURES, N_AXES = 128, 8


@click.command(short_help="Make data larger than a memory limit, fit it and check the result.")
@click.option("--rows", type=click.IntRange(100), default=800_000, show_default=True, help="Each takes 512 bytes.")
@click.option("--memory-limit", default="64MB", show_default=True, metavar="SIZE", help="For the fit.")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where to keep the data while it runs.  [default: the temporary folder]",
)
def demo(rows: int, memory_limit: str, folder: Path | None) -> None:
    """Write a file several times larger than the memory limit, fit it, and check the result against NumPy.

    The file is removed afterwards.
    """
    from bigpca.cli.synthetic import variance_error, write_rows
    from bigpca.core.rounding import SHARE_OF_LARGEST
    from bigpca.engine import fitting
    from bigpca.options import Options

    options = Options(N_AXES, memory_limit=memory_limit, progress=True)
    with TemporaryDirectory(prefix="bigpca-demo-", dir=folder) as scratch:
        path = Path(scratch, "rows.npy")
        click.echo(f"Writing {rows:,} rows x {N_FEATURES} columns of float32 to {path}", err=True)
        exact = write_rows(path, rows, N_FEATURES)
        click.echo(f"Fitting {path.stat().st_size / 1e6:,.0f} MB with a memory limit of {memory_limit}", err=True)
        fit = fitting.fit(path, None, options)
    show(fit_facts(fit), as_json=False)
    error = variance_error(fit.model.variances, exact)
    verdict = f"the variances differ from NumPy's in float64 by {error:.1e} of the largest"
    if not error <= SHARE_OF_LARGEST:
        raise click.ClickException(f"Check failed: {verdict}, and {SHARE_OF_LARGEST:g} is promised.")
    click.echo(f"\nCheck passed: {verdict} ({SHARE_OF_LARGEST:g} is promised).")
    click.echo("For your own data, run: bigpca fit data.npy -k 8 -o model.npz")
