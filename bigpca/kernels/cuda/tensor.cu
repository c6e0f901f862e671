// A block's scatter matrix from int8 tensor cores. Centred values are rounded to 16 bits and split into a high
// and a low byte. All sums are of integers, so the only error is that first rounding, and order does not matter.
//
// The unit of work is a fragment: 32 rows by 16 columns of one byte plane, 16 bytes for each thread of a warp,
// already in the register layout of mma.m16n8k32. Fragments are stored as [32 rows][16 columns][plane][lane].

constexpr int WARP = 32, FRAGMENT_ROWS = 32, PANEL = 16, HIGH = 0, LOW = 1;
constexpr int PANEL_WORDS = 2 * WARP;  // both planes of a fragment, in uint4

// A number in [1, 2) that looks independent of the data and of every other key.
__device__ double dither(unsigned key) {
    key = (key ^ key >> 16) * 0x7FEB352Du;
    key = (key ^ key >> 15) * 0x846CA68Bu;
    return __hiloint2double(0x3FF00000 | (key ^ key >> 16) >> 12, 0);
}

// Each warp centres, scales, dithers and rounds one fragment. What lies outside the block becomes zero.
extern "C" __global__ void __launch_bounds__(256)
pack(Block block, const double* __restrict__ table, long long exact, long long seed, long long panels,
     long long fragments, uint4* __restrict__ packed) {
    constexpr double ROUNDER = 6755399441055744.0;  // adding it leaves the nearest integer in the low word
    unsigned fragment = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
    if (fragment >= fragments) return;
    long long d = block.columns, first_row = fragment / unsigned(panels) * FRAGMENT_ROWS + lane % 4;
    long long first_column = fragment % unsigned(panels) * PANEL + lane / 4;

    VALUE values[2][8];
#pragma unroll
    for (int i = 0; i < 8; i++)
#pragma unroll
        for (int side = 0; side < 2; side++)
            values[side][i] = block.at(min(first_row + 4 * i, block.rows - 1), min(first_column + 8 * side, d - 1));

    unsigned high[4] = {}, low[4] = {};
#pragma unroll
    for (int side = 0; side < 2; side++) {
        long long column = first_column + 8 * side;
        if (column >= d) break;
        double origin = table[ORIGIN * d + column], step = table[STEP * d + column];
        double offset = table[OFFSET * d + column] - table[LEFTOVER * d + column];
        double scale = step > 0 ? 1 / step : 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            long long row = first_row + 4 * i;
            if (row >= block.rows) break;
            double noise = exact ? 0 : dither(unsigned(seed) + unsigned(row) * unsigned(d) + unsigned(column)) - 1.5;
            double centred = block.root(row) * (minus(values[side][i], origin) - offset);
            int level = __double2loint(__dadd_rn(fma(centred, scale, noise), ROUNDER));
            high[i / 4 * 2 + side] |= ((level + 128) >> 8 & 0xFF) << i % 4 * 8;
            low[i / 4 * 2 + side] |= (level & 0xFF) << i % 4 * 8;
        }
    }
    uint4* out = packed + (long long)fragment * PANEL_WORDS + lane;
    out[HIGH * WARP] = make_uint4(high[0], high[1], high[2], high[3]);
    out[LOW * WARP] = make_uint4(low[0], low[1], low[2], low[3]);
}

// Adds the 16 x 16 product of two fragments, as two halves of 8 columns.
__device__ void add_product(int (&sums)[2][4], const uint4& left, const uint4& right) {
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+r"(sums[half][0]), "+r"(sums[half][1]), "+r"(sums[half][2]), "+r"(sums[half][3])
            : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w),
              "r"(half ? right.y : right.x), "r"(half ? right.w : right.z));
}

