#include "ops/pool.h"

#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ops/scalar_math.h"

namespace ranvier::ops {
namespace {

using Axes = std::array<SlidingAxis, Window::max_axes>;

// The pixels of one image that lie under the window of `output_pixel`.
void list_pixels(const Axes& axes, std::int64_t output_pixel, std::vector<std::int64_t>& pixels) {
  const auto& [depth, height, width] = axes;
  const CoveredInputs xs = covered_inputs(width, output_pixel % width.output);
  const CoveredInputs ys = covered_inputs(height, output_pixel / width.output % height.output);
  const CoveredInputs zs = covered_inputs(depth, output_pixel / width.output / height.output);
  pixels.clear();
  for (std::int64_t tap = 0; tap < zs.count * ys.count * xs.count; ++tap) {
    const std::int64_t x = xs.first + tap % xs.count * width.dilation;
    const std::int64_t y = ys.first + tap / xs.count % ys.count * height.dilation;
    const std::int64_t z = zs.first + tap / xs.count / ys.count * depth.dilation;
    pixels.push_back((z * height.input + y) * width.input + x);
  }
}

float pool_cells(const Pool& pool, std::span<const float> cells, std::int64_t divisor,
                 const TensorType& /*x*/, const TensorType& /*type*/) {
  if (pool.function == Pool::Function::max) {
    float largest = -std::numeric_limits<float>::infinity();
    for (const float cell : cells) largest = maximum(largest, cell);
    return pool.activation.apply(largest);
  }
  const bool squares = pool.function == Pool::Function::l2;
  double sum = 0;
  for (const double cell : cells) sum += squares ? cell * cell : cell;
  const double mean = sum / static_cast<double>(std::max<std::int64_t>(divisor, 1));
  return pool.activation.apply(static_cast<float>(squares ? std::sqrt(mean) : mean));
}

template <std::integral T>
T pool_cells(const Pool& pool, std::span<const T> cells, std::int64_t divisor, const TensorType& x,
             const TensorType& type) {
  const IntegerRange range = pool.activation.stored_range(type);
  std::int64_t value = range.min;
  if (pool.function == Pool::Function::max) {
    for (const T cell : cells) value = std::max<std::int64_t>(value, cell);
  } else if (pool.rescales) {
    std::int64_t sum = 0;
    for (const T cell : cells) sum += cell - x.zero_point();
    const float factor = Pool::factor(x, type, std::max<std::int64_t>(divisor, 1));
    value = round_to_even(static_cast<float>(sum) * factor) + type.zero_point();
  } else {
    divisor = std::max<std::int64_t>(divisor, 1);
    std::int64_t sum = (divisor - std::ssize(cells)) * type.zero_point();
    for (const T cell : cells) sum += cell;
    value = (sum > 0 ? sum + divisor / 2 : sum - divisor / 2) / divisor;
  }
  return static_cast<T>(std::clamp(value, range.min, range.max));
}

}  // namespace

CoveredInputs covered_inputs(const SlidingAxis& axis, std::int64_t position) {
  const std::int64_t start = axis.source(position, 0);
  if (start >= 0 && axis.span() <= axis.input - start) return {start, axis.taps};
  const std::int64_t first_tap = divide_up(std::max<std::int64_t>(-start, 0), axis.dilation);
  const std::int64_t end_tap =
      std::min(axis.taps, divide_up(std::max<std::int64_t>(axis.input - start, 0), axis.dilation));
  if (end_tap <= first_tap) return {};
  return {axis.source(position, first_tap), end_tap - first_tap};
}

void Pool::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(1);
  signature.expect_outputs(1);
  window.check();
  activation.check();
  require(taps.size() == window.axes.size(), "the window must have {} extents, got {}",
          window.axes.size(), taps.size());
  std::int64_t cells = 1;
  for (const std::int64_t extent : taps) {
    require(extent >= 1, "a window's extents must be positive, got {}", extent);
    cells = checked_multiply(cells, extent);
  }
  require(cells <= std::int64_t{1} << 48, "a window of {} is too large", joined(taps, "x"));
  const TensorType& x = signature.input(0);
  if (function == Function::l2) expect_dtype("the input", x, {float32});
  expect_dtype("the input", x, {float32, int8, uint8, int16});
  if (!rescales) return expect_same_meaning("the output", signature.output(), x);
  require(function == Function::average, "only an average can rescale");
  expect_dtype("to be rescaled, the input", x, {int8, uint8});
  expect_dtype("the output", signature.output(), {x.dtype});
  expect_per_tensor("the input", x);
  expect_per_tensor("the output", signature.output());
}

Shape Pool::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  return window.output_shape(x, taps, x.rank() == 0 ? 0 : x.back());
}

std::int64_t Pool::operations(Operands inputs, const Shape& output) const {
  std::int64_t count = output.elements();
  for (const SlidingAxis& axis : window.slide(inputs[0].shape, taps)) {
    count = checked_multiply(count, std::min(axis.taps, axis.input));
  }
  return count;
}

void Pool::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Shape& x = inputs[0].shape;
  const Axes axes = window.slide(x, taps);
  const std::int64_t channels = x.back();
  const std::int64_t input_pixels = x.elements(1, x.rank() - 1);
  const std::int64_t output_pixels = outputs[0].shape.elements(1, x.rank() - 1);
  const std::int64_t all_taps = axes[0].taps * axes[1].taps * axes[2].taps;
  dispatch<float, std::int8_t, std::uint8_t, std::int16_t>(inputs[0].dtype(), [&]<class T>(T) {
    std::vector<std::int64_t> pixels;
    std::vector<T> cells;
    for (std::int64_t pixel = 0; pixel < x[0] * output_pixels; ++pixel) {
      list_pixels(axes, pixel % output_pixels, pixels);
      const T* image = inputs[0].as<T>() + pixel / output_pixels * input_pixels * channels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        cells.clear();
        for (const std::int64_t source : pixels)
          cells.push_back(image[source * channels + channel]);
        outputs[0].as<T>()[pixel * channels + channel] = pool_cells(
            *this, std::span<const T>(cells), counts_padding ? all_taps : std::ssize(cells),
            *inputs[0].type, *outputs[0].type);
      }
    }
  });
}

}  // namespace ranvier::ops
