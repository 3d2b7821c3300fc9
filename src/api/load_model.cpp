#include <algorithm>
#include <array>
#include <cctype>
#include <string_view>
#include <utility>

#include "api/guarded.h"
#include "base/float_mode.h"
#include "base/mapped_file.h"
#include "graph/imported_model.h"
#include "import/onnx/importer.h"
#include "import/tflite/importer.h"

namespace ranvier {
namespace {

struct ForeignFormat {
  std::string_view magic;
  std::string_view description;
};

// What people end up with in place of a model.
constexpr auto foreign_formats = std::to_array<ForeignFormat>({
    {"version https://git-lfs", "a Git LFS pointer (fetch the real file with 'git lfs pull')"},
    {"/annex/objects/", "a git-annex pointer (fetch the real file with 'git annex get')"},
    {"PK\x03\x04", "a zip archive, such as a PyTorch, Keras or MediaPipe bundle"},
    {"\x1f\x8b", "a gzip archive (unpack it first)"},
    {"\x89HDF", "an HDF5 file, such as a Keras model"},
    {"GGUF", "a GGUF file"},
    {"\x93NUMPY", "a NumPy array"},
    {"\x89PNG", "a PNG picture"},
    {"\xff\xd8\xff", "a JPEG picture"},
    {"BM", "a BMP picture"},
    {"RIFF", "a sound or a picture in a RIFF file"},
});

bool is_html(std::string_view start) {
  std::string lower(start);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower.find("<!doctype html") != std::string::npos ||
         lower.find("<html") != std::string::npos;
}

[[noreturn]] void fail_foreign(std::span<const std::byte> bytes) {
  require(!bytes.empty(), "the file is empty");
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min<std::size_t>(bytes.size(), 1024));
  require(bytes.size() >= 8, "the file is truncated: it has only {} bytes", bytes.size());
  const auto known = std::ranges::find_if(foreign_formats, [&](const ForeignFormat& format) {
    return start.starts_with(format.magic);
  });
  std::string_view found = "a file of an unknown format";
  if (known != foreign_formats.end()) {
    found = known->description;
  } else if (is_html(start)) {
    found = "an HTML page (download the raw file, not the page about it)";
  }
  fail(ErrorKind::bad_model, "expected a TensorFlow Lite or ONNX model, but this is {}", found);
}

Model import_model(const FileBytes& file, const std::string& name,
                   const std::filesystem::path& path = {}) {
  const FloatModeScope float_mode(FloatModeScope::Denormals::keep);
  const bool is_tflite = tflite::has_identifier(file.span());
  if (!is_tflite && !onnx::looks_like_model(file.span())) fail_foreign(file.span());
  Model::Contents contents =
      is_tflite ? tflite::import_model(file) : onnx::import_model(file, path);
  contents.name = name;
  contents.summary.file_bytes = file.size;
  return Model(std::make_shared<const Model::Contents>(std::move(contents)));
}

}  // namespace

Model Model::load(const std::filesystem::path& path) {
  const std::string name = path.string();
  return guarded(name, [&] { return import_model(map_file(path), name, path); });
}

Model Model::from_bytes(std::span<const std::byte> bytes, const std::string& name) {
  return guarded(name, [&] {
    return import_model({share_copy(bytes.data(), bytes.size()), bytes.size()}, name);
  });
}

}  // namespace ranvier
