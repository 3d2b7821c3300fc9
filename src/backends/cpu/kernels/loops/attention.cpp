// Each lane holds one query. Keys and values are then only ever broadcast, so they are read where
// they lie and never packed, and the softmax needs no sum across lanes. The keys come in blocks:
// when a block raises a query's largest score, what has been summed so far is scaled down to match.

#include "backends/cpu/kernels/attention.h"

#include "base/arithmetic.h"

// The set's region comes after every other header.
#include "backends/cpu/kernels/begin_set.h"

// Inside the set's region.
#include "backends/cpu/kernels/loops/single_query.h"

namespace ranvier::cpu::RANVIER_SET {
namespace {

constexpr std::size_t most_query_vectors = vector_registers == 32 ? 4 : 3;

// Its matrices have a row of `width` vectors for each key, or each element of a query or an output.
template <std::size_t width>
class QueryLanes {
 public:
  static void attend(const AttentionTile& tile) {
    float* queries = tile.workspace;
    float* outputs = queries + tile.depth * stride;
    float* scores = outputs + tile.columns * stride;
    if (tile.queries < stride) std::fill_n(queries, tile.depth * stride, 0.0F);
    turn_in(tile, tile.q, tile.depth, queries);
    F32 ones[width];
    F32 largest[width];
    F32 sums[width];
    F32 factors[width];
    RANVIER_UNROLL
    for (std::size_t part = 0; part < width; ++part) {
      ones[part] = splat<F32>(1);
      // Not minus infinity, or a first block that is all masked would give NaN.
      largest[part] = splat<F32>(std::numeric_limits<float>::lowest());
      sums[part] = F32{};
      factors[part] = splat<F32>(tile.scale);
    }
    scale_rows(queries, tile.depth, factors);

    for (std::ptrdiff_t first = 0; first < tile.keys; first += AttentionKernel::key_block) {
      const std::ptrdiff_t keys = std::min(tile.keys - first, AttentionKernel::key_block);
      const auto& [mask, query_step, key_step] = tile.mask;
      if (mask != nullptr)
        turn_in(tile, {mask + first * key_step, query_step, key_step}, keys, scores);
      multiply({tile.k.data + first * tile.k.row_step, tile.k.row_step, tile.k.column_step}, keys,
               tile.depth, queries, scores, mask != nullptr ? ones : nullptr);
      exponentiate(scores, keys, largest, sums, factors);
      multiply({tile.v.data + first * tile.v.row_step, tile.v.column_step, tile.v.row_step},
               tile.columns, keys, scores, outputs, first > 0 ? factors : nullptr);
    }

    RANVIER_UNROLL
    for (std::size_t part = 0; part < width; ++part) factors[part] = 1 / sums[part];
    scale_rows(outputs, tile.columns, factors);
    if (tile.keys == 0) std::fill_n(outputs, tile.columns * stride, 0.0F);
    tile.copier->copy({{},
                       {tile.queries, size, tile.y.row_step * size},
                       {tile.columns, stride * size, tile.y.column_step * size},
                       size},
                      reinterpret_cast<const std::byte*>(outputs),
                      reinterpret_cast<std::byte*>(tile.y.data));
  }

 private:
  static constexpr std::ptrdiff_t stride = width * lanes;
  static constexpr std::ptrdiff_t size = sizeof(float);

  // From a row for each query.
  static void turn_in(const AttentionTile& tile, const SteppedMatrix<const float>& from,
                      std::ptrdiff_t columns, float* to) {
    tile.copier->copy({{},
                       {columns, from.column_step * size, stride * size},
                       {tile.queries, from.row_step * size, size},
                       size},
                      reinterpret_cast<const std::byte*>(from.data),
                      reinterpret_cast<std::byte*>(to));
  }

  RANVIER_INLINE static void scale_rows(float* row, std::ptrdiff_t rows,
                                        const F32 (&factors)[width]) {
    for (; rows > 0; --rows, row += stride) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < width; ++part) {
        store(row + part * lanes, load<F32>(row + part * lanes) * factors[part]);
      }
    }
  }

