#include "backends/cpu/operators/column_moments.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/operators/rescale_pixels.h"
#include "backends/cpu/operators/split_step.h"

namespace ranvier::cpu {
namespace {

// They depend on the shape alone, so the results do not depend on the threads.
struct RowStretches {
  std::size_t rows;  // Of an image.
  std::size_t columns;
  std::size_t longest;
  std::size_t in_image;

  [[nodiscard]] std::size_t length(std::size_t index) const {
    return std::min(longest, rows - index % in_image * longest);
  }
  [[nodiscard]] std::size_t first_element(std::size_t index) const {
    return (index / in_image * rows + index % in_image * longest) * columns;
  }
};

// `parts` has a row of means and one of squared distances for each of an image's stretches. Its
// first two rows become the image's means, and the factors that follow them.
void join_moments(const RowStretches& stretches, const ColumnMoments& norm,
                  const FloatLines::Parameter& scale, float* parts) {
  const std::size_t columns = stretches.columns;
  const auto count = static_cast<double>(stretches.rows * norm.group);
  for (std::size_t first = 0; first < columns; first += norm.group) {
    // About the first mean, so that a large one does not swamp the distances.
    const double origin = parts[first];
    double offsets = 0;
    double squares = 0;
    for (std::size_t index = 0; index < stretches.in_image; ++index) {
      const auto length = static_cast<double>(
          std::min(stretches.longest, stretches.rows - index * stretches.longest));
      for (std::size_t column = first; column < first + norm.group; ++column) {
        const double offset = parts[2 * index * columns + column] - origin;
        offsets += length * offset;
        squares += length * offset * offset + parts[(2 * index + 1) * columns + column];
      }
    }
    const auto mean = static_cast<float>(origin + offsets / count);
    const double deviation =
        std::sqrt((squares - offsets * offsets / count) / count + norm.epsilon);
    for (std::size_t column = first; column < first + norm.group; ++column) {
      parts[column] = mean;
      parts[columns + column] =
          static_cast<float>(scale.data[scale.varies ? column : 0] / deviation);
    }
  }
}

}  // namespace

bool try_plan_by_stretches(PlanBuilder& builder, const KernelCatalog& kernels,
                           const ColumnMoments& norm) {
  constexpr std::size_t stretch_floats = 8 << 10;
  constexpr std::size_t least_rows = 64;
  const auto rows = static_cast<std::size_t>(norm.lines.extent);
  const auto columns = static_cast<std::size_t>(norm.lines.inner);
  const std::size_t longest = std::max(stretch_floats / columns, least_rows);
  const auto* const measure = &kernels.best<ColumnMomentsKernel>();
  const auto* const rescale =
      kernels.find<FloatNormKernel>([](const auto& row) { return row.norm == Norm::recorded; });
  if ((rows < 4 * longest && norm.group == 1) || rescale == nullptr) return false;

  const RowStretches stretches{rows, columns, longest, divide_up(rows, longest)};
  const std::int64_t count = norm.lines.outer * static_cast<std::int64_t>(stretches.in_image);
  const Slot parts = builder.scratch(byte_size(DataType::float32, {count, 2, norm.lines.inner}));
  const std::size_t image_floats = 2 * columns * stretches.in_image;  // Of `parts`.
  const double cycles = 0.3 * static_cast<double>(longest * columns);
  add_split_step(builder, measure->info.name(), count, cycles, 1,
                 [=](const StepContext& context, std::size_t first, std::size_t some) {
                   for (std::size_t index = first; index < first + some; ++index) {
                     measure->run({context.at<float>(norm.x) + stretches.first_element(index),
                                   context.at<float>(parts) + 2 * columns * index, columns,
                                   stretches.length(index), columns});
                   }
                 });
  builder.add_step({"join_moments"}, [=](const StepContext& context) {
    for (std::size_t image = 0; std::cmp_less(image, norm.lines.outer); ++image) {
      join_moments(stretches, norm, norm.scale.at(context, 0),
                   context.at<float>(parts) + image * image_floats);
    }
  });
  add_split_step(builder, rescale->info.name(), count, cycles, 1,
                 [=](const StepContext& context, std::size_t first, std::size_t some) {
                   for (std::size_t index = first; index < first + some; ++index) {
                     const std::size_t at = stretches.first_element(index);
                     const float* const means =
                         context.at<float>(parts) + index / stretches.in_image * image_floats;
                     rescale_pixels(*rescale, {},
                                    {.x = context.at<float>(norm.x) + at,
                                     .y = context.at<float>(norm.y) + at,
                                     .count = stretches.length(index),
                                     .extent = columns,
                                     .scale = {means + columns, true},
                                     .bias = norm.bias.at(context, 0),
                                     .mean = {means, true}});
                   }
                 });
  return true;
}

}  // namespace ranvier::cpu
