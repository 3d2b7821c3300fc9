#include "inputs.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <random>

#include "files.h"
#include "npy.h"
#include "picture_file.h"
#include "picture_input.h"
#include "text.h"

namespace ranvier::cli {
namespace {

std::string describe(std::span<const TensorInfo> inputs) {
  std::string list;
  for (const TensorInfo& input : inputs) {
    list += text("{}'{}' {}{}", list.empty() ? "" : ", ", input.name, to_string(input.type),
                 input.shape ? to_string(*input.shape) : "");
  }
  return list.empty() ? "none" : list;
}

struct NamedFile {
  std::size_t input = 0;
  std::string path;
};

// Splits NAME=FILE or NUMBER=FILE. Names and paths may both hold '=', so the model's names decide.
std::optional<NamedFile> split_name(const std::string& argument,
                                    std::span<const TensorInfo> declared) {
  for (const bool by_number : {false, true}) {
    for (std::size_t index = 0; index < declared.size(); ++index) {
      const std::string prefix = (by_number ? std::to_string(index) : declared[index].name) + '=';
      if (argument.starts_with(prefix)) return NamedFile{index, argument.substr(prefix.size())};
    }
  }
  const std::size_t equals = argument.find('=');
  std::error_code ignored;
  if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    reject("the model has no input named '{}'; it has {}", argument.substr(0, equals),
           describe(declared));
  }
  return std::nullopt;
}

// The file for each input. Those without a name fill the free inputs in order.
std::vector<std::optional<std::string>> assign_files(std::span<const TensorInfo> declared,
                                                     const Arguments& arguments, Missing missing) {
  std::vector<std::optional<std::string>> paths(declared.size());
  std::vector<std::string> unnamed = arguments.files;
  for (const std::string& argument : arguments.named_files) {
    if (const std::optional<NamedFile> named = split_name(argument, declared)) {
      if (paths[named->input]) reject("input '{}' is given twice", declared[named->input].name);
      paths[named->input] = named->path;
    } else {
      unnamed.push_back(argument);
    }
  }
  const std::size_t given = arguments.files.size() + arguments.named_files.size();
  if (given > declared.size() || (given < declared.size() && missing == Missing::refuse)) {
    reject("the model takes {} ({}), got {}", counted(declared.size(), "input"), describe(declared),
           counted(given, "file"));
  }
  for (const std::string& path : unnamed) {
    *std::ranges::find_if(paths, [](const auto& taken) { return !taken; }) = path;
  }
  return paths;
}

Array read_input(const std::string& path, const TensorInfo& input, const Normalization& chosen) {
  const std::string file = read_file(path);
  return about_file(path, [&] {
    if (file.starts_with(npy_magic)) return parse_npy(file);
    if (is_picture(file)) return picture_input(file, input, chosen);
    reject("expected a .npy array or a JPEG, PNG or BMP picture, but the file {}",
           file.empty() ? "is empty" : text("starts with \"{}\"", printable(file.substr(0, 12))));
  });
}

// The same numbers every time. Plain integers may be indices or sizes, so they stay zero.
Array make_up_input(const TensorInfo& input) {
  std::minstd_rand random;
  if (is_floating(input.type)) {
    std::vector<float> values(static_cast<std::size_t>(input.default_shape.elements()));
    for (float& value : values) value = static_cast<float>(random() % 2001) / 1000 - 1;
    return from_real_values(values, input.type, input.default_shape, {});
  }
  Array array(input.type, input.default_shape);
  if (!input.quantization.scales.empty()) {
    for (std::byte& byte : array.bytes) byte = static_cast<std::byte>(random());
  }
  return array;
}

}  // namespace

std::vector<Array> load_inputs(std::span<const TensorInfo> declared, const Arguments& arguments,
                               Missing missing) {
  const auto paths =
      about_file(arguments.model, [&] { return assign_files(declared, arguments, missing); });
  std::vector<Array> arrays;
  for (const TensorInfo& input : declared) {
    const std::optional<std::string>& path = paths[arrays.size()];
    arrays.push_back(path ? read_input(*path, input, arguments.normalization)
                          : make_up_input(input));
  }
  return arrays;
}

std::vector<TensorView> views_of(std::span<const Array> arrays) {
  std::vector<TensorView> views(arrays.size());
  std::ranges::transform(arrays, views.begin(), &Array::view);
  return views;
}

}  // namespace ranvier::cli
