// CSR rows with no repeated entry into out, which is (n, d) and holds zeros. A warp takes a row.

extern "C" __global__ void expand(const VALUE* __restrict__ values, const int* __restrict__ columns,
                                  const int* __restrict__ starts, I n, I d, VALUE* __restrict__ out) {
    I row = thread() / 32;
    if (row >= n) return;
    for (I at = starts[row] + thread() % 32; at < starts[row + 1]; at += 32) out[row * d + columns[at]] = values[at];
}
