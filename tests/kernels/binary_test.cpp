#include "backends/cpu/kernels/binary.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/kernel_check.h"
#include "kernels/random_operands.h"
#include "ops/compare.h"
#include "ops/unary.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

// Operands that broadcast to one random shape, in many ways.
class Broadcaster {
 public:
  explicit Broadcaster(Random& random)
      : random_(random), whole_(random.one_in(12) ? Shape{2, 130, 123} : any_shape(random, 4)) {}

  // `dtype` is a kernel's, so uint8 stands for either sign.
  TensorType type(DataType dtype) {
    return dtype == uint8 ? bytes_of(random_, byte_type_) : TensorType{dtype};
  }

  std::vector<ValueId> operands(const std::vector<TensorType>& types) {
    const std::int64_t largest = random_.between(0, std::ssize(types) - 1);
    std::vector<ValueId> ids;
    ids.reserve(types.size());
    for (const TensorType& type : types) {
      ids.push_back(operand(type, std::ssize(ids) == largest ? 8 : random_.pick({2, 2, 100})));
    }
    return ids;
  }

  TestGraph test;

 private:
  template <class T>
  Tensor with_extremes(const Tensor& tensor) {
    std::vector<T> elements = tensor.values<T>();
    for (T& element : elements) {
      element = random_.pick<T>({element, element, element, 0, -1, 7, -7,
                                 std::numeric_limits<T>::min(), std::numeric_limits<T>::max()});
    }
    return Tensor::of(tensor.shape, elements);
  }

  ValueId operand(const TensorType& type, std::int64_t odds_of_one) {
    Shape shape;
    const std::int64_t skipped = random_.one_in(odds_of_one) ? random_.between(0, 4) : 0;
    for (auto axis = static_cast<std::size_t>(skipped); axis < whole_.rank(); ++axis) {
      shape.push_back(random_.one_in(odds_of_one) ? 1 : whole_[axis]);
    }
    Tensor tensor = values(random_, type, shape, 4, {0.F, 2.F, -3.F, infinity, not_a_number});
    if (type.dtype == int32) tensor = with_extremes<std::int32_t>(tensor);
    if (type.dtype == int64) tensor = with_extremes<std::int64_t>(tensor);
    if (type.dtype == boolean) {
      for (std::byte& byte : tensor.bytes) byte <<= random_.between(0, 7);
    }
    const ValueId id = test.input(tensor);
    if (type.dtype == float32 && random_.one_in(2)) {
      return test.node(Unary{Unary::Function::neg}, {id}, {});
    }
    return shape.rank() == 3 ? pass_on(random_, test, id) : id;
  }

  Random& random_;
  Shape whole_;
  DataType byte_type_ = random_.pick({int8, uint8});
};

TEST(BinaryKernels, Arithmetic) {
  // A cube is rounded twice.
  check_every_row<BinaryKernel>(
      {.cases = 40, .tolerance = {0, 2e-7}},
      [](const BinaryKernel& row, Random& random) {
        using enum Binary::Function;
        Broadcaster maker(random);
        Binary op{row.function, row.dtype == float32 || row.dtype == uint8 ? any_activation(random)
                                                                           : Activation::none()};
        DataType dtype = row.dtype;
        if (dtype == uint8 && (op.function == min || op.function == max) && random.one_in(3)) {
          op = {op.function == min ? logical_and : logical_or};
          dtype = boolean;
        }
        ValueId y = maker.test.node(op, maker.operands({maker.type(dtype), maker.type(dtype)}),
                                    maker.type(dtype));
        if (dtype != boolean && random.one_in(2)) {
          y = maker.test.node(Unary{Unary::Function::abs}, {y}, maker.type(dtype));
        }
        maker.test.output(y);
        return maker.test;
      },
      {}, [](const BinaryKernel& row) { return row.function != Binary::Function::atan2; });
}

