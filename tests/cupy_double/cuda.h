// What the kernels' text needs in order to run on a CPU. The threads of a block take turns, and one that meets a
// barrier is a coroutine that stops there, so that a missing barrier gives a wrong result.
#include <coroutine>
#include <math.h>
#include <string.h>
#include <utility>
#ifdef __SSE__
#define FLUSH_SUBNORMALS unsigned mode = __builtin_ia32_stmxcsr(); __builtin_ia32_ldmxcsr(mode | 0x8040)  // as CuPy does
#define RESTORE_SUBNORMALS __builtin_ia32_ldmxcsr(mode)
#else
#define FLUSH_SUBNORMALS
#define RESTORE_SUBNORMALS
#endif

#define __device__ inline
#define __forceinline__
#define __global__
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads() co_await std::suspend_always()

static struct { unsigned x; } blockIdx, threadIdx;

template <typename T> T min(T a, T b) { return a < b ? a : b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __float2int_rn(float value) { return value != value ? 0 : lrint(fmax(fmin(value, 2147483647.), -2147483648.)); }
inline float half_to_float(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? fraction ? NAN : INFINITY
                                : exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}

struct Cooperating {
    struct promise_type {
        Cooperating get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

template <typename T> T argument(const long long* word) {
    static_assert(sizeof(T) == 8, "CuPy is given only pointers, long longs and doubles");
    return __builtin_bit_cast(T, *word);
}

template <typename... A, size_t... i>
bool run_block(void (*kernel)(A...), unsigned threads, const long long* words, std::index_sequence<i...>) {
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(argument<A>(words + i)...);
    return true;
}

template <typename... A, size_t... i>
bool run_block(Cooperating (*kernel)(A...), unsigned threads, const long long* words, std::index_sequence<i...>) {
    std::coroutine_handle<> handles[1024];
    unsigned done = 0;
    for (unsigned t = 0; t < threads; t++) handles[t] = kernel(argument<A>(words + i)...).handle;
    while (!done)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
            handles[threadIdx.x].resume(), done += handles[threadIdx.x].done();
    for (unsigned t = 0; t < threads; t++) handles[t].destroy();
    return done == threads;
}

// False if some threads ended while others waited at a barrier.
template <typename R, typename... A> bool run(R (*kernel)(A...), unsigned blocks, unsigned threads, const long long* words) {
    bool together = true;
    FLUSH_SUBNORMALS;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;)
        together &= run_block(kernel, threads, words, std::index_sequence_for<A...>());
    RESTORE_SUBNORMALS;
    return together;
}

template <typename R, typename... A> const char* parameters(R (*)(A...)) { return __PRETTY_FUNCTION__; }
