#include "commands.h"

namespace ranvier::cli {

InfoReport info(const Arguments& arguments) {
  const Model model = Model::load(arguments.model);
  return {arguments.model,
          model.summary(),
          {model.inputs().begin(), model.inputs().end()},
          {model.outputs().begin(), model.outputs().end()}};
}

}  // namespace ranvier::cli
