#include "backends/cpu/byte_matrix.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/error.h"
#include "ops/dynamic.h"
#include "ops/scalar_math.h"

namespace ranvier::cpu {
namespace {

// What to XOR a stored weight with, so that it reads as int8.
std::uint8_t int8_flip(const TensorType& weights) {
  return weights.dtype == DataType::uint8 ? 0x80 : 0;
}

// A lane has room for the ninth bit, so these have their zero point taken off.
void pack_depthwise_lanes(const ByteColumns& weights, const TensorType& type, std::int64_t first,
                          std::size_t row_bytes, std::byte* rows, std::int32_t* sums) {
  for (std::size_t index = 0; index < weights.columns; ++index) {
    const auto column = static_cast<std::int64_t>(index);
    const std::int32_t zero = type.zero_point(first + column) - weights.flip;
    std::int64_t sum = 0;
    for (std::int64_t tap = 0; tap < weights.segments; ++tap) {
      const auto weight = static_cast<std::int8_t>(
          weights.data[column * weights.column_step + tap * weights.segment_step] ^ weights.flip);
      const std::uint32_t lane = static_cast<std::uint16_t>(weight - zero);
      std::memcpy(rows + static_cast<std::size_t>(tap) * row_bytes + index * lane_bytes, &lane,
                  lane_bytes);
      sum += weight;
    }
    sums[index] = wrap_to_int32(sum);
  }
}

std::size_t weight_rows(const ByteWeightKernel& kernel, const WeightLayout& layout) {
  if (kernel.form == ByteWeightKernel::Form::sifted) return sifted_lanes(layout);
  return static_cast<std::size_t>(layout.segments * divide_up(layout.depth, kernel.lane_depth()));
}

}  // namespace

struct ByteMatrix::Lane {
  template <class T>
  void write(std::size_t row, T value) const {
    std::memcpy(header + row * row_bytes + index * sizeof value, &value, sizeof value);
  }

