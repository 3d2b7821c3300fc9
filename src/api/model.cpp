#include "ranvier/model.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "runtime/default_shapes.h"

namespace ranvier {
namespace {

std::optional<std::int64_t> count_multiply_adds(const Model::Contents& model) {
  try {
    const std::optional<ResolvedShapes> shapes = resolve_default_shapes(model);
    if (!shapes) return std::nullopt;
    std::int64_t total = 0;
    for (const Node& node : model.graph.nodes) {
      total = checked_add(total, shapes->multiply_adds(node));
    }
    return total;
  } catch (const Error&) {
    return std::nullopt;  // A placeholder shape need not fit the model.
  }
}

}  // namespace

Model::Model(std::shared_ptr<const Contents> contents) noexcept : contents_(std::move(contents)) {}

const std::string& Model::name() const noexcept { return contents_->name; }
std::span<const TensorInfo> Model::inputs() const noexcept { return contents_->inputs; }
std::span<const TensorInfo> Model::outputs() const noexcept { return contents_->outputs; }

ModelSummary Model::summary() const {
  ModelSummary summary = contents_->summary;
  const Graph& graph = contents_->graph;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.is_constant(id)) summary.weight_bytes += graph.operand(id).bytes();
  }
  summary.multiply_adds = count_multiply_adds(*contents_);
  return summary;
}

}  // namespace ranvier
