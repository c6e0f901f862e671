// Rows of any type centred into float64, and cuBLAS's short sums of their products added up.

// sums is (d, parts): the weighted distances from `origin`. weights may be null.
extern "C" __global__ void sum_columns(ROWS, I by_column, const double* __restrict__ weights,
                                       const double* __restrict__ origin, I parts, double* __restrict__ sums) {
    if (thread() >= d * parts) return;
    Share share(d, parts, by_column);
    double from = origin[share.column], sum = 0;
    x += share.column * across;
    if (weights) {
#pragma unroll 8
        for (I row = share.part; row < n; row += parts) sum += weights[row] * minus(x[row * down], from);
    } else {
#pragma unroll 8
        for (I row = share.part; row < n; row += parts) sum += minus(x[row * down], from);
    }
    sums[share.column * parts + share.part] = sum;
}

// out is (batches, d, run) if by_column, or else (batches, run, d), and has `size` values, fewer than 2^32.
// Rows past the end become zero. roots, the square roots of the weights, may be null.
extern "C" __global__ void centre(ROWS, I by_column, const double* __restrict__ roots,
                                  const double* __restrict__ origin, const double* __restrict__ offset, I run, I size,
                                  double* __restrict__ out) {
    if (thread() >= size) return;
    unsigned at = thread(), width = d, length = run;
    I row = by_column ? at / length / width * length + at % length : at / width;
    I column = (by_column ? at / length : at) % width;
    double value = row < n ? minus(x[row * down + column * across], origin[column]) - offset[column] : 0;
    out[at] = roots && row < n ? value * roots[row] : value;
}

// Adds the upper triangles of products, which is (batches, d, d), to that of scatter.
extern "C" __global__ void add_batches(const double* __restrict__ products, I batches, I d,
                                       double* __restrict__ scatter) {
    I at = thread();
    if (at / d > at % d) return;
    double sum = 0;
#pragma unroll 8
    for (I batch = 0; batch < batches; batch++) sum += products[batch * d * d + at];
    scatter[at] += sum;
}