__device__ void start_copy(uint4* to_shared, const uint4* from) {
    unsigned address = __cvta_generic_to_shared(to_shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
}

constexpr int TILE_PANELS = 8, TILE_WORDS = TILE_PANELS * PANEL_WORDS;  // a tile is 128 x 128 sums
constexpr int DOWN = 4, ACROSS = 2;                                     // a warp's share of it, in panels
constexpr int STAGES = 3, DEPTH = 2;                                    // a stage holds DEPTH * 32 rows

// A thread block takes one tile of the upper triangle and up to `run` stages of rows, and adds to `products`.
// A run must stay under 65,536 rows, or the int32 sums could overflow.
extern "C" __global__ void __launch_bounds__(256, 1)
multiply(const uint4* __restrict__ packed, long long panels, long long stages, long long run, long long d,
         unsigned long long* products) {
    extern __shared__ uint4 memory[];
    auto staged = reinterpret_cast<uint4(*)[DEPTH][2][TILE_WORDS]>(memory);

    int tile[2] = {int(blockIdx.x), 0};
    while (tile[0] > tile[1]) tile[0] -= ++tile[1];
    int sides = tile[0] == tile[1] ? 1 : 2;
    int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    int top = warp / 4 * DOWN, left = warp % 4 * ACROSS;
    int top_panel = tile[0] * TILE_PANELS + top, left_panel = tile[1] * TILE_PANELS + left;
    bool needed = left_panel < panels && top_panel < left_panel + ACROSS;
    int count = min(run, stages - blockIdx.y * run), row_words = panels * PANEL_WORDS;
    packed += blockIdx.y * run * DEPTH * row_words;

    auto fetch = [&](int stage) {
#pragma unroll
        for (int side = 0; side < 2; side++)
#pragma unroll
            for (int part = 0; part < TILE_WORDS; part += 256) {
                int word = part + threadIdx.x, from = tile[side] * TILE_WORDS + word;
                if (stage >= count || side >= sides || from >= row_words) continue;
#pragma unroll
                for (int k = 0; k < DEPTH; k++)
                    start_copy(&staged[stage % STAGES][k][side][word],
                               packed + (long long)(stage * DEPTH + k) * row_words + from);
            }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    int high[DOWN][ACROSS][2][4] = {}, mixed[DOWN][ACROSS][2][4] = {}, low[DOWN][ACROSS][2][4] = {};
    for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage);
    for (int stage = 0; stage < count; stage++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fetch(stage + STAGES - 1);
        if (!needed) continue;
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            const uint4* a = staged[stage % STAGES][k][0] + top * PANEL_WORDS + lane;
            const uint4* b = staged[stage % STAGES][k][sides - 1] + left * PANEL_WORDS + lane;
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                uint4 a_high = a[i * PANEL_WORDS + HIGH * WARP], a_low = a[i * PANEL_WORDS + LOW * WARP];
#pragma unroll
                for (int j = 0; j < ACROSS; j++) {
                    uint4 b_high = b[j * PANEL_WORDS + HIGH * WARP], b_low = b[j * PANEL_WORDS + LOW * WARP];
                    add_product(mixed[i][j], a_high, b_low);
                    add_product(high[i][j], a_high, b_high);
                    add_product(low[i][j], a_low, b_low);
                    add_product(mixed[i][j], a_low, b_high);
                }
            }
        }
    }

#pragma unroll
    for (int i = 0; i < DOWN; i++)
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
#pragma unroll
            for (int slot = 0; slot < 8; slot++) {
                int half = slot / 4, r = slot % 4;
                int row = (top_panel + i) * PANEL + lane / 4 + r / 2 * 8;
                int column = (left_panel + j) * PANEL + half * 8 + lane % 4 * 2 + r % 2;
                long long sum = 65536LL * high[i][j][half][r] + 256LL * mixed[i][j][half][r] + low[i][j][half][r];
                if (row <= column && column < d) atomicAdd(products + row * d + column, sum);
            }
}

// Adds the integer products, back in the data's units, to the upper triangle of the scatter matrix.
extern "C" __global__ void
flush(const long long* products, const double* table, long long rows, long long d, double* scatter) {
    long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, i = index / d, j = index % d;
    if (i > j) return;
    double about_mean = products[index] - rows * table[LEFTOVER * d + i] * table[LEFTOVER * d + j];
    scatter[index] += about_mean * table[STEP * d + i] * table[STEP * d + j];
}
