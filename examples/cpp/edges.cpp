// Builds a model in code, asks which kernel will run it, and finds the edge in a row of pixels.

#include <ranvier/ranvier.h>

#include <cstdio>
#include <vector>

int main() {
  try {
    ranvier::ModelBuilder builder("edges");
    const auto x = builder.input("x", ranvier::DataType::float32, {1, 1, 6, 1});
    const auto filter = builder.constant<float>({-1, 1}, {1, 1, 2, 1});
    const ranvier::Operation rises{"Conv", {x, filter}, {{"activation", "relu"}}};
    for (const auto& kernel : builder.support(rises).kernels) std::puts(kernel.c_str());
    builder.output("y", builder.add(rises));

    ranvier::Session session{ranvier::Program(builder.build())};
    const std::vector<float> row{1, 1, 5, 5, 2, 2};
    const auto outputs = session.run({ranvier::TensorView::of(std::span(row), {1, 1, 6, 1})});
    for (const float rise : outputs[0].elements<float>()) std::printf("%g ", rise);
    std::puts("");
  } catch (const ranvier::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
