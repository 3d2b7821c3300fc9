// The casts around masks and dynamically quantised products. They only wait for memory, so the
// baseline's vectors will do.

#include <algorithm>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"

namespace ranvier::cpu {
namespace {

float mask_to_float(std::uint8_t value) { return value != 0 ? 1.0F : 0.0F; }
float sum_to_float(std::int32_t value) { return static_cast<float>(value); }
// In this order, NaN gives 0.
std::uint8_t float_to_byte(float value) {
  return static_cast<std::uint8_t>(static_cast<int>(std::min(std::max(0.0F, value), 255.0F)));
}

template <class From, class To, To (*convert)(From)>
class PlainCastOperator final : public CpuOperator {
 public:
  using CpuOperator::CpuOperator;

  void plan(PlanBuilder& builder) const override {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    add_split_step(builder, "cast_generic", builder.shape(outputs[0]).elements(), 0.5,
                   buffer_alignment,
                   [x, y](const StepContext& context, std::size_t first, std::size_t count) {
                     convert_all(context.at<From>(x) + first, context.at<To>(y) + first, count);
                   });
  }

 private:
  // The fixed count lets the compiler use vectors.
  static void convert_all(const From* __restrict x, To* __restrict y, std::size_t count) {
    constexpr std::size_t run = 16;
    for (; count >= run; count -= run, x += run, y += run) {
      for (std::size_t index = 0; index < run; ++index) y[index] = convert(x[index]);
    }
    std::transform(x, x + count, y, convert);
  }
};

}  // namespace

std::unique_ptr<CpuOperator> lower_plain_cast(const Node& node, DataType from, DataType to) {
  using enum DataType;
  if (from == boolean && to == float32)
    return std::make_unique<PlainCastOperator<std::uint8_t, float, mask_to_float>>(node);
  if (from == int32 && to == float32)
    return std::make_unique<PlainCastOperator<std::int32_t, float, sum_to_float>>(node);
  if (from == float32 && to == uint8)
    return std::make_unique<PlainCastOperator<float, std::uint8_t, float_to_byte>>(node);
  return nullptr;
}

}  // namespace ranvier::cpu
