// The kernels of models that read sound and text: the Fourier transform, and attention.

#include <limits>

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/fourier.h"
#include "kernels/kernel_check.h"
#include "ops/binary.h"
#include "ops/fourier.h"
#include "ops/matmul.h"
#include "ops/softmax.h"
#include "ops/transpose.h"

namespace ranvier::test {
namespace {

TEST(FourierKernels, MatchTheReference) {
  // Spectra of these signals reach 50 or so, and the error of an element follows the largest.
  check_every_row<cpu::FourierKernel>(
      {.tolerance = {2e-5, 1e-5}}, [](const cpu::FourierKernel&, Random& random) {
        const std::int64_t length =
            random.one_in(3) ? random.pick({128, 400, 512}) : random.between(2, 50);
        const Shape shape{random.pick({1, 3, 20, 32}),
                          random.one_in(2) ? length : random.between(1, length + 9),
                          random.pick({1, 1, 3, 17}), random.between(1, 2)};
        return single_node(ops::Fourier{random.one_in(3), !random.one_in(3)},
                           {random.tensor({}, shape), Tensor::of({}, std::vector{1}),
                            Tensor::of({}, std::vector{length})},
                           {});
      });
}

// In the many ways that exporters spell it.
class AttentionCase {
 public:
  explicit AttentionCase(Random& random) : random_(random) {
    const std::int64_t batch = random.between(1, 2);
    const std::int64_t heads = random.between(1, 3);
    const std::int64_t shared_heads = random.one_in(4) ? 1 : heads;
    const std::int64_t queries =
        random.one_in(3) ? random.between(1, 2) : awkward_extent(random, 80);
    const std::int64_t keys = awkward_extent(random, 140);
    const std::int64_t depth = awkward_extent(random, 40);
    const bool has_keys_in_rows = random.one_in(2);
    const ValueId q =
        scaled(random.one_in(3) ? declared({batch, heads, queries, depth})
                                : parted({batch, queries, heads, depth}, {0, 2, 1, 3}));
    const ValueId k =
        scaled(parted({batch, keys, shared_heads, depth},
                      has_keys_in_rows ? std::vector{0, 2, 1, 3} : std::vector{0, 2, 3, 1}));
    const std::int64_t columns = awkward_extent(random, 80);
    const ValueId v = random.one_in(3) ? test.input(random.tensor({}, {heads, keys, columns}))
                                       : parted({batch, keys, shared_heads, columns}, {0, 2, 1, 3});
    ValueId scores = scaled(test.node(ops::MatMul{.transpose_b = has_keys_in_rows}, {q, k}, {}));
    if (!random.one_in(4)) {
      const ValueId hidden = mask(random.pick({Shape{batch, 1, 1, keys}, Shape{queries, keys},
                                               Shape{batch, heads, queries, keys}, Shape{}}));
      scores = test.node(
          ops::Binary{},
          random.one_in(2) ? std::vector{scores, hidden} : std::vector{hidden, scores}, {});
    }
    const ValueId y = test.node(ops::MatMul{}, {test.node(ops::Softmax{}, {scores}, {}), v}, {});
    test.output(random.one_in(3) ? y
                                 : transposed(y, random.pick({std::vector{0, 2, 1, 3},
                                                              std::vector{2, 0, 3, 1}})));
  }

  TestGraph test;

 private:
  ValueId transposed(ValueId x, const std::vector<int>& order) {
    return test.node(ops::Transpose{}, {x, test.constant(Tensor::of({4}, order))}, {});
  }

  ValueId declared(const Shape& shape) {
    const ValueId x = test.input(random_.tensor({}, shape));
    test.graph.values[x].shape = shape;
    return x;
  }

  ValueId parted(const Shape& shape, const std::vector<int>& order) {
    return transposed(test.input(random_.tensor({}, shape)), order);
  }

  ValueId scaled(ValueId x) {
    using enum ops::Binary::Function;
    if (random_.one_in(2)) return x;
    const ValueId number = test.constant(Tensor::of({}, std::vector{random_.real(0.7F, 1.5F)}));
    return test.node(ops::Binary{random_.pick({mul, div})}, {x, number}, {});
  }

  // It hides long runs, so that some queries see no key of a block, or none at all.
  ValueId mask(const Shape& shape) {
    using Limits = std::numeric_limits<float>;
    const float never = random_.pick({-Limits::infinity(), Limits::lowest()});
    std::vector<float> elements = random_.tensor({}, shape).values<float>();
    for (bool hides = random_.one_in(2); float& element : elements) {
      hides = hides != random_.one_in(60);
      element = hides ? never : random_.one_in(3000) ? Limits::quiet_NaN() : element;
    }
    return test.input(Tensor::of(shape, elements));
  }

  Random& random_;
};

TEST(AttentionKernels, MatchTheNodesOneByOne) {
  check_every_row<cpu::AttentionKernel>(
      {.cases = 60},
      [](const cpu::AttentionKernel&, Random& random) { return AttentionCase(random).test; });
}

TEST(AttentionKernels, TakeOneStepUnlessTheWeightsAreAnOutput) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Random random(seed);
    TestGraph test = AttentionCase(random).test;
    EXPECT_EQ(test.profile({.backend = "cpu"}).size(), 1) << "seed " << seed;
    for (const Node& node : test.graph.nodes) {
      if (node.op.name() == ops::Softmax::name) test.output(node.outputs[0]);
    }
    EXPECT_GT(test.profile({.backend = "cpu"}).size(), 2) << "seed " << seed;
  }
}

}  // namespace
}  // namespace ranvier::test
