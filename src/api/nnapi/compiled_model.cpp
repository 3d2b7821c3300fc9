#include "api/nnapi/compiled_model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "import/nnapi/lower_model.h"
#include "import/nnapi/operation_table.h"
#include "runtime/partitioner.h"
#include "runtime/settings.h"

namespace ranvier::nnapi {
namespace {

constexpr std::size_t variants_kept = 8;

}  // namespace

bool is_supported(const std::shared_ptr<const Description>& model, const Operation& operation,
                  std::span<const Backend* const> backends) {
  try {
    partition_graph(lower_alone(model, operation), backends);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) return true;
    log_line("{}", error.what());
    return false;
  }
}

Workspace::Workspace(std::shared_ptr<const CompiledGraph> compiled)
    : graph(std::move(compiled)), runner(*graph), aligned_inputs(runner.edges().inputs.size()) {}

CompiledModel::CompiledModel(std::shared_ptr<const Description> model,
                             std::vector<const Backend*> backends)
    : model_(std::move(model)), backends_(std::move(backends)) {
  Options options{.exact = true};
  if (!backends_.empty()) options.backend = backends_.front()->name();
  const Settings settings = resolve_settings(options);
  if (backends_.empty()) backends_.push_back(&find_backend(settings.backend));
  options_ = compile_options(settings);
  log_line("NNAPI model of {} operations: compiling for {} ({}, {} threads)",
           model_->operations.size(), settings.backend, settings.isa, settings.threads);
  try {
    variant_for(std::vector<bool>(model_->inputs.size()));
  } catch (const Error& error) {
    // Android judges values when it executes, and an execution may omit what is at fault here.
    if (error.kind() == ErrorKind::limit) throw;
    for (const Operation& operation : model_->operations) {
      require(is_supported(model_, operation, backends_), "no device can run operation {} ({})",
              operation.number, operation_name(operation.code));
    }
    log_line("an execution that gives every input will fail: {}", error.what());
  }
}

CompiledModel::Variant& CompiledModel::variant_for(const std::vector<bool>& omitted) {
  const auto found = std::ranges::find(variants_, omitted, &Variant::omitted);
  if (found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
  } else {
    const FloatModeScope float_mode(FloatModeScope::Denormals::keep);
    variants_.push_front(
        {omitted,
         std::make_shared<const CompiledGraph>(lower_model(model_, omitted), backends_, options_),
         {}});
    if (variants_.size() > variants_kept) variants_.pop_back();
  }
  return variants_.front();
}

CompiledModel::Loan CompiledModel::borrow(const std::vector<bool>& omitted) {
  const std::lock_guard lock(mutex_);
  Variant& variant = variant_for(omitted);
  std::unique_ptr<Workspace> workspace = std::move(variant.idle);
  if (!workspace) workspace = std::make_unique<Workspace>(variant.graph);
  variant.idle = std::move(workspace->next_idle);
  return {workspace.release(), {this}};
}

void CompiledModel::GiveBack::operator()(Workspace* workspace) const noexcept {
  std::unique_ptr<Workspace> returned(workspace);
  const std::lock_guard lock(owner->mutex_);
  const auto home = std::ranges::find(owner->variants_, workspace->graph, &Variant::graph);
  if (home == owner->variants_.end()) return;
  returned->next_idle = std::move(home->idle);
  home->idle = std::move(returned);
}

}  // namespace ranvier::nnapi
