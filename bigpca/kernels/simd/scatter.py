"""The native program that adds a block's centred products to a float64 triangle.

    pack(job, chunk, slot)                                read, centre and pack one chunk into a slot
    multiply(job, chunk, slot, top, bottom, left, right)  add its products for one rectangle of columns
    stream(job)                                           do both for each chunk, in slot 0
    square(job, top, bottom, left, right)                 multiply each chunk, from the slot of its number

The triangle is stored as panels, each just tall enough to cover the diagonal.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np
from llvmlite import ir

from bigpca.kernels.simd.pack import Panel, centre, pack, pivot, scramble
from bigpca.kernels.simd.read import Panels, Window, read
from bigpca.kernels.simd.recipe import CACHE_LINE, CHUNK, RUN, Recipe
from bigpca.kernels.simd.tile import Lookahead, Tile
from bigpca.kernels.simd.vectors import INDEX, Code, Integer, Pointer, Value

UNROLL = 2
"""Outer products in one turn of a tile's loop."""


class Job(NamedTuple, Generic[Integer]):
    """One block's sizes and addresses, passed as an array of integers."""

    values: Integer
    stride: Integer
    n_rows: Integer
    n_columns: Integer
    padded: Integer
    """`n_columns`, rounded up to whole panels."""
    key: Integer
    """Seeds the first chunk's dither."""
    pace: Integer
    """Bytes of the next chunk to fetch at each step of a tile."""
    weights: Integer
    roots: Integer
    """(chunks, CHUNK) each."""
    divisors: Integer
    heaviest: Integer
    """(chunks,) each: the sum of `weights` unless that is zero, and the row of the largest."""
    origins: Integer
    offsets: Integer
    units: Integer
    """(chunks, padded) each, to be filled. A chunk's mean is its origin plus its offset."""
    slots: Integer
    """Room for `Panels` of a chunk in each slot."""
    triangle: Integer


def panel_start(column: Integer, width: int) -> Integer:
    """Where in the triangle the panel that starts at `column` is."""
    return column * (column + width) // 2


def write_scatter(module: ir.Module, recipe: Recipe) -> None:
    with Code(module, "pack", 3) as code:
        Chunk(code, recipe).pack()
    with Code(module, "multiply", 7) as code:
        Chunk(code, recipe).multiply(*code.arguments[3:])
    with Code(module, "stream", 1) as code:
        address, job = code.arguments[0], load_job(code)
        for chunk in chunks(code, job):
            code.run("pack", address, chunk, 0)
            code.run("multiply", address, chunk, 0, 0, job.n_columns, 0, job.padded)
    with Code(module, "square", 5) as code:
        address, *edges = code.arguments
        for chunk in chunks(code, load_job(code)):
            code.run("multiply", address, chunk, chunk, *edges)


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
        self.number, slot = code.arguments[1:3]
        block = Window(recipe, code.pointer(job.values, recipe.stored), job.stride, job.n_rows, job.n_columns)
        self.window = block.rows(self.number * CHUNK, CHUNK)
        self.padded_rows = (self.window.n_rows + (RUN - 1)) & -RUN
        room = code.pointer(job.slots, recipe.real) + slot * job.padded * (CHUNK + 1)
        self.panels = Panels(room, CHUNK, recipe.width)
        self.origins, self.offsets, self.units = (
            code.pointer(table, np.float64) + self.number * job.padded
            for table in (job.origins, job.offsets, job.units)
        )

    def pack(self) -> None:
        """The origin is one of the rows, so a large mean costs no digits and a constant column becomes zero."""
        code, job = self.code, self.job
        heaviest = code.pointer(job.heaviest, INDEX)[self.number]
        for column in code.range(0, job.n_columns):
            value = self.window.at(heaviest, column).load().astype(self.recipe.real)
            self.panels.origin(column).store(value)
            (self.origins + column).store(value.astype(np.float64))
        read(self.window, self.panels)
        for column in code.range(0, job.n_columns, self.recipe.width):
            self.pack_panel(column)

    def pack_panel(self, column: Value) -> None:
        code, job, real, width = self.code, self.job, self.recipe.real, self.recipe.width
        lines = self.panels.line(0, column)
        for row in code.range(self.window.n_rows, self.padded_rows):
            (lines + row * width).store(code.constant(0, real, width))
        weights, roots = (code.pointer(table, real) + self.number * CHUNK for table in (job.weights, job.roots))
        divisor = code.pointer(job.divisors, real)[self.number]
        panel = Panel(self.recipe, lines, self.padded_rows, weights, roots, divisor)

        found = centre(panel)
        about, rough = pivot(panel, found), found.rough.astype(np.float64)
        if self.recipe.off_centre:  # the pivot becomes the origin, so the offset is what needs correcting
            origin, shift = self.origins + column, about.astype(np.float64)
            origin.store(origin.load(width) + shift)
            rough -= shift
        (self.offsets + column).store(rough + found.rest)

        chunk_key = scramble((job.key + self.number).astype(np.uint32))
        key = code.lane_numbers(width) + (chunk_key + column.astype(np.uint32))
        pack(panel, found, about, key, self.units + column)

    def multiply(self, top: Value, bottom: Value, left: Value, right: Value) -> None:
        """Cover the rectangle, down to the diagonal, with tiles two panels wide where they fit."""
        code, width, height = self.code, self.recipe.width, self.recipe.target.tile_rows
        ahead = Lookahead(self.window.at(CHUNK, 0), self.job.pace)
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
        left = self.panels.at(0, row).view(recipe.packed)
        rights = [self.panels.line(0, column).view(recipe.packed) for column in columns]

        def sum_steps(start: Value, stop: Value) -> Tile:
            tile = Tile(code, recipe, len(columns))
            for step in code.range(start * width, stop * width, UNROLL * width):
                ahead.step()
                for at in (step + turn * width for turn in range(UNROLL)):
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
