#include "ops/fourier.h"

#include <bit>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/work_split.h"

namespace ranvier::cpu {
namespace {

// Works out the roots of unity when planning, and shares the signals among the threads.
class FourierOperator final : public CpuOperator {
 public:
  explicit FourierOperator(const Node& node) : CpuOperator(node), node_(node) {}

  void plan(PlanBuilder& builder) const override {
    using Complex = ops::FourierPlan::Complex;
    const ops::FourierPlan fourier(*node_.op.as<ops::Fourier>(), builder.shapes().operands(node_));
    const std::size_t room = fourier.scratch_elements();
    const double cycles =
        static_cast<double>(fourier.signals()) * static_cast<double>(room * std::bit_width(room));
    const WorkSplit split(fourier.signals(), task_count(cycles, builder.options().threads), 1);
    builder.add_step(
        {"f64_fft_scalar"},
        [=, x = builder.read(inputs[0]), y = builder.write(outputs[0]),
         scratch = builder.scratch(static_cast<std::size_t>(split.ranges()) * room *
                                   sizeof(Complex))](const StepContext& context) {
          context.team.parallel_for(split.ranges(), [&](std::int64_t range, int /*thread*/) {
            for (std::int64_t signal = split.begin(range); signal < split.end(range); ++signal) {
              fourier.run(signal, context.at<const float>(x), context.at<float>(y),
                          context.at<Complex>(scratch) + static_cast<std::size_t>(range) * room);
            }
          });
        });
  }

 private:
  const Node& node_;
};

}  // namespace

Lowered lower_fourier(const Node& node, Lowering& lowering) {
  if (lowering.graph.type(node.inputs[0]).dtype != DataType::float32)
    return Unsupported{"no kernel takes float64"};
  return std::make_unique<FourierOperator>(node);
}

}  // namespace ranvier::cpu
