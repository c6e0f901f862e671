// Column means and ranges, and the centred block in float64.

constexpr int THREADS = 256;
constexpr double LARGEST_LEVEL = 32600;  // dithered and rounded, it still splits into two signed bytes

struct Survey {
    double sum = 0, low = 0, high = 0;

    __device__ void add(const Survey& other) {
        sum += other.sum;
        low = fmin(low, other.low);
        high = fmax(high, other.high);
    }
};

// Pools the surveys of the threads whose numbers are equal modulo `across`, into the first `across` threads.
__device__ Survey pooled(Survey own, int across) {
    __shared__ double memory[3 * THREADS];
    Survey* all = reinterpret_cast<Survey*>(memory);
    for (int half = THREADS / 2; half >= across; half /= 2) {
        all[threadIdx.x] = own;
        __syncthreads();
        if (threadIdx.x < half) own.add(all[threadIdx.x + half]);
        __syncthreads();
    }
    return own;
}

// Surveys the distances from row `anchor`. A thread block takes `across` columns and a share of the rows.
extern "C" __global__ void __launch_bounds__(THREADS)
survey(Block block, long long anchor, long long across, Survey* parts) {
    constexpr int IN_FLIGHT = 8;
    long long column = blockIdx.x * across + threadIdx.x % across;
    long long down = THREADS / across;
    Survey own;
    if (column < block.columns) {
        double origin = widened(block.at(anchor, column));
        long long first = blockIdx.y * down * IN_FLIGHT + threadIdx.x / across;
        for (; first < block.rows; first += gridDim.y * down * IN_FLIGHT) {
            VALUE values[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) values[i] = block.at(min(first + i * down, block.rows - 1), column);
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++) {
                if (first + i * down >= block.rows) break;
                double root = block.root(first + i * down), distance = root * minus(values[i], origin);
                own.add({root * distance, distance, distance});
            }
        }
    }
    own = pooled(own, across);
    if (threadIdx.x < across && column < block.columns) parts[column * gridDim.y + blockIdx.y] = own;
}

// Finishes one column's survey: its mean, and the step at which its centred values fit 16 bits.
// With `exact`, values are whole numbers: they keep a step of 1, and are centred on the nearest one.
extern "C" __global__ void __launch_bounds__(THREADS)
settle(Block block, long long anchor, const Survey* parts, long long n_parts, double weight,
       double least_root, double most_root, long long exact, double* table) {
    long long column = blockIdx.x, d = block.columns;
    Survey own;
    for (long long i = threadIdx.x; i < n_parts; i += THREADS) own.add(parts[column * n_parts + i]);
    own = pooled(own, 1);
    if (threadIdx.x) return;
    double offset = own.sum / weight, near = least_root * offset, far = most_root * offset;
    double reach = fmax(own.high - fmin(near, far), fmax(near, far) - own.low);
    table[ORIGIN * d + column] = widened(block.at(anchor, column));
    table[OFFSET * d + column] = offset;
    table[STEP * d + column] = exact ? 1 : reach / LARGEST_LEVEL;
    table[LEFTOVER * d + column] = exact ? offset - rint(offset) : 0;
}

// Writes the centred, weighted block in C order. Threads are laid out as in `survey`.
extern "C" __global__ void __launch_bounds__(THREADS)
centre(Block block, const double* __restrict__ table, long long across, double* __restrict__ centred) {
    long long column = blockIdx.x * across + threadIdx.x % across, down = THREADS / across, d = block.columns;
    if (column >= d) return;
    double origin = table[ORIGIN * d + column], offset = table[OFFSET * d + column];
#pragma unroll 4
    for (long long row = blockIdx.y * down + threadIdx.x / across; row < block.rows; row += gridDim.y * down)
        centred[row * d + column] = block.root(row) * (minus(block.at(row, column), origin) - offset);
}
