// (rows - origin) @ matrix + bias in one pass over the rows, for a matrix so thin that memory sets the pace.

constexpr int THREADS = 256, TILE_ROWS = 256, TILE_OUTPUTS = 32;
constexpr int DOWN = 8, ACROSS = 4;  // a thread's share of the tile

using Lane = LANE;

template <typename T> __device__ Lane centred(T value, Lane origin) { return minus(value, double(origin)); }
template <> __device__ Lane centred(Lane value, Lane origin) { return value - origin; }

struct alignas(16) Four { Lane lanes[4]; };

// A thread block fills one tile of `out`, taking DEPTH columns at a time through shared memory.
extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Lane) == 4 ? 2 : 1)
project(Block block, const Lane* __restrict__ origin, const Lane* __restrict__ matrix, const Lane* __restrict__ bias,
        long long n_outputs, long long wide_out, void* out, bool* finite) {
    constexpr int DEPTH = 128 / sizeof(Lane), SHARE = TILE_ROWS * DEPTH / THREADS;
    __shared__ Four rows[TILE_ROWS][DEPTH / 4 + 1], weights[DEPTH][TILE_OUTPUTS / 4];
    int width = n_outputs, side = (width + TILE_OUTPUTS - 1) / TILE_OUTPUTS;
    int first_output = blockIdx.x % side * TILE_OUTPUTS;
    long long first_row = (long long)(blockIdx.x / side) * TILE_ROWS;
    int n_rows = min(block.rows - first_row, (long long)TILE_ROWS), d = block.columns;
    int top = threadIdx.x / 8, left = threadIdx.x % 8;

    // Which values a thread fetches, so that a warp reads neighbouring bytes.
    auto row_of = [](int i) -> int { return COLUMN_MAJOR ? threadIdx.x : threadIdx.x / DEPTH + THREADS / DEPTH * i; };
    auto column_of = [](int i) -> int { return COLUMN_MAJOR ? i : threadIdx.x % DEPTH; };
    VALUE fetched[SHARE] = {};
    auto fetch = [&](int start) {
        const VALUE* from = block.address(first_row + row_of(0), start + column_of(0));
        long long stride = COLUMN_MAJOR ? block.column_stride : THREADS / DEPTH * block.row_stride;
#pragma unroll
        for (int i = 0; i < SHARE; i++, from += stride)
            if (row_of(i) < n_rows && start + column_of(i) < d) fetched[i] = *from;
    };

    Lane sums[DOWN][ACROSS] = {};
    fetch(0);
    for (int start = 0; start < d; start += DEPTH) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            int row = row_of(i), k = column_of(i);
            Lane value = centred(fetched[i], origin[min(start + k, d - 1)]);
            rows[row][k / 4].lanes[k % 4] = row < n_rows && start + k < d ? value : 0;
        }
#pragma unroll
        for (int part = 0; part < DEPTH; part += THREADS / TILE_OUTPUTS) {
            int k = part + threadIdx.x / TILE_OUTPUTS, j = threadIdx.x % TILE_OUTPUTS;
            bool inside = start + k < d && first_output + j < width;
            weights[k][j / 4].lanes[j % 4] = inside ? matrix[(long long)(start + k) * width + first_output + j] : 0;
        }
        __syncthreads();
        fetch(start + DEPTH);
        for (int group = 0; 4 * group < min(DEPTH, d - start); group++) {
            Four right[4];
#pragma unroll
            for (int k = 0; k < 4; k++) right[k] = weights[4 * group + k][left];
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                Four row = rows[top + i * (TILE_ROWS / DOWN)][group];
#pragma unroll
                for (int k = 0; k < 4; k++)
#pragma unroll
                    for (int j = 0; j < ACROSS; j++) sums[i][j] += row.lanes[k] * right[k].lanes[j];
            }
        }
    }

#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            int row = top + i * (TILE_ROWS / DOWN), output = first_output + left * ACROSS + j;
            if (row >= n_rows || output >= width) continue;
            Lane score = sums[i][j] + bias[output];
            long long index = (first_row + row) * width + output;
            if (wide_out) static_cast<double*>(out)[index] = score;
            else static_cast<float*>(out)[index] = score;
            if (!(wide_out ? isfinite(score) : isfinite(float(score)))) *finite = false;
        }
}
