#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "import/nnapi/description.h"

namespace ranvier::nnapi {

/// The verified graph of a finished model. The inputs that `omitted` marks have no value, and the
/// graph takes only the others. An operation that cannot be run at all is an `unsupported` error.
Graph lower_model(const std::shared_ptr<const Description>& model,
                  const std::vector<bool>& omitted);

/// The same for one of its operations, as if every operand that can have a value had one.
Graph lower_alone(const std::shared_ptr<const Description>& model, const Operation& operation);

/// Between a `Lowering` and its caller: the inputs of a run, and which of them it has read.
struct RunTimeFacts {
  std::span<const TensorView> inputs;  ///< Those of the graph that is being built.
  std::vector<std::size_t> shapes_read;
  std::vector<std::size_t> values_read;
};

/// Thrown by a `Lowering` that needs such facts and has none.
struct NotKnownYet {};

}  // namespace ranvier::nnapi
