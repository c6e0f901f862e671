"""Draw digits.png, the README's picture, from the handwritten digits that scikit-learn ships."""

from pathlib import Path

from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_digits

import bigpca
from bigpca import plot

X, digits = load_digits(return_X_y=True)
pca = bigpca.PCA().fit(X)

pyplot.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(12.5, 3.9), layout="constrained")
plot.scree(pca, ax=left)
plot.scores(pca, X, digits, ax=middle).get_legend().remove()
plot.tsne(X, digits, pca=pca, ax=right).get_legend().set_title("digit")

path = Path(__file__).with_suffix(".png")
figure.savefig(path, dpi=110)
Image.open(path).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
