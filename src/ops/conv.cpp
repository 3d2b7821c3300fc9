#include "ops/conv.h"

#include "base/error.h"
#include "ops/weighted_sum.h"

namespace ranvier::ops {
namespace {

using Axes = std::array<SlidingAxis, Window::max_axes>;

// A tap of the filter that falls inside the input, and the pixel of one image that it reads.
struct InsideTap {
  std::int64_t index;
  std::int64_t pixel;
};

// Padding stands for real zero and adds nothing, so its taps are left out.
void list_taps(const Axes& axes, std::int64_t output_pixel, std::vector<InsideTap>& taps) {
  const auto& [depth, height, width] = axes;
  const std::int64_t out_x = output_pixel % width.output;
  const std::int64_t out_y = output_pixel / width.output % height.output;
  const std::int64_t out_z = output_pixel / width.output / height.output;
  taps.clear();
  for (std::int64_t tap = 0; tap < depth.taps * height.taps * width.taps; ++tap) {
    const std::int64_t x = width.source(out_x, tap % width.taps);
    const std::int64_t y = height.source(out_y, tap / width.taps % height.taps);
    const std::int64_t z = depth.source(out_z, tap / width.taps / height.taps);
    if (x >= 0 && x < width.input && y >= 0 && y < height.input && z >= 0 && z < depth.input) {
      taps.push_back({tap, (z * height.input + y) * width.input + x});
    }
  }
}

}  // namespace

void Conv::check(const Signature& signature) const {
  window.check();
  require(groups >= 0, "the number of groups is negative: {}", groups);
  check_weighted_sum(signature, activation, true);
}

Conv::Filter Conv::checked_filter(Operands inputs) const {
  const Shape& shape = inputs[1].shape;
  require(shape.rank() == window.axes.size() + 2, "the filter must have {} axes, got {}",
          window.axes.size() + 2, shape);
  require(shape.elements() > 0, "the filter {} is empty", shape);
  const std::int64_t count = shape.elements(1, shape.rank() - 1);
  const std::int64_t inner = shape.back();
  const std::int64_t channels = layout == FilterLayout::outputs_first ? shape[0] : inner;
  require(groups == 0 || channels % groups == 0,
          "the {} output channels of filter {} do not divide among {} groups", channels, shape,
          groups);
  if (layout == FilterLayout::outputs_first) {
    check_output_channels(inputs, 0, shape[0]);
    return {shape[0], inner, count, count * inner, inner, 1};
  }
  check_output_channels(inputs, shape.rank() - 1, inner);
  return {inner, shape[0], count, 1, inner, count * inner};
}

Shape Conv::infer(Operands inputs) const {
  const Shape& x = inputs[0].shape;
  const Filter filter = checked_filter(inputs);
  const Shape output = window.output_shape(x, taps(inputs[1].shape), filter.outputs);
  const std::int64_t found = x.back() / filter.group_inputs;
  require(found > 0 && x.back() % filter.group_inputs == 0 && (groups == 0 || found == groups),
          "filter {} expects {} input channels{}, got {}", inputs[1].shape,
          filter.group_inputs * std::max<std::int64_t>(groups, 1),
          groups == 0 ? ", or a multiple for a grouped convolution" : "", x.back());
  require(filter.outputs % found == 0,
          "the {} output channels of filter {} do not divide among the {} groups of input {}",
          filter.outputs, inputs[1].shape, found, x);
  return output;
}

void Conv::evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const {
  const Shape& x = inputs[0].shape;
  const Filter filter = checked_filter(inputs);
  const Axes axes = window.slide(x, taps(inputs[1].shape));
  const std::int64_t input_pixels = x.elements(1, x.rank() - 1);
  const std::int64_t output_pixels = outputs[0].shape.elements(1, x.rank() - 1);
  const std::int64_t group_outputs = filter.outputs / (x.back() / filter.group_inputs);
  const auto loop = [&](const auto& weighted) {
    std::vector<InsideTap> inside;
    for (std::int64_t pixel = 0; pixel < x[0] * output_pixels; ++pixel) {
      list_taps(axes, pixel % output_pixels, inside);
      const std::int64_t image = pixel / output_pixels * input_pixels;
      for (std::int64_t channel = 0; channel < filter.outputs; ++channel) {
        const std::int64_t first_input = channel / group_outputs * filter.group_inputs;
        typename std::remove_cvref_t<decltype(weighted)>::Sum sum = 0;
        for (const InsideTap& tap : inside) {
          sum += weighted.dot(
              channel, filter.group_inputs, (image + tap.pixel) * x.back() + first_input, 1,
              channel * filter.output_step + tap.index * filter.tap_step, filter.input_step);
        }
        weighted.store(pixel * filter.outputs + channel, channel, sum);
      }
    }
  };
  with_weighted_sum(inputs, outputs[0], filter.outputs, activation, evaluation.rounding, loop);
}

std::int64_t Conv::multiply_adds(Operands inputs, const Shape& output) const {
  const Filter filter = checked_filter(inputs);
  return checked_multiply(output.elements(), filter.tap_count * filter.group_inputs);
}

}  // namespace ranvier::ops
