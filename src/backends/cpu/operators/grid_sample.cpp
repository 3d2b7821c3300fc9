#include "backends/cpu/kernels/grid_sample.h"

#include <algorithm>
#include <vector>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"

namespace ranvier::cpu {
namespace {

class GridSampleOperator final : public CpuOperator {
 public:
  GridSampleOperator(const Node& node, const Lowering& lowering)
      : CpuOperator(node), node_(node), kernels_(lowering.kernels) {}

  void plan(PlanBuilder& builder) const override {
    const Shape& x = builder.shape(inputs[0]);
    const std::size_t axes = x.rank() - 2;
    const auto* kernel =
        kernels_.find<GridSampleKernel>([&](const auto& row) { return row.axes == axes; });
    if (kernel == nullptr)
      return builder.add_reference_step(node_, "the kernels sample images and volumes");
    const std::int64_t image_elements = x.elements(1, x.rank());
    if (image_elements > GridPlaces::most_elements ||
        *std::max_element(x.begin() + 1, x.end() - 1) > GridPlaces::most_extent) {
      return builder.add_reference_step(node_, "the kernels cannot index so large an image");
    }
    GridPlaces common{.op = *node_.op.as<ops::GridSample>(),
                      .channels = static_cast<std::size_t>(x.back())};
    for (std::size_t axis = 0; axis < axes; ++axis)
      common.extents[axis] = static_cast<std::int32_t>(x[axes - axis]);
    const std::int64_t places = builder.shape(outputs[0]).elements() / x.back();
    const auto image_places = static_cast<std::size_t>(places / x[0]);
    add_split_step(builder, kernel->info.name(), places, 10 + static_cast<double>(x.back()) / 2, 16,
                   [=, zeros = std::vector<float>(common.channels), from = builder.read(inputs[0]),
                    grid = builder.read(inputs[1]), to = builder.write(outputs[0])](
                       const StepContext& context, std::size_t first, std::size_t count) {
                     GridPlaces task = common;
                     task.zeros = zeros.data();
                     for (const std::size_t end = first + count; first < end; first += task.count) {
                       task.x = context.at<float>(from) +
                                first / image_places * static_cast<std::size_t>(image_elements);
                       task.places = context.at<float>(grid) + first * axes;
                       task.count = std::min(end - first, image_places - first % image_places);
                       task.y = context.at<float>(to) + first * task.channels;
                       kernel->run(task);
                     }
                   });
  }

 private:
  const Node& node_;
  KernelCatalog kernels_;
};

}  // namespace

Lowered lower_grid_sample(const Node& node, Lowering& lowering) {
  const ops::GridSample& op = *node.op.as<ops::GridSample>();
  if (op.interpolation == ops::Interpolation::cubic ||
      op.outside == ops::GridSample::Outside::mirror)
    return Unsupported{"no kernel is cubic, or mirrors"};
  return std::make_unique<GridSampleOperator>(node, lowering);
}

}  // namespace ranvier::cpu
