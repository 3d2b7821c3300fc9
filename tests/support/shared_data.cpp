#include "support/shared_data.h"

#include "base/environment.h"

namespace ranvier::test {

std::filesystem::path source_dir() { return RANVIER_SOURCE_DIR; }

std::filesystem::path shared_dir() {
  return environment_variable("RANVIER_SHARED").value_or(source_dir().parent_path() / "shared");
}

bool has_shared_data() {
  if (std::filesystem::exists(shared_dir() / "models" / "index.json")) return true;
  if (environment_variable("CI") == "true")
    ADD_FAILURE() << "CI needs the data at " << shared_dir();
  return false;
}

}  // namespace ranvier::test
