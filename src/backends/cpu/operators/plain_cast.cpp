// The casts around masks, indices and dynamically quantised products. They only wait for memory, so
// the baseline's vectors will do.

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/operators/lowerings.h"
#include "backends/cpu/operators/split_step.h"
#include "ops/convert.h"

namespace ranvier::cpu {
namespace {

using CastLoop = void (*)(const std::byte* x, std::byte* y, std::size_t count);

// A boolean is stored as a byte, and any but zero is true.
template <class T>
using StoredAs = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class From, class To>
StoredAs<To> cast_one(StoredAs<From> value) {
  if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
    return value != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<From, float>) {
    using Limits = std::numeric_limits<To>;
    if (std::abs(value) < 0x1p63F) [[likely]]
      return static_cast<To>(value);
    return value > 0 ? Limits::max() : value < 0 ? Limits::min() : 0;
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void cast_all(const std::byte* __restrict from, std::byte* __restrict to, std::size_t count) {
  constexpr std::size_t run = 16;  // The fixed count lets the compiler use vectors.
  const auto* x = reinterpret_cast<const StoredAs<From>*>(from);
  auto* y = reinterpret_cast<StoredAs<To>*>(to);
  for (; count >= run; count -= run, x += run, y += run) {
    for (std::size_t index = 0; index < run; ++index) y[index] = cast_one<From, To>(x[index]);
  }
  std::transform(x, x + count, y, cast_one<From, To>);
}

// The other casts of floats have a kernel for each set.
template <class From, class To>
constexpr CastLoop plain_loop() {
  if constexpr (std::is_same_v<From, To> ||
                (std::is_same_v<From, float> && !std::is_same_v<To, bool> && sizeof(To) < 8) ||
                (std::is_same_v<From, std::uint8_t> && std::is_same_v<To, float>)) {
    return nullptr;
  } else {
    return cast_all<From, To>;
  }
}

template <class... Types>
struct CastLoops {
  template <class From>
  static CastLoop from(DataType to) {
    CastLoop loop = nullptr;
    ((loop = to == data_type_of<Types>() ? plain_loop<From, Types>() : loop), ...);
    return loop;
  }

  static CastLoop find(DataType source, DataType to) {
    CastLoop loop = nullptr;
    ((loop = source == data_type_of<Types>() ? from<Types>(to) : loop), ...);
    return loop;
  }
};

class PlainCastOperator final : public CpuOperator {
 public:
  PlainCastOperator(const Node& node, CastLoop loop) : CpuOperator(node), loop_(loop) {}

  void plan(PlanBuilder& builder) const override {
    const Slot x = builder.read(inputs[0]);
    const Slot y = builder.write(outputs[0]);
    const std::size_t x_size = size_of(builder.shapes()[inputs[0]].dtype());
    const std::size_t y_size = size_of(builder.shapes()[outputs[0]].dtype());
    add_split_step(builder, "cast_generic", builder.shape(outputs[0]).elements(), 0.5,
                   buffer_alignment,
                   [=, this](const StepContext& context, std::size_t first, std::size_t count) {
                     loop_(context.at(x) + first * x_size, context.at(y) + first * y_size, count);
                   });
  }

 private:
  CastLoop loop_;
};

}  // namespace

std::unique_ptr<CpuOperator> lower_plain_cast(const Node& node, DataType from, DataType to) {
  using enum DataType;
  const bool clips = node.op.as<ops::Cast>()->saturates && from != float32 && to != float32 &&
                     to != boolean && size_of(to) < size_of(from);
  if (clips) return nullptr;
  const CastLoop loop =
      CastLoops<bool, std::uint8_t, std::int32_t, std::int64_t, float>::find(from, to);
  return loop == nullptr ? nullptr : std::make_unique<PlainCastOperator>(node, loop);
}

}  // namespace ranvier::cpu
