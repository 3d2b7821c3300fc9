#include "backends/cpu/winograd_filter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/cpu_operator.h"
#include "base/arithmetic.h"
#include "base/format.h"

namespace ranvier::cpu {
namespace {

// Larger weights are worth a fifth more instructions, for a quarter or an eighth of the memory.
constexpr std::size_t most_transformed_bytes = 2 << 20;

// One for that many taps, or else one for parts of three.
const WinogradKernel* kernel_for(const KernelCatalog& kernels, const SumArithmetic& arithmetic,
                                 std::int64_t taps) {
  const auto suits = [&](const WinogradKernel& row) { return row.taps == taps; };
  const WinogradKernel* kernel = kernels.find<FloatWinogradKernel>(suits);
  if (!arithmetic.is_float()) kernel = kernels.find<IntegerWinogradKernel>(suits);
  return kernel != nullptr || taps <= 3 ? kernel : kernel_for(kernels, arithmetic, 3);
}

// About how long `matrices` products of `rows` take, whose weights come from a slow cache.
double matrices_cycles(const Gemm& gemm, std::int64_t matrices, double rows,
                       double bytes_per_cycle) {
  const double arrival = static_cast<double>(gemm.packed_bytes()) / bytes_per_cycle;
  return static_cast<double>(matrices) *
         (std::max(gemm.cycles_per_row() * rows, arrival) + arrival / 4);
}

// For the products at each point. Integer inputs have lost their zero point by then.
SumArithmetic plain_sums(const SumArithmetic& layer) {
  static const TensorType operands{DataType::uint8};
  static const TensorType sums{DataType::int32};
  const bool is_float = layer.is_float();
  return {is_float ? layer.x() : operands, layer.weights(), is_float ? layer.y() : sums, {}, {}};
}

// The largest magnitude that any input can give a sum of integers, without its bias.
std::int64_t largest_sum(const SumArithmetic& arithmetic, const Operand& weights) {
  const std::int64_t depth = weights.shape.elements(1, weights.shape.rank());
  std::int64_t largest = 0;
  for (std::int64_t channel = 0; channel < weights.shape[0]; ++channel) {
    const IntegerRange range = arithmetic.range_of_sums(weights.as<std::byte>() + channel * depth,
                                                        {weights.shape[0], depth, depth}, channel);
    largest = std::max({largest, range.max, -range.min});
  }
  return largest;
}

// Keeps the low byte of `count` int16.
void narrow_weights(const std::byte* from, std::size_t count, std::byte* to) {
  using Bytes [[gnu::vector_size(16)]] = std::uint8_t;  // Every panel is a multiple of it.
  using Halves [[gnu::vector_size(32)]] = std::uint16_t;
  for (std::size_t at = 0; at < count; at += sizeof(Bytes)) {
    Halves wide;
    std::memcpy(&wide, from + 2 * at, sizeof wide);
    const auto narrow = __builtin_convertvector(wide, Bytes);
    std::memcpy(to + at, &narrow, sizeof narrow);
  }
}

}  // namespace

WinogradFilter::WinogradFilter(const WinogradKernel& kernel, const SumArithmetic& arithmetic,
                               Gemm gemm, std::int64_t points_across, const Extents& filter)
    : kernel_(&kernel),
      arithmetic_(arithmetic),
      gemm_(std::move(gemm)),
      points_across_(points_across),
      filter_(filter),
      keeps_taps_(kernel.filter_bytes != nullptr && arithmetic.has_one_weight_zero() &&
                  arithmetic.weight_zero(0) == 0 &&
                  matrix_at(winograd_points, 0) > most_transformed_bytes) {
  const std::string prefix =
      format_text("{}{}+{}*", kernel.info.name(), keeps_taps_ ? "_from_taps" : "",
                  winograd_points * points_across);
  name_ = std::string(prefix).append(gemm_.kernel_name());
  if (gemm_.paired() != nullptr)
    paired_name_ = std::string(prefix).append(gemm_.paired()->info.name());
}

std::optional<WinogradFilter> WinogradFilter::choose(const KernelCatalog& kernels,
                                                     const SumArithmetic& arithmetic,
                                                     const ops::SlidingAxis& height,
                                                     const ops::SlidingAxis& width,
                                                     const Operand& weights) {
  const Shape& shape = weights.shape;
  const std::int64_t outputs = shape[0];
  const Extents filter{outputs, shape.rank() == 5 ? shape[1] : 1, height.taps, width.taps,
                       shape.back()};
  const WinogradKernel* kernel = kernel_for(kernels, arithmetic, height.taps);
  // Shallow products spend their time on storing sums, of which this way has more.
  if (kernel == nullptr || filter.planes * filter.inputs < 8) return std::nullopt;
  const std::int64_t parts = divide_up(height.taps, kernel->taps);
  const std::int64_t inputs = filter.planes * parts * filter.inputs;
  // Transformed operands need 16 bits.
  const std::vector tiles_of_words = arithmetic.is_float()
                                         ? std::vector<const GemmKernel*>{}
                                         : word_tiles(kernels, arithmetic, outputs);
  if (!arithmetic.is_float() && tiles_of_words.empty()) return std::nullopt;
  const auto gemm_of_depth = [&](std::int64_t depth) {
    const WeightLayout layout{outputs, kernel->taps * width.taps * inputs, depth};
    return arithmetic.is_float() ? Gemm(kernels, plain_sums(arithmetic), layout)
                                 : Gemm(kernels, plain_sums(arithmetic), layout, tiles_of_words);
  };
  // For each vector at six points. Narrow layers pay for whole vectors, and for short loops.
  constexpr double pass_cycles = 12;
  const auto lanes = static_cast<std::int64_t>(kernel->lanes);
  const double pixel_cycles =
      pass_cycles * static_cast<double>(divide_up(inputs, lanes) + divide_up(outputs, lanes) + 1);
  const auto tiles_down = static_cast<double>(WinogradTiling(height, kernel->outputs()).tiles());
  const auto line = static_cast<double>(width.output);

  const Gemm by_lines = gemm_of_depth(width.taps * inputs);
  const Gemm plain(kernels, plain_sums(arithmetic), by_lines.layout());
  // Cores that multiply bytes have quicker caches too.
  const double bytes_per_cycle = plain.operand_bytes() == 1 ? 6 : 4;
  std::optional<std::int64_t> largest;  // It takes a pass through the weights.
  const auto stays_below = [&](std::int64_t limit) {
    const bool is_centred = arithmetic.has_one_weight_zero() && arithmetic.weight_zero(0) == 0;
    const std::int64_t terms = shape.elements(1, shape.rank());
    if (arithmetic.is_float() || terms * 255 * (is_centred ? 128 : 255) < limit) return true;
    if (!largest) largest = largest_sum(arithmetic, weights);
    return *largest < limit;
  };

  // It costs memory, and floats some precision, so it has to win clearly. Sifting would speed up
  // the plain product.
  const double share =
      suits_sifting(kernels, arithmetic, by_lines.layout(), Shape::dynamic) ? 0.75 : 0.8;
  double least = share *
                 matrices_cycles(plain, height.taps, static_cast<double>(height.output) * line,
                                 bytes_per_cycle) /
                 static_cast<double>(parts);
  std::optional<WinogradFilter> best;
  const auto consider = [&](const Gemm& gemm, std::int64_t points_across, double rows,
                            double passes) {
    const double cycles =
        matrices_cycles(gemm, winograd_points * points_across, rows, bytes_per_cycle) +
        passes * pixel_cycles;
    const int axes = points_across > 1 ? 2 : 1;
    if (cycles >= least || !stays_below(IntegerWinogradKernel::sum_limit(axes))) return;
    least = cycles;
    // Fewer rows wait for their weights.
    const PairedGemmKernel* const paired =
        rows < 96 ? nullptr
                  : paired_kernel(
                        kernels, arithmetic, gemm.layout(),
                        [&] { return static_cast<std::int64_t>(rows); });
    best = WinogradFilter(
        *kernel, arithmetic,
        paired != nullptr ? Gemm(kernels, gemm.arithmetic(), gemm.layout(), *paired) : gemm,
        points_across, filter);
  };
  if (width.taps == 1 || width.dilation == 1)
    consider(by_lines, 1, tiles_down * line, tiles_down * line);
  if (width.taps == kernel->taps && width.stride == 1) {
    const WinogradTiling across(width, kernel->outputs());
    const double tiles = tiles_down * static_cast<double>(across.rounds() * across.spacing);
    consider(gemm_of_depth(inputs), winograd_points, tiles,
             tiles_down * line + tiles * winograd_points);
  }
  return best;
}

std::size_t WinogradFilter::header_row_bytes() const {
  const auto columns = static_cast<std::size_t>(gemm_.layout().columns);
  return round_up((columns + WinogradFinish::spare_lanes) * lane_bytes, buffer_alignment);
}

std::size_t WinogradFilter::packed_bytes() const {
  return header_at() + header_rows(lane_bytes / gemm_.operand_bytes()) * header_row_bytes();
}

// Gives [outputs, lines of a part, width, planes, parts, inputs]. Zeros fill the last part.
Buffer WinogradFilter::join_planes_and_parts(const std::byte* weights) const {
  const auto [outputs, planes, height, width, inputs] = filter_;
  const DataType dtype = arithmetic_.weights().dtype;
  const std::int64_t lines = kernel_->taps;
  const std::size_t run = byte_size(dtype, {inputs});
  const std::size_t output_bytes = byte_size(dtype, {lines, width, planes, parts(), inputs});
  Buffer joined(static_cast<std::size_t>(outputs) * output_bytes);
  std::byte* to = joined.data();
  for (std::int64_t output = 0; output < outputs; ++output, to += output_bytes) {
    std::memset(
        to,
        arithmetic_.is_float() ? 0 : arithmetic_.weight_zero(output) ^ arithmetic_.weight_flip(),
        output_bytes);
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      for (std::int64_t line = 0; line < height; ++line) {
        for (std::int64_t across = 0; across < width; ++across, weights += run) {
          const std::int64_t place =
              ((line % lines * width + across) * planes + plane) * parts() + line / lines;
          std::memcpy(to + static_cast<std::size_t>(place) * run, weights, run);
        }
      }
    }
  }
  return joined;
}

