#pragma once

// Models made in code. docs/operators.md lists the operators, their inputs and their attributes.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "ranvier/export.h"
#include "ranvier/model.h"
#include "ranvier/options.h"
#include "ranvier/tensor.h"

namespace ranvier {

// NOLINTBEGIN(google-explicit-constructor): nodes are written as nested braces.

/// What a tensor's elements are, and what they stand for.
struct ElementType {
  ElementType(DataType stored, Quantization scaling = {})
      : type(stored), quantization(std::move(scaling)) {}
  ElementType(DataType stored, float scale, std::int32_t zero_point)
      : type(stored), quantization{{scale}, {zero_point}} {}

  DataType type;
  Quantization quantization;
};

/// A number, a truth value, a list of numbers, a word or other text, or a subgraph.
struct AttributeValue {
  template <class Number>
    requires std::is_arithmetic_v<Number>
  AttributeValue(Number number) : held(std::vector<double>{static_cast<double>(number)}) {}
  template <class Number>
  AttributeValue(std::initializer_list<Number> list)
      : held(std::vector<double>(list.begin(), list.end())) {}
  template <class Number>
  AttributeValue(const std::vector<Number>& list)
      : held(std::vector<double>(list.begin(), list.end())) {}
  AttributeValue(const char* choice) : held(std::string(choice)) {}
  AttributeValue(std::string choice) : held(std::move(choice)) {}
  AttributeValue(Model subgraph) : held(std::move(subgraph)) {}

  std::variant<std::vector<double>, std::string, Model> held;
};

// NOLINTEND(google-explicit-constructor)

struct Attribute {
  std::string name;
  AttributeValue value;
};

/// A tensor of one `ModelBuilder`. The default one stands for an optional input that is left out.
class TensorId {
 public:
  TensorId() = default;

 private:
  friend class ModelBuilder;
  std::uint64_t builder_ = 0;
  std::size_t index_ = 0;
};

struct Operation {
  std::string op;  ///< Such as "Conv".
  std::vector<TensorId> inputs;
  std::vector<Attribute> attributes{};  ///< Those that are left out keep their defaults.
  std::vector<ElementType> outputs{};   ///< If empty, one output of the first input's type.
};

/// What a back end makes of an operation.
struct Support {
  /// A promise that it compiles, and runs for every shape that the operator accepts.
  bool supported = false;
  /// Those that would run, named as in a profile. Empty if it takes no step, or a run decides.
  std::vector<std::string> kernels{};
  /// Why it is refused, or why no tuned kernel is promised. Empty if one is.
  std::string reason{};
};

/// Makes a `Model`, one operation at a time. Each call checks what it is given, and after an
/// `Error` the builder is as it was before.
class RANVIER_API ModelBuilder {
 public:
  /// `name` stands for the model in messages.
  explicit ModelBuilder(std::string name = "model");
  ModelBuilder(ModelBuilder&& other) noexcept;
  ModelBuilder& operator=(ModelBuilder&& other) noexcept;
  ModelBuilder(const ModelBuilder&) = delete;
  ModelBuilder& operator=(const ModelBuilder&) = delete;
  ~ModelBuilder();

  /// The model's next input. Extents may be `Shape::dynamic`.
  TensorId input(const std::string& name, const ElementType& type, const Shape& shape);
  /// Copies the elements.
  TensorId constant(const TensorView& tensor, const Quantization& quantization = {});
  template <class T>
  TensorId constant(const std::vector<T>& elements, const Shape& shape,
                    const Quantization& quantization = {}) {
    return constant(TensorView::of(std::span(elements), shape), quantization);
  }

  /// Adds an operation with one output.
  TensorId add(const Operation& operation);
  std::vector<TensorId> add_many(const Operation& operation);
  /// Makes `tensor` the model's next output.
  void output(const std::string& name, TensorId tensor);

  /// Absent where a run decides it.
  [[nodiscard]] std::optional<Shape> shape(TensorId tensor) const;

  /// Asks the back end of `options` about the operation on its own, without adding or running it.
  /// A malformed operation is refused with the reason; only bad `options` throw.
  [[nodiscard]] Support support(const Operation& operation, const Options& options = {}) const;

  /// The model so far. The builder may go on, and the model does not depend on it.
  [[nodiscard]] Model build() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ranvier
