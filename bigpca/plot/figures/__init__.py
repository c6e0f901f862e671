"""The Matplotlib figures that `bigpca.plot` draws."""

from bigpca._util.extras import require

require("matplotlib", "Plotting", "plot")
