// Paired products of floats. See backends/cpu/kernels/paired_gemm.h.

#include <cmath>
#include <limits>

#include "backends/cpu/kernels/paired_gemm.h"
#include "kernels/product_case.h"
#include "ops/binary.h"
#include "ops/gather.h"

namespace ranvier::test {
namespace {

using MakePairedCase = std::function<TestGraph(const cpu::GemmKernel& tile, Random&)>;

template <cpu::KernelSet set>
void check_paired_set(const KernelCheck& check, const MakePairedCase& make_case,
                      std::string_view prefix, bool is_paired) {
  for (const cpu::PairedGemmKernel& paired : cpu::kernel_rows<cpu::PairedGemmKernel, set>()) {
    if (!host_supports(paired.info.isa())) continue;
    for (const cpu::FloatGemmKernel& tile : cpu::kernel_rows<cpu::FloatGemmKernel, set>()) {
      if (tile.span != 1 || tile.vectors < 2 || tile.vectors > paired.most_vectors) continue;
      cpu::PinnedKernels pinned;
      pinned.pin(paired);
      pinned.pin(tile);
      SCOPED_TRACE(tile.info.name());
      check_against_reference(
          std::string(prefix).append((is_paired ? paired.info : tile.info).name()), pinned, check,
          [&](Random& random) { return make_case(tile, random); });
    }
  }
}

// Each paired kernel, in the place of each tile that it stands in for. In a profile,
// its name follows `prefix`.
void check_every_pairing([[maybe_unused]] const KernelCheck& check,
                         [[maybe_unused]] const MakePairedCase& make_case,
                         [[maybe_unused]] std::string_view prefix = "",
                         [[maybe_unused]] bool is_paired = true) {
#if defined(__x86_64__)
  check_paired_set<cpu::KernelSet::avx2>(check, make_case, prefix, is_paired);
  check_paired_set<cpu::KernelSet::avx512>(check, make_case, prefix, is_paired);
  if (!is_emulated())
    check_paired_set<cpu::KernelSet::emulated512>(check, make_case, prefix, is_paired);
#else
  GTEST_SKIP() << "only x86 has paired kernels";
#endif
}

// Floats from -1 to 1, each of which `change(value, row, column)` replaces.
template <class Change>
Tensor changed_matrix(Random& random, std::int64_t rows, std::int64_t columns,
                      const Change& change) {
  std::vector<float> values;
  values.reserve(static_cast<std::size_t>(rows * columns));
  for (std::int64_t at = 0; at < rows * columns; ++at)
    values.push_back(change(random.real(-1, 1), at / columns, at % columns));
  return Tensor::of<float>({rows, columns}, values);
}

std::int64_t some_panels(const cpu::GemmKernel& tile, Random& random) {
  const auto columns = static_cast<std::int64_t>(tile.columns);
  return random.between(2, 3) * columns - random.pick<std::int64_t>({0, 1, columns / 2 + 3});
}

TEST(Pairing, MatchesTheReferenceLoops) {
  check_every_pairing({50, sum_tolerance}, [](const cpu::GemmKernel& tile, Random& random) {
    for (;;) {
      const auto make = random.one_in(2) ? conv_case : matmul_case;
      // In a shallower layer, the few weights that are small by chance might count as sparse.
      TestGraph test =
          make(random, true, WeightZeros::none, static_cast<std::int64_t>(tile.columns), 17);
      const Node& node = test.graph.nodes[0];
      const ops::Conv* conv = node.op.as<ops::Conv>();
      const Shape filter = test.graph.values[node.inputs[1]].shape.value_or(Shape{});
      const bool is_plain =
          conv == nullptr ||
          (conv->groups != 0 && std::ranges::count(filter, 3) == 0);  // No Winograd.
      if (test.inputs.size() == 1 && is_plain) return test;
    }
  });
}

// The blocks of the depth begin and end within segments, and the rows need several turns.
TEST(Pairing, DeepWindowsTakeAResidualAndSlopes) {
  check_every_pairing({5, {1e-3, 1e-5}}, [](const cpu::GemmKernel& tile, Random& random) {
    const std::int64_t taps = random.pick({1, 2, 4});
    const std::int64_t channels = random.between(900, 1700) / (taps * taps);
    const Shape y{1, random.pick({1, 3, 16}), 15, static_cast<std::int64_t>(tile.columns) + 3};
    const ops::WindowAxis axis{2, random.between(1, 2)};
    TestGraph test;
    ValueId top =
        test.node(ops::Conv{.window = {{axis, axis}, ops::Padding::same_upper}, .groups = 1},
                  {test.input(random.tensor({}, {1, 2 * y[1], 2 * y[2], channels})),
                   test.constant(random.tensor({}, {y[3], taps, taps, channels})),
                   test.constant(random.tensor({}, {y[3]}))},
                  {});
    top = test.node(ops::Binary{ops::Binary::Function::add},
                    {top, test.input(random.tensor({}, y))}, {});
    test.output(test.node(ops::Binary{ops::Binary::Function::prelu, {-20, 20}},
                          {top, test.constant(random.tensor({}, {y[3]}))}, {}));
    return test;
  });
}

// The graph takes the scales of the rows and the columns off again, so one tolerance suits all.
// Some rows are too large or too small to be paired.
TEST(Pairing, IsAsAccurateHoweverTheModelIsScaled) {
  check_every_pairing({12, sum_tolerance}, [](const cpu::GemmKernel& tile, Random& random) {
    const std::int64_t rows = random.between(1, 30);
    const std::int64_t depth = random.between(30, 300);
    const std::int64_t columns = some_panels(tile, random);
    const auto scales = [&](std::int64_t count, float most) {
      std::vector<float> list(static_cast<std::size_t>(count));
      for (float& scale : list) scale = std::exp2(random.real(-most, most));
      return [list](std::int64_t at) { return list[static_cast<std::size_t>(at)]; };
    };
    const auto of_row = scales(rows, 70);
    const auto of_place = scales(depth, 12);
    const auto of_column = scales(columns, 20);
    const bool is_positive = random.one_in(2);
    TestGraph test;
    const Tensor x = changed_matrix(random, rows, depth, [&](float value, auto row, auto place) {
      return (is_positive ? std::abs(value) : value) * of_row(row) * of_place(place);
    });
    const Tensor w = changed_matrix(random, depth, columns, [&](float value, auto place, auto at) {
      return value / of_place(place) * of_column(at);
    });
    const Tensor undo = changed_matrix(random, rows, columns, [&](float, auto row, auto at) {
      return 1 / (of_row(row) * of_column(at));
    });
    const ValueId product = test.node(ops::MatMul{}, {test.input(x), test.constant(w)}, {});
    test.output(
        test.node(ops::Binary{ops::Binary::Function::mul}, {product, test.input(undo)}, {}));
    return test;
  });
}

TEST(Pairing, InfinityAndNanStayInTheirRows) {
  check_every_pairing({12, sum_tolerance}, [](const cpu::GemmKernel& tile, Random& random) {
    constexpr float endless = std::numeric_limits<float>::infinity();
    const std::int64_t depth = random.between(30, 70);
    const Tensor x = changed_matrix(random, 23, depth, [&](float value, auto, auto) {
      return random.one_in(3 * depth) ? random.pick({endless, -endless, std::nanf("")}) : value;
    });
    const std::int64_t columns = some_panels(tile, random);
    Tensor w = changed_matrix(random, depth, columns, [&](float value, auto place, auto at) {
      return place == 5 && at == columns - 1 ? random.pick({value, endless}) : value;
    });
    return single_node(ops::MatMul{}, {x, w, random.tensor({}, {columns})}, {});
  });
}

TEST(Pairing, ZerosGiveTheVeryBias) {
  check_every_pairing({6, {0, 0}}, [](const cpu::GemmKernel& tile, Random& random) {
    // Rows of zeros, or else inputs that only meet columns of zeros.
    const bool has_inputs = random.one_in(2);
    const std::int64_t depth = random.between(30, 70);
    const std::int64_t columns = some_panels(tile, random);
    const Tensor x = changed_matrix(
        random, 7, depth, [&](float value, auto, auto) { return has_inputs ? value : 0; });
    const Tensor w = changed_matrix(
        random, depth, columns, [&](float value, auto, auto) { return has_inputs ? 0 : value; });
    return single_node(ops::MatMul{}, {x, w, random.tensor({}, {columns})}, {});
  });
}

// A row that is left over from the tiles may go through several panels at once.
TEST(Pairing, ALastRowGivesTheSameBitsAsTheFirst) {
  const auto difference_of_ends = [](const cpu::GemmKernel& tile, Random& random) {
    const std::int64_t rows = random.pick({6, 7, 11});
    const std::int64_t depth = random.pick({random.between(30, 70), random.between(1030, 1100)});
    std::vector<float> first;
    const Tensor x = changed_matrix(random, rows, depth, [&](float value, auto row, auto place) {
      if (row == 0) first.push_back(value);
      return row + 1 == rows ? first[static_cast<std::size_t>(place)] : value;
    });
    const std::int64_t columns = some_panels(tile, random) + some_panels(tile, random);
    TestGraph test;
    const ValueId y = test.node(ops::MatMul{},
                                {test.input(x), test.constant(random.tensor({}, {depth, columns})),
                                 test.constant(random.tensor({}, {columns}))},
                                {});
    const auto row_of = [&](std::int64_t row) {
      return test.node(ops::Gather{}, {y, test.constant(Tensor::of({1}, std::vector{row}))}, {});
    };
    test.output(
        test.node(ops::Binary{ops::Binary::Function::sub}, {row_of(0), row_of(rows - 1)}, {}));
    return test;
  };
  check_every_pairing({12, {0, 0}}, difference_of_ends);
}

// Each output is one input, beside others that are a million times as large.
TEST(Pairing, MatricesThatSelectStayPlainAndExact) {
  const auto make_case = [](const cpu::GemmKernel& tile, Random& random) {
    const std::int64_t depth = random.between(8, 30);
    const Tensor x = changed_matrix(random, 9, depth, [](float value, auto, auto place) {
      return place % 2 == 0 ? value : value * 1e6F;
    });
    const Tensor w = changed_matrix(
        random, depth, some_panels(tile, random),
        [&](float, auto place, auto at) { return at % depth == place ? 1.0F : 0.0F; });
    return single_node(ops::MatMul{}, {x, w}, {});
  };
  check_every_pairing({4, {0, 0}}, make_case, "", false);
}

// Large enough for Winograd's way, along one axis or both, and for pairing its products.
TEST(Pairing, TakesTheProductsOfWinogradsFiltering) {
  check_every_pairing(
      {2, {4e-4, 1e-5}},
      [](const cpu::GemmKernel& /*tile*/, Random& random) {
        const bool is_line = random.one_in(2);
        const std::int64_t channels = random.between(70, 80) * (is_line ? 3 : 1);
        const Shape x{1, is_line ? 400 : 41, is_line ? 1 : 42, channels};
        TestGraph test = single_node(
            ops::Conv{.window = {{{}, {}}, ops::Padding::same_upper}, .groups = 1},
            {random.tensor({}, x), random.tensor({}, {90, 3, is_line ? 1 : 3, channels})}, {});
        test.graph.values[test.graph.inputs[0]].shape = x;
        return test;
      },
      "*");
}

// Where this CPU pairs, it mixes panels of several widths, and one that is pruned.
TEST(Pairing, LayersWithTheirOwnChoiceOfTiles) {
  check_against_reference("f32_gemm", {}, {20, sum_tolerance}, [](Random& random) {
    const std::int64_t depth = random.between(128, 300);
    const std::int64_t columns = random.between(128, 260);
    const Tensor x = random.tensor({}, {random.between(38, 70), depth});
    const Tensor w = changed_matrix(random, depth, columns, [&](float value, auto place, auto at) {
      return at == 70 && place % 2 == 0 ? 0 : value;
    });
    TestGraph test = single_node(ops::MatMul{}, {x, w}, {});
    test.graph.values[test.graph.inputs[0]].shape = x.shape;
    return test;
  });
}

}  // namespace
}  // namespace ranvier::test
