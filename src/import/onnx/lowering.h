#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ranvier::onnx {

class GraphBuilder;
struct Attribute;
struct NodeProto;

using Integers = std::vector<std::int64_t>;

/// The element type for a code of TensorProto.DataType. Throws an `unsupported` error if none is.
DataType element_type(std::int64_t code);

/// One node of the file, and the means to add the nodes that do its work.
///
/// No input is float16 or has a scale: float16 is computed in float32, and `set_output` widens it.
/// Each added node is checked at once, and evaluated at once if it makes a small constant.
class Lowering {
 public:
  /// Thrown by the questions that only a run can answer. The node is then lowered in that run.
  struct NeedsRun {
    std::optional<std::size_t> input;  ///< The one whose contents matter, if shapes are not enough.
  };

  Lowering(GraphBuilder& builder, const NodeProto& node, std::vector<ValueId> inputs,
           std::string label);

  [[nodiscard]] GraphBuilder& builder() const { return builder_; }
  [[nodiscard]] const Graph& graph() const;
  [[nodiscard]] const std::string& label() const { return label_; }
  /// The version of the node's domain that the model imports.
  [[nodiscard]] std::int64_t opset() const;

  // Attributes. Without a fallback, one that is absent is an error; so is one of another kind.
  [[nodiscard]] bool has(std::string_view name) const;
  [[nodiscard]] const Attribute& attribute(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name,
                                     std::optional<std::int64_t> fallback = {}) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] float real(std::string_view name, std::optional<float> fallback = {}) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view fallback) const;
  // The lists are empty if absent.
  [[nodiscard]] Integers integers(std::string_view name) const;
  [[nodiscard]] std::vector<float> reals(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view name) const;
  /// A tensor attribute, as a constant. It may be float16.
  ValueId tensor(std::string_view name);

  [[nodiscard]] const std::vector<ValueId>& inputs() const { return inputs_; }
  [[nodiscard]] bool has_input(std::size_t index) const {
    return optional_input(index) != no_value;
  }
  /// Throws if the input is left out.
  [[nodiscard]] ValueId input(std::size_t index) const;
  /// `no_value` if the input is left out.
  [[nodiscard]] ValueId optional_input(std::size_t index) const {
    return index < inputs_.size() ? inputs_[index] : no_value;
  }
  /// A list that older opsets hold in an attribute, and newer ones in an input; or `no_value`.
  ValueId list(std::string_view name, std::size_t index);

  [[nodiscard]] DataType dtype(ValueId id) const { return graph().type(id).dtype; }
  [[nodiscard]] bool is_constant(ValueId id) const { return graph().is_constant(id); }
  /// What holds in every run: perhaps with dynamic extents, and absent if the rank is unknown.
  [[nodiscard]] std::optional<Shape> known_shape(ValueId id) const {
    return graph().values[id].shape;
  }

  // These always answer, but what is unknown now puts the lowering off until a run, where it is
  // repeated for each new answer. That is slow, so ask only for what the nodes cannot do without.
  // Ranks are nearly always known; extents are in a model without symbolic dimensions.
  [[nodiscard]] std::size_t rank(ValueId id) const;
  [[nodiscard]] std::int64_t extent(ValueId id, std::int64_t axis) const;
  [[nodiscard]] Shape shape(ValueId id) const;
  /// The elements of input `index`, of any type. Empty if it is left out.
  [[nodiscard]] Integers constant_integers(std::size_t index) const;
  [[nodiscard]] std::vector<double> constant_reals(std::size_t index) const;
  /// Call it before those questions unless every output has the element type of input 0. The last
  /// entry also stands for any further outputs.
  void declare_output_types(std::vector<DataType> types) { output_types_ = std::move(types); }

  /// A constant int64 list, such as axes.
  ValueId constant(const Integers& values);
  template <class T>
  ValueId constant(const std::vector<T>& elements, const Shape& shape) {
    return constant({data_type_of<T>()}, shape,
                    share_copy(elements.data(), elements.size() * sizeof(T)));
  }
  ValueId constant(TensorType type, const Shape& shape, SharedBytes data);
  /// A constant of no axes.
  ValueId scalar(double value, DataType type = DataType::float32);

  /// Adds a node with one result, of the first operand's type unless another is given.
  ValueId add(Operator op, std::vector<ValueId> operands);
  ValueId add(Operator op, std::vector<ValueId> operands, TensorType result);
  std::vector<ValueId> add_many(Operator op, std::vector<ValueId> operands,
                                const std::vector<TensorType>& results);
  /// The same stored values in another type, which may have scales. No node if it has that type.
  ValueId cast(ValueId x, const TensorType& type);
  ValueId cast(ValueId x, DataType type) { return cast(x, TensorType{type}); }
  ValueId transpose(ValueId x, const Integers& permutation);
  /// One extent may be -1, and 0 keeps x's own.
  ValueId reshape(ValueId x, const Integers& extents);
  ValueId unsqueeze(ValueId x, const Integers& axes);
  ValueId squeeze(ValueId x, const Integers& axes);
  /// From [batch, channels, spatial...] of `axes` axes in all to channels-last, and back.
  ValueId to_channels_last(ValueId x, std::size_t axes);
  ValueId to_channels_first(ValueId x, std::size_t axes);

  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }
  /// Whether the file names that output. Each that it names must be set.
  [[nodiscard]] bool wants_output(std::size_t index) const;
  /// Any value will do, also an input or a constant. An output that is not wanted is ignored.
  void set_output(std::size_t index, ValueId value);
  void set_output(ValueId value) { set_output(0, value); }
  /// `set_output(add(...))`.
  void emit(Operator op, std::vector<ValueId> operands) {
    set_output(add(std::move(op), std::move(operands)));
  }
  void emit(Operator op, std::vector<ValueId> operands, TensorType result) {
    set_output(add(std::move(op), std::move(operands), std::move(result)));
  }

  // For the builder.
  [[nodiscard]] const std::vector<ValueId>& outputs() const { return outputs_; }
  [[nodiscard]] DataType declared_output_type(std::size_t index) const;

 private:
  [[nodiscard]] Operand constant_input(std::size_t index) const;

  GraphBuilder& builder_;
  const NodeProto& node_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<DataType> output_types_;
  std::string label_;
};

}  // namespace ranvier::onnx
