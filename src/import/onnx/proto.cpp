#include "import/onnx/proto.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "base/allowance.h"
#include "import/onnx/tensor_reader.h"
#include "import/onnx/wire.h"

namespace ranvier::onnx {
namespace {

void list_names_read(const NodeProto& node, std::vector<std::string_view>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const NodeProto& inner : attribute.graph->nodes) list_names_read(inner, names);
    for (const ValueInfo& output : attribute.graph->outputs) names.emplace_back(output.name);
  }
}

// The standard demands this order, but tools that edit models do not all keep it. Nodes that are in
// order stay so. If there is a cycle, the builder will name a value that is read too early.
void sort_nodes(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, std::size_t> writers;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].outputs) {
      if (!name.empty()) writers.emplace(name, index);
    }
  }
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<std::size_t> awaited(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    std::vector<std::string_view> names;
    list_names_read(nodes[index], names);
    for (const std::string_view name : names) {
      if (const auto writer = writers.find(name); writer != writers.end()) {
        readers[writer->second].push_back(index);
        ++awaited[index];
      }
    }
    if (awaited[index] == 0) ready.push(index);
  }
  std::vector<std::size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const std::size_t reader : readers[order.back()]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() < nodes.size()) return;
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  for (const std::size_t index : order) sorted.push_back(std::move(nodes[index]));
  nodes = std::move(sorted);
}

std::string domain_name(std::string_view stored) {
  return stored == "ai.onnx" ? "" : printable_name(stored);
}

std::string qualified_name(const std::string& domain, std::string_view name,
                           std::string_view overload) {
  if (domain.empty() && overload.empty()) return printable_name(name);
  return format_text("{}{}{}{}{}", domain, domain.empty() ? "" : ".", printable_name(name),
                     overload.empty() ? "" : ":", printable_name(overload));
}

void parse_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  std::int64_t version = 0;
  Field::for_each(message, [&](Field& field) {
    if (field.number() == 1)
      domain = domain_name(field.bytes());
    else if (field.number() == 2)
      version = field.integer();
  });
  opsets[domain] = std::max(opsets[domain], version);
}

// An extent that is symbolic, absent or negative is dynamic.
Shape parse_shape(std::string_view message, std::vector<std::string>& axis_names) {
  Shape shape;
  axis_names.clear();
  Field::for_each(message, [&](Field& dimension) {
    if (dimension.number() != 1) return;
    std::int64_t extent = Shape::dynamic;
    Field::for_each(dimension.bytes(), [&](Field& field) {
      if (field.number() == 1) extent = std::max(field.integer(), Shape::dynamic);
      if (field.number() == 2) {
        axis_names.resize(shape.rank() + 1);
        axis_names.back() = printable_name(field.bytes());
      }
    });
    shape.push_back(extent);
  });
  if (!axis_names.empty()) axis_names.resize(shape.rank());
  return shape;
}

void parse_type(std::string_view message, ValueInfo& info) {
  Field::for_each(message, [&](Field& kind) {
    constexpr std::uint32_t tensor = 1;
    constexpr std::uint32_t denotation = 6;
    if (kind.number() == tensor) {
      Field::for_each(kind.bytes(), [&](Field& field) {
        if (field.number() == 1)
          info.type_code = field.integer();
        else if (field.number() == 2)
          info.shape = parse_shape(field.bytes(), info.axis_names);
      });
    } else if (kind.number() != denotation) {
      info.is_tensor = false;
    }
  });
}

class ModelParser {
 public:
  ModelParser(const FileBytes& file, const std::filesystem::path& path) : tensors_(file, path) {}

  ModelProto model(std::string_view message) {
    ModelProto model;
    bool has_graph = false;
    Field::for_each(message, [&](Field& field) {
      switch (field.number()) {
        case 7:
          model.graph = graph(field.bytes(), 0);
          has_graph = true;
          break;
        case 8:
          parse_opset(field.bytes(), model.opsets);
          break;
        case 25:
          function(field.bytes(), model);
          break;
        default:
          break;
      }
    });
    require(has_graph, "this protocol buffer holds no graph: it is truncated, or no ONNX model");
    return model;
  }

 private:
  // Two bytes of the file can stand for hundreds here.
  void count_part() {
    if (++parts_ > 1U << 22U) fail(ErrorKind::limit, "the model has over {} parts", parts_ - 1);
  }

  std::string name(Field& field) {
    count_part();
    return field.text();
  }

  ValueInfo value_info(std::string_view message) {
    count_part();
    ValueInfo info;
    Field::for_each(message, [&](Field& field) {
      if (field.number() == 1)
        info.name = field.text();
      else if (field.number() == 2)
        parse_type(field.bytes(), info);
    });
    return info;
  }

