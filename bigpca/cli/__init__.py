"""The `bigpca` command. Each command imports the engine only when it runs, so that help is quick."""

import click

from bigpca import __version__
from bigpca.cli.demo import demo
from bigpca.cli.exits import QuietGroup
from bigpca.cli.export import export
from bigpca.cli.fit import fit
from bigpca.cli.info import info
from bigpca.cli.report import report
from bigpca.cli.summarize import summarize
from bigpca.cli.transform import transform


@click.group(
    cls=QuietGroup,
    commands=[demo, fit, transform, export, report, summarize, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="bigpca")
def main() -> None:
    """Exact principal component analysis for data of any size.

    Results go to stdout, and progress to stderr. Start with `bigpca demo`.
    """
