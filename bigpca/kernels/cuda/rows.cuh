// Reading a block of rows of the type STORED, which the program defines before this text.

struct Half { unsigned short bits; };
struct Bool { unsigned char bits; };
typedef STORED VALUE;
typedef long long I;
constexpr int THREADS = 256;

// n rows and d columns. Strides count values, and may be zero or negative.
#define ROWS const VALUE* __restrict__ x, I n, I d, I down, I across

__device__ I thread() { return I(blockIdx.x) * THREADS + threadIdx.x; }

#ifdef __CUDACC_RTC__
__device__ float half_to_float(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

template <typename T> __device__ T number(T value) { return value; }
__device__ float number(Half value) { return half_to_float(value.bits); }
__device__ int number(Bool value) { return value.bits != 0; }

template <typename T> __device__ double minus(T value, double origin) { return number(value) - origin; }

// Without its low 11 bits a 64-bit integer is exact in float64, so nothing is rounded before the subtraction.
template <typename T> __device__ double minus_in_parts(T value, double origin) {
    T low = value & 0x7FF;
    return (double(value - low) - origin) + double(low);
}
__device__ double minus(I value, double origin) { return minus_in_parts(value, origin); }
__device__ double minus(unsigned long long value, double origin) { return minus_in_parts(value, origin); }

// For a sum down the columns, each is dealt out to `parts` threads, row by row. A warp reads neighbouring values.
struct Share {
    I column, part;
    __device__ Share(I d, I parts, bool by_column)
        : column(by_column ? thread() / parts : thread() % d), part(by_column ? thread() % parts : thread() / d) {}
};
