#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"

namespace ranvier {

/// A rewrite towards the canonical form that back ends expect. It changes no output: an integer one
/// not by a bit. Fusions that depend on a back end's kernels belong to that back end.
struct Pass {
  std::string_view name;
  void (*run)(Graph& graph, const Evaluation& evaluation);
};

/// In the order in which they run.
std::span<const Pass> canonical_passes();

/// Runs `passes` and verifies the graph: after each one, if logging is on. Passing fewer bisects a
/// wrong result.
void run_passes(Graph& graph, std::span<const Pass> passes, const Evaluation& evaluation);

/// Evaluates the nodes whose inputs are all constants.
void fold_constants(Graph& graph, const Evaluation& evaluation);
/// Gives a reshape constant extents, where it computes them only to keep some of its input's.
void fold_kept_extents(Graph& graph, const Evaluation& evaluation);
/// Makes constant arguments the constants of a node's subgraphs. A loop stops carrying what it
/// never changes, and the products of a sequence's steps with constant weights become one, before
/// it.
void simplify_control_flow(Graph& graph, const Evaluation& evaluation);
/// Makes one transpose of several in a row, drops it if it moves nothing, and shares equal ones.
/// So operators that an importer has wrapped in transposes end up next to each other.
void merge_transposes(Graph& graph, const Evaluation& evaluation);
/// Where an output is a transpose of dequantised 8-bit elements, moves the bytes instead. Other
/// transposes stay beside their readers, which may take them in.
void transpose_before_widening(Graph& graph, const Evaluation& evaluation);
/// Makes one table of the float nodes between dequantising 8-bit elements and quantising what each
/// of them gives.
void tabulate_byte_functions(Graph& graph, const Evaluation& evaluation);
/// Replaces spelled-out hard-swish and GELU in float32 by their operators.
void recognize_formulas(Graph& graph, const Evaluation& evaluation);
/// The same for layer, instance and group normalisation, with a scale and a bias along the last
/// axes.
void recognize_norms(Graph& graph, const Evaluation& evaluation);
/// Replaces a reshape, a transpose and a reshape that shuffle channels by that operator.
void recognize_shuffles(Graph& graph, const Evaluation& evaluation);
/// Makes one channels-last operator of a group normalisation as PyTorch spells it.
void recognize_group_norms(Graph& graph, const Evaluation& evaluation);
/// Moves the transposes after convolutions, pools and resizes on through the nodes that can work in
/// any layout, and cancels those that meet. A channels-first graph so becomes channels-last.
void sink_transposes(Graph& graph, const Evaluation& evaluation);
/// Folds batch normalisation, and constant scales and shifts, into the float layer before them.
void fold_affine(Graph& graph, const Evaluation& evaluation);
/// Makes one product, before an `Unstack`, of equal ones that read each of its outputs.
void join_unrolled_products(Graph& graph, const Evaluation& evaluation);
/// Has a dynamically quantised layer do the cast, the scaling and the bias that follow its sums,
/// and shares equal quantisations.
void fold_dynamic_scales(Graph& graph, const Evaluation& evaluation);
/// Has a convolution do the work of a `Pad` with zeros before it. A pool must not, since it leaves
/// its own padding out of its result.
void fold_padding(Graph& graph, const Evaluation& evaluation);
/// Makes a clamp, such as ReLU, the activation of the node before it, where that changes no bit.
void fold_clamps(Graph& graph, const Evaluation& evaluation);
/// Where a convolution's result is added to a shortcut that is padded, pooled or resized, runs
/// those nodes as early as can be. The addition then follows the convolution, which may take it in.
void hoist_shortcuts(Graph& graph, const Evaluation& evaluation);
/// Drops the nodes that no output depends on.
void remove_dead_nodes(Graph& graph, const Evaluation& evaluation);

}  // namespace ranvier
