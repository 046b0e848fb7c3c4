// The matrix product behind every layer of frozen.cc. Weights come packed in panels of W columns.
// It adds a bias and a skip connection and applies an activation while the sums are in registers.

#include <algorithm>
#include <cstdint>
#include <vector>

namespace {
using Index = int64_t;
// LANES, the floats in a vector register, comes from the command line.
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));
constexpr Index W = 2 * LANES, ROWS = 6;  // six rows of two vectors fill AVX2's registers
constexpr Index CACHED = 48 * 1024;       // floats that stay in the second cache beside a panel
enum Activation : Index { NONE, RELU, GELU, TANH_GELU };

#define INLINE inline __attribute__((always_inline))
INLINE Vector& At(float* p) { return *reinterpret_cast<Vector*>(p); }
INLINE const Vector& At(const float* p) { return *reinterpret_cast<const Vector*>(p); }
INLINE Vector Max(Vector a, Vector b) { return a > b ? a : b; }
Index RoundUp(Index n, Index step) { return (n + step - 1) / step * step; }

float Sum(Vector v) {
  float sum = 0;
  for (int i = 0; i < LANES; ++i) sum += v[i];
  return sum;
}

// Memory of this thread that outlives the call, so that no call faults its pages in again.
float* Scratch(Index floats) {
  thread_local std::vector<float> memory;
  if (Index(memory.size()) < floats + 16) memory.resize(floats + 16);
  return reinterpret_cast<float*>(RoundUp(reinterpret_cast<Index>(memory.data()), 64));
}

// For x <= 0: 2^n times the Taylor series at the remainder, to 2e-7. It stops far above the
// subnormal numbers, which are slow to multiply.
INLINE Vector Exp(Vector x) {
  x = Max(Vector{} - 60, x);
  const Vector shifted = x * 1.44269504f + 12582912.f;  // 1.5 * 2^23 leaves n in the last bits
  const Vector r = x - (shifted - 12582912.f) * 0.693147181f;
  Vector series = r * (1.f / 720) + 1.f / 120;
#pragma GCC unroll 5
  for (float term : {1.f / 24, 1.f / 6, .5f, 1.f, 1.f}) series = series * r + term;
  return Vector(Integers(series) + (Integers(shifted) << 23));
}

// Both GELUs are max(x, 0) - |x| P(Z > |x|).
template <Activation activation>
INLINE Vector Activate(Vector x) {
  if (activation == NONE) return x;
  const Vector positive = Max(Vector{}, x), size = Max(-x, x);
  if (activation == RELU) return positive;
  if (activation == TANH_GELU) {
    const Vector odds = Exp(size * (-1.59576912f - 0.0713548163f * x * x));
    return positive - size * odds / (1 + odds);
  }
  const Vector t = 1 / (1 + 0.2316419f * size);  // Abramowitz and Stegun, 26.2.17: to 7.5e-8
  Vector tail = t * 0.530702714f - 0.726576013f;
#pragma GCC unroll 3
  for (float term : {0.710706871f, -0.142248368f, 0.127414796f}) tail = tail * t + term;
  return positive - size * t * tail * Exp(-.5f * x * x);
}

// out = activation(in @ panels + bias + skip). `bias` and `skip` may be null.
struct Product {
  const float* in;
  Index in_row;
  const float* panels;  // (columns / W, depth, W)
  Index depth, columns;
  float* out;
  Index out_row;
  const float *bias = nullptr, *skip = nullptr;
  Index activation = NONE;
};

template <int N, Activation activation>
INLINE void Store(const Product& p, Vector (&sums)[N][2], Index corner) {
#pragma GCC unroll 6
  for (int n = 0; n < N; ++n)
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      const Index at = corner + n * p.out_row + v * LANES;
      At(p.out + at) = Activate<activation>(p.skip ? sums[n][v] + At(p.skip + at) : sums[n][v]);
    }
}

// N rows of one panel's columns. Meanwhile `ahead`, a quarter of the next panel, is fetched.
template <int N>
void Tile(const Product& p, Index row, Index column, const float* ahead) {
  const Index corner = row * p.out_row + column, depth = p.depth;
  const float *panel = p.panels + column * depth, *in[N];
  Vector sums[N][2];
#pragma GCC unroll 6
  for (int n = 0; n < N; ++n) {
    in[n] = p.in + (row + n) * p.in_row;
    __builtin_prefetch(p.out + corner + n * p.out_row, 1);
    if (p.skip) __builtin_prefetch(p.skip + corner + n * p.out_row);
    sums[n][0] = p.bias ? At(p.bias + column) : Vector{};
    sums[n][1] = p.bias ? At(p.bias + column + LANES) : Vector{};
  }
#pragma GCC unroll 2
  for (Index d = 0; d < depth; ++d) {
    __builtin_prefetch(ahead + d * (W / 4), 0, 2);
    const Vector left = At(panel + d * W), right = At(panel + d * W + LANES);
#pragma GCC unroll 6
    for (int n = 0; n < N; ++n) sums[n][0] += left * in[n][d], sums[n][1] += right * in[n][d];
  }
  if (p.activation == NONE) Store<N, NONE>(p, sums, corner);
  if (p.activation == RELU) Store<N, RELU>(p, sums, corner);
  if (p.activation == GELU) Store<N, GELU>(p, sums, corner);
  if (p.activation == TANH_GELU) Store<N, TANH_GELU>(p, sums, corner);
}

void Multiply(const Product& p, Index rows) {
  constexpr decltype(&Tile<1>) tiles[] = {Tile<1>, Tile<2>, Tile<3>, Tile<4>, Tile<5>, Tile<6>};
  for (Index column = 0; column < p.columns; column += W) {
    const float* next = p.panels + (column + W) * p.depth;
    for (Index row = 0; row < rows; row += ROWS) {
      const Index quarter = std::min<Index>(row / ROWS, 3);
      tiles[std::min(ROWS, rows - row) - 1](p, row, column, next + quarter * p.depth * W / 4);
    }
  }
}

// How many rows pass all the panels together: few if the weights stay cached, else all that do.
Index Block(Index rows, Index depth, Index columns) {
  const Index most = depth * columns <= CACHED ? 4 * ROWS : std::max(CACHED / depth, 8 * ROWS);
  return RoundUp((rows - 1) / ((rows - 1) / most + 1) + 1, ROWS);
}
}  // namespace
