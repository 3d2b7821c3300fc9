#include "runtime/control_flow_stage.h"

#include <algorithm>
#include <list>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/run_limits.h"
#include "graph/control_flow.h"
#include "runtime/compiled_graph.h"
#include "runtime/partition_stage.h"

namespace ranvier {
namespace {

using Views = std::span<const TensorView>;
using Graphs = std::vector<const CompiledGraph*>;

// What a stage keeps of its node, and what it compiles subgraphs with.
struct Site {
  std::string label;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<const Backend*> backends;
  CompileOptions options;
  Islands islands;

  [[nodiscard]] CompiledGraph compile(Graph graph) const {
    return {std::move(graph), backends, options, islands};
  }
  [[nodiscard]] CompiledGraph compile_body(Graph graph) const {
    CompileOptions within = options;
    within.is_in_loop = true;
    return {std::move(graph), backends, within, islands};
  }
};

// Takes the node's inputs from the frame, and leaves its outputs there.
class NodeRunner : public StageRunner {
 public:
  explicit NodeRunner(const Site& site) : site_(site), inputs_(site.inputs.size()) {}

  void run(Frame& frame, Buffer& arena, const RunContext& context) final {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Operand& input = frame[site_.inputs[index]];
      inputs_[index] = {input.dtype(), input.shape, input.data};
    }
    const Views results = with_context(site_.label, [&] { return call(inputs_, arena, context); });
    for (std::size_t index = 0; index < site_.outputs.size(); ++index) {
      frame.assign(site_.outputs[index], results[index].shape, results[index].data);
    }
  }

 protected:
  [[nodiscard]] const Site& site() const { return site_; }

 private:
  // The results may lie in `inputs`, which it may change.
  virtual Views call(std::span<TensorView> inputs, Buffer& arena, const RunContext& context) = 0;

  const Site& site_;
  std::vector<TensorView> inputs_;
};

template <class Runner>
class NodeStage final : public Stage {
 public:
  NodeStage(const Site& site, const typename Runner::Op& op) : site_(site), compiled_(site, op) {}

  [[nodiscard]] std::unique_ptr<StageRunner> make_runner() const override {
    return std::make_unique<Runner>(site_, compiled_);
  }

  void add_to(Census& census) const override {
    census.nodes.push_back({site_.label});
    for (const CompiledGraph* graph : compiled_.graphs()) graph->add_to(census);
  }

  [[nodiscard]] std::vector<Fallback> fallbacks() const override {
    std::vector<Fallback> all;
    for (const CompiledGraph* graph : compiled_.graphs()) {
      all.insert(all.end(), graph->fallbacks().begin(), graph->fallbacks().end());
    }
    return all;
  }

 private:
  Site site_;
  typename Runner::Compiled compiled_;
};

// A graph's declared input shapes are binding, and nothing outside has checked those of a subgraph.
Views run_subgraph(GraphRunner& runner, Views inputs, Buffer& arena, const RunContext& context) {
  const Graph& edges = runner.edges();
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::optional<Shape>& declared = edges.values[edges.inputs[index]].shape;
    if (declared && !shape_fits(inputs[index].shape, *declared)) {
      fail(ErrorKind::bad_model, "input {} of a subgraph must have shape {}, got {}", index,
           *declared, inputs[index].shape);
    }
  }
  return runner.run(inputs, arena, context);
}

bool is_true(const TensorView& condition) {
  require(condition.shape.elements() == 1, "a condition must have one element, got shape {}",
          condition.shape);
  return *static_cast<const unsigned char*>(condition.data) != 0;
}

class IfRunner final : public NodeRunner {
 public:
  using Op = ops::If;
  struct Compiled {
    Compiled(const Site& site, const Op& op)
        : then_branch(site.compile(*op.then_branch)), else_branch(site.compile(*op.else_branch)) {}
    [[nodiscard]] Graphs graphs() const { return {&then_branch, &else_branch}; }
    CompiledGraph then_branch;
    CompiledGraph else_branch;
  };

  IfRunner(const Site& site, const Compiled& compiled)
      : NodeRunner(site), then_(compiled.then_branch), else_(compiled.else_branch) {}

  void add_to(RunCensus& census) const override {
    then_.add_to(census);
    else_.add_to(census);
  }

 private:
  Views call(std::span<TensorView> inputs, Buffer& arena, const RunContext& context) override {
    return run_subgraph(is_true(inputs[0]) ? then_ : else_, inputs.subspan(1), arena, context);
  }

  GraphRunner then_;
  GraphRunner else_;
};

// Tensors of one shape, one after another.
class TensorStack {
 public:
  explicit TensorStack(const Value& item) : type_(item.type.dtype) {
    for (const std::int64_t extent : item.shape.value_or(Shape{}))
      declared_.push_back(std::max<std::int64_t>(extent, 0));
  }

  void clear() {
    count_ = 0;
    item_ = declared_;
    bytes_.clear();
  }

  void push(const TensorView& item) {
    if (count_++ == 0) item_ = item.shape;
    require(item.shape == item_, "a stacked output changes its shape from {} to {}", item_,
            item.shape);
    bytes_.insert(bytes_.end(), item.bytes().begin(), item.bytes().end());
  }

  [[nodiscard]] TensorView view() const {
    Shape shape{count_};
    for (const std::int64_t extent : item_) shape.push_back(extent);
    return {type_, shape, bytes_.data()};
  }

 private:
  DataType type_;
  Shape declared_;
  Shape item_;
  std::int64_t count_ = 0;
  std::vector<std::byte> bytes_;
};