  std::byte* header;
  std::size_t row_bytes;
  std::size_t index;
  std::int64_t column;
  std::int32_t zero;  // Of the weights, read as int8.
  std::int64_t sum;   // Of the weights less that.
};

ByteMatrix::ByteMatrix(const ByteWeightKernel& kernel, const WeightLayout& layout)
    : kernel_(&kernel),
      layout_(layout),
      panels_(divide_up(layout.columns, static_cast<std::int64_t>(kernel.columns))),
      column_bytes_((byte_header::rows + weight_rows(kernel, layout)) * lane_bytes) {
  if (!sifts()) return;
  const std::vector<const SiftedGemmKernel*> tiles = kernel_table<SiftedGemmKernel>();
  wide_tile_ = tiles.front();
  narrow_tile_ = tiles.back();
}

std::size_t ByteMatrix::packed_bytes() const {
  const std::size_t columns = round_up(static_cast<std::size_t>(layout_.columns), kernel_->lanes);
  return round_up(columns * column_bytes_, buffer_alignment);
}

double ByteMatrix::cycles_per_row() const {
  const double vectors =
      static_cast<double>(packed_bytes()) / static_cast<double>(kernel_->lanes * lane_bytes);
  return vectors * (kernel_->operand_bytes == 1 ? 0.5 : 1.5);
}

bool ByteMatrix::needs_row_sums(const TensorType& weights) const {
  if (kernel_->weight_offset != 0) return true;
  if (kernel_->form == ByteWeightKernel::Form::depthwise) return false;
  return std::ranges::any_of(weights.quantization.zero_points,
                             [&](std::int32_t zero) { return zero != int8_flip(weights); });
}

std::size_t ByteMatrix::panel_columns(std::int64_t panel) const {
  return std::min(kernel_->columns, static_cast<std::size_t>(layout_.columns) -
                                        static_cast<std::size_t>(panel) * kernel_->columns);
}

void ByteMatrix::pack(const Operand& weights, std::int64_t first_column, std::byte* packed,
                      FunctionRef<void(const Lane&)> write_header) const {
  const std::uint8_t flip = int8_flip(*weights.type);
  for (std::int64_t panel = 0; panel < panels_; ++panel) {
    const std::size_t columns = panel_columns(panel);
    const std::size_t row_bytes = round_up(columns, kernel_->lanes) * lane_bytes;
    const std::int64_t first = first_column + panel * static_cast<std::int64_t>(kernel_->columns);
    std::byte* const header =
        packed + static_cast<std::size_t>(panel) * kernel_->columns * column_bytes_;
    std::byte* const rows = header + byte_header::rows * row_bytes;
    const ByteColumns stored{weights.as<std::uint8_t>() + first * layout_.column_step,
                             columns,
                             layout_.column_step,
                             layout_.depth,
                             layout_.depth_step,
                             layout_.segments,
                             layout_.segment_step,
                             flip};
    std::int32_t sums[ByteWeightKernel::most_columns];
    if (kernel_->pack != nullptr) {
      std::memset(header, 0, byte_header::rows * row_bytes);
      if (layout_.has_dense_columns())
        read_ahead(stored.data, columns * static_cast<std::size_t>(layout_.column_step));
      kernel_->pack(stored, rows, sums);
    } else {
      std::memset(header, 0, row_bytes / lane_bytes * column_bytes_);
      pack_depthwise_lanes(stored, *weights.type, first, row_bytes, rows, sums);
    }
    for (std::size_t index = 0; index < columns; ++index) {
      const std::int64_t column = first + static_cast<std::int64_t>(index);
      const std::int32_t zero = weights.type->zero_point(column) - flip;
      write_header({header, row_bytes, index, column, zero,
                    sums[index] - zero * layout_.depth * layout_.segments});
    }
  }
}

void ByteMatrix::pack_scaled(const Operand& weights, const float* bias, std::int64_t first_column,
                             std::byte* packed) const {
  using enum ByteWeightKernel::Form;
  const std::int32_t offset = kernel_->weight_offset;
  pack(weights, first_column, packed, [&](const Lane& lane) {
    lane.write(byte_header::weight_sum, wrap_to_int32(lane.sum));
    lane.write(byte_header::weight_zero, kernel_->form == depthwise ? 0 : lane.zero + offset);
    lane.write(byte_header::scale, weights.type->scale(lane.column));
    lane.write(byte_header::bias, bias == nullptr ? 0.0F : bias[lane.column]);
  });
}

void ByteMatrix::pack_int16(const Operand& weights, std::int64_t first_column, bool wraps,
                            std::byte* packed,
                            FunctionRef<Int16Column(std::int64_t, std::int64_t)> describe) const {
  pack(weights, first_column, packed, [&](const Lane& lane) {
    const auto [bias, multiplier] = describe(lane.column, lane.sum);
    if (wraps) {
      lane.write(byte_header::offset, wrap_to_int32(bias));
      lane.write(byte_header::mantissa, multiplier.mantissa);
      lane.write(byte_header::shift, multiplier.exponent);
      return;
    }
    const std::int32_t shift = -multiplier.exponent;
    const std::int64_t unit = std::int64_t{1} << shift;
    const auto term = static_cast<std::int64_t>(
        ops::wrapping(bias) * ops::wrapping(multiplier.mantissa) + ops::wrapping(unit / 2));
    lane.write(byte_header::offset, wrap_to_int32(term >> shift));
    lane.write(byte_header::mantissa, wrap_to_int32((term & 0x7FFF) << 16) | multiplier.mantissa);
    lane.write(byte_header::shift, shift);
    lane.write(byte_header::carry, wrap_to_int32((term & (unit - 1)) >> 15));
  });
}

SiftedBand ByteMatrix::sift(const GemmRows& rows, std::byte* scratch) const {
  return {*wide_tile_, layout_, rows, 0, 128, scratch};
}

void ByteMatrix::multiply(GemmRows rows, const std::byte* packed, std::int64_t panel, std::byte* y,
                          std::ptrdiff_t y_step, const ByteFinish& finish,
                          const SiftedBand* sifted) const {
  const std::size_t first = static_cast<std::size_t>(panel) * kernel_->columns;
  if (kernel_->form == ByteWeightKernel::Form::depthwise)
    rows.data += first * kernel_->operand_bytes;
  const std::size_t result_bytes = finish.kind >= ByteFinish::Kind::int16 ? 2 : 4;
  const GemmPanel whole{packed + first * column_bytes_, panel_columns(panel),
                        y + first * result_bytes, y_step};
  if (sifted == nullptr) return kernel_->run(rows, whole, finish);
  const SiftedGemmKernel& tile =
      whole.columns > narrow_tile_->columns ? *wide_tile_ : *narrow_tile_;
  kernel_->finish_sums(sifted->sums(tile, whole.packed + byte_header::rows * tile.row_bytes()),
                       static_cast<std::size_t>(rows.count), whole, finish);
}

const ByteWeightKernel& byte_weight_kernel(const KernelCatalog& kernels,
                                           ByteWeightKernel::Form form, bool takes_int16) {
  const auto* kernel = kernels.find<ByteWeightKernel>([&](const ByteWeightKernel& row) {
    return row.form == form && (!takes_int16 || row.operand_bytes == 2);
  });
  require(kernel != nullptr, "the pinned kernel does not suit these weights");
  return *kernel;
}

void quantize_rows(const DynamicQuantizeKernel& quantizer, const ByteWeightKernel& product,
                   const FloatRows& x, std::byte* operands, RowCode* codes) {
  // A row's range, code and bytes each wait for the last. So several rows take each stage together,
  // as many as stay in the first cache.
  constexpr std::size_t most = 16;
  const std::size_t together = std::clamp<std::size_t>(4096 / x.depth, 1, most);
  const auto floats = [&](std::size_t row) {
    return x.data + static_cast<std::ptrdiff_t>(row) * x.row_step;
  };
  for (std::size_t first = 0; first < x.count; first += together) {
    const std::size_t end = std::min(first + together, x.count);
    FloatRange ranges[most];
    for (std::size_t row = first; row < end; ++row)
      ranges[row - first] = quantizer.scan(floats(row), x.depth);
    for (std::size_t row = first; row < end; ++row) {
      const auto code =
          ops::DynamicCode::of_range(ranges[row - first].low, ranges[row - first].high);
      codes[row] = {code.scale, code.zero_point};
    }
    for (std::size_t row = first; row < end; ++row) {
      std::byte* const to = operands + row * x.depth * product.operand_bytes;
      auto* const bytes =
          reinterpret_cast<std::uint8_t*>(to) + (product.operand_bytes - 1) * x.depth;
      quantizer.quantize(floats(row), x.depth, codes[row].scale, codes[row].zero_point, bytes);
      if (product.operand_bytes != 1) product.prepare(bytes, x.depth, 0, to);
    }
  }
}

}  // namespace ranvier::cpu
