// Layers of frozen networks on channels-last floats, for frozen_layers.py to call on one thread.

#include <cmath>
#include <cstring>

#include "frozen_product.h"

namespace {
// Copies the `size` × `size` window of an image with this corner, and zeros for what lies outside.
void CopyWindow(const float* image, Index height, Index width, Index channels, Index top,
                Index left, Index size, float* to) {
  const Index first = std::max<Index>(left, 0), end = std::min(left + size, width);
  if (end - first < size || top < 0 || top + size > height)
    std::fill_n(to, size * size * channels, 0.f);
  for (Index row = std::max<Index>(top, 0); row < std::min(top + size, height); ++row)
    std::copy_n(image + (row * width + first) * channels, (end - first) * channels,
                to + ((row - top) * size + first - left) * channels);
}

// Turns a row of scores into exp(scale * (score - the largest)), and returns their sum.
float Exponentiate(float* scores, Index count, float scale) {
  const Index padded = RoundUp(count, LANES);
  std::fill(scores + count, scores + padded, -INFINITY);
  Vector tops = At(scores), sums = {};
  for (Index i = LANES; i < padded; i += LANES) tops = Max(tops, At(scores + i));
  float top = tops[0];
  for (int i = 1; i < LANES; ++i) top = std::max(top, tops[i]);
  for (Index i = 0; i < padded; i += LANES)
    sums += At(scores + i) = Exp((At(scores + i) - top) * scale);
  return Sum(sums);
}

// Winograd's F(4, 3) along one axis (Lavin and Gray 2016): Bᵀ for inputs, Aᵀ for outputs.
INLINE void Spread(const Vector* d, Index from, Vector* t, Index to) {
  const Vector a = d[4 * from] - 4 * d[2 * from], b = d[3 * from] - 4 * d[from];
  const Vector c = d[4 * from] - d[2 * from], e = 2 * (d[3 * from] - d[from]);
  t[0] = 4 * d[0] - 5 * d[2 * from] + d[4 * from];
  t[to] = a + b, t[2 * to] = a - b, t[3 * to] = c + e, t[4 * to] = c - e;
  t[5 * to] = 4 * d[from] - 5 * d[3 * from] + d[5 * from];
}

INLINE void Gather(const Vector* m, Index from, Vector* y, Index to) {
  const Vector a = m[from] + m[2 * from], b = m[from] - m[2 * from];
  const Vector c = m[3 * from] + m[4 * from], d = m[3 * from] - m[4 * from];
  y[0] = m[0] + a + c, y[to] = b + 2 * d, y[2 * to] = a + 4 * c;
  y[3 * to] = b + 8 * d + m[5 * from];
}
}  // namespace