// Each operand is of any size, or a multiple of the other, or next to one.
TestGraph quotient_case(const BinaryKernel& row, Random& random) {
  const auto any = [&] {
    return random.one_in(10)
               ? random.pick({0.F, -0.F, 1.F, -1.F, 3e38F, infinity, -infinity, not_a_number})
               : std::ldexp(random.real(-2, 2), static_cast<int>(random.between(-16, 16)));
  };
  std::vector<float> a(2001);
  std::vector<float> b(a.size());
  for (std::size_t at = 0; at < a.size(); ++at) {
    b[at] = any();
    const float multiple = b[at] * static_cast<float>(random.between(1, random.pick({3, 1 << 24})));
    a[at] = random.pick({any(), any(), multiple, -multiple, std::nextafter(multiple, 0.F)});
  }
  return single_node(Binary{row.function}, {Tensor::of({2001}, a), Tensor::of({2001}, b)}, {}, 2);
}

TEST(BinaryKernels, RemaindersOfFloatsAreExact) {
  check_every_row<BinaryKernel>(
      {.cases = 5, .tolerance = {0, 0}}, quotient_case, {}, [](const BinaryKernel& row) {
        return row.dtype == float32 && (row.function == Binary::Function::mod ||
                                        row.function == Binary::Function::floor_mod);
      });
}

TEST(BinaryKernels, Angles) {
  check_every_row<BinaryKernel>(
      {.cases = 5, .tolerance = {1e-37, 4e-7}}, quotient_case, {},
      [](const BinaryKernel& row) { return row.function == Binary::Function::atan2; });
}

// As those of indices are, and up to the end of that range.
TEST(BinaryKernels, QuotientsOfSmallInt64) {
  const auto make_case = [](const BinaryKernel& row, Random& random) {
    const auto operand = [&](std::int64_t least) {
      std::vector<std::int64_t> elements(300);
      for (std::int64_t& element : elements)
        element =
            random.one_in(50)
                ? 1LL << 31
                : random.between(least, random.pick<std::int64_t>({9, 5000, (1LL << 31) - 1}));
      return Tensor::of({300}, elements);
    };
    return single_node(Binary{row.function}, {operand(0), operand(random.pick({0, 1}))}, {int64},
                       2);
  };
  check_every_row<BinaryKernel>({.cases = 5}, make_case, {}, [](const BinaryKernel& row) {
    return row.dtype == int64 &&
           (row.function == Binary::Function::div || row.function == Binary::Function::floor_mod);
  });
}

TEST(BinaryKernels, OperandsThatAreSpreadOverShortRows) {
  check_against_reference(
      "strided_copy", {}, {.cases = 150, .tolerance = {0, 0}}, [](Random& random) {
        const TensorType type =
            random.pick({TensorType{}, any_bytes(random), TensorType::quantized(int16, 0.5F, 0),
                         TensorType{int32}});
        const Shape whole{random.between(4, 60), random.between(4, 200), random.between(2, 7)};
        const Tensor spread =
            random.tensor(type, {random.pick({whole[0], std::int64_t{1}}), whole[1], 1});
        const Tensor other =
            random.tensor(type, random.pick({whole, whole, Shape{whole[0], 1, whole[2]}}));
        const std::vector operands =
            random.one_in(2) ? std::vector{spread, other} : std::vector{other, spread};
        if (type.dtype == int16 || random.one_in(2))
          return single_node(Binary{Binary::Function::sub}, operands, type, 2);
        if (random.one_in(2))
          return single_node(Compare{Compare::Function::less}, operands, {boolean}, 2);
        return single_node(Select{},
                           {random.tensor({boolean}, {whole[0], 1, 1}), operands[0], operands[1]},
                           type, 3);
      });
}

// Up to where the results overflow, and beyond.
TEST(BinaryKernels, PowersOfEverySize) {
  const auto make_case = [](const BinaryKernel& row, Random& random) {
    std::vector<float> bases;
    std::vector<float> exponents;
    while (bases.size() < 3000) {
      const float twos = random.real(-1, 1) * random.pick({1e-5F, 0.6F, 5.F, 125.F});
      bases.push_back(std::exp2(twos));
      // Denormal results count as zero.
      const float size =
          random.pick({random.real(-125, 135), random.real(-3, 3), -170.F, 1e6F, -1e20F});
      exponents.push_back(random.one_in(20) && std::abs(twos) < 100
                              ? random.pick({0.F, 1.F, 0.5F, -1.F})
                              : size / std::log2(bases.back()));
    }
    return single_node(Binary{row.function},
                       {Tensor::of({3000}, bases), Tensor::of({3000}, exponents)}, {}, 2);
  };
  check_every_row<BinaryKernel>(
      {.cases = 4, .tolerance = {0, 2e-7}}, make_case, {},
      [](const BinaryKernel& row) { return row.function == Binary::Function::pow; });
}

