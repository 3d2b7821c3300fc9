#include "ops/top_k.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/buffer.h"
#include "base/error.h"
#include "ops/move.h"

namespace ranvier::ops {
namespace {

template <class T>
std::int64_t order_key(T value) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return static_cast<std::int64_t>(value ^ (std::uint64_t{1} << 63));
  } else if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    const double real = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(value);
    if (std::isnan(real)) return std::numeric_limits<std::int64_t>::max();
    const std::int64_t magnitude = std::bit_cast<std::int64_t>(std::abs(real));
    return std::signbit(real) ? -magnitude : magnitude;
  }
}

}  // namespace

std::vector<std::int64_t> order_keys(const Operand& x) {
  std::vector<std::int64_t> keys(static_cast<std::size_t>(x.shape.elements()));
  dispatch<float, Float16, double, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t,
           std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>(
      x.dtype() == DataType::boolean ? DataType::uint8 : x.dtype(), [&]<class T>(T) {
        std::transform(x.as<T>(), x.as<T>() + keys.size(), keys.begin(), order_key<T>);
      });
  return keys;
}

void TopK::check(const Signature& signature) const {
  using enum DataType;
  signature.expect_inputs(2);
  signature.expect_outputs(2);

  expect_indices(signature, 1);
  expect_dtype("the first output", signature.output(0), {signature.input(0).dtype});
  expect_dtype("the second output", signature.output(1), {int32, int64});
}

std::vector<Shape> TopK::infer(Operands inputs) const {
  Shape output = inputs[0].shape;
  std::int64_t& extent = output[resolve_axis(axis, output.rank())];
  const std::int64_t k = integers_of("k", inputs[1], 1)[0];
  require(k >= 0 && k <= extent, "k must be from 0 to the axis's extent {}, got {}", extent, k);
  extent = k;
  return {output, output};
}

void TopK::evaluate(Operands inputs, Results outputs, const Evaluation& /*evaluation*/) const {
  const Operand& x = inputs[0];
  const std::size_t along = resolve_axis(axis, x.shape.rank());
  const std::int64_t extent = x.shape[along];
  const std::int64_t inner = step_of(x.shape, along);
  const std::int64_t k = outputs[0].shape[along];
  const auto size = static_cast<std::int64_t>(size_of(x.dtype()));
  const std::vector<std::int64_t> keys = order_keys(x);
  // Keys and indices, negated as needed for the best to be the least.
  std::vector<std::pair<std::int64_t, std::int64_t>> ranking;
  for (std::int64_t line = 0; line < x.shape.elements() / extent; ++line) {
    const std::int64_t first = line / inner * extent * inner + line % inner;
    ranking.clear();

    for (std::int64_t index = 0; index < extent; ++index) {
      const std::int64_t key = keys[static_cast<std::size_t>(first + index * inner)];
      ranking.emplace_back(smallest ? key : ~key, later_wins_ties ? -index : index);
    }
    std::partial_sort(ranking.begin(), ranking.begin() + k, ranking.end());
    for (std::int64_t place = 0; place < k; ++place) {
      const std::int64_t index = std::abs(ranking[static_cast<std::size_t>(place)].second);
      const std::int64_t to = (line / inner * k + place) * inner + line % inner;
      copy_bytes(outputs[0].as<std::byte>() + to * size,
                 x.as<std::byte>() + (first + index * inner) * size, size_of(x.dtype()));
      dispatch<std::int32_t, std::int64_t>(outputs[1].dtype(), [&]<class Index>(Index) {
        outputs[1].as<Index>()[to] = static_cast<Index>(index);
      });
    }
  }
}

}  // namespace ranvier::ops