// Packing is linear, so the taps are packed as they are, and then transformed in place.
void WinogradFilter::pack_points(const std::byte* weights, std::byte* packed) const {
  const auto transform = [&](std::size_t first, std::size_t step) {
    WinogradPass pass{.width = gemm_.packed_bytes() / gemm_.operand_bytes()};
    for (std::size_t point = 0; point < pass.to.size(); ++point) {
      pass.from[point] = pass.to[point] = packed + first + point * step;
    }
    kernel_->filter(pass);
  };
  const std::size_t tap_step = byte_size(arithmetic_.weights().dtype, {gemm_.layout().depth});
  for (std::int64_t down = 0; down < kernel_->taps; ++down) {
    for (std::int64_t across = 0; across < taps_across(); ++across, weights += tap_step) {
      gemm_.pack_panels(weights, nullptr, 0, packed + matrix_at(down, across));
    }
    if (is_transformed_across()) transform(matrix_at(down, 0), matrix_at(0, 1));
  }
  for (std::int64_t across = 0; across < points_across_; ++across) {
    transform(matrix_at(0, across), matrix_at(1, 0));
    for (std::int64_t down = 0; down < winograd_points; ++down)
      gemm_.finish_packing(packed + matrix_at(down, across));
  }
}

void WinogradFilter::pack_taps(const std::byte* weights, std::byte* packed) const {
  Buffer wide(gemm_.packed_bytes());
  for (std::size_t tap = 0; tap < kept_taps(); ++tap, weights += gemm_.layout().depth) {
    gemm_.pack(weights, nullptr, 0, wide.data());
    for (const Gemm::Panel& panel : gemm_.panels()) {
      const std::size_t count = tap_bytes(panel) / kept_taps();
      narrow_weights(wide.data() + panel.offset, count, packed + taps_at(panel) + tap * count);
    }
  }
}

