#include "ranvier/program.h"

#include <algorithm>

#include "api/guarded.h"
#include "api/program_contents.h"
#include "base/float_mode.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "runtime/backend_list.h"
#include "runtime/default_shapes.h"
#include "runtime/settings.h"

namespace ranvier {
namespace {

std::vector<Value> copy_of(const std::vector<Value>& constants) {
  Graph holder;
  holder.values = constants;
  holder.copy_constants();
  return holder.values;
}

// Without the names of its values, which are long, and which only an importer's messages need.
Graph working_copy(const Graph& graph) {
  Graph copy{{}, graph.nodes, graph.inputs, graph.outputs};
  copy.values.reserve(graph.values.size() + 2 * graph.nodes.size());  // The passes add some.
  for (const Value& value : graph.values) copy.values.push_back(value.unnamed());
  return copy;
}

std::shared_ptr<const Program::Contents> compile(const Model::Contents& model,
                                                 const Settings& settings) {
  const FloatModeScope float_mode(FloatModeScope::Denormals::keep);
  // A model whose shapes are all fixed is judged now, and not at its first run.
  const auto is_fixed = [](const TensorInfo& info) {
    return info.shape && info.shape->is_static();
  };
  if (std::ranges::all_of(model.inputs, is_fixed)) resolve_default_shapes(model);

  log_line("{}: compiling for {} ({}, {} threads{})", model.name, settings.backend, settings.isa,
           settings.threads, settings.exact ? ", exact" : "");
  const std::vector<const Backend*> backends = choose_backends(settings);
  auto contents = std::make_shared<const Program::Contents>(Program::Contents{
      model.name, model.inputs, model.outputs, settings,
      CompiledGraph(working_copy(model.graph), backends, compile_options(settings, model.limits)),
      copy_of(model.initial_state), model.limits});
  // Nearly all that was read has been packed by now, and a run's memory can take its place.
  for (const Value& value : model.graph.values) {
    if (release_mapped_file(value.data)) break;
  }
  return contents;
}

}  // namespace

Program::Program(const Model& model, const Options& options) {
  const Settings settings =
      short_of_memory(model.name(), [&] { return resolve_settings(options); });
  contents_ = guarded(model.name(), [&] { return compile(model.contents(), settings); });
}

std::span<const TensorInfo> Program::inputs() const noexcept { return contents_->inputs; }
std::span<const TensorInfo> Program::outputs() const noexcept { return contents_->outputs; }
const Settings& Program::settings() const noexcept { return contents_->settings; }
std::span<const Fallback> Program::fallbacks() const noexcept {
  return contents_->graph.fallbacks();
}

}  // namespace ranvier
