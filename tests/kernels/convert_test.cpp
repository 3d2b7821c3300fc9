#include "backends/cpu/kernels/convert.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/convert.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

Tensor floats_to_cast(Random& random, const Shape& shape) {
  return values(random, {}, shape, random.pick({2.F, 500.F, 5e4F, 4e9F}),
                {0.F, -0.9F, 255.5F, 32767.9F, -32768.9F, 0x1.fffffep30F, 0x1p31F, -0x1p31F,
                 0x1p63F, -0x1p63F, infinity, -infinity, not_a_number});
}

TEST(ConvertKernels, Conversions) {
  using Kind = ConvertKernel::Kind;
  check_every_row<ConvertKernel>(
      {.cases = 30, .tolerance = {0, 0}}, [](const ConvertKernel& row, Random& random) {
        const Shape shape{1, 1, flat_shape(random)[0]};
        const TensorType bytes = any_bytes(random);
        const float step = bytes.scale();
        const Tensor floats =
            values(random, {}, shape, random.pick({1e-5F, 20.F, 7e4F}),
                   {step / 2, -step / 2, 2.5F * step, -7.5F * step, std::nextafter(step / 2, 0.F),
                    1e30F, -1e30F, 65520.F, infinity, -infinity, not_a_number});
        if (row.kind == Kind::from_int16)
          return single_node(Cast{}, {random.tensor({int16}, shape)}, {});
        if (row.kind >= Kind::to_uint8) {
          const DataType to = row.kind == Kind::to_uint8   ? uint8
                              : row.kind == Kind::to_int16 ? int16
                                                           : int32;
          return single_node(Cast{random.one_in(2)}, {floats_to_cast(random, shape)}, {to});
        }
        if (row.kind == Kind::to_float16) return single_node(Convert{}, {floats}, {float16});
        if (row.kind == Kind::to_float32) {
          Tensor any_bits = random.tensor({uint16}, shape);
          any_bits.type = {float16};
          return single_node(Cast{}, {any_bits}, {});
        }
        TestGraph test;
        if (row.kind == Kind::dequantize) {
          const ValueId x = pass_on(random, test, test.input(random.tensor(bytes, shape)));
          test.output(test.node(random.one_in(3) ? Operator(Cast{}) : Convert{}, {x}, {}));
        } else {
          test.output(pass_on(random, test, test.node(Convert{}, {test.input(floats)}, bytes)));
        }
        return test;
      });
}

// Few enough that each decides alone whether its block is divided.
TEST(ConvertKernels, QuantisesWhatLiesNearATie) {
  const auto make_case = [](const ConvertKernel& /*row*/, Random& random) {
    const float step = std::ldexp(random.one_in(4) ? 1 : random.real(1, 2),
                                  random.pick({-110, -7, -3, 0, 9, 110, 126}));
    std::vector<float> floats(40'000);
    for (std::size_t at = 0; at < floats.size(); at += 67) {
      float value = (static_cast<float>(random.between(-256, 255)) + 0.5F) * step;
      const float towards = random.pick({infinity, -infinity});
      for (std::int64_t places = random.between(0, 12); places > 0; --places)
        value = std::nextafter(value, towards);
      floats[at] =
          random.one_in(20) ? value * random.pick({3e4F, 1e5F, 1e6F, 1e7F, not_a_number}) : value;
    }
    return single_node(Convert{}, {Tensor::of({std::ssize(floats)}, floats)},
                       random.quantized_type(random.pick({int8, uint8}), step));
  };
  check_every_row<ConvertKernel>(
      {.cases = 20, .tolerance = {0, 0}}, make_case, {},
      [](const ConvertKernel& row) { return row.kind == ConvertKernel::Kind::quantize; });
}

TEST(ConvertKernels, PlainCasts) {
  check_against_reference("cast", {}, {.cases = 150, .tolerance = {0, 0}}, [](Random& random) {
    const Shape shape{awkward_extent(random, 300)};
    if (random.one_in(3))
      return single_node(Cast{}, {floats_to_cast(random, shape)}, {random.pick({boolean, int64})});
    const DataType from = random.pick({boolean, uint8, int32, int64});
    const DataType to =
        random.pick({boolean, uint8, int32, int64, from == uint8 ? int32 : float32});
    return single_node(Cast{}, {random.tensor({from}, shape)},
                       {to == from ? (to == int32 ? int64 : int32) : to});
  });
}

}  // namespace
}  // namespace ranvier::test