TEST(BinaryKernels, ExtremesOfBytesOfOneType) {
  const auto make_case = [](const BinaryKernel& row, Random& random) {
    Broadcaster maker(random);
    const TensorType type = maker.type(uint8);
    ValueId y = maker.test.node(Binary{row.function, any_activation(random)},
                                maker.operands({type, type}), type);
    if (random.one_in(2)) y = maker.test.node(Unary{Unary::Function::abs}, {y}, type);
    maker.test.output(y);
    return maker.test;
  };
  check_every_row<BinaryKernel>({.cases = 30}, make_case, {}, [](const BinaryKernel& row) {
    return row.dtype == uint8 &&
           (row.function == Binary::Function::min || row.function == Binary::Function::max);
  });
}

TEST(BinaryKernels, AProductMayHaveAnOutputOfAnyFineness) {
  Random random(1);
  const auto bytes = [&](float scale, const Shape& shape) {
    Tensor tensor = random.tensor(TensorType::quantized(uint8, scale, 3), shape);
    for (std::size_t at = 0; at < tensor.bytes.size(); at += 3) tensor.bytes[at] &= std::byte{7};
    return tensor;
  };
  for (const float b_scale : {1.0F, 1e-11F}) {
    for (const std::int64_t b_rows : {1, 20}) {
      const TestGraph test = single_node(Binary{Binary::Function::mul},
                                         {bytes(1, {20, 300}), bytes(b_scale, {b_rows, 300})},
                                         TensorType::quantized(uint8, 1e-9F, 100), 2);
      const Tensor expected = test.run({.backend = "reference"})[0];
      for (const Options& options : every_backend())
        EXPECT_EQ(test.run(options)[0].bytes, expected.bytes) << describe(options);
      EXPECT_THAT(test.profile({.backend = "cpu"})[0].kernel, testing::StartsWith("u8_mul"));
    }
  }
}

TEST(BinaryKernels, Comparisons) {
  check_every_row<CompareKernel>({}, [](const CompareKernel& row, Random& random) {
    Broadcaster maker(random);
    const TensorType a = maker.type(row.dtype);
    const Compare op{static_cast<Compare::Function>(random.between(0, 5))};
    maker.test.output(maker.test.node(
        op, maker.operands({a, random.one_in(2) ? a : maker.type(row.dtype)}), {boolean}));
    return maker.test;
  });
}

TEST(BinaryKernels, Selections) {
  check_every_row<SelectKernel>({.tolerance = {0, 0}}, [](const SelectKernel& row, Random& random) {
    Broadcaster maker(random);
    const TensorType type = maker.type(row.element_bytes == 1   ? uint8
                                       : row.element_bytes == 8 ? int64
                                                                : random.pick({float32, int32}));
    maker.test.output(maker.test.node(Select{}, maker.operands({{boolean}, type, type}), type));
    return maker.test;
  });
}

TEST(BinaryKernels, ASumMayHaveATermOfAFarCoarserScale) {
  using enum Binary::Function;
  for (const auto& [function, scale] : {std::pair{add, 0x1p-21F},
                                        {sub, 0x1p-21F},
                                        {add, 1e-30F},
                                        {sub, 1e-8F},
                                        {min, 1e-8F},
                                        {max, 1e-8F}}) {
    Random random(1);
    const TensorType fine = TensorType::quantized(uint8, scale, 100);
    Tensor coarse = random.tensor(TensorType::quantized(uint8, 1, 7), {300});
    std::fill_n(coarse.bytes.begin(), 150, std::byte{7});
    const TestGraph test =
        single_node(Binary{function}, {random.tensor(fine, {300}), coarse}, fine, 2);
    for (const Options& options : every_backend()) {
      EXPECT_EQ(test.run(options)[0].bytes, test.run({"reference"})[0].bytes) << describe(options);
    }
    EXPECT_NE(test.profile({"cpu"})[0].kernel, "reference");
  }
}

}  // namespace
}  // namespace ranvier::test
