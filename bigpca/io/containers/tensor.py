"""PyTorch tensors and the batches of a DataLoader, as arrays that share their memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from bigpca._util.text import listed


def tensor_array(tensor: Any) -> Any:
    """NumPy and CuPy have no bfloat16, so it comes as its bits, for `from_bfloat16` to widen a block at a time."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise ValueError("The tensor is sparse, nested or quantized. Pass a dense tensor or a SciPy sparse array.")
    if tensor.device.type not in ("cpu", "cuda"):
        raise ValueError(f"The tensor is on the device {tensor.device}, which bigpca cannot read. Call its cpu().")
    if tensor.is_floating_point() and tensor.element_size() == 1:
        raise ValueError(f"The tensor has type {tensor.dtype}, which bigpca cannot read. Call its bfloat16().")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.view(torch.int16) if is_bfloat16(tensor) else tensor


def is_bfloat16(tensor: Any) -> bool:
    return tensor.dtype == torch.bfloat16


def loader_batches(loader: Any, dataset: str | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The features of each batch, and the entries that have one value for each row, as labels."""
    for batch in loader:
        if not isinstance(batch, Mapping | list | tuple):
            yield batch, {}
            continue
        entries = {
            str(key): value for key, value in (batch.items() if isinstance(batch, Mapping) else enumerate(batch))
        }
        matrices = [key for key, value in entries.items() if getattr(value, "ndim", 0) > 1]
        key = dataset or ("0" if not isinstance(batch, Mapping) else matrices[0] if len(matrices) == 1 else None)
        if key not in matrices:
            raise ValueError(
                f"The DataLoader's batches have the entries {listed(entries)}, and the matrices among them are: "
                f"{listed(matrices) or 'none'}. Each item must hold a tensor of features; choose it with dataset."
            )
        features = entries[key]
        vectors = {name: value for name, value in entries.items() if _is_vector(value, len(features))}
        yield features, vectors


def _is_vector(value: Any, n_rows: int) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == n_rows and all(isinstance(item, str) for item in value)
    return getattr(value, "shape", None) == (n_rows,)
