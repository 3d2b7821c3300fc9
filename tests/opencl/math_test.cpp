// Elementwise operators, reductions and normalisations.

#include <cmath>
#include <limits>

#include "opencl/strict_check.h"
#include "ops/binary.h"
#include "ops/byte_map.h"
#include "ops/compare.h"
#include "ops/convert.h"
#include "ops/normalization.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/unary.h"

namespace ranvier::test {
namespace {

using namespace ops;
using enum DataType;

const Types number_types{float32, float16, int8, uint8, int32, int64};

// Calls `check` with each enumerator from `first` to `last`.
template <class Function, class Check>
void for_functions(Function first, Function last, const Check& check) {
  for (int code = static_cast<int>(first); code <= static_cast<int>(last); ++code) {
    SCOPED_TRACE(testing::Message() << "function " << code);
    check(static_cast<Function>(code));
  }
}

TestGraph pair_graph(Draw& draw, Operator op, const TensorType& y) {
  const Shape shape = draw.shape(draw.between(0, 4), 4);
  return single_node(std::move(op),
                     {draw.values(draw.part_of(shape)), draw.values(draw.part_of(shape))}, y,
                     draw.between(1, 2));
}

// One long axis among short ones, which is then `axis`.
Shape lined_shape(Draw& draw, std::int64_t& axis) {
  Shape shape = draw.shape(draw.between(1, 3), 3);
  axis = draw.between(0, std::int64_t(shape.rank()) - 1);
  shape[axis] = draw.index % 2 == 0 ? draw.between(30, 300) : draw.between(1, 9);
  return shape;
}

TEST(OpenClOperators, Unary) {
  using enum Unary::Function;
  for_functions(clamp, softplus, [](Unary::Function function) {
    Types types = function == sin || function == cos || function >= tan ? float_types : layer_types;
    if (function == clamp || (function >= abs && function <= square)) types = number_types;
    if (function == logical_not) types = {boolean};
    check_strictly("", types, [&](Draw& draw) {
      Tensor x = draw.values(draw.shape(2));
      if (draw.dtype == float32 && draw.index == 0) {
        constexpr float infinity = std::numeric_limits<float>::infinity();
        x = Tensor::of<float>({9}, {0, 0.5F, -1.5F, 2.5F, -7, 9, 30, infinity, std::nanf("")});
      }
      return single_node(Unary{function, 0.25F, Activation::relu6()}, {x}, draw.type());
    });
  });
}

TEST(OpenClOperators, ByteMap) {
  check_strictly("copy", {int8, uint8}, [](Draw& draw) {
    const Tensor table = draw.values({256});
    return single_node(ByteMap{}, {draw.values(draw.shape(2)), table}, table.type);
  });
}

TEST(OpenClOperators, Binary) {
  using enum Binary::Function;
  for_functions(add, logical_xor, [](Binary::Function function) {
    const Types types = function >= logical_and         ? Types{boolean}
                        : function >= bit_and           ? Types{int32, int64}
                        : function == atan2             ? float_types
                        : function > squared_difference ? Types{float32, float16, int32, int64}
                                                        : number_types;
    check_strictly("", types, [&](Draw& draw) {
      const Activation activation = draw.one_in(3) ? Activation::relu() : Activation::none();
      return pair_graph(draw, Binary{function, activation}, draw.type(0.2F));
    });
  });
}

TEST(OpenClOperators, Compare) {
  for_functions(Compare::Function::equal, Compare::Function::greater_equal, [](auto function) {
    check_strictly(
        "compare", {float32, float16, int8, uint8, int32, int64, boolean}, [&](Draw& draw) {
          TestGraph test = pair_graph(draw, Compare{function, draw.one_in(2)}, {boolean});
          std::vector<ValueId>& inputs = test.graph.nodes[0].inputs;
          if (draw.index % 4 == 2) inputs[1] = inputs[0];
          return test;
        });
  });
}

TEST(OpenClOperators, Select) {
  check_strictly("choose", number_types, [](Draw& draw) {
    const Shape shape = draw.shape(3);
    return single_node(Select{},
                       {draw.tensor({boolean}, draw.part_of(shape)), draw.values(shape),
                        draw.values(draw.part_of(shape))},
                       draw.type(), 3);
  });
}

TEST(OpenClOperators, Cast) {
  for (const DataType to : {float32, float16, int8, uint8, int16, int32, uint32, int64, boolean}) {
    check_strictly(
        "", {float32, float16, int8, uint8, uint16, int32, int64, boolean}, [&](Draw& draw) {
          Tensor x = draw.tensor({draw.dtype}, draw.shape(2));
          if (draw.dtype == float32 && draw.index == 0) {
            x = Tensor::of<float>({6}, {2.7F, -300.5F, 7e4F, 1e30F, -1e30F, std::nanf("")});
          }
          return single_node(Cast{draw.one_in(2)}, {x}, {to});
        });
  }
}

TEST(OpenClOperators, QuantizeAndDequantize) {
  for (const DataType stored : {int8, uint8, int16}) {
    check_strictly("convert", float_types, [&](Draw& draw) {
      // Ties and their neighbours, where a division that is not correctly rounded shows.
      const TensorType type = draw.quantized_type(stored, draw.real(0.01F, 0.3F));
      std::vector<float> reals(200);
      for (float& real : reals) {
        const float tie = (static_cast<float>(draw.between(-130, 130)) + 0.5F) * type.scale();
        real = std::nextafter(tie, draw.pick({-1e9F, tie, 1e9F}));
      }
      return single_node(Convert{}, {Tensor::of({200}, reals)}, type);
    });
    check_strictly("convert", float_types, [&](Draw& draw) {
      const TensorType type{stored, {{0.5F, 0.01F, 0.3F}, {0, 3, 1}, 1}};
      return draw.one_in(2) ? single_node(Convert{}, {draw.tensor(type, {2, 3, 5})}, {})
                            : single_node(Convert{}, {draw.values({2, 3, 5})}, type);
    });
    check_strictly("", {int8, uint8}, [&](Draw& draw) {
      return single_node(Convert{}, {draw.values(draw.shape(2, 8))},
                         draw.quantized_type(stored, 0.04F));
    });
  }
}

TEST(OpenClOperators, Reduce) {
  using enum Reduce::Function;
  for_functions(mean, all, [](Reduce::Function function) {
    const Types types = function >= any       ? Types{boolean}
                        : function == product ? Types{float32, float16, int32}
                                              : number_types;
    check_strictly("reduce", types, [&](Draw& draw) {
      const Tensor x = draw.values(draw.shape(4, 4));
      return single_node(Reduce{function, draw.one_in(2)},
                         {x, int32s({draw.between(-4, 3), draw.between(0, 3), 2})},
                         function <= sum ? draw.type(0.2F) : x.type);
    });
  });
}

TEST(OpenClOperators, ArgReduce) {
  check_strictly("arg_reduce", number_types, [](Draw& draw) {
    std::int64_t axis = 0;
    const Tensor x = draw.values(lined_shape(draw, axis));
    return single_node(ArgReduce{draw.pick({ArgReduce::Function::min, ArgReduce::Function::max})},
                       {x, int32s({axis})}, {draw.pick({int32, int64})});
  });
}

TEST(OpenClOperators, SoftmaxAndItsLogarithm) {
  for (const bool log : {false, true}) {
    check_strictly("softmax", layer_types, [&](Draw& draw) {
      Softmax op{0, draw.real(0.5F, 3), log};
      const Tensor x = draw.values(lined_shape(draw, op.axis));
      if (!draw.is_8bit()) return single_node(op, {x}, {});
      const IntegerRange range = range_of(draw.dtype);
      return single_node(op, {x},
                         TensorType::quantized(draw.dtype, log ? 0x1p-4F : 0x1p-8F,
                                               static_cast<int>(log ? range.max : range.min)));
    });
  }
}

TEST(OpenClOperators, L2Norm) {
  check_strictly("normalize_line", layer_types, [](Draw& draw) {
    L2Norm op;
    const Tensor x = draw.values(lined_shape(draw, op.axis));
    const auto quantized = TensorType::quantized(draw.dtype, 0x1p-7F, draw.dtype == int8 ? 0 : 128);
    return single_node(op, {x}, draw.is_8bit() ? quantized : TensorType{});
  });
}

TEST(OpenClOperators, InstanceAndLayerNorm) {
  check_strictly("normalize_line", float_types, [](Draw& draw) {
    const Shape shape{2, draw.between(2, 7), draw.between(2, 7), draw.between(1, 5)};
    return single_node(
        MomentNorm{1, 2 + draw.index % 2},
        {draw.values(shape), draw.values(draw.part_of(shape)), draw.values({shape.back()})}, {});
  });
}

TEST(OpenClOperators, GroupNorm) {
  check_strictly("normalize_line", float_types, [](Draw& draw) {
    const std::int64_t group = draw.between(2, 9);
    const Shape shape{2, draw.between(1, 7), draw.between(2, 30), group * draw.between(1, 4)};
    return single_node(
        MomentNorm{1, -2, 1e-5F, group},
        {draw.values(shape), draw.values({shape.back()}), draw.values({shape.back()})}, {});
  });
}

TEST(OpenClOperators, LocalResponseNorm) {
  check_strictly("local_response", float_types, [](Draw& draw) {
    return single_node(LocalResponseNorm{draw.between(-3, 2), draw.between(0, 6), 2, 0.5F, 0.75F},
                       {draw.values(draw.shape(3))}, {});
  });
}

TEST(OpenClOperators, BatchNorm) {
  check_strictly("batch_norm", float_types, [](Draw& draw) {
    const Shape shape = draw.shape(3);
    const std::int64_t axis = draw.between(0, 2);
    const auto recorded = [&] { return draw.values({shape[axis]}); };
    return single_node(BatchNorm{axis, 1.5F},
                       {draw.values(shape), recorded(), recorded(), recorded(), recorded()}, {}, 5);
  });
}

}  // namespace
}  // namespace ranvier::test
