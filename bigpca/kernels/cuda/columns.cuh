// Reading a block of VALUE, the type that the compiler's options name, as float64 distances from an origin.

struct half_bits { unsigned short bits; };

template <typename T> __device__ double widened(T value) { return value; }

// CuPy compiles with flush-to-zero, under which a plain cast would lose subnormal values.
template <> __device__ double widened(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

template <> __device__ double widened(half_bits value) {
    double wide;
    asm("cvt.f64.f16 %0, %1;" : "=d"(wide) : "h"(value.bits));
    return wide;
}

template <typename T> __device__ double minus(T value, double origin) { return widened(value) - origin; }

// Without its low 11 bits a 64-bit integer is exact in float64, so nothing is rounded before the subtraction.
template <typename T> __device__ double minus_in_parts(T value, double origin) {
    T low = value & 0x7FF;
    return (double(value - low) - origin) + double(low);
}
template <> __device__ double minus(long long value, double origin) { return minus_in_parts(value, origin); }
template <> __device__ double minus(unsigned long long value, double origin) { return minus_in_parts(value, origin); }

// A matrix with any strides, and the square roots of its rows' weights (null if it has none).
struct Block {
    const VALUE* __restrict__ values;
    const double* __restrict__ roots;
    long long rows, columns, row_stride, column_stride;

    __device__ const VALUE* address(long long row, long long column) const {
        return values + row * row_stride + column * column_stride;
    }
    __device__ VALUE at(long long row, long long column) const { return *address(row, column); }
    __device__ double root(long long row) const { return roots ? roots[row] : 1.0; }
};

// The rows of the float64 table, one entry a column, that `settle` fills and later kernels read.
enum { ORIGIN, OFFSET, STEP, LEFTOVER };
