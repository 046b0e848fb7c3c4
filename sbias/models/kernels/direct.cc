// A convolution and its two gradients on (channels, height, width, batch) maps, for XLA to call.
// Each builds only the patch that it is about to multiply, in the first cache, and skips padding.
// direct.py pads the batch, and for the kernel's gradient the outputs, to a multiple of 16.

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "xla/ffi/api/c_api.h"  // the C++ header would take five times as long to compile

#define UNROLLED _Pragma("GCC unroll 8")

namespace {
using Index = int64_t;
// LANES, the floats in a vector register, comes from the command line.
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

// Six rows this wide fill 24 of AVX-512's 32 registers, or 12 of AVX2's 16.
constexpr int kWidest = LANES * LANES / 4;

Vector& VectorAt(const float* at) { return *reinterpret_cast<Vector*>(const_cast<float*>(at)); }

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

// Rows `first` to `end` of that sum, N at a time. `store(row, lane, sum)` takes each vector.
template <int W, int N = 6, typename Store>
void Multiply(const std::vector<Term>& terms, Index scalar_row, Index first, Index end,
              Store store) {
  constexpr int V = W / LANES;
  for (; first + N <= end; first += N) {
    Vector sums[N][V] = {};
    for (const Term& term : terms) {
      const float* scalars = term.scalars + first * scalar_row;
      const Vector* vectors = reinterpret_cast<const Vector*>(term.vectors);
#pragma GCC unroll 2
      for (Index d = 0; d < term.depth; ++d, vectors += V)
        UNROLLED for (int n = 0; n < N; ++n)
          UNROLLED for (int v = 0; v < V; ++v)
            sums[n][v] += vectors[v] * scalars[n * scalar_row + d];
    }
    UNROLLED for (int n = 0; n < N; ++n)
      UNROLLED for (int v = 0; v < V; ++v) store(first + n, v * LANES, sums[n][v]);
  }
  if constexpr (N > 1) Multiply<W, (N > 4 ? 4 : N / 2)>(terms, scalar_row, first, end, store);
}

// The convolution from inputs to outputs, or its transpose from outputs to inputs. `kernel` is
// (to's channels, size, size, from's channels), and a vector holds W neighbouring examples.
// With a `bias`, the result is ReLU(sum + bias).
template <int W, bool transposed>
void Convolve(const Map& from, const XLA_FFI_Buffer& kernel, const float* bias, const Map& to,
              Index stride) {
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
            UNROLLED for (int lane = 0; lane < W; lane += LANES)
              *packed++ = VectorAt(pixel + c * from.plane + example + lane);
        float* const out = to.At(row, column) + example;
        const Index plane = to.plane;
        Multiply<W>(terms, depth, 0, to.channels, [=](Index channel, int lane, Vector sum) {
          if (!transposed && bias) {
            sum += bias[channel];
            sum = sum < 0 ? 0 : sum;  // NaN stays, so that a diverged run is seen
          }
          VectorAt(out + channel * plane + lane) = sum;
        });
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
        for (Index tap = 0; tap < size * size; ++tap) {
          if (by_tap[tap].empty()) continue;
          float* const out = gradient + tap * matrix + o;
          const Index outputs = y.channels;
          Multiply<W>(by_tap[tap], x.plane, c, std::min(c + 6, x.channels),
                      [=](Index channel, int lane, Vector sum) {
                        VectorAt(out + channel * outputs + lane) += sum;
                      });
        }
    }
  }
}

inline float Total(Vector vector) {
  Four sum = {};
  UNROLLED for (int i = 0; i < LANES / 4; ++i) sum += reinterpret_cast<const Four*>(&vector)[i];
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// The same for a first layer. Its three channels would leave `Multiply` waiting on too few sums, so
// here a vector holds examples, and its lanes are added up at the end.
void ColourKernelGradient(const Map& x, const Map& y, const XLA_FFI_Buffer& kernel, Index stride) {
  constexpr int kColours = 3, kOutputs = LANES / 2, kRows = 2;
  const Index size = kernel.dims[0], margin = size / 2, matrix = kColours * y.channels;
  float* const gradient = static_cast<float*>(kernel.data);
  std::fill_n(gradient, size * size * matrix, 0.f);
  for (Index first = 0; first < y.height; first += kRows)
    for (Index o = 0; o < y.channels; o += kOutputs)
      for (Index tap = 0; tap < size * size; ++tap) {
        Vector sums[kColours][kOutputs] = {};
        for (Index row = first; row < std::min(first + kRows, y.height); ++row)
          for (Index column = 0; column < y.width; ++column) {
            const Index r = row * stride + tap / size - margin;
            const Index c = column * stride + tap % size - margin;
            if (!x.Has(r, c)) continue;
            const float *from = x.At(r, c), *to = y.At(row, column) + o * y.plane;
            for (Index example = 0; example < x.batch; example += LANES)
              UNROLLED for (int n = 0; n < kOutputs; ++n)
                UNROLLED for (int colour = 0; colour < kColours; ++colour)
                  sums[colour][n] += VectorAt(from + colour * x.plane + example) *
                                     VectorAt(to + n * y.plane + example);
          }
        UNROLLED for (int colour = 0; colour < kColours; ++colour)
          UNROLLED for (int n = 0; n < kOutputs; ++n)
            gradient[tap * matrix + colour * y.channels + o + n] += Total(sums[colour][n]);
      }
}

// Unpacks a call for body(width, first operand, second operand, result, stride), where the width is
// the widest that divides the result's last axis. XLA's first call only asks for our version.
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
  if (result.dims[3] % kWidest == 0)
    body(std::integral_constant<int, kWidest>(), first, second, result, stride);
  else if (result.dims[3] % (2 * LANES) == 0)
    body(std::integral_constant<int, 2 * LANES>(), first, second, result, stride);
  else
    body(std::integral_constant<int, 16>(), first, second, result, stride);
  return nullptr;
}
}  // namespace

extern "C" XLA_FFI_Error* sbias_outputs(XLA_FFI_CallFrame* call) {
  return Handle(call, [=](auto width, auto& x, auto& kernel, auto& y, Index stride) {
    void* bias = call->args.size > 2 ? static_cast<XLA_FFI_Buffer*>(call->args.args[2])->data : 0;
    Convolve<width, false>(Map(x), kernel, static_cast<float*>(bias), Map(y), stride);
  });
}

extern "C" XLA_FFI_Error* sbias_inputs(XLA_FFI_CallFrame* call) {
  return Handle(call, [](auto width, auto& y, auto& kernel, auto& x, Index stride) {
    Convolve<width, true>(Map(y), kernel, nullptr, Map(x), stride);
  });
}

extern "C" XLA_FFI_Error* sbias_kernel(XLA_FFI_CallFrame* call) {
  return Handle(call, [](auto width, auto& x, auto& y, auto& kernel, Index stride) {
    if (x.dims[0] == 3)
      ColourKernelGradient(Map(x), Map(y), kernel, stride);
    else
      KernelGradient<width>(Map(x), Map(y), kernel, stride);
  });
}
