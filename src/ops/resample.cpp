#include "ops/resample.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/allowance.h"
#include "base/error.h"
#include "ops/boxes.h"
#include "ops/gather.h"
#include "ops/lines.h"
#include "ops/move.h"
#include "ops/shape_checks.h"

namespace ranvier::ops {
namespace {

struct Share {
  std::int64_t index;
  float weight;
};
using Shares = std::vector<Share>;

// Far enough outside any tensor, yet safe to convert to an integer. NaN is out there too.
double tamed(double place) { return place > -1e15 ? std::min(place, 1e15) : -1e15; }

double filter_weight(Interpolation interpolation, double a, double distance) {
  const double d = std::abs(distance);
  if (interpolation == Interpolation::linear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// The positions within reach of `place`, of a filter that is 1 / `sharpness` of its usual width.
Shares filter_shares(Interpolation interpolation, double a, double place, double sharpness = 1) {
  const double reach = (interpolation == Interpolation::linear ? 1 : 2) / sharpness;
  Allowance::spend_rounds(static_cast<std::int64_t>(std::min(reach, 0x1p60)));
  Shares shares;
  for (auto at = static_cast<std::int64_t>(std::floor(place - reach)) + 1;
       static_cast<double>(at) < place + reach; ++at) {
    const double weight =
        filter_weight(interpolation, a, (static_cast<double>(at) - place) * sharpness);
    if (weight != 0) shares.push_back({at, static_cast<float>(weight)});
  }
  return shares;
}

struct Stretch {
  std::size_t axis;
  std::int64_t from;
  std::int64_t to;
  float factor;
  float start = 0;
  float end = 1;

  // Extents above 2^24 can differ and still have a factor of 1.
  [[nodiscard]] bool changes_nothing() const {
    return factor == 1 && from == to && start == 0 && end == 1;
  }
};

std::vector<Stretch> stretches_of(const Resample& op, Operands inputs) {
  const Shape& x = inputs[0].shape;
  const std::size_t count = op.axes.empty() ? x.rank() : op.axes.size();
  expect_shape("the list of extents or factors", inputs[1], {static_cast<std::int64_t>(count)});
  const bool has_factors = inputs[1].dtype() == DataType::float32;
  std::vector<Stretch> stretches;
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t axis = op.axes.empty() ? index : resolve_axis(op.axes[index], x.rank());
    require(std::ranges::find(stretches, axis, &Stretch::axis) == stretches.end(),
            "axes [{}] name an axis twice", joined(op.axes, ","));
    Stretch& stretch = stretches.emplace_back(Stretch{axis, x[axis], x[axis], 1});
    if (has_factors) {
      stretch.factor = inputs[1].as<float>()[index];
      require(stretch.factor > 0, "each factor must be positive, got {}", stretch.factor);
      if (stretch.factor == 1) continue;
      stretch.to = static_cast<std::int64_t>(tamed(stretch.factor * static_cast<float>(x[axis])));
    } else {
      stretch.to = inputs[1].integers()[index];
      require(stretch.to == 0 || (stretch.to > 0 && x[axis] > 0),
              "axis {} of input {} cannot get an extent of {}", axis, x, stretch.to);
      if (x[axis] > 0)
        stretch.factor = static_cast<float>(stretch.to) / static_cast<float>(x[axis]);
    }
  }
  if (has_factors || op.fit == Resample::Fit::stretch || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::factor);
  for (Stretch& stretch : stretches) {
    stretch.factor = op.fit == Resample::Fit::within ? least.factor : most.factor;
    stretch.to = std::llround(tamed(stretch.factor * static_cast<float>(stretch.from)));
  }
  return stretches;
}

// In float32, as other runtimes do it: which pixel is the nearest hangs on the last bit.
float source_place(Resample::Mapping mapping, const Stretch& stretch, std::int64_t position) {
  using enum Resample::Mapping;
  const auto at = static_cast<float>(position);
  const auto from = static_cast<float>(stretch.from);
  const auto to = static_cast<float>(stretch.to);
  if (mapping == asymmetric) return at / stretch.factor;
  if (mapping == align_corners) return to == 1 ? 0 : at * (from - 1) / (to - 1);
  if (mapping == crop) {
    if (to == 1) return (stretch.start + stretch.end) * (from - 1) / 2;
    return stretch.start * (from - 1) + at * (stretch.end - stretch.start) * (from - 1) / (to - 1);
  }
  const float centre = (at + 0.5F) / stretch.factor;
  if (mapping == pixel_centre) return centre;
  if (mapping == half_pixel_or_first && to == 1) return 0;
  if (mapping != half_pixel_symmetric) return centre - 0.5F;
  return from / 2 * (1 - to / (stretch.factor * from)) + centre - 0.5F;
}

// None for a position beyond a cropped input.
Shares resample_shares(const Resample& op, const Stretch& stretch, std::int64_t position) {
  const double place = tamed(source_place(op.mapping, stretch, position));
  const std::int64_t last = stretch.from - 1;
  if (op.mapping == Resample::Mapping::crop && (place < 0 || place > static_cast<double>(last))) {
    return {};
  }
  if (op.interpolation == Interpolation::nearest) {
    using enum Resample::Nearest;
    const bool floors =
        op.nearest == floor || (op.nearest == ceil_if_shrinking && stretch.factor >= 1);
    const double chosen = op.nearest == ties_down ? std::ceil(place - 0.5)
                          : op.nearest == ties_up ? std::floor(place + 0.5)
                          : floors                ? std::floor(place)
                                                  : std::ceil(place);
    return {{std::clamp<std::int64_t>(static_cast<std::int64_t>(chosen), 0, last), 1}};
  }
  Shares shares = filter_shares(op.interpolation, op.cubic_a, place,
                                op.antialias ? std::min(stretch.factor, 1.0F) : 1);
  double total = 0;
  for (Share& share : shares) {
    const std::int64_t inside = std::clamp<std::int64_t>(share.index, 0, last);
    share = {inside, op.excludes_outside && inside != share.index ? 0 : share.weight};
    total += share.weight;
  }
  for (Share& share : shares) share.weight = static_cast<float>(share.weight / total);
  return shares;
}

void add_share(float weight, const float* from, float* to, std::int64_t count) {
  for (std::int64_t index = 0; index < count; ++index) to[index] += weight * from[index];
}

// `y` starts as zeros.
void resample_axis(const Resample& op, const Stretch& stretch, const Lines& lines,
                   std::int64_t size, const std::byte* x, std::byte* y) {
  const std::int64_t run = lines.inner * size;
  for (std::int64_t at = 0; at < stretch.to; ++at) {
    const Shares shares = resample_shares(op, stretch, at);
    for (std::int64_t outer = 0; outer < lines.outer; ++outer) {
      std::byte* const to = y + (outer * stretch.to + at) * run;
      if (shares.empty()) std::fill_n(reinterpret_cast<float*>(to), lines.inner, op.outside);
      for (const Share& share : shares) {
        const std::byte* const from = x + (outer * lines.extent + share.index) * run;
        if (op.interpolation == Interpolation::nearest) {
          std::memcpy(to, from, static_cast<std::size_t>(run));
        } else {
          add_share(share.weight, reinterpret_cast<const float*>(from),
                    reinterpret_cast<float*>(to), lines.inner);
        }
      }
    }
  }
}

double mirrored(double place, double low, double high) {
  const double span = high - low;
  if (span <= 0) return low;
  return high - std::abs(std::fmod(std::abs(place - low), 2 * span) - span);
}

Shares grid_shares(const GridSample& op, float given, std::int64_t extent) {
  using enum GridSample::Units;
  const auto size = static_cast<float>(extent);
  double place = tamed(op.units == pixels    ? given
                       : op.units == centres ? (given + 1) / 2 * (size - 1)
                                             : ((given + 1) * size - 1) / 2);
  const double margin = op.units == edges ? 0.5 : 0;
  Shares shares = op.interpolation == Interpolation::nearest
                      ? Shares{{std::llrint(place), 1}}
                      : filter_shares(op.interpolation, -0.75, place);
  std::erase_if(shares, [&](const Share& share) {
    return op.outside == GridSample::Outside::zeros && (share.index < 0 || share.index >= extent);
  });
  for (Share& share : shares) {
    place = static_cast<double>(share.index);
    if (op.outside == GridSample::Outside::mirror)
      place = mirrored(place, -margin, size - 1 + margin);
    share.index = std::clamp<std::int64_t>(std::llround(place), 0, extent - 1);
  }
  return shares;
}

// Both pixels of each sample in a bin. A sample far outside has weights of 0.
Shares bin_shares(const RoiAlign& op, float low, float high, std::int64_t bin, std::int64_t bins,
                  std::int64_t extent) {
  const RoiSide side(op, low, high, bins);
  Shares shares;
  for (int sample = 0; sample < side.samples; ++sample) {
    const float place = side.place(bin, sample);
    const bool is_near = place >= -1 && place <= static_cast<float>(extent);
    const float inside = is_near ? std::clamp(place, 0.0F, static_cast<float>(extent - 1)) : 0;
    const std::int64_t pixel = std::min(static_cast<std::int64_t>(inside), extent - 1);
    const float weight = !is_near ? 0 : op.takes_max ? 1 : 1 / static_cast<float>(side.samples);
    const float beyond = inside - static_cast<float>(pixel);
    shares.push_back({pixel, weight * (1 - beyond)});
    shares.push_back({std::min(pixel + 1, extent - 1), weight * beyond});
  }
  return shares;
}

// Each of `outer`, which are in rows of `extent`, with each of `inner`.
Shares crossed(const Shares& outer, const Shares& inner, std::int64_t extent) {
  Allowance::spend_rounds(std::ssize(outer), std::ssize(inner));
  Shares shares;
  shares.reserve(outer.size() * inner.size());
  for (const Share& a : outer) {
    for (const Share& b : inner)
      shares.push_back({a.index * extent + b.index, a.weight * b.weight});
  }
  return shares;
}

bool blends_bytes(const Resample& op, const TensorType& x) {
  return op.interpolation == Interpolation::linear && op.reads_two_neighbours() &&
         x.is_quantized_8bit();
}

}  // namespace

void Resample::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(mapping == Mapping::crop ? 3 : 2);
  signature.expect_outputs(1);
  if (blends_bytes(*this, signature.input(0))) {
    expect_same_type("the output", signature.output(), signature.input(0));
  } else if (interpolation != Interpolation::nearest || mapping == Mapping::crop) {
    expect_dtype("the input", signature.input(0), {float32});
  }
  expect_dtype("the list of extents or factors", signature.input(1), {float32, int32, int64});
  if (signature.has_input(2)) expect_dtype("the region", signature.input(2), {float32});
  expect_dtype("the output", signature.output(), {signature.input(0).dtype});
}

Shape Resample::infer(Operands inputs) const {
  Shape shape = inputs[0].shape;
  const std::vector<Stretch> stretches = stretches_of(*this, inputs);
  expect_shape("the region", optional_operand(inputs, 2), {2 * std::ssize(stretches)});
  for (const Stretch& stretch : stretches) shape[stretch.axis] = stretch.to;
  const auto is_spatial = [](const Stretch& stretch) {
    return stretch.axis == 1 || stretch.axis == 2 || stretch.changes_nothing();
  };
  require(!blends_bytes(*this, *inputs[0].type) ||
              (shape.rank() == 4 && std::ranges::all_of(stretches, is_spatial)),
          "only an 8-bit image's height and width can be interpolated, got {} to {}",
          inputs[0].shape, shape);
  return shape;
}

void Resample::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  if (blends_bytes(*this, *inputs[0].type))
    return blend_byte_images(inputs[0], samples(inputs, 1), samples(inputs, 2), outputs[0]);
  std::vector<Stretch> stretches = stretches_of(*this, inputs);
  for (std::size_t index = 0; mapping == Mapping::crop && index < stretches.size(); ++index) {
    stretches[index].start = inputs[2].as<float>()[index];
    stretches[index].end = inputs[2].as<float>()[stretches.size() + index];
  }
  // Shrinking first keeps every step within the size of the input or the output.
  std::ranges::stable_sort(stretches, {}, &Stretch::factor);
  const DataType dtype = inputs[0].dtype();
  Shape shape = inputs[0].shape;
  const auto* source = inputs[0].as<std::byte>();
  std::vector<std::byte> last;
  for (const Stretch& stretch : stretches) {
    if (stretch.changes_nothing()) continue;
    const Lines lines = Lines::along(shape, static_cast<std::int64_t>(stretch.axis));
    shape[stretch.axis] = stretch.to;
    std::vector<std::byte> next(byte_size(dtype, shape));
    resample_axis(*this, stretch, lines, static_cast<std::int64_t>(size_of(dtype)), source,
                  next.data());
    last = std::move(next);
    source = last.data();
  }
  std::memcpy(outputs[0].data, source, outputs[0].bytes());
}

