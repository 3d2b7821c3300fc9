#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "graph/graph.h"
#include "import/nnapi/operation_table.h"
#include "ops/activation.h"
#include "ops/window.h"

namespace ranvier::nnapi {

struct RunTimeFacts;

/// One operation on its way into a graph. Indices are positions in its own lists of operands.
///
/// The operands fit one of the row's forms, and each has a value unless the form marks it "?".
/// Whatever a lowering throws makes the execution fail. Float16 needs no care: a node whose
/// operator refuses it is widened afterwards.
///
/// Any operand may be computed in a run. If a lowering asks for a value or a shape that is not
/// known yet, it is abandoned and repeated when the run gets there, and again whenever that value
/// changes. So the functions that read are always right, but only free for constants: a tensor that
/// the operator can take as an input is better passed on.
class Lowering {
 public:
  Lowering(Graph& graph, const Declarations& operands, std::vector<ValueId> inputs,
           RunTimeFacts* facts);

  [[nodiscard]] const Declarations& declared() const { return operands_; }
  [[nodiscard]] std::size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }
  /// Whether the list reaches that input, and it has a value.
  [[nodiscard]] bool has(std::size_t index) const { return tensor(index) != no_value; }
  [[nodiscard]] OperandCode code(std::size_t index) const { return operands_.input(index).code; }
  [[nodiscard]] TensorType type(std::size_t index) const { return operands_.input(index).type(); }
  [[nodiscard]] TensorType output_type(std::size_t index = 0) const {
    return operands_.output(index).type();
  }
  /// The input in the graph, or `no_value`. A scalar is a tensor of no axes there.
  [[nodiscard]] ValueId tensor(std::size_t index) const {
    return index < inputs_.size() ? inputs_[index] : no_value;
  }
  /// `count` neighbouring inputs.
  [[nodiscard]] std::vector<ValueId> tensors(std::size_t first, std::size_t count) const;

  // Reading inputs.

  std::int32_t integer(std::size_t index);
  std::int32_t integer_or(std::size_t index, std::int32_t absent);
  /// A BOOL, and false if the list ends before it.
  bool flag(std::size_t index);
  /// A FLOAT32 or a FLOAT16.
  float real(std::size_t index);
  /// The elements of a TENSOR_INT32.
  std::vector<std::int64_t> integers(std::size_t index);
  Shape shape(std::size_t index);
  std::size_t rank(std::size_t index);
  /// A FuseCode.
  ops::Activation activation(std::size_t index);
  /// From the inputs "left, right, top, bottom" or "scheme", and then "stride_w, stride_h".
  ops::Window window(std::size_t first, bool explicit_padding);

  /// Throws unless the output has the type, the scale and the zero point of the input.
  void expect_same_quantization(std::size_t input = 0, std::size_t output = 0) const;
  /// Throws unless a quantised bias declares the scale that the input and the weights imply.
  void expect_bias_scale(std::size_t input, std::size_t weights, std::size_t bias) const;

  // Building.

  [[nodiscard]] Graph& graph() { return graph_; }
  template <class T>
  ValueId constant(const std::vector<T>& elements, const Shape& extents) {
    return graph_.add_constant(elements, extents);
  }
  ValueId add(Operator op, std::vector<ValueId> inputs, TensorType result);
  /// A node with several outputs.
  std::vector<ValueId> add_many(Operator op, std::vector<ValueId> inputs,
                                const std::vector<TensorType>& results);
  /// Transposes an image from or to NCHW if `nchw`, and otherwise returns it.
  ValueId to_nhwc(ValueId image, bool nchw);
  ValueId from_nhwc(ValueId image, bool nchw);

  /// Every output must be set, to a value of its declared type. Any value will do, even twice.
  void set_output(std::size_t index, ValueId value);
  /// Adds a node whose outputs are the operation's.
  void emit(Operator op, std::vector<ValueId> inputs);
  /// The same for an operator whose first input and only output are channels-last images.
  void emit_image(Operator op, std::vector<ValueId> inputs, bool nchw);
  /// The same for one whose only output may lose every axis. NNAPI then wants shape [1].
  void emit_with_an_axis(Operator op, std::vector<ValueId> inputs);

  [[nodiscard]] std::span<const ValueId> outputs() const { return outputs_; }
  /// Such as "operation 3 (CONV_2D)".
  static std::string label(const Operation& operation);

 private:
  Operand known_value(std::size_t index);

  Graph& graph_;
  Declarations operands_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  RunTimeFacts* facts_;
};

}  // namespace ranvier::nnapi
