// Draws a pair of trousers, and asks the bundled model what it sees.
//
//     classify examples/fashion/model.tflite

#include <ranvier/ranvier.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: classify MODEL\n", stderr);
    return 2;
  }
  // The model's input is int8 [1,28,28,1], where -128 is black.
  constexpr std::size_t side = 28;
  std::vector<std::int8_t> picture(side * side, -128);
  for (std::size_t y = 0; y < side; ++y) {
    for (std::size_t x = 9; x < 19; ++x) {
      const bool between_legs = y > 9 && (x == 13 || x == 14);
      if (!between_legs) picture[y * side + x] = 80;
    }
  }

  try {
    const ranvier::Program program(ranvier::Model::load(argv[1]), {.threads = 1});
    ranvier::Session session(program);
    const auto outputs = session.run({ranvier::TensorView::of(std::span(picture), {1, 28, 28, 1})});
    const auto scores = outputs[0].elements<std::int8_t>();
    std::printf("class %td\n", std::ranges::max_element(scores) - scores.begin());
  } catch (const ranvier::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