  // c = a b, plus c times `carried` unless that is null.
  [[gnu::noinline]] static void multiply(SteppedMatrix<const float> a, std::ptrdiff_t rows,
                                         std::ptrdiff_t depth, const float* b, float* c,
                                         const F32* carried) {
    std::ptrdiff_t top = 0;
    if constexpr (width == 4) {
      for (; rows - top >= 6 && rows - top != 8; top += 6)
        multiply_tile<6>(a, top, top + 6, depth, b, c, carried);
    }
    for (; top < rows; top += 4) multiply_tile<4>(a, top, rows, depth, b, c, carried);
  }

  template <std::ptrdiff_t tile_rows>
  RANVIER_INLINE static void multiply_tile(SteppedMatrix<const float> a, std::ptrdiff_t top,
                                           std::ptrdiff_t rows, std::ptrdiff_t depth,
                                           const float* b, float* c, const F32* carried) {
    // Past the end, the last row is worked out again.
    const float* from[tile_rows];
    float* to[tile_rows];
    F32 sums[tile_rows][width];
    RANVIER_UNROLL
    for (std::ptrdiff_t row = 0; row < tile_rows; ++row) {
      from[row] = a.data + std::min(top + row, rows - 1) * a.row_step;
      to[row] = c + std::min(top + row, rows - 1) * stride;
      RANVIER_UNROLL
      for (std::size_t part = 0; part < width; ++part) {
        sums[row][part] =
            carried == nullptr ? F32{} : load<F32>(to[row] + part * lanes) * carried[part];
      }
    }
    for (std::ptrdiff_t at = 0; at < depth; ++at) {
      RANVIER_UNROLL
      for (std::ptrdiff_t row = 0; row < tile_rows; ++row) {
        const F32 factor = splat<F32>(from[row][at * a.column_step]);
        RANVIER_UNROLL
        for (std::size_t part = 0; part < width; ++part) {
          sums[row][part] =
              multiply_add(factor, load<F32>(b + at * stride + part * lanes), sums[row][part]);
        }
      }
    }
    RANVIER_UNROLL
    for (std::ptrdiff_t row = 0; row < tile_rows; ++row) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < width; ++part)
        store(to[row] + part * lanes, sums[row][part]);
    }
  }

  // `factors` become what the earlier blocks' results must be multiplied by.
  RANVIER_INLINE static void exponentiate(float* scores, std::ptrdiff_t keys, F32 (&largest)[width],
                                          F32 (&sums)[width], F32 (&factors)[width]) {
    RANVIER_UNROLL
    for (std::size_t part = 0; part < width; ++part) factors[part] = largest[part];
    // A NaN may be lost here, but comes back with the sum.
    for (const float* row = scores; row < scores + keys * stride; row += stride) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < width; ++part) {
        largest[part] = max(largest[part], load<F32>(row + part * lanes));
      }
    }
    RANVIER_UNROLL
    for (std::size_t part = 0; part < width; ++part) {
      factors[part] = exp_of_negative(factors[part] - largest[part]);
      sums[part] *= factors[part];
    }
    for (float* row = scores; row < scores + keys * stride; row += stride) {
      RANVIER_UNROLL
      for (std::size_t part = 0; part < width; ++part) {
        const F32 power = exp_of_negative(load<F32>(row + part * lanes) - largest[part]);
        store(row + part * lanes, power);
        sums[part] += power;
      }
    }
  }
};

template <std::size_t width = most_query_vectors>
void attend_narrowest(const AttentionTile& tile) {
  if constexpr (width > 1) {
    if (tile.queries <= std::ptrdiff_t{(width - 1) * lanes})
      return attend_narrowest<width - 1>(tile);
  }
  QueryLanes<width>::attend(tile);
}

void attend(const AttentionTile& tile) {
  const bool has_dense_rows = tile.k.column_step == 1 && tile.v.column_step == 1;
  if (tile.queries * 4 > std::ptrdiff_t{lanes} || !has_dense_rows || tile.keys == 0)
    return attend_narrowest(tile);
  for (std::ptrdiff_t query = 0; query < tile.queries; ++query) SingleQuery(tile, query).attend();
}

constexpr std::array attention_rows{
    AttentionKernel{kernel_info("f32_attention"), most_query_vectors* lanes, attend}};

}  // namespace
}  // namespace ranvier::cpu::RANVIER_SET

#include "backends/cpu/kernels/end_set.h"

RANVIER_KERNEL_ROWS(AttentionKernel, attention_rows);
