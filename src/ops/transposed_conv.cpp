#include "ops/transposed_conv.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "base/error.h"
#include "ops/move.h"
#include "ops/weighted_sum.h"

namespace ranvier::ops {
namespace {

using Axes = std::array<SlidingAxis, Window::max_axes>;

// A tap of the filter that reaches an output pixel, and the pixel of one image that it brings.
struct Contribution {
  std::int64_t tap;
  std::int64_t pixel;
};

std::vector<Contribution> contributions(const Axes& axes, std::int64_t output_pixel) {
  const auto& [depth, height, width] = axes;
  const std::array positions{output_pixel / width.input / height.input,
                             output_pixel / width.input % height.input, output_pixel % width.input};
  std::vector<Contribution> found{{0, 0}};
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const SlidingAxis& axis = axes[index];
    std::vector<Contribution> longer;
    for (const Contribution& outer : found) {
      for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
        const std::int64_t distance = positions[index] - axis.source(0, tap);
        const std::int64_t from = distance / axis.stride;
        if (distance >= 0 && distance % axis.stride == 0 && from < axis.output) {
          longer.push_back({outer.tap * axis.taps + tap, outer.pixel * axis.output + from});
        }
      }
    }
    found = std::move(longer);
  }
  return found;
}

// The spatial extents that the optional fourth input asks for.
std::optional<Shape> given_extents(Operands inputs) {
  if (!optional_operand(inputs, 3).present()) return std::nullopt;
  const Shape& filter = inputs[1].shape;
  const std::size_t spatial = filter.rank() - 2;
  const std::vector<std::int64_t> given = inputs[3].integers();
  if (given.size() == spatial) return Shape(given);
  // The batch is not compared: a file stores it even where a program may change the input's.
  require(given.size() == filter.rank() && given.back() == filter[0],
          "the output's shape [{}] does not suit filter {}", joined(given, ","), filter);
  return Shape(std::span(given).subspan(1, spatial));
}

}  // namespace

void TransposedConv::check(const Signature& signature) const {
  window.check();
  signature.expect_inputs(2, 2);
  expect_indices(signature, 3);
  Signature sum = signature;
  sum.inputs.resize(3);
  check_weighted_sum(sum, activation);
  for (const std::int64_t extra : output_padding) {
    require(extra >= 0, "the output padding must not be negative, got {}", extra);
  }
}

void TransposedConv::check_filter(Operands inputs) const {
  const Shape& filter = inputs[1].shape;
  require(filter.rank() == window.axes.size() + 2 && filter.elements() > 0,
          "the filter must have {} axes, none of them empty, got {}", window.axes.size() + 2,
          filter);
  require(groups >= 1 && filter[0] % groups == 0,
          "the output channels of filter {} do not divide among {} groups", filter, groups);
  check_output_channels(inputs, 0, filter[0]);
}

Axes TransposedConv::slide(Operands inputs) const {
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  const std::optional<Shape> given = given_extents(inputs);
  Axes axes{};
  for (std::size_t index = 0; index < window.axes.size(); ++index) {
    const WindowAxis& from = window.axes[index];
    SlidingAxis& axis = axes[axes.size() - window.axes.size() + index];
    axis = {.output = inputs[0].shape[index + 1],
            .taps = inputs[1].shape[index + 1],
            .stride = from.stride,
            .dilation = from.dilation,
            .pad_before = from.pad_before};
    require(axis.output >= 1 && axis.output <= largest && axis.taps <= largest,
            "the spatial extents of input {} and filter {} must be from 1 to {}", inputs[0].shape,
            inputs[1].shape, largest);
    const std::int64_t full = axis.span(axis.output);
    if (given) {
      axis.input = (*given)[index];
    } else if (window.padding == Padding::given) {
      axis.input = checked_add(full - from.pad_before - from.pad_after, output_padding[index]);
    } else {
      axis.input = axis.output * axis.stride;
    }
    require(axis.input >= 1 && axis.input <= largest,
            "the output's extent on axis {} must be from 1 to {}, got {}", index + 1, largest,
            axis.input);
    if (window.padding != Padding::given) {
      const std::int64_t reach = given ? axis.span(divide_up(axis.input, axis.stride))
                                       : checked_add(full, output_padding[index]);
      const std::int64_t total = std::max<std::int64_t>(reach - axis.input, 0);
      axis.pad_before = window.padding == Padding::same_upper ? total / 2 : total - total / 2;
    }
    axis.pad_after = full - axis.pad_before - axis.input;
  }
  return axes;
}

Shape TransposedConv::infer(Operands inputs) const {
  check_filter(inputs);
  const Shape& x = inputs[0].shape;
  const Shape& filter = inputs[1].shape;
  require(x.rank() == filter.rank(), "the input must have {} axes, got {}", filter.rank(), x);
  require(x.back() == filter.back() * groups, "filter {} expects {} input channels, got {}", filter,
          filter.back() * groups, x.back());
  const Axes axes = slide(inputs);
  Shape output{x[0]};
  for (const SlidingAxis& axis : std::span(axes).last(window.axes.size())) {
    output.push_back(axis.input);
  }
  output.push_back(filter[0]);
  return output;
}

void TransposedConv::evaluate(Operands inputs, Results outputs,
                              const Evaluation& evaluation) const {
  const Shape& x = inputs[0].shape;
  const Shape& filter = inputs[1].shape;
  const Axes axes = slide(inputs);
  const std::int64_t input_pixels = x.elements(1, x.rank() - 1);
  const std::int64_t output_pixels = outputs[0].shape.elements(1, x.rank() - 1);
  const std::int64_t taps = filter.elements(1, x.rank() - 1);
  const std::int64_t group_inputs = filter.back();
  const std::int64_t group_outputs = filter[0] / groups;
  const auto loop = [&](const auto& weighted) {
    for (std::int64_t pixel = 0; pixel < x[0] * output_pixels; ++pixel) {
      const std::vector<Contribution> terms = contributions(axes, pixel % output_pixels);
      const std::int64_t image = pixel / output_pixels * input_pixels;
      for (std::int64_t channel = 0; channel < filter[0]; ++channel) {
        const std::int64_t first_input = channel / group_outputs * group_inputs;
        typename std::remove_cvref_t<decltype(weighted)>::Sum sum = 0;
        for (const Contribution& term : terms) {
          sum += weighted.dot(channel, group_inputs, (image + term.pixel) * x.back() + first_input,
                              1, (channel * taps + term.tap) * group_inputs, 1);
        }
        weighted.store(pixel * filter[0] + channel, channel, sum);
      }
    }
  };
  with_weighted_sum(inputs, outputs[0], filter[0], activation, evaluation.rounding, loop);
}

std::int64_t TransposedConv::multiply_adds(Operands inputs, const Shape& /*output*/) const {
  const Shape& x = inputs[0].shape;
  return checked_multiply(x.elements(0, x.rank() - 1), inputs[1].shape.elements());
}

}  // namespace ranvier::ops
