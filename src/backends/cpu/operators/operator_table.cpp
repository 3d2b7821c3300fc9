// Which function lowers which operator.

#include <array>
#include <string_view>

#include "backends/cpu/lowering.h"

namespace ranvier::cpu {

// Each is defined in the file of its name.
Lowered lower_conv(const Node& node, Lowering& lowering);
Lowered lower_matmul(const Node& node, Lowering& lowering);

namespace {

struct TunedOperator {
  std::string_view name;
  Lowered (*lower)(const Node& node, Lowering& lowering);
};

constexpr auto tuned_operators = std::to_array<TunedOperator>({
    {"Conv", lower_conv},
    {"MatMul", lower_matmul},
});

}  // namespace

Lowered lower(const Node& node, Lowering& lowering) {
  for (const TunedOperator& row : tuned_operators) {
    if (row.name == node.op.name()) return row.lower(node, lowering);
  }
  return Unsupported{"the operator has no tuned step"};
}

}  // namespace ranvier::cpu
