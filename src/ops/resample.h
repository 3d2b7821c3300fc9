#pragma once

// Interpolation in float32 over any number of axes. `Resize` is the quicker case of images.

#include <cstdint>
#include <vector>

#include "ops/resize.h"

namespace ranvier::ops {

enum class Interpolation : std::uint8_t { nearest, linear, cubic };

/// Gives axes new extents.
///
/// Inputs: x; for each of `axes` an integer extent, or a float32 factor that gives
/// floor(extent * factor); and for `Mapping::crop` the starts and then the ends of a region, from 0
/// to 1. Choosing the nearest takes any type, unless it crops. Linear interpolation without
/// cropping or antialiasing also takes quantised 8-bit images, [batch, height, width, channels], of
/// which it may change the height and the width. The output has their quantisation, and ties round
/// upwards.
struct Resample {
  static constexpr std::string_view name = "Resample";

  /// Where output position i lies in the input.
  enum class Mapping : std::uint8_t {
    half_pixel,            ///< (i + 0.5) / factor - 0.5
    half_pixel_symmetric,  ///< The same, with what rounding the extent cut off shared by both ends.
    half_pixel_or_first,   ///< The same, but a single output lies at 0.
    pixel_centre,          ///< (i + 0.5) / factor
    asymmetric,            ///< i / factor
    align_corners,         ///< The first and the last positions coincide.
    crop,                  ///< They are the ends of the region. Beyond x lies `outside`.
  };
  enum class Nearest : std::uint8_t {
    ties_down,
    ties_up,
    floor,
    ceil,
    ceil_if_shrinking,  ///< And otherwise `floor`.
  };
  /// With extents: whether they are exact, or bounds on a result that keeps its proportions.
  enum class Fit : std::uint8_t { stretch, within, around };

  Interpolation interpolation = Interpolation::nearest;
  Mapping mapping = Mapping::half_pixel;
  Nearest nearest = Nearest::ties_down;
  Fit fit = Fit::stretch;
  std::vector<std::int64_t> axes{};  ///< None stands for all.
  float cubic_a = -0.75F;
  bool antialias = false;         ///< Shrinking widens the filter.
  bool excludes_outside = false;  ///< Taps beyond x get no weight, rather than its edge's value.
  float outside = 0;

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
  static bool shape_reads(std::size_t input) { return input == 1; }

  /// Whether each output lies between two neighbours on each axis, wherever the region is.
  [[nodiscard]] bool reads_two_neighbours() const {
    return interpolation != Interpolation::cubic && mapping != Mapping::crop && !antialias;
  }
  /// For such an operator: where each position along `axis` reads. Empty if the axis stays as it
  /// is.
  [[nodiscard]] std::vector<Resize::Sample<float>> samples(Operands inputs, std::size_t axis) const;
};

/// Reads images at given places.
///
/// Inputs: x [batch, spatial..., channels], and the places [batch, any..., spatial], innermost axis
/// first, which run from -1 to 1 across x. Output: [batch, any..., channels].
struct GridSample {
  static constexpr std::string_view name = "GridSample";

  enum class Outside : std::uint8_t { zeros, edge, mirror };
  enum class Units : std::uint8_t {
    edges,    ///< -1 and 1 are the outer edges of the first and last pixels.
    centres,  ///< They are those pixels' centres.
    pixels,   ///< A place is an index instead, with a fraction.
  };

  Interpolation interpolation = Interpolation::linear;
  Outside outside = Outside::zeros;
  Units units = Units::edges;

  static void check(const Signature& signature);
  [[nodiscard]] static Shape infer(Operands inputs);
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// `RoiPool` as ONNX defines its aligned kind, where boxes may reach beyond the image.
///
/// Inputs: x [images, height, width, channels], boxes [count, 4] as (x1, y1, x2, y2), and each
/// box's image [count]. Output: [count, rows, columns, channels].
struct RoiAlign {
  static constexpr std::string_view name = "RoiAlign";

  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t samples = 0;  ///< Along each side of a bin. 0 is its size, rounded up.
  float scale = 1;           ///< Pixels in one unit of a box.
  bool half_pixel = true;    ///< Pixel i lies at i + 0.5. Otherwise a box spans at least one.
  bool takes_max = false;    ///< The largest weighted tap, in place of the mean of the samples.

  void check(const Signature& signature) const;
  [[nodiscard]] Shape infer(Operands inputs) const;
  void evaluate(Operands inputs, Results outputs, const Evaluation& evaluation) const;
};

/// Where a `RoiAlign` samples one side of a box.
struct RoiSide {
  /// Throws if a bin would need too many samples.
  RoiSide(const RoiAlign& op, float low, float high, std::int64_t bins);

  [[nodiscard]] float place(std::int64_t bin, int sample) const {
    return start + static_cast<float>(bin) * step +
           (static_cast<float>(sample) + 0.5F) * step / static_cast<float>(samples);
  }

  float start;
  float step;   ///< From one bin to the next.
  int samples;  ///< In each bin.
};

}  // namespace ranvier::ops
