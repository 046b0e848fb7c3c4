// A convolution and its two gradients on (channels, height, width, batch) maps, for XLA to call.
// Each builds only the patch that it is about to multiply, in the first cache, and skips padding.
// direct.py pads the batch, and for the kernel's gradient the outputs, to a multiple of 16.

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "xla/ffi/api/c_api.h"  // the C++ header would take five times as long to compile

namespace {
using Index = int64_t;
// LANES, the floats in a vector register, comes from the command line.
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

struct alignas(64) CacheLine {
  float values[16];
};

struct Map {
  explicit Map(const XLA_FFI_Buffer& buffer)
      : data(static_cast<float*>(buffer.data)),
        channels(buffer.dims[0]),
        height(buffer.dims[1]),
        width(buffer.dims[2]),
        batch(buffer.dims[3]),
        plane(height * width * batch) {}
  bool Has(Index row, Index column) const {
    return row >= 0 && row < height && column >= 0 && column < width;
  }
  float* At(Index row, Index column) const { return data + (row * width + column) * batch; }
  float* data;
  Index channels, height, width, batch, plane;
};

// One term of a sum of matrix products: (rows, depth) scalars times (depth, W) packed vectors.
struct Term {
  const float *scalars, *vectors;
  Index depth;
};

// Rows `first` to `end` of that sum, N at a time: six rows of two vectors fill AVX2's registers.
template <int W, bool accumulate, int N = 6>
void Multiply(const std::vector<Term>& terms, Index scalar_row, float* out, Index out_row,
              Index first, Index end) {
  constexpr int V = W / LANES;
  for (; first + N <= end; first += N) {
    Vector sums[N][V] = {};
    for (const Term& term : terms) {
      const float* scalars = term.scalars + first * scalar_row;
      const Vector* vectors = reinterpret_cast<const Vector*>(term.vectors);
#pragma GCC unroll 2
      for (Index d = 0; d < term.depth; ++d, vectors += V)
#pragma GCC unroll 6
        for (int n = 0; n < N; ++n)
#pragma GCC unroll 2
          for (int v = 0; v < V; ++v) sums[n][v] += vectors[v] * scalars[n * scalar_row + d];
    }
#pragma GCC unroll 6
    for (int n = 0; n < N; ++n) {
      Vector* row = reinterpret_cast<Vector*>(out + (first + n) * out_row);
#pragma GCC unroll 2
      for (int v = 0; v < V; ++v) row[v] = accumulate ? row[v] + sums[n][v] : sums[n][v];
    }
  }
  if constexpr (N > 1)
    Multiply<W, accumulate, (N > 4 ? 4 : N - 1)>(terms, scalar_row, out, out_row, first, end);
}

// The convolution from inputs to outputs, or its transpose from outputs to inputs. `kernel` is
// (to's channels, size, size, from's channels), and a vector holds W neighbouring examples.
template <int W, bool transposed>
void Convolve(const Map& from, const XLA_FFI_Buffer& kernel, const Map& to, Index stride) {
  const Index size = kernel.dims[1], margin = size / 2, depth = size * size * from.channels;
  // The row or column of `from` that an offset of the kernel joins to one of `to`; negative: none.
  auto joined = [&](Index position, Index offset) -> Index {
    if (!transposed) return position * stride + offset - margin;
    const Index shifted = position - offset + margin;
    return shifted % stride ? -1 : shifted / stride;
  };
  std::vector<CacheLine> scratch(depth * W / 16);
  float* const patch = reinterpret_cast<float*>(scratch.data());
  std::vector<const float*> pixels;
  std::vector<Term> terms;
  for (Index row = 0; row < to.height; ++row) {
    for (Index column = 0; column < to.width; ++column) {
      pixels.clear();
      terms.clear();
      const float* weights = static_cast<const float*>(kernel.data);
      for (Index i = 0; i < size; ++i) {
        const Index r = joined(row, i);
        for (Index j = 0; j < size; ++j, weights += from.channels) {
          const Index c = joined(column, j);
          if (!from.Has(r, c)) continue;
          if (terms.empty() || terms.back().scalars + terms.back().depth != weights)
            terms.push_back({weights, patch + pixels.size() * from.channels * W, 0});
          terms.back().depth += from.channels;
          pixels.push_back(from.At(r, c));
        }
      }
      for (Index example = 0; example < to.batch; example += W) {
        Vector* packed = reinterpret_cast<Vector*>(patch);
        for (const float* pixel : pixels)
          for (Index c = 0; c < from.channels; ++c)
#pragma GCC unroll 2
            for (int lane = 0; lane < W; lane += LANES)
              *packed++ = *reinterpret_cast<const Vector*>(pixel + c * from.plane + example + lane);
        Multiply<W, false>(terms, depth, to.At(row, column) + example, to.plane, 0, to.channels);
      }
    }
  }
}

// Turns W rows of `length` values into `length` rows of W.
template <int W>
void Transpose(const float* from, Index from_row, Index length, float* to) {
  for (int n = 0; n < W; n += 4) {
    for (Index i = 0; i < length; i += 4) {
      const float* corner = from + n * from_row + i;
      auto row = [&](int r) { return *reinterpret_cast<const Four*>(corner + r * from_row); };
      const Four a = row(0), b = row(1), c = row(2), d = row(3);
      const Four ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
      const Four cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
      Four* column = reinterpret_cast<Four*>(to + i * W + n);
      column[0] = Four{ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
      column[W / 4] = Four{ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
      column[W / 2] = Four{ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
      column[3 * W / 4] = Four{ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
    }
  }
}

// `kernel` is (size, size, x's channels, y's channels), and a vector holds W of y's channels.
template <int W>
void KernelGradient(const Map& x, const Map& y, const XLA_FFI_Buffer& kernel, Index stride) {
  const Index size = kernel.dims[0], margin = size / 2, matrix = x.channels * y.channels;
  float* const gradient = static_cast<float*>(kernel.data);
  std::fill_n(gradient, size * size * matrix, 0.f);
  const Index pixels = y.height * y.width, at_once = std::max<Index>(1, 4096 / (W * y.batch));
  std::vector<CacheLine> scratch(at_once * y.batch * W / 16);  // 16 KB, unless one pixel is more
  float* const packed = reinterpret_cast<float*>(scratch.data());
  std::vector<std::vector<Term>> by_tap(size * size);
  for (Index first = 0; first < pixels; first += at_once) {
    const Index count = std::min(at_once, pixels - first);
    for (auto& terms : by_tap) terms.clear();
    for (Index p = 0; p < count; ++p) {
      const Index top = (first + p) / y.width * stride - margin;
      const Index left = (first + p) % y.width * stride - margin;
      const float* vectors = packed + p * y.batch * W;
      for (Index i = 0; i < size; ++i)
        for (Index j = 0; j < size; ++j)
          if (x.Has(top + i, left + j))
            by_tap[i * size + j].push_back({x.At(top + i, left + j), vectors, y.batch});
    }
    for (Index o = 0; o < y.channels; o += W) {
      Transpose<W>(y.data + o * y.plane + first * y.batch, y.plane, count * y.batch, packed);
      for (Index c = 0; c < x.channels; c += 6)  // neighbouring taps read the same pixels
        for (Index tap = 0; tap < size * size; ++tap)
          Multiply<W, true>(by_tap[tap], x.plane, gradient + tap * matrix + o, y.channels, c,
                            std::min(c + 6, x.channels));
    }
  }
}

// Unpacks a call for body(width, first operand, second operand, result, stride), where the width is
// two vectors if that divides the result's last axis. XLA's first call only asks for our version.
template <typename Body>
XLA_FFI_Error* Handle(XLA_FFI_CallFrame* call, Body body) {
  if (call->extension_start && call->extension_start->type == XLA_FFI_Extension_Metadata) {
    auto* metadata = reinterpret_cast<XLA_FFI_Metadata_Extension*>(call->extension_start)->metadata;
    metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                             XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return nullptr;
  }
  const auto& first = *static_cast<XLA_FFI_Buffer*>(call->args.args[0]);
  const auto& second = *static_cast<XLA_FFI_Buffer*>(call->args.args[1]);
  const auto& result = *static_cast<XLA_FFI_Buffer*>(call->rets.rets[0]);
  const auto& attribute = *static_cast<XLA_FFI_Scalar*>(call->attrs.attrs[0]);
  const Index stride = *static_cast<Index*>(attribute.value);
  if (result.dims[3] % (2 * LANES))
    body(std::integral_constant<int, 16>(), first, second, result, stride);
  else
    body(std::integral_constant<int, 2 * LANES>(), first, second, result, stride);
  return nullptr;
}
}  // namespace

extern "C" XLA_FFI_Error* sbias_outputs(XLA_FFI_CallFrame* call) {
  return Handle(call, [](auto width, auto& x, auto& kernel, auto& y, Index stride) {
    Convolve<width, false>(Map(x), kernel, Map(y), stride);
  });
}

extern "C" XLA_FFI_Error* sbias_inputs(XLA_FFI_CallFrame* call) {
  return Handle(call, [](auto width, auto& y, auto& kernel, auto& x, Index stride) {
    Convolve<width, true>(Map(y), kernel, Map(x), stride);
  });
}

extern "C" XLA_FFI_Error* sbias_kernel(XLA_FFI_CallFrame* call) {
  return Handle(call, [](auto width, auto& x, auto& y, auto& kernel, Index stride) {
    KernelGradient<width>(Map(x), Map(y), kernel, stride);
  });
}
