"""The native program that adds a block's centred products to a float64 triangle.

    pack(job, chunk, slot)                                read, centre and pack one chunk
    multiply(job, chunk, slot, top, bottom, left, right)  add its products for one rectangle of columns
    square(job, top, bottom, left, right)                 `multiply` each chunk, from the slot of its number
    stream(job)                                           pack and multiply, a chunk at a time

The triangle is stored as panels, each as tall as it must be to reach the diagonal.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from llvmlite import ir

from bigpca.kernels.simd.jit import CACHE_LINE
from bigpca.kernels.simd.pack import Panel, centre, pack, scramble
from bigpca.kernels.simd.read import Window, read
from bigpca.kernels.simd.recipe import CHUNK, RUN, Recipe, pitch
from bigpca.kernels.simd.tile import Lookahead, Tile
from bigpca.kernels.simd.vectors import INDEX, Code, Pointer, Value

STRIP = 128
"""Columns read at a time, so that they are still in cache when they are packed."""

T = TypeVar("T", int, Value)


class Job(NamedTuple, Generic[T]):
    """One block's sizes and addresses, passed as an array of integers."""

    values: T
    stride: T
    n_rows: T
    n_columns: T
    padded: T
    """`n_columns`, rounded up to whole panels."""
    key: T
    """Seeds the first chunk's dither."""
    pace: T
    """Bytes of the next chunk to fetch at each step of a tile."""
    weights: T
    roots: T
    """(chunks, CHUNK) each."""
    totals: T
    """(chunks,) Positive sums of `weights`."""
    origins: T
    offsets: T
    units: T
    """(chunks, padded) each. A chunk's mean is its origin plus its offset."""
    strips: T
    packed: T
    """Room for a chunk in each slot."""
    triangle: T


def panel_start(column: T, width: int) -> T:
    """Where in the triangle the panel that starts at `column` is."""
    return column * (column + width) // 2


def write_scatter(module: ir.Module, recipe: Recipe) -> None:
    with Code(module, "pack", 3) as code:
        Chunk(code, recipe).pack()
    with Code(module, "multiply", 7) as code:
        Chunk(code, recipe).multiply(*code.arguments[3:])
    with Code(module, "square", 5) as code:
        address, *edges = code.arguments
        for chunk in chunks(code, load_job(code)):
            code.run("multiply", address, chunk, chunk, *edges)
    with Code(module, "stream", 1) as code:
        address, job = code.arguments[0], load_job(code)
        for chunk in chunks(code, job):
            code.run("pack", address, chunk, 0)
            code.run("multiply", address, chunk, 0, 0, job.n_columns, 0, job.padded)


def load_job(code: Code) -> Job[Value]:
    fields = code.pointer(code.arguments[0], INDEX)
    return Job(*(fields[number] for number in range(len(Job._fields))))