void WinogradFilter::transform_panel(const std::byte* packed, const Gemm::Panel& panel,
                                     std::int64_t down, std::byte* to, std::size_t step) const {
  WinogradPass pass{.width = tap_bytes(panel) / kept_taps()};
  const auto line = static_cast<std::size_t>(taps_across());
  for (std::size_t across = 0; across < line; ++across) {
    for (std::size_t tap = 0; std::cmp_less(tap, kernel_->taps); ++tap)
      pass.from[tap] = packed + taps_at(panel) + (tap * line + across) * pass.width;
    pass.to[0] = to + across * step;
    kernel_->filter_bytes(pass, down);
  }
  if (!is_transformed_across()) return;
  for (std::size_t point = 0; point < pass.to.size(); ++point)
    pass.from[point] = pass.to[point] = to + point * step;
  kernel_->filter(pass);
}

void WinogradFilter::pack(const void* weights, const void* bias, std::byte* packed) const {
  const auto* bytes = static_cast<const std::byte*>(weights);
  Buffer joined;
  if (filter_.planes * parts() > 1) {
    joined = join_planes_and_parts(bytes);
    bytes = joined.data();
  }
  keeps_taps_ ? pack_taps(bytes, packed) : pack_points(bytes, packed);
  std::memset(packed + header_at(), 0, packed_bytes() - header_at());
  const std::int64_t lanes = filter_.outputs + std::int64_t{WinogradFinish::spare_lanes};
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    arithmetic_.write_header(packed + header_at() + lane * lane_bytes, header_row_bytes(),
                             lane % filter_.outputs, bias, 0, 0);
  }
}

}  // namespace ranvier::cpu