std::vector<Resize::Sample<float>> Resample::samples(Operands inputs, std::size_t axis) const {
  std::vector<Resize::Sample<float>> list;
  for (const Stretch& stretch : stretches_of(*this, inputs)) {
    if (stretch.axis != axis || stretch.changes_nothing()) continue;
    for (std::int64_t at = 0; at < stretch.to; ++at) {
      const Shares shares = resample_shares(*this, stretch, at);
      list.push_back({shares.front().index, shares.back().index, 1 - shares.front().weight});
    }
  }
  return list;
}

void GridSample::check(const Signature& signature) {
  signature.expect_inputs(2);
  signature.expect_outputs(1);
  expect_dtype("the input", signature.input(0), {DataType::float32});
  expect_dtype("the grid", signature.input(1), {DataType::float32});
  expect_dtype("the output", signature.output(), {DataType::float32});
}

Shape GridSample::infer(Operands inputs) {
  const Shape& x = inputs[0].shape;
  Shape shape = inputs[1].shape;
  require(x.rank() >= 3 && shape.rank() >= 2 && shape[0] == x[0] &&
              shape.back() == static_cast<std::int64_t>(x.rank()) - 2,
          "grid {} does not hold places in each image of input {}", shape, x);
  require(x.elements(1, x.rank() - 1) > 0, "the input, {}, has no pixels", x);
  shape[shape.rank() - 1] = x.back();
  return shape;
}

