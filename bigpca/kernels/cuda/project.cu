// (rows - origin) @ matrix + bias in one pass over the rows, for a matrix so thin that memory sets the pace.
// The program defines LANE, the type of the arithmetic, OUT, that of the result, and BY_COLUMN, the rows' layout.

constexpr int TILE_ROWS = 256, TILE_OUTPUTS = 32, DEPTH = 128 / sizeof(LANE);
constexpr int DOWN = 8, ACROSS = 4;  // a thread's share of the tile
constexpr int FETCHED = TILE_ROWS * DEPTH / THREADS;

struct alignas(16) Four { LANE lanes[4]; };

template <typename T> __device__ LANE centred(T value, LANE origin) { return minus(value, origin); }
__device__ LANE centred(float value, LANE origin) { return value - origin; }
__device__ LANE centred(Half value, LANE origin) { return number(value) - origin; }

// Which values of the tile a thread fetches, so that a warp reads neighbouring bytes.
__device__ int row_of(int i) { return BY_COLUMN ? threadIdx.x : threadIdx.x / DEPTH + THREADS / DEPTH * i; }
__device__ int column_of(int i) { return BY_COLUMN ? i : threadIdx.x % DEPTH; }

__device__ __forceinline__ void fetch(ROWS, int start, VALUE (&fetched)[FETCHED]) {
    I at = row_of(0) * down + (start + column_of(0)) * across, stride = BY_COLUMN ? across : THREADS / DEPTH * down;
#pragma unroll
    for (int i = 0; i < FETCHED; i++, at += stride)
        if (row_of(i) < int(n) && start + column_of(i) < int(d)) fetched[i] = x[at];
}

// A thread block fills one tile of out, which is (n, width), taking DEPTH columns at a time through shared memory.
// It fetches the next columns while it multiplies. `finite` is cleared if any result is not.
extern "C" __global__ void __launch_bounds__(THREADS, sizeof(LANE) == 4 ? 2 : 1)
project(ROWS, const LANE* __restrict__ origin, const LANE* __restrict__ matrix, const LANE* __restrict__ bias, I width,
        OUT* __restrict__ out, bool* finite) {
    __shared__ Four rows[TILE_ROWS][DEPTH / 4 + 1], factors[DEPTH][TILE_OUTPUTS / 4];
    unsigned tiles = (width + TILE_OUTPUTS - 1) / TILE_OUTPUTS;
    I first_row = I(blockIdx.x / tiles) * TILE_ROWS;
    int first_output = blockIdx.x % tiles * TILE_OUTPUTS, n_rows = min(n - first_row, I(TILE_ROWS)), depth = d;
    int top = threadIdx.x / 8, left = threadIdx.x % 8;
    VALUE fetched[FETCHED] = {};
    LANE sums[DOWN][ACROSS] = {};
    x += first_row * down;
    fetch(x, n_rows, d, down, across, 0, fetched);
    for (int start = 0; start < depth; start += DEPTH) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < FETCHED; i++) {
            int row = row_of(i), k = column_of(i);
            LANE value = centred(fetched[i], origin[min(start + k, depth - 1)]);
            rows[row][k / 4].lanes[k % 4] = row < n_rows && start + k < depth ? value : 0;
        }
#pragma unroll
        for (int part = 0; part < DEPTH; part += THREADS / TILE_OUTPUTS) {
            int k = part + threadIdx.x / TILE_OUTPUTS, j = threadIdx.x % TILE_OUTPUTS;
            bool inside = start + k < depth && first_output + j < width;
            factors[k][j / 4].lanes[j % 4] = inside ? matrix[(start + k) * width + first_output + j] : 0;
        }
        __syncthreads();
        fetch(x, n_rows, d, down, across, start + DEPTH, fetched);
        for (int group = 0; 4 * group < min(DEPTH, depth - start); group++) {
            Four right[4];
#pragma unroll
            for (int k = 0; k < 4; k++) right[k] = factors[4 * group + k][left];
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
            OUT score = sums[i][j] + bias[output];
            out[(first_row + row) * width + output] = score;
            if (!isfinite(score)) *finite = false;
        }
}
