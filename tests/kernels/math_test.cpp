// The elementwise, folding and normalising kernels.

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "backends/cpu/kernels/binary.h"
#include "backends/cpu/kernels/fold.h"
#include "backends/cpu/kernels/normalize.h"
#include "backends/cpu/kernels/unary.h"
#include "kernels/kernel_check.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/normalization.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace ranvier::test {
namespace {

using namespace cpu;
using namespace ops;
using enum DataType;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

TensorType bytes_of(Random& random, DataType dtype) {
  return random.quantized_type(
      dtype, random.one_in(3) ? random.pick({0.125F, 0.25F, 0.5F}) : random.real(0.005F, 0.2F));
}

TensorType any_bytes(Random& random) { return bytes_of(random, random.pick({int8, uint8})); }

// Floats are within +-`size`, and now and then one of the `specials`.
Tensor values(Random& random, const TensorType& type, const Shape& shape, float size = 4,
              std::initializer_list<float> specials = {}) {
  Tensor tensor = random.tensor(type, shape);
  if (type.dtype != float32) return tensor;
  std::vector<float> elements = tensor.values<float>();
  const std::int64_t rarity = random.pick<std::int64_t>({5, 50, 5000});
  for (float& element : elements) {
    element = specials.size() > 0 && random.one_in(rarity) ? random.pick(specials) : element * size;
  }
  return Tensor::of(shape, elements);
}

// Some are long enough for threads.
Shape flat_shape(Random& random) {
  return {random.one_in(8) ? random.between(70'000, 90'000) : awkward_extent(random, 300)};
}

Shape any_shape(Random& random, std::int64_t most_axes) {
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

Activation any_activation(Random& random) {
  return random.pick({Activation::none(), Activation::none(), Activation::relu(),
                      Activation::relu1(), Activation::relu6()});
}

// Between two tuned steps, a tensor lies in the arena, may be overwritten in place, and if it is
// int8 is stored as unsigned bytes. `pass_on` adds such a step, half of the time.
ValueId pass_on(Random& random, TestGraph& test, ValueId id) {
  const TensorType type = test.graph.type(id);
  if (random.one_in(2) || !type.is_quantized_8bit()) return id;
  return test.node(Pool{Pool::Function::max, {{{}}}, {1}}, {id}, type);
}

TEST(UnaryKernels, Floats) {
  check_every_row<FloatUnaryKernel>(
      {.cases = 12, .tolerance = {1e-30, 1e-6}}, [](const FloatUnaryKernel& row, Random& random) {
        using enum Unary::Function;
        // The error of these grows with the argument, and the reference's would too in float32.
        const bool is_steep = row.function == gelu || row.function == gelu_tanh;
        const float size =
            is_steep ? random.pick({0.01F, 1.5F}) : random.pick({1e-4F, 1.F, 8.F, 80.F});
        TestGraph test;
        const ValueId x =
            test.input(values(random, {}, flat_shape(random), size,
                              {0.F, -0.F, 0.5F, 1.F, -1.F, -1.5F, 2.5F, 88.5F, 89.F, -200.F, 9000.F,
                               -1e9F, 1e-20F, 3e38F, infinity, -infinity, not_a_number}));
        ValueId y =
            test.node(Unary{row.function, random.real(-1, 2), any_activation(random)}, {x}, {});
        if (row.form == FloatUnaryKernel::Form::mish) y = test.node(Unary{tanh}, {y}, {});
        if (row.form != FloatUnaryKernel::Form::plain)
          y = test.node(Binary{Binary::Function::mul}, {y, x}, {});
        test.output(y);
        return test;
      });
}

TEST(UnaryKernels, ByteClamp) {
  check_every_row<ByteClampKernel>({}, [](const ByteClampKernel&, Random& random) {
    const TensorType x =
        TensorType::quantized(random.pick({int8, uint8}), 0.1F, random.between(1, 9));
    TestGraph test;
    ValueId y = test.input(random.tensor(x, flat_shape(random)));
    const bool changes_sign = random.one_in(2);
    if (changes_sign) {
      const bool is_signed = x.dtype == int8;
      y = test.node(Convert{}, {y},
                    TensorType::quantized(is_signed ? uint8 : int8, x.scale(),
                                          x.zero_point() + (is_signed ? 128 : -128)));
    }
    if (!changes_sign || random.one_in(2)) {
      y = test.node(Unary::clamp(Activation::relu6()), {y}, test.graph.type(y));
    }
    test.output(y);
    return test;
  });
}

TEST(UnaryKernels, ChainsOfBytes) {
  check_every_row<ByteTableKernel>({}, [](const ByteTableKernel&, Random& random) {
    using enum Unary::Function;
    using B = Binary::Function;
    TestGraph test;
    const Shape shape{1, 1, flat_shape(random)[0]};
    const ValueId x = pass_on(random, test, test.input(random.tensor(any_bytes(random), shape)));
    const DataType dtype = test.graph.type(x).dtype;
    // It falls, so it is no clamp, and as an output it ends a chain.
    const ValueId negated = test.node(Unary{neg}, {x}, TensorType::quantized(dtype, 0.2F, 100));
    test.output(negated);
    ValueId y = test.node(Unary{random.pick({logistic, hard_swish, leaky_relu, exp}), 0.3F}, {x},
                          bytes_of(random, dtype));
    for (std::int64_t more = random.between(0, 3); more > 0; --more) {
      const ValueId other =
          random.one_in(2) ? x : test.constant(random.tensor(bytes_of(random, dtype), {1}));
      y = test.node(Binary{random.pick({B::mul, B::sub, B::div}), any_activation(random)},
                    random.one_in(2) ? std::vector{y, other} : std::vector{other, y},
                    bytes_of(random, dtype));
    }
    test.output(pass_on(random, test, test.node(Convert{}, {y}, any_bytes(random))));
    return test;
  });
}

TEST(UnaryKernels, AChainIsOneStep) {
  Random random(1);
  TestGraph test;
  const ValueId x = test.input(random.tensor(bytes_of(random, int8), {100}));
  const ValueId gate = test.node(Unary{Unary::Function::logistic}, {x}, bytes_of(random, int8));
  const ValueId swish = test.node(Binary{Binary::Function::mul}, {x, gate}, bytes_of(random, int8));
  test.output(test.node(Convert{}, {swish}, bytes_of(random, uint8)));
  EXPECT_EQ(test.profile({.backend = "cpu"}).size(), 1);
}

TEST(UnaryKernels, Conversions) {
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

TEST(UnaryKernels, Casts) {
  check_against_reference("cast", {}, {.cases = 150, .tolerance = {0, 0}}, [](Random& random) {
    const DataType from = random.pick({boolean, uint8, int32, int64, float32, float32});
    const DataType to =
        random.pick({boolean, uint8, int32, int64, from == uint8 ? int32 : float32});
    const Tensor x =
        values(random, {from}, {awkward_extent(random, 300)}, random.pick({2.F, 500.F, 4e9F}),
               {0.F, 0x1p31F, -0x1p31F, 0x1p63F, -0x1p63F, infinity, -infinity, not_a_number});
    return single_node(Cast{}, {x}, {to == from ? (to == int32 ? int64 : int32) : to});
  });
}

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
      {.cases = 40, .tolerance = {0, 2e-7}}, [](const BinaryKernel& row, Random& random) {
        using enum Binary::Function;
        Broadcaster maker(random);
        Binary op{row.function, row.dtype == int32 || row.dtype == int64 ? Activation::none()
                                                                         : any_activation(random)};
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
      });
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

TestGraph pool_case(Random& random, Fold fold, const TensorType& type) {
  Pool pool{fold == Fold::max   ? Pool::Function::max
            : fold == Fold::sum ? Pool::Function::average
                                : Pool::Function::l2,
            {{}, random.pick({Padding::given, Padding::same_upper, Padding::same_lower})},
            {},
            any_activation(random),
            random.one_in(3)};
  Shape shape{random.between(1, 2)};
  const std::int64_t axes = random.between(1, 3);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    // A long window on one axis passes the limits of 16-bit sums and of dividing by a factor.
    const bool is_long = axes == 1 && random.one_in(2);
    const std::int64_t taps = is_long ? random.pick({257, 600, 2048, 2500}) : random.between(1, 4);
    const WindowAxis sliding{is_long ? 900 : random.between(1, 3), random.pick({1, 1, 1, 2}),
                             random.between(0, 3), random.between(0, 3)};
    pool.taps.push_back(taps);
    pool.window.axes.push_back(sliding);
    shape.push_back((taps - 1) * sliding.dilation + random.between(1, 12 / axes));
  }
  if (axes == 2 && random.one_in(2))
    pool.taps[0] = pool.taps[1] = std::min(pool.taps[0], pool.taps[1]);
  shape.push_back(awkward_extent(random, pool.taps[0] > 4 ? 20 : 270 / axes));
  return single_node(pool, {values(random, type, shape, 4, {infinity, not_a_number})}, type);
}

TestGraph reduce_case(Random& random, const FoldKernel& row, TensorType type) {
  using enum Reduce::Function;
  Shape shape = random.one_in(8) ? Shape{700, 300} : any_shape(random, 5);
  shape[shape.rank() - 1] += 1;
  if (random.one_in(6)) shape[shape.rank() - 1] = 2;
  std::vector<std::int32_t> axes;
  for (std::size_t axis = 0; axis + 1 < shape.rank(); ++axis) {
    if (random.one_in(2)) axes.push_back(static_cast<std::int32_t>(axis));
  }
  if (row.joins_cell) axes.push_back(-1);
  // With another axis empty, the last one would not decide the kernel.
  if (!axes.empty() && random.one_in(15)) shape[resolve_axis(axes.back(), shape.rank())] = 0;
  auto function = row.fold == Fold::sum   ? random.pick({mean, sum})
                  : row.fold == Fold::max ? max
                                          : min;
  Tensor x = values(random, type, shape, function == sum ? 0.02F : 1, {-infinity, not_a_number});
  if (row.fold == Fold::sum && !row.takes_floats) type = bytes_of(random, type.dtype);
  if (row.fold != Fold::sum && !row.takes_floats && random.one_in(3)) {
    function = row.fold == Fold::max ? any : all;
    type = x.type = {boolean};
    for (std::byte& byte : x.bytes)
      byte = random.one_in(20) == (function == any) ? byte : std::byte{};
  }
  return single_node(Reduce{function, random.one_in(2)}, {x, Tensor::of({std::ssize(axes)}, axes)},
                     type);
}

TEST(BinaryKernels, ASumMayHaveATermOfAFarCoarserScale) {
  for (const Binary::Function function : {Binary::Function::add, Binary::Function::sub}) {
    Random random(1);
    const TensorType fine = TensorType::quantized(uint8, 0x1p-21F, 100);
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

TEST(FoldKernels, PoolsAndReductions) {
  check_every_row<FoldKernel>({.cases = 50}, [](const FoldKernel& row, Random& random) {
    const TensorType type = row.takes_floats ? TensorType{} : any_bytes(random);
    const bool can_pool = !row.joins_cell && row.fold != Fold::min;
    return row.fold == Fold::root_of_squares || (can_pool && random.one_in(2))
               ? pool_case(random, row.fold, type)
               : reduce_case(random, row, type);
  });
}

// Those of floats, and maxima, fold their lines first. Few rows make threads share the channels.
TEST(FoldKernels, WindowsThatOverlapWidely) {
  check_against_reference("_of_cells", {}, {.cases = 40}, [](Random& random) {
    const TensorType type = random.one_in(2) ? TensorType{} : any_bytes(random);
    const std::int64_t taps = random.pick({5, 6, 9, 13});
    const WindowAxis axis{1, random.pick({1, 1, 2}), random.between(0, taps),
                          random.between(0, taps)};
    const Pool pool{random.pick({Pool::Function::max, Pool::Function::average}),
                    {{axis, axis}, random.pick({Padding::given, Padding::same_upper})},
                    {taps, taps},
                    any_activation(random),
                    random.one_in(3)};
    const std::int64_t span = (taps - 1) * axis.dilation + 1;
    const Shape shape{1, span + random.pick({0, 3}), span + random.between(10, 20),
                      awkward_extent(random, 270)};
    return single_node(pool, {values(random, type, shape, 1, {infinity, not_a_number})}, type);
  });
}

// Threads share out its positions, whichever way it lies.
TEST(FoldKernels, PoolsOfASignal) {
  check_against_reference("_of_cells", {}, {.cases = 40}, [](Random& random) {
    const TensorType type = random.one_in(2) ? TensorType{} : any_bytes(random);
    const std::size_t along = random.one_in(2) ? 0 : 1;
    Pool pool{random.pick({Pool::Function::max, Pool::Function::average}),
              {{{random.between(1, 2)}, {random.between(1, 2)}},
               random.pick({Padding::given, Padding::same_upper})},
              {1, 1},
              any_activation(random),
              random.one_in(3)};
    pool.taps[along] = random.pick({2, 3, 17, 30});
    pool.window.axes[along] = {random.between(1, 3), random.pick({1, 1, 2}), random.between(0, 12),
                               random.between(0, 12)};
    Shape shape{random.between(1, 2), 1, 1, awkward_extent(random, 150)};
    shape[1 + along] = random.between(60, 900);
    return single_node(pool, {values(random, type, shape, 1, {infinity, not_a_number})}, type);
  });
}

TEST(FoldKernels, LongSumsOverPixels) {
  const auto make_case = [](const FoldKernel& row, Random& random) {
    const Shape shape{random.pick({1, 1, 2, 3}), random.between(20, 45), random.between(40, 70),
                      random.pick({0, 40}) + 1 + awkward_extent(random, 100)};
    const TensorType type = row.takes_floats ? TensorType{} : any_bytes(random);
    const Tensor x = values(random, type, shape, 0.02F, {});
    if (random.one_in(2)) {
      const Pool whole{
          Pool::Function::average, {{{}, {}}}, {shape[1], shape[2]}, any_activation(random)};
      return single_node(whole, {x}, type);
    }
    const auto axes = random.one_in(3)   ? std::vector{0, 1, 2}
                      : random.one_in(3) ? std::vector{0, 1}
                                         : std::vector{1, 2};
    return single_node(
        Reduce{random.pick({Reduce::Function::mean, Reduce::Function::sum}), random.one_in(2)},
        {x, Tensor::of({std::ssize(axes)}, axes)}, type);
  };
  check_every_row<FoldKernel>({.cases = 16}, make_case, {},
                              [](const FoldKernel& row) { return row.sum_stretch != nullptr; });
}

TEST(NormKernels, Floats) {
  check_every_row<FloatNormKernel>({.cases = 24}, [](const FloatNormKernel& row, Random& random) {
    const std::int64_t inner = row.takes_columns ? awkward_extent(random, 50) + 1 : 1;
    const Shape shape{random.pick({1, 3, 20}), awkward_extent(random, 100), inner};
    const Tensor x = values(random, {}, shape, random.pick({1.F, 20.F}),
                            {0.F, random.one_in(4) ? not_a_number : 1});
    const auto parameter = [&] {
      return values(random, {},
                    random.one_in(3) ? Shape{}
                    : inner > 1      ? Shape{inner}
                                     : Shape{shape[1], 1});
    };
    switch (row.norm) {
      case Norm::softmax:
      case Norm::log_softmax:
        return single_node(Softmax{1, random.real(0.1F, 3), row.norm == Norm::log_softmax},
                           {values(random, {}, shape, 20, {-infinity, 300, not_a_number})}, {});
      case Norm::l2:
        return single_node(L2Norm{-2, random.pick({1e-6F, 3.F})}, {x}, {});
      case Norm::local_response:
        return single_node(
            LocalResponseNorm{1, random.pick({0, 2, 5, 20, 1000}), random.real(0.5F, 2),
                              random.real(0, 1), random.pick({0.5F, 0.75F, 1.3F})},
            {x}, {});
      case Norm::moments:
        if (random.one_in(4)) return single_node(MomentNorm{0, 1}, {x}, {});
        return single_node(MomentNorm{1, 1, 0.01F}, {x, parameter(), parameter()}, {}, 3);
      case Norm::recorded:
        break;
    }
    const std::int64_t axis = random.between(0, 1);
    std::vector<Tensor> operands{x};
    for (int more = 0; more < 4; ++more) operands.push_back(random.tensor({}, {shape[axis]}));
    return single_node(BatchNorm{axis, 1.5F}, operands, {}, 5);
  });
}

TEST(NormKernels, LongColumnsGoByStretches) {
  check_every_row<ColumnMomentsKernel>({.cases = 12}, [](const auto& /*row*/, Random& random) {
    const std::int64_t inner = awkward_extent(random, 200) + 1;
    const std::int64_t rows = std::max<std::int64_t>(33'000 / inner, 256) + random.between(0, 99);
    const Tensor x = values(random, {}, {random.between(1, 3), rows, inner},
                            random.pick({1.F, 20.F}), {0.F, random.one_in(6) ? not_a_number : 1});
    if (random.one_in(4)) return single_node(MomentNorm{1, 1}, {x}, {});
    const auto parameter = [&] {
      return values(random, {}, random.one_in(3) ? Shape{} : Shape{inner});
    };
    return single_node(MomentNorm{1, 1, 0.01F}, {x, parameter(), parameter()}, {}, 3);
  });
}

TEST(NormKernels, GroupsOfColumns) {
  check_every_row<ColumnMomentsKernel>({.cases = 30}, [](const auto& /*row*/, Random& random) {
    const std::int64_t group = random.between(2, 20);
    const std::int64_t inner = group * random.between(1, 9);
    const Tensor x =
        values(random, {},
               {random.between(1, 3), random.pick<std::int64_t>({1, 16, 70, 9000 / group}), inner},
               random.pick({1.F, 20.F}), {0.F, random.one_in(6) ? not_a_number : 1});
    const MomentNorm norm{1, 1, 0.01F, group};
    if (random.one_in(4)) return single_node(norm, {x}, {});
    return single_node(norm, {x, values(random, {}, {inner}), values(random, {}, {inner})}, {}, 3);
  });
}

TEST(NormKernels, StretchesWithMeansOfTheirOwnAreJoined) {
  check_against_reference("f32_moments_of_columns", {}, {.cases = 2}, [](Random& random) {
    const Shape shape{2, 700, 70};
    std::vector<float> ramp;
    while (std::ssize(ramp) < shape.elements())
      ramp.push_back(static_cast<float>(ramp.size()) / 1000 + random.real(-1, 1));
    return single_node(MomentNorm{1, 1}, {Tensor::of(shape, ramp)}, {});
  });
}

TEST(NormKernels, ManyShortRowsRunAsColumns) {
  check_against_reference("_columns", {}, {.cases = 30}, [](Random& random) {
    const Tensor x =
        values(random, {}, {random.between(17, 5000), random.between(1, 4)}, 20, {-infinity});
    return single_node(random.one_in(3) ? Operator(L2Norm{}) : Softmax{-1, 1, random.one_in(2)},
                       {x}, {});
  });
}

// `add_node(test, x, axis, lowest)` normalises `x`, whose type begins at `lowest`.
template <class AddNode>
TestGraph byte_norm_case(Random& random, const AddNode& add_node) {
  const TensorType type = any_bytes(random);
  const Shape shape{random.between(1, 2), random.pick({1, 3, 20, 70}),
                    awkward_extent(random, random.pick({20, 130, 260, 1200, 9000}))};
  const std::int64_t axis = shape[2] > 1200 ? -1 : random.pick({-1, -1, 1});
  TestGraph test;
  const ValueId x = pass_on(random, test, test.input(random.tensor(type, shape)));
  const auto lowest = static_cast<std::int32_t>(range_of(type.dtype).min);
  test.output(pass_on(random, test, add_node(test, x, axis, lowest)));
  return test;
}

TEST(NormKernels, ByteL2) {
  check_every_row<ByteL2Kernel>({}, [](const ByteL2Kernel& /*row*/, Random& random) {
    return byte_norm_case(random, [](TestGraph& test, ValueId x, std::int64_t axis, int lowest) {
      return test.node(L2Norm{.axis = axis}, {x},
                       TensorType::quantized(test.graph.type(x).dtype, 1.F / 128, lowest + 128));
    });
  });
}

TEST(NormKernels, ByteSoftmax) {
  check_every_row<ByteSoftmaxKernel>({}, [](const ByteSoftmaxKernel& /*row*/, Random& random) {
    return byte_norm_case(random, [&](TestGraph& test, ValueId x, std::int64_t axis, int lowest) {
      const bool rescales = random.one_in(2);
      const float scale = rescales ? random.pick({0x1p-20F, 1e-4F, 1.F / 255, 0.3F, 9.F}) : 0x1p-8F;
      return test.node(Softmax{axis, random.pick({0.001F, 1.F, 1.F, 500.F}), false, rescales}, {x},
                       TensorType::quantized(test.graph.type(x).dtype, scale, lowest));
    });
  });
}

TEST(NormKernels, ByteSoftmaxOfManyPairs) {
  check_every_row<ByteSoftmaxKernel>(
      {.cases = 30}, [](const ByteSoftmaxKernel& /*row*/, Random& random) {
        const TensorType type = any_bytes(random);
        const int lowest = type.dtype == int8 ? -128 : 0;
        const bool rescales = random.one_in(2);
        TestGraph test;
        const ValueId x = pass_on(
            random, test, test.input(random.tensor(type, {1, random.between(500, 6000), 2})));
        const ValueId y = test.node(
            Softmax{-1, random.pick({0.1F, 1.F, 500.F}), false, rescales}, {x},
            TensorType::quantized(
                type.dtype, rescales ? random.pick({1e-4F, 1.F / 255, 0.3F}) : 0x1p-8F, lowest));
        test.output(pass_on(random, test, y));
        return test;
      });
}

}  // namespace
}  // namespace ranvier::test