void GridSample::evaluate(Operands inputs, Results outputs,
                          const Evaluation& /*evaluation*/) const {
  const Shape& x = inputs[0].shape;
  const std::int64_t channels = x.back();
  const std::int64_t places = outputs[0].shape.elements() / channels;
  auto* y = outputs[0].as<float>();
  std::fill_n(y, places * channels, 0.0F);
  for (std::int64_t place = 0; place < places; ++place, y += channels) {
    const float* end = inputs[1].as<float>() + (place + 1) * inputs[1].shape.back();
    Shares shares{{place / (places / x[0]), 1}};
    for (std::size_t axis = 1; axis + 1 < x.rank(); ++axis) {
      shares = crossed(shares, grid_shares(*this, *--end, x[axis]), x[axis]);
    }
    for (const Share& share : shares) {
      add_share(share.weight, inputs[0].as<float>() + share.index * channels, y, channels);
    }
  }
}

RoiSide::RoiSide(const RoiAlign& op, float low, float high, std::int64_t bins) {
  const float shift = op.half_pixel ? 0.5F : 0.0F;
  start = low * op.scale - shift;
  const float length = high * op.scale - shift - start;
  step = (op.half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  const float count = op.samples > 0 ? static_cast<float>(op.samples) : std::ceil(step);
  if (!(count <= 0x1p16F)) {
    fail(ErrorKind::bad_input, "a box from {} to {} needs too many samples", low, high);
  }
  samples = static_cast<int>(std::max(count, 0.0F));
}

void RoiAlign::check(const Signature& signature) const {
  signature.expect_inputs(3);
  signature.expect_outputs(1);
  expect_dtype("the input", signature.input(0), {DataType::float32});
  expect_dtype("the tensor of boxes", signature.input(1), {DataType::float32});
  expect_indices(signature, 2);
  expect_dtype("the output", signature.output(), {DataType::float32});
  require(rows > 0 && columns > 0 && samples >= 0,
          "expects a positive size and 0 or more samples, got {}x{} and {}", rows, columns,
          samples);
}

Shape RoiAlign::infer(Operands inputs) const {
  expect_rank("the input", inputs[0], 4);
  expect_rank("the boxes' images", inputs[2], 1);
  const Shape& x = inputs[0].shape;
  require(x[1] > 0 && x[2] > 0, "the input, {}, has no pixels", x);
  expect_shape("the boxes", inputs[1], {inputs[2].shape[0], 4});
  return {inputs[2].shape[0], rows, columns, x[3]};
}

void RoiAlign::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Shape& x = inputs[0].shape;
  const auto* box = inputs[1].as<float>();
  auto* y = outputs[0].as<float>();
  for (const std::int64_t index : inputs[2].integers()) {
    const float* image = inputs[0].as<float>() +
                         resolve_index(index, x[0], NegativeIndices::refused) * step_of(x, 0);
    for (std::int64_t bin = 0; bin < rows * columns; ++bin, y += x[3]) {
      const Shares shares =
          crossed(bin_shares(*this, box[1], box[3], bin / columns, rows, x[1]),
                  bin_shares(*this, box[0], box[2], bin % columns, columns, x[2]), x[2]);
      std::fill_n(y, x[3],
                  takes_max && !shares.empty() ? -std::numeric_limits<float>::infinity() : 0.0F);
      Allowance::spend_rounds(std::ssize(shares), x[3]);
      for (const Share& share : shares) {
        const float* const pixel = image + share.index * x[3];
        if (takes_max) {
          std::transform(y, y + x[3], pixel, y, [&](float best, float value) {
            return std::max(best, share.weight * value);
          });
        } else {
          add_weighted(pixel, share.weight, x[3], y);
        }
      }
    }
    box += 4;
  }
}

}  // namespace ranvier::ops
