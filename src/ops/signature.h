#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "base/tensor_type.h"

namespace ranvier {

/// The types of a node's inputs and outputs: what is known of it before any shape is.
struct Signature {
  std::vector<const TensorType*> inputs;  ///< Null for an optional input that is left out.
  std::vector<const TensorType*> outputs;

  /// The first `required` inputs must be present, and up to `optional` more may follow.
  void expect_inputs(std::size_t required, std::size_t optional = 0) const;
  void expect_outputs(std::size_t count) const;

  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < inputs.size() && inputs[index] != nullptr;
  }
  [[nodiscard]] const TensorType& input(std::size_t index) const { return *inputs[index]; }
  [[nodiscard]] const TensorType& output(std::size_t index = 0) const { return *outputs[index]; }
};

// In each of these, `role` names the tensor in the message, as in "the filter".

/// Throws an `unsupported` error unless the element type is one of `accepted`.
void expect_dtype(std::string_view role, const TensorType& type,
                  std::initializer_list<DataType> accepted);
/// Throws unless `type` is quantised, with one scale for the whole tensor.
void expect_per_tensor(std::string_view role, const TensorType& type);
/// Throws unless the element type and the quantisation are both those of `expected`.
void expect_same_type(std::string_view role, const TensorType& type, const TensorType& expected);

}  // namespace ranvier
