#pragma once

// Types, shapes and values for the tests of the elementwise, folding and normalising kernels.

#include <initializer_list>
#include <limits>
#include <vector>

#include "kernels/kernel_check.h"
#include "ops/pool.h"

namespace ranvier::test {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

inline TensorType bytes_of(Random& random, DataType dtype) {
  return random.quantized_type(
      dtype, random.one_in(3) ? random.pick({0.125F, 0.25F, 0.5F}) : random.real(0.005F, 0.2F));
}

inline TensorType any_bytes(Random& random) {
  return bytes_of(random, random.pick({DataType::int8, DataType::uint8}));
}

// Floats are within +-`size`, and now and then one of the `specials`.
inline Tensor values(Random& random, const TensorType& type, const Shape& shape, float size = 4,
                     std::initializer_list<float> specials = {}) {
  Tensor tensor = random.tensor(type, shape);
  if (type.dtype != DataType::float32) return tensor;
  std::vector<float> elements = tensor.values<float>();
  const std::int64_t rarity = random.pick<std::int64_t>({5, 50, 5000});
  for (float& element : elements) {
    element = specials.size() > 0 && random.one_in(rarity) ? random.pick(specials) : element * size;
  }
  return Tensor::of(shape, elements);
}

// Some are long enough for threads.
inline Shape flat_shape(Random& random) {
  return {random.one_in(8) ? random.between(70'000, 90'000) : awkward_extent(random, 300)};
}

inline Shape any_shape(Random& random, std::int64_t most_axes) {
  Shape shape;
  for (std::int64_t axis = random.between(1, most_axes); axis > 0; --axis) {
    shape.push_back(random.between(1, 4));
  }
  for (const std::int64_t most : {200, 40}) {
    shape[static_cast<std::size_t>(random.between(
        0, static_cast<std::int64_t>(shape.rank()) - 1))] = awkward_extent(random, most);
  }
  return shape;
}

inline ops::Activation any_activation(Random& random) {
  return random.pick({ops::Activation::none(), ops::Activation::none(), ops::Activation::relu(),
                      ops::Activation::relu1(), ops::Activation::relu6()});
}

// Between two tuned steps, a tensor lies in the arena, may be overwritten in place, and if it is
// int8 is stored as unsigned bytes. `pass_on` adds such a step, half of the time.
inline ValueId pass_on(Random& random, TestGraph& test, ValueId id) {
  const TensorType type = test.graph.type(id);
  if (random.one_in(2) || !type.is_quantized_8bit()) return id;
  return test.node(ops::Pool{ops::Pool::Function::max, {{{}}}, {1}}, {id}, type);
}

}  // namespace ranvier::test