class WhileRunner final : public NodeRunner {
 public:
  using Op = ops::While;
  struct Compiled {
    Compiled(const Site& site, const Op& op)
        : condition(site.compile(*op.condition)), body(site.compile_body(*op.body)) {
      for (const ValueId id : std::span(op.body->outputs).last(op.stacked))
        stacks.emplace_back(op.body->values[id]);
    }
    [[nodiscard]] Graphs graphs() const { return {&condition, &body}; }
    CompiledGraph condition;
    CompiledGraph body;
    std::vector<TensorStack> stacks;
  };

  WhileRunner(const Site& site, const Compiled& compiled)
      : NodeRunner(site),
        condition_(compiled.condition),
        body_(compiled.body),
        stacks_(compiled.stacks) {}

  void add_to(RunCensus& census) const override {
    condition_.add_to(census);
    body_.add_to(census);
  }

 private:
  Views call(std::span<TensorView> values, Buffer& arena, const RunContext& context) override {
    RunLimits unlimited;
    RunLimits& limits = context.limits == nullptr ? unlimited : *context.limits;
    const auto outer_deadline = limits.deadline;
    if (limits.loop_timeout) limits.end_within(*limits.loop_timeout);
    for (TensorStack& stack : stacks_) stack.clear();
    std::size_t stacked_bytes = 0;
    while (is_true(run_subgraph(condition_, values, arena, context).front())) {
      limits.check_deadline();
      limits.count_iteration();
      const Views next = run_subgraph(body_, values, arena, context);
      const std::size_t carried = next.size() - stacks_.size();
      std::ranges::copy(next.first(carried), values.begin());
      for (std::size_t index = 0; index < stacks_.size(); ++index) {
        stacked_bytes += next[carried + index].bytes().size();
        check_tensor(stacked_bytes, std::min(limits.tensor_bytes, site().options.limits.bytes));
        stacks_[index].push(next[carried + index]);
      }
    }
    limits.deadline = outer_deadline;
    results_.assign(values.begin(),
                    values.begin() + std::ssize(site().outputs) - std::ssize(stacks_));
    for (const TensorStack& stack : stacks_) results_.push_back(stack.view());
    return results_;
  }

  GraphRunner condition_;
  GraphRunner body_;
  std::vector<TensorStack> stacks_;
  std::vector<TensorView> results_;
};

class DeferredRunner final : public NodeRunner {
 public:
  using Op = ops::Deferred;
  struct Compiled {
    Compiled(const Site& /*site*/, Op deferred) : op(std::move(deferred)) {}
    [[nodiscard]] static Graphs graphs() { return {}; }
    Op op;
  };

  DeferredRunner(const Site& site, const Compiled& compiled) : NodeRunner(site), op_(compiled.op) {}

  void add_to(RunCensus& census) const override {
    for (const Variant& variant : variants_) {
      variant.runner.add_to(census);
      std::ranges::copy(variant.graph.fallbacks(), std::back_inserter(census.fallbacks));
    }
  }

 private:
  // An input that a built graph relies on. `bytes` is empty if only the shape matters.
  struct Reliance {
    std::size_t input;
    Shape shape;
    std::vector<std::byte> bytes;
  };

  struct Variant {
    Variant(const Site& site, Op::Built built, Views inputs)
        : graph(site.compile(std::move(built.graph))), runner(graph) {
      for (const std::size_t index : built.fixed_shapes) {
        reliances.push_back({index, inputs[index].shape, {}});
      }
      for (const std::size_t index : built.fixed_values) {
        const auto bytes = inputs[index].bytes();
        reliances.push_back({index, inputs[index].shape, {bytes.begin(), bytes.end()}});
      }
    }

    [[nodiscard]] bool serves(Views inputs) const {
      return std::ranges::all_of(reliances, [&](const Reliance& then) {
        const TensorView& now = inputs[then.input];
        return now.shape == then.shape &&
               (then.bytes.empty() || std::ranges::equal(now.bytes(), then.bytes));
      });
    }

    CompiledGraph graph;
    GraphRunner runner;
    std::vector<Reliance> reliances;
  };

  Views call(std::span<TensorView> inputs, Buffer& arena, const RunContext& context) override {
    const auto found = std::ranges::find_if(
        variants_, [&](const Variant& variant) { return variant.serves(inputs); });
    if (found != variants_.end()) {
      variants_.splice(variants_.begin(), variants_, found);
    } else {
      const Allowance allowance(site().options.limits, context.limits);
      variants_.emplace_front(site(), op_.build(inputs), inputs);
      if (variants_.size() > plans_kept) variants_.pop_back();
    }
    return run_subgraph(variants_.front().runner, inputs, arena, context);
  }

  const Op& op_;
  std::list<Variant> variants_;  // The most recently used first.
};

}  // namespace

std::unique_ptr<Stage> make_control_flow_stage(const Node& node,
                                               std::span<const Backend* const> backends,
                                               const CompileOptions& options, Islands islands) {
  const Site site{node.label, node.inputs, node.outputs, {backends.begin(), backends.end()},
                  options,    islands};
  return with_context(node.label, [&]() -> std::unique_ptr<Stage> {
    if (const auto* op = node.op.as<ops::If>()) {
      return std::make_unique<NodeStage<IfRunner>>(site, *op);
    }
    if (const auto* op = node.op.as<ops::While>()) {
      return std::make_unique<NodeStage<WhileRunner>>(site, *op);
    }
    return std::make_unique<NodeStage<DeferredRunner>>(site, *node.op.as<ops::Deferred>());
  });
}

}  // namespace ranvier
