#include "graph/verify.h"

#include "base/allowance.h"
#include "base/error.h"

namespace ranvier {
namespace {

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), defined_(graph.values.size()) {}

  void define(ValueId id) {
    require(!value(id).is_constant, "{} is a constant, and cannot be written", describe(id));
    require(!defined_[id], "{} is written more than once", describe(id));
    admit(id);
  }

  void use(ValueId id) {
    if (value(id).is_constant && !defined_[id]) {
      require(value(id).shape && (value(id).data || value(id).derivation),
              "constant {} lacks its shape or data", describe(id));
      admit(id);
    }
    require(defined_[id], "{} is read before anything writes it", describe(id));
  }

 private:
  [[nodiscard]] const Value& value(ValueId id) const {
    require(id < graph_.values.size(), "tensor {} does not exist; there are {}", id,
            graph_.values.size());
    return graph_.values[id];
  }

  struct Described {
    ValueId id;
    const std::string& name;
    friend std::string to_string(const Described& tensor) {
      return tensor.name.empty() ? format_text("tensor {}", tensor.id)
                                 : format_text("tensor {} ('{}')", tensor.id, tensor.name);
    }
  };
  [[nodiscard]] Described describe(ValueId id) const { return {id, value(id).name}; }

  void admit(ValueId id) {
    const Value& checked = value(id);
    try {
      if (checked.shape) Allowance::check_rank(checked.shape->rank());
      check_quantization(checked.type);
      if (checked.is_constant) check_channels(checked.type, graph_.operand(id).shape);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", describe(id), error.what());
    }
    defined_[id] = true;
  }

  const Graph& graph_;
  std::vector<bool> defined_;
};

}  // namespace

void verify(const Graph& graph) {
  Verifier verifier(graph);
  for (const ValueId id : graph.inputs) verifier.define(id);
  for (const Node& node : graph.nodes) {
    with_context(node.label, [&] {
      for (const ValueId id : node.inputs) {
        if (id != no_value) verifier.use(id);
      }
      for (const ValueId id : node.outputs) verifier.define(id);
      node.op.check(graph.signature(node));
    });
  }
  for (const ValueId id : graph.outputs) verifier.use(id);
}

}  // namespace ranvier