extern "C" {
Index panel_width() { return W; }

// An odd square convolution, padded by size / 2. A dense layer is one of size 1.
void convolve(const float* x, const float* panels, const float* bias, const float* skip, float* y,
              Index count, Index height, Index width, Index channels, Index outputs, Index size,
              Index stride, Index activation) {
  const Index down = (height - 1) / stride + 1, across = (width - 1) / stride + 1;
  const Index rows = count * down * across, depth = size * size * channels;
  const Index block = Block(rows, depth, outputs);
  float* const patches = size > 1 || stride > 1 ? Scratch(block * (depth + 16)) : nullptr;
  for (Index first = 0; first < rows; first += block) {
    const Index taken = std::min(block, rows - first);
    for (Index i = 0, at = first; patches && i < taken; ++i, ++at)
      CopyWindow(x + at / (down * across) * height * width * channels, height, width, channels,
                 at / across % down * stride - size / 2, at % across * stride - size / 2, size,
                 patches + i * (depth + 16));
    Multiply({patches ? patches : x + first * depth, patches ? depth + 16 : depth, panels, depth,
              outputs, y + first * outputs, outputs, bias, skip ? skip + first * outputs : nullptr,
              activation},
             taken);
  }
}

// A 3×3 convolution at stride 1 and a ReLU, from 36 products for 4×4 outputs in place of 144.
// `panels` holds the 36 matrices of G g Gᵀ.
void winograd(const float* x, const float* panels, const float* bias, const float* skip, float* y,
              Index count, Index height, Index width, Index channels, Index outputs) {
  const Index down = (height + 3) / 4, across = (width + 3) / 4, tiles = count * down * across;
  const Index block = RoundUp((tiles - 1) / ((tiles - 1) / (11 * ROWS) + 1) + 1, ROWS);
  // The odd cache line keeps the 36 matrices out of each other's cache sets.
  const Index in_step = block * channels + 16, out_step = block * outputs + 16;
  float *const in = Scratch(36 * (in_step + out_step) + channels), *const out = in + 36 * in_step;
  float* const zeros = out + 36 * out_step;
  std::fill_n(zeros, channels, 0.f);
  // The index of a tile's pixel (i, j), or -1 outside the image.
  auto pixel = [&](Index tile, Index i, Index j) {
    const Index row = tile / across % down * 4 + i, column = tile % across * 4 + j;
    if (row < 0 || row >= height || column < 0 || column >= width) return Index(-1);
    return (tile / (down * across) * height + row) * width + column;
  };
  for (Index first = 0; first < tiles; first += block) {
    const Index taken = std::min(block, tiles - first);
    Vector whole[36], half[36];
    for (Index t = 0; t < taken; ++t) {
      const float* from[36];
      for (Index i = 0; i < 36; ++i) {
        const Index at = pixel(first + t, i / 6 - 1, i % 6 - 1);
        from[i] = at < 0 ? zeros : x + at * channels;
      }
      for (Index c = 0; c < channels; c += LANES) {
        for (Index i = 0; i < 36; ++i) whole[i] = At(from[i] + c);
        for (Index j = 0; j < 6; ++j) Spread(whole + j, 6, half + j, 6);
        for (Index i = 0; i < 6; ++i)
          Spread(half + 6 * i, 1, &At(in + 6 * i * in_step + t * channels + c), in_step / LANES);
      }
    }
    for (Index i = 0; i < 36; ++i)
      Multiply({in + i * in_step, channels, panels + i * channels * outputs, channels, outputs,
                out + i * out_step, outputs},
               taken);
    for (Index t = 0; t < taken; ++t) {
      Index to[16];
      for (Index i = 0; i < 16; ++i) to[i] = pixel(first + t, i / 4, i % 4);
      for (Index o = 0; o < outputs; o += LANES) {
        for (Index j = 0; j < 6; ++j)
          Gather(&At(out + j * out_step + t * outputs + o), 6 * out_step / LANES, half + j, 6);
        for (Index i = 0; i < 4; ++i) Gather(half + 6 * i, 1, whole + 4 * i, 1);
        for (Index i = 0; i < 16; ++i) {
          if (to[i] < 0) continue;
          const Vector sum = whole[i] + At(bias + o);
          const Index at = to[i] * outputs + o;
          At(y + at) = Activate<RELU>(skip ? sum + At(skip + at) : sum);
        }
      }
    }
  }
}

// 3×3 windows at stride 2, padded by one.
void max_pool(const float* x, float* y, Index count, Index height, Index width, Index channels) {
  for (Index image = 0; image < count; ++image, x += height * width * channels)
    for (Index row = 0; row < height; row += 2)
      for (Index column = 0; column < width; column += 2, y += channels) {
        std::copy_n(x + (row * width + column) * channels, channels, y);
        for (Index i = std::max<Index>(row - 1, 0); i < std::min(row + 2, height); ++i)
          for (Index j = std::max<Index>(column - 1, 0); j < std::min(column + 2, width); ++j)
            for (Index c = 0; c < channels; c += LANES)
              At(y + c) = Max(At(y + c), At(x + (i * width + j) * channels + c));
      }
}

// Rows to mean 0 and variance 1, then scaled and shifted.
void layer_norm(const float* x, const float* scale, const float* bias, const float* epsilon,
                float* y, Index rows, Index width) {
  for (Index row = 0; row < rows; ++row, x += width, y += width) {
    Vector sums = {}, squares = {};
    for (Index i = 0; i < width; i += LANES) sums += At(x + i);
    const float mean = Sum(sums) / width;
    for (Index i = 0; i < width; i += LANES) squares += (At(x + i) - mean) * (At(x + i) - mean);
    const float gain = 1 / std::sqrt(Sum(squares) / width + *epsilon);
    for (Index i = 0; i < width; i += LANES)
      At(y + i) = (At(x + i) - mean) * gain * At(scale + i) + At(bias + i);
  }
}

// `queries` and `y` are (count, asking, heads, size); `keys` and `values` have `tokens` rows.
void attend(const float* queries, const float* keys, const float* values, float* y, Index count,
            Index asking, Index tokens, Index heads, Index size) {
  const Index width = heads * size, padded = RoundUp(tokens, W), block = 4 * ROWS;
  float *const key_panels = Scratch((2 * size + block) * padded), totals[block];
  float *const value_panels = key_panels + size * padded, *scores = value_panels + size * padded;
  std::fill_n(key_panels, size * padded, 0.f);
  for (Index image = 0; image < count; ++image)
    for (Index head = 0; head < width; head += size) {
      for (Index t = 0; t < tokens; ++t) {
        const Index at = (image * tokens + t) * width + head;
        float* const column = key_panels + t / W * size * W + t % W;
        for (Index d = 0; d < size; ++d) column[d * W] = keys[at + d];
        for (Index d = 0; d < size; d += W)
          std::memcpy(value_panels + d * tokens + t * W, values + at + d, 4 * W);
      }
      for (Index first = 0; first < asking; first += block) {
        const Index taken = std::min(block, asking - first);
        const Index at = (image * asking + first) * width + head;
        Multiply({queries + at, width, key_panels, size, padded, scores, padded}, taken);
        for (Index i = 0; i < taken; ++i)
          totals[i] = Exponentiate(scores + i * padded, tokens, 1 / std::sqrt(float(size)));
        Multiply({scores, padded, value_panels, tokens, size, y + at, width}, taken);
        for (Index i = 0; i < taken; ++i)
          for (Index d = 0; d < size; d += LANES) At(y + at + i * width + d) *= 1 / totals[i];
      }
    }
}
}