  GraphProto graph(std::string_view message, int depth) {
    Allowance::check_depth(depth);
    GraphProto graph;
    Field::for_each(message, [&](Field& field) {
      count_part();
      switch (field.number()) {
        case 1:
          graph.nodes.push_back(node(field.bytes(), depth));
          break;
        case 5:
          graph.initializers.push_back(tensors_.read_initializer(field.bytes()));
          break;
        case 11:
          graph.inputs.push_back(value_info(field.bytes()));
          break;
        case 12:
          graph.outputs.push_back(value_info(field.bytes()));
          break;
        case 15:
          graph.initializers.push_back(tensors_.read_sparse(field.bytes()));
          break;
        default:
          break;
      }
    });
    sort_nodes(graph.nodes);
    return graph;
  }

  NodeProto node(std::string_view message, int depth) {
    count_part();
    NodeProto node;
    std::string_view type;
    std::string_view overload;
    Field::for_each(message, [&](Field& field) {
      switch (field.number()) {
        case 1:
          node.inputs.push_back(name(field));
          break;
        case 2:
          node.outputs.push_back(name(field));
          break;
        case 3:
          node.name = printable_name(field.bytes());
          break;
        case 4:
          type = field.bytes();
          break;
        case 5:
          node.attributes.push_back(attribute(field.bytes(), depth));
          break;
        case 7:
          node.domain = domain_name(field.bytes());
          break;
        case 8:
          overload = field.bytes();
          break;
        default:
          break;
      }
    });
    node.type = qualified_name(node.domain, type, overload);
    return node;
  }

  Attribute attribute(std::string_view message, int depth) {
    using enum Attribute::Kind;
    count_part();
    Attribute parsed;
    const auto keep = [&](TensorProto stored) {
      Value& value = stored.value;
      if (value.shape)
        value.data = share_copy(value.data.get(), byte_size(value.type.dtype, *value.shape));
      parsed.tensor = std::make_shared<const TensorProto>(std::move(stored));
    };
    Field::for_each(message, [&](Field& field) {
      switch (field.number()) {
        case 1:
          parsed.name = field.text();
          break;
        case 2:
        case 7:
          field.append_to(parsed.reals);
          break;
        case 3:
        case 8:
          field.append_to(parsed.integers);
          break;
        case 4:
        case 9:
          parsed.texts.push_back(printable_name(name(field)));
          break;
        case 5:
          keep(tensors_.read(field.bytes()));
          break;
        case 6:
          parsed.graph = std::make_shared<const GraphProto>(this->graph(field.bytes(), depth + 1));
          break;
        case 20: {
          const std::int64_t code = field.integer();
          parsed.kind = code >= 0 && code <= 8 ? static_cast<Attribute::Kind>(code) : other;
          break;
        }
        case 21:
          parsed.reference = field.text();
          break;
        case 22:
          keep(tensors_.read_sparse(field.bytes()));
          break;
        default:
          break;
      }
    });
    // A writer may leave out a value that is zero.
    if (parsed.kind == integer) parsed.integers.resize(1);
    if (parsed.kind == real) parsed.reals.resize(1);
    if (parsed.kind == text) parsed.texts.resize(1);
    return parsed;
  }

  void function(std::string_view message, ModelProto& model) {
    FunctionProto function;
    std::string domain;
    std::string_view type;
    std::string_view overload;
    Field::for_each(message, [&](Field& field) {
      count_part();
      switch (field.number()) {
        case 1:
          type = field.bytes();
          break;
        case 4:
          function.body.inputs.emplace_back().name = field.text();
          break;
        case 5:
          function.body.outputs.emplace_back().name = field.text();
          break;
        case 7:
          function.body.nodes.push_back(node(field.bytes(), 0));
          break;
        case 9:
          parse_opset(field.bytes(), function.opsets);
          break;
        case 10:
          domain = domain_name(field.bytes());
          break;
        case 11:
          function.defaults.push_back(attribute(field.bytes(), 0));
          break;
        case 13:
          overload = field.bytes();
          break;
        default:
          break;
      }
    });
    sort_nodes(function.body.nodes);
    model.functions[qualified_name(domain, type, overload)] = std::move(function);
  }

  TensorReader tensors_;
  std::size_t parts_ = 0;
};

}  // namespace

const Attribute* NodeProto::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

ModelProto parse_model(const FileBytes& file, const std::filesystem::path& path) {
  try {
    return ModelParser(file, path)
        .model({reinterpret_cast<const char*>(file.data.get()), file.size});
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorKind::bad_model, "the file is truncated or damaged: a field runs past its end");
  } catch (const protozero::exception& error) {
    fail(ErrorKind::bad_model, "the file is damaged, or no ONNX model: {}", error.what());
  }
}

}  // namespace ranvier::onnx
