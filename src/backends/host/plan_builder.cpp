#include "backends/host/plan_builder.h"

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include "base/error.h"

namespace ranvier::host {
namespace {

auto side_by_side(std::array<StepFunction, 2> steps) {
  return [steps](const StepContext& context) {
    std::array<std::exception_ptr, 2> errors;
    context.team.parallel_for(2, [&](std::int64_t task, int /*thread*/) {
      const auto index = static_cast<std::size_t>(task);
      try {
        Team alone(1);
        steps[index]({context.addresses, alone});
      } catch (...) {
        errors[index] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
  };
}

}  // namespace

PlanBuilder::PlanBuilder(const Graph& graph, OperatorSpan operators, const ResolvedShapes& shapes,
                         std::span<const std::size_t> last_use, const CompileOptions& options,
                         MemoryLayout& layout, std::vector<Step>& steps, StepStore& store)
    : graph_(graph),
      operators_(operators),
      shapes_(shapes),
      last_use_(last_use),
      options_(options),
      layout_(layout),
      steps_(steps),
      store_(store),
      slots_(graph.values.size()) {
  for (std::size_t index = 0; index < graph.inputs.size(); ++index) {
    slots_[graph.inputs[index]] = layout.add_input(index);
  }
  for (std::size_t index = 0; index < graph.outputs.size(); ++index) {
    const ValueId id = graph.outputs[index];
    if (shapes[id].data == nullptr) slots_[id] = layout.add_output(index);
  }
}

void PlanBuilder::build() {
  // The last run's weights have pushed these out of the caches, and here the misses overlap.
  for (const auto& op : operators_) {
    __builtin_prefetch(op->inputs.data());
    __builtin_prefetch(op->outputs.data());
  }
  for (now_ = 0; now_ < operators_.size(); now_ += current_.size()) {
    current_ = operators_.subspan(now_, 1);
    const HostOperator& op = *current_.front();
    if (std::ranges::all_of(op.outputs, [&](ValueId id) { return shape(id).elements() == 0; })) {
      for (const ValueId id : op.outputs) write(id);
    } else if (options_.threads == 1 || !try_plan_side_by_side()) {
      with_context(op.label, [&] { op.plan(*this); });
    }
  }
  add_planned_outputs();
}

bool PlanBuilder::try_plan_side_by_side() {
  constexpr std::int64_t least_work = 50'000;
  if (now_ + 1 == operators_.size()) return false;
  const OperatorSpan pair = operators_.subspan(now_, 2);
  const std::int64_t first_work = pair[0]->work_for_one_thread(*this);
  if (first_work < least_work) return false;
  const std::int64_t second_work = pair[1]->work_for_one_thread(*this);
  if (std::min(first_work, second_work) < std::max(first_work, second_work) / 4 * 3 ||
      std::ranges::find_first_of(pair[1]->inputs, pair[0]->outputs) != pair[1]->inputs.end()) {
    return false;
  }
  current_ = pair;
  const int threads = std::exchange(options_.threads, 1);
  for (const auto& op : pair) with_context(op->label, [&] { op->plan(*this); });
  options_.threads = threads;

  const Step second = steps_.back();
  steps_.pop_back();
  Step& both = steps_.back();
  both.cost.multiply_adds += second.cost.multiply_adds;
  both.cost.extra_bytes += second.cost.extra_bytes;
  both.run = store_.keep(side_by_side({both.run, second.run}));
  return true;
}

std::size_t PlanBuilder::index_of(const HostOperator& op) const {
  std::size_t index = now_;
  while (operators_[index].get() != &op) ++index;
  return index;
}

const HostOperator* PlanBuilder::sole_successor(const HostOperator& op) const {
  const std::size_t next = index_of(op) + 1;
  // Only a graph output has its slot before it is written.
  const bool is_sole =
      op.outputs.size() == 1 && !slots_[op.outputs[0]] && last_use_[op.outputs[0]] == next;
  return is_sole ? operators_[next].get() : nullptr;
}

void PlanBuilder::take_over_through(const HostOperator& last) {
  current_ = operators_.subspan(now_, index_of(last) + 1 - now_);
}

// Outputs that were evaluated when planning have no operator to write them.
void PlanBuilder::add_planned_outputs() {
  current_ = {};
  for (std::size_t index = 0; index < graph_.outputs.size(); ++index) {
    const ValueId id = graph_.outputs[index];
    if (shapes_[id].data != nullptr) {
      add_copy(layout_.add_output(index), read(id), 0, shapes_[id].bytes());
    }
  }
}

Slot PlanBuilder::read(ValueId id) {
  if (id == no_value) return {};
  std::optional<Slot>& slot = slots_[id];
  if (!slot) slot = layout_.add_fixed(shapes_[id].data);
  return *slot;
}

Slot PlanBuilder::write(ValueId id) {
  std::optional<Slot>& slot = slots_[id];
  if (!slot) slot = layout_.add_temporary(shapes_[id].bytes(), now_, last_use_[id]);
  return *slot;
}

Slot PlanBuilder::write_over_first(ValueId id, std::span<const ValueId> inputs) {
  const auto would_fit = [&](ValueId input) {
    return shapes_[input].bytes() == shapes_[id].bytes();
  };
  return std::ranges::any_of(inputs.subspan(1), would_fit) ? write(id) : write_in_place(id, inputs);
}

Slot PlanBuilder::write_in_place(ValueId id, std::span<const ValueId> inputs) {
  for (const ValueId input : inputs) {
    if (slots_[id] || shapes_[input].bytes() != shapes_[id].bytes() ||
        size_of(shapes_[input].dtype()) != size_of(shapes_[id].dtype())) {
      continue;
    }
    // Another input might be a different part of the same buffer.
    const bool is_shared = std::ranges::any_of(inputs, [&](ValueId other) {
      return other != input && layout_.share_memory(read(other), read(input));
    });
    if (!is_shared && layout_.is_free_after(read(input), now_)) {
      slots_[id] = layout_.add_view(read(input), 0, last_use_[id]);
    }
  }
  return write(id);
}

Slot PlanBuilder::scratch(std::size_t bytes) { return layout_.add_temporary(bytes, now_, now_); }

void PlanBuilder::view(ValueId output, ValueId input, std::size_t offset) {
  const std::size_t bytes = shapes_[output].bytes();
  if (!slots_[output]) {
    slots_[output] = layout_.add_view(read(input), offset, last_use_[output]);
  } else if (bytes != shapes_[input].bytes() || !try_produce_into(input, write(output), 0)) {
    add_copy(write(output), read(input), offset, bytes);
  }
}

bool PlanBuilder::try_produce_into(ValueId input, Slot whole, std::size_t offset) {
  return layout_.try_move_into(read(input), shapes_[input].bytes(), whole, offset);
}

Slot PlanBuilder::write_within(ValueId id, ValueId whole, std::size_t offset) {
  return slots_[id].emplace(layout_.add_view(write(whole), offset, last_use_[id]));
}

bool PlanBuilder::lies_within(ValueId id, ValueId whole) const {
  const std::optional<Slot>& part = slots_[id];
  const std::optional<Slot>& all = slots_[whole];
  return part && all && layout_.share_memory(*part, *all);
}

const HostOperator* PlanBuilder::last_reader(ValueId id, std::size_t most) const {
  const std::size_t index = last_use_[id];
  return index < operators_.size() && index - now_ <= most ? operators_[index].get() : nullptr;
}

void PlanBuilder::add_kept_step(const StepCost& cost, StepFunction run) {
  steps_.push_back({run, cost, current_, {}, now_});
}

void PlanBuilder::add_copy(Slot to, Slot from, std::size_t offset, std::size_t bytes) {
  add_step({"copy"}, [=](const StepContext& context) {
    copy_bytes(context.at(to), context.at(from) + offset, bytes);
  });
}

void PlanBuilder::add_reference_step(const Node& node, std::string_view reason) {
  std::vector<Slot> slots;
  std::vector<Result> results;
  slots.reserve(node.inputs.size() + node.outputs.size());
  results.reserve(node.outputs.size());
  for (const ValueId id : node.inputs) slots.push_back(read(id));
  for (const ValueId id : node.outputs) {
    slots.push_back(write(id));
    results.push_back({shapes_[id].type, shape(id)});
  }
  add_step({"reference", shapes_.multiply_adds(node)},
           [op = node.op, operands = shapes_.operands(node), results, slots,
            evaluation = Evaluation{options_.rounding},
            limits = options_.limits](const StepContext& context) mutable {
             const Allowance allowance(limits, context.limits);
             auto slot = slots.begin();
             for (Operand& operand : operands) operand.data = context.at(*slot++);
             for (Result& result : results) result.data = context.at(*slot++);
             op.evaluate(operands, results, evaluation);
           });
  steps_.back().reason = reason;
}

}  // namespace ranvier::host
