#include "passes/passes.h"

#include <array>
#include <string>

#include "base/error.h"
#include "graph/verify.h"

namespace ranvier {

std::span<const Pass> canonical_passes() {
  static constexpr auto passes = std::to_array<Pass>({
      {"fold_constants", fold_constants},
      {"recognize_formulas", recognize_formulas},
      {"sink_transposes", sink_transposes},
      {"merge_transposes", merge_transposes},
      {"fold_constants", fold_constants},        // Those that were brought to another layout.
      {"remove_dead_nodes", remove_dead_nodes},  // They would count as readers.
      {"fold_affine", fold_affine},
      {"fold_padding", fold_padding},
      {"fold_clamps", fold_clamps},
      {"remove_dead_nodes", remove_dead_nodes},
  });
  return passes;
}

void run_passes(Graph& graph, std::span<const Pass> passes, const Evaluation& evaluation) {
  for (const Pass& pass : passes) {
    pass.run(graph, evaluation);
    with_context(format_text("after pass {}", pass.name), [&] { verify(graph); });
  }
}

}  // namespace ranvier
