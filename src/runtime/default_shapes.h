#pragma once

#include <optional>

#include "graph/imported_model.h"
#include "graph/shape_flow.h"

namespace ranvier {

/// The model's shapes with its inputs at their default ones. Nothing if a shape depends on data.
/// Throws if the shapes do not fit together.
std::optional<ResolvedShapes> resolve_default_shapes(const Model::Contents& model);

}  // namespace ranvier