def chunks(code: Code, job: Job[Value]) -> Iterator[Value]:
    return code.range(0, (job.n_rows + (CHUNK - 1)) // CHUNK)


class Chunk:
    """The steps, on the chunk and slot that a function's arguments name."""

    def __init__(self, code: Code, recipe: Recipe) -> None:
        self.code, self.recipe = code, recipe
        self.job = job = load_job(code)
        self.number, self.slot = code.arguments[1:3]
        block = Window(recipe, code.pointer(job.values, recipe.stored), job.stride, job.n_rows, job.n_columns)
        self.window = block.rows(self.number * CHUNK, CHUNK)
        self.padded_rows = (self.window.n_rows + (RUN - 1)) & -RUN
        self.pitch = pitch(CHUNK // recipe.rows_per_step)
        self.packed = code.pointer(job.packed, recipe.packed) + self.slot * job.padded * self.pitch
        self.units = code.pointer(job.units, np.float64) + self.number * job.padded

    def pack(self) -> None:
        code, job, real, width = self.code, self.job, self.recipe.real, self.recipe.width
        strip = code.pointer(job.strips, real) + self.slot * (STRIP * pitch(CHUNK))
        origins = code.pointer(job.origins, real) + self.number * job.padded
        for first in code.range(0, job.n_columns, STRIP):
            window = self.window.columns(first, STRIP)
            read(window, origins + first, strip, pitch(CHUNK))
            for column in code.range(0, window.n_columns, width):
                self.pack_panel(strip + column * pitch(CHUNK), first + column, origins + first + column)

    def pack_panel(self, lines: Pointer, column: Value, origin: Pointer) -> None:
        code, job, real, width = self.code, self.job, self.recipe.real, self.recipe.width
        for row in code.range(self.window.n_rows, self.padded_rows):
            (lines + row * width).store(code.constant(0, real, width))
        weights, roots = (code.pointer(array, real) + self.number * CHUNK for array in (job.weights, job.roots))
        weight = code.pointer(job.totals, real)[self.number]
        panel = Panel(self.recipe, lines, self.padded_rows, weights, roots, weight)

        found = centre(panel)
        offset = code.pointer(job.offsets, np.float64) + self.number * job.padded + column
        if self.recipe.lanes == "exact16":  # products are about a whole number, which becomes the origin
            origin.store(origin.load(width) + found.rough)
            offset.store(found.rest)
        else:
            offset.store(found.rough.astype(np.float64) + found.rest)

        chunk_key = scramble((job.key + self.number).astype(np.uint32))
        key = code.lane_numbers(width) + (chunk_key + column.astype(np.uint32))
        pack(panel, found, key, self.packed + column * self.pitch, self.units + column)

    def multiply(self, top: Value, bottom: Value, left: Value, right: Value) -> None:
        """Cover the rectangle, down to the diagonal, with tiles two panels wide where they fit."""
        code, job, width, height = self.code, self.job, self.recipe.width, self.recipe.target.tile_rows
        ahead = Lookahead(job.values + (self.number + 1) * CHUNK * job.stride * job.pace.min(1), job.pace)
        for first in code.range(left, right, 2 * width):
            last = (first + width).min(right - width)
            split = (first + width).min(bottom).where(first < last, top)
            for row in code.range(top, split, height):
                self.add_tile(row, [first, last], ahead)
            for row in code.range(split, (last + width).min(bottom), height):
                self.add_tile(row, [last], ahead)

    def add_tile(self, row: Value, columns: list[Value], ahead: Lookahead) -> None:
        code, recipe, width = self.code, self.recipe, self.recipe.width
        triangle = code.pointer(self.job.triangle, np.float64)
        outputs = [triangle + panel_start(column, width) + row * width for column in columns]
        for output in outputs:
            for byte in range(0, recipe.target.tile_rows * width * 8, CACHE_LINE):
                output.skip_bytes(byte).prefetch()
        left = self.packed + (row & -width) * self.pitch + (row & (width - 1))
        rights = [self.packed + column * self.pitch for column in columns]

        def sum_steps(start: Value, stop: Value) -> Tile:
            tile = Tile(code, recipe, len(columns))
            for step in code.range(start * width, stop * width, 2 * width):
                ahead.step()
                for at in (step, step + width):
                    tile.add_outer(left + at, 1, [right + at for right in rights])
            return tile

        if recipe.lanes == "float32":  # a long float32 sum loses small terms after a large one
            tile = Tile(code, recipe, len(columns))
            for start in code.range(0, self.padded_rows, RUN):
                tile += sum_steps(start, start + RUN)
        else:
            tile = sum_steps(code.index(0), self.padded_rows // recipe.rows_per_step)
        self.flush(tile, row, columns, outputs)

    def flush(self, tile: Tile, row: Value, columns: list[Value], outputs: list[Pointer]) -> None:
        width = self.recipe.width
        column_units = [(self.units + column).load(width) for column in columns]
        for line, place, sums in tile:
            output, products = outputs[place] + line * width, sums.astype(np.float64)
            if self.recipe.scaled:
                output.store(products.fma(column_units[place] * self.units[row + line], output.load(width)))
            else:
                output.store(products + output.load(width))
