#include "passes/passes.h"

#include <array>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "graph/verify.h"

namespace ranvier {

std::span<const Pass> canonical_passes() {
  static constexpr auto passes = std::to_array<Pass>({
      {"fold_constants", fold_constants},
      {"fold_kept_extents", fold_kept_extents},
      {"tabulate_byte_functions", tabulate_byte_functions},
      {"remove_dead_nodes", remove_dead_nodes},
      {"simplify_control_flow", simplify_control_flow},
      {"recognize_formulas", recognize_formulas},
      {"recognize_shuffles", recognize_shuffles},
      {"recognize_group_norms", recognize_group_norms},
      {"sink_transposes", sink_transposes},
      {"merge_transposes", merge_transposes},
      {"fold_constants", fold_constants},        // Those that were brought to another layout.
      {"remove_dead_nodes", remove_dead_nodes},  // They would count as readers.
      {"recognize_norms", recognize_norms},
      {"fold_affine", fold_affine},
      {"join_unrolled_products", join_unrolled_products},
      {"fold_dynamic_scales", fold_dynamic_scales},
      {"fold_padding", fold_padding},
      {"fold_clamps", fold_clamps},
      {"remove_dead_nodes", remove_dead_nodes},
      {"transpose_before_widening", transpose_before_widening},
      {"hoist_shortcuts", hoist_shortcuts},
  });
  return passes;
}

void run_passes(Graph& graph, std::span<const Pass> passes, const Evaluation& evaluation) {
  for (const Pass& pass : passes) {
    pass.run(graph, evaluation);
    // Verifying after each one finds the culprit, but takes longer than the passes do.
    if (&pass == &passes.back() || log_enabled()) {
      with_context(format_text("after pass {}", pass.name), [&] { verify(graph); });
    }
  }
}

}  // namespace ranvier
